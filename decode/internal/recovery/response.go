package recovery

import (
	"time"

	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// NAK is a refusal of one PSN.
type NAK struct {
	At       evidence.Stamp
	Seq      scoreboard.Seq
	Previous scoreboard.Seq // of the newest request
	Original Original
	Early    bool
	// RNRWait is an RNR NAK's timer. With a sequence NAK it is set if an RNR NAK before it may be missing from the capture.
	RNRWait time.Duration
}

// SequenceNAK follows the responder's word that it expected one PSN and got a later one.
func (l *Log) SequenceNAK(n NAK) Note {
	l.quietUntil = 0
	e := l.episodeOfSequenceNAK(n.Seq)
	l.passEarlier(n)
	if e == nil {
		e = l.begin(SequenceNAK, n.Seq, n.Original, n.At, n.Early)
		e.rnrWait = n.RNRWait
		e.crossedResend = n.Seq < l.unaskedEnd && l.board.At(n.Seq).Is(scoreboard.Resent)
	}
	e.noteNAK(n.At)
	return l.noteOf(e, 0)
}

// episodeOfSequenceNAK returns the episode that a sequence NAK for s is an effect of, or nil if it is new trouble.
func (l *Log) episodeOfSequenceNAK(s scoreboard.Seq) *Episode {
	newest := l.newest()
	switch e := l.about(s); {
	case newest == nil:
		return nil
	case newest.Trigger == FatalNAK, newest.Trigger == RNRNAK && newest.awaitingResend:
		return newest
	case e != nil:
		return e
	case s < l.board.Acked && s < newest.Seq: // overtaken by newer responses
		return newest
	}
	return nil
}

// passEarlier notes a NAK on the episodes of earlier PSNs. Under go-back-N it says that those have arrived.
func (l *Log) passEarlier(n NAK) {
	for _, e := range l.unacked() {
		if e.ackFitsResend && l.isBeforeResendArrives(e, n.At) {
			e.ackFitsResend = false
		}
		if e.Seq >= n.Seq || e.recovered != 0 || e.Trigger == ReadRetry {
			continue
		}
		// A NAK follows a packet beyond the PSN that it names. If the rewind has not got that far, it is not what the responder has taken.
		aheadOfRewind := e == l.run && e.Rewinds == 1 && l.runEnd <= n.Seq && n.Previous == l.runEnd && !e.crossedResend && n.RNRWait == 0
		soon := (aheadOfRewind || e.wasJustAskedFor(n.At)) && e.Original.Fate == Passed
		if soon {
			e.hastyNAK = 0
		} else if soon = l.isBeforeResendArrives(e, n.At); soon && !e.NAKPassedItSoon {
			e.hastyNAK = l.haste(e, n.At)
		}
		e.NAKPassedItSoon = e.NAKPassedItSoon || soon
		e.passedBeforeResend = e.passedBeforeResend || e.Rewinds == 0 && e.Original.Fate == Passed && !e.crossedResend
		if !soon && (e.Rewinds > 0 || e.filled) {
			e.recovered = n.At.Time
		}
	}
}

// isBeforeResendArrives reports whether a response that passes now left before any resend of e's packet could reach the responder.
func (l *Log) isBeforeResendArrives(e *Episode, at evidence.Stamp) bool {
	return e.Original.Fate == Passed && !e.crossedResend && e.Rewinds <= 1 && l.isTooSoon(e.sinceResend(at))
}

// Unrepaired returns the lowest PSN, up to s, that was refused and has not been seen since. A NAK for s acknowledges nothing from
// there on: a responder that repeats selectively asks for each hole by itself.
func (l *Log) Unrepaired(s scoreboard.Seq) scoreboard.Seq {
	for _, e := range l.unacked() {
		if e.Trigger == SequenceNAK && e.recovered == 0 && e.Seq >= l.board.Acked {
			s = min(s, e.Seq)
		}
	}
	return s
}

// NotReady follows an RNR NAK.
func (l *Log) NotReady(n NAK) Note {
	l.quietUntil = 0
	l.passEarlier(n)
	e := l.newest()
	if e == nil || e.Trigger != FatalNAK && (e.Trigger != RNRNAK || e.Seq != n.Seq) {
		e = l.begin(RNRNAK, n.Seq, n.Original, n.At, n.Early)
	}
	e.Wait, e.Retries.Tries = max(e.Wait, n.RNRWait), 0
	e.noteNAK(n.At)
	return l.noteOf(e, 0)
}

// Refused follows a fatal NAK.
func (l *Log) Refused(n NAK, refusal *evidence.Refusal) Note {
	l.quietUntil = 0
	e := l.refusal()
	if e == nil {
		e = l.begin(FatalNAK, n.Seq, n.Original, n.At, n.Early)
		e.Refusal = refusal
	}
	e.noteNAK(n.At)
	return l.noteOf(e, 0)
}

// Ack is a response that accepts everything through one PSN.
type Ack struct {
	At     evidence.Stamp
	Seq    scoreboard.Seq
	Opcode header.Opcode
	// SameMSN says that it counts as many messages done as the response before.
	SameMSN bool
}

// Ack follows an ACK or an answer. The board must not have moved on for it yet.
func (l *Log) Ack(a Ack) {
	if s := l.watchedLate; s != 0 && a.Seq > s {
		if next := l.board.At(s + 1); next != nil && !next.Is(scoreboard.Resent) && l.board.At(s).Is(scoreboard.Late) {
			l.acceptedLate++
		}
		l.watchedLate = 0
	}
	if a.Seq < l.board.Acked && a.Opcode.Operation() == header.Acknowledge {
		l.surplusAck = a.At.Frame
	}
	if l.board.Acked < l.quietUntil {
		return
	}
	for _, e := range l.unacked() {
		if a.Seq >= e.Seq && e.Trigger != FatalNAK {
			l.acknowledge(e, a)
		}
	}
	if l.quietUntil = l.closeFinished(); l.firstUnacked < len(l.open) {
		l.quietUntil = 0
	}
}

func (l *Log) acknowledge(e *Episode, a Ack) {
	isNew, isPlainAck := a.Seq >= l.board.Acked, a.Opcode.Operation() == header.Acknowledge
	switch {
	case !isPlainAck:
	case isNew && l.board.Acked < e.end:
		e.NewAcks++
	case !isNew && l.board.Acked >= e.firstEnd:
		e.ExtraAcks++
	case !isNew && a.Seq == e.Seq && a.SameMSN && e.NewAcks > 0 && e.Rewinds == 1 && e.Original.Fate == Passed && !e.crossedResend:
		e.DuplicateAck = true
	}
	if s := e.successor(); !e.SuccessorAcked && a.Seq >= s && s < e.end {
		if sent := l.board.At(s); sent != nil && l.about(s) == nil {
			e.SuccessorAcked, e.SuccessorResent = true, sent.Is(scoreboard.Resent)
		}
	}
	if e.recovered != 0 || e.Trigger == ReadRetry && a.Seq != e.Seq {
		return
	}
	e.recovered = a.At.Time
	if isPlainAck && isNew && !e.AckedTooSoon && !e.NAKPassedItSoon && l.isBeforeResendArrives(e, a.At) {
		e.AckedTooSoon, e.hastyAck = true, l.haste(e, a.At)
		e.ackFitsResend = e.Trigger == SequenceNAK && e == l.run && a.Seq <= l.runEnd
	}
	e.FirstAnswered = e.Trigger == Unasked && !l.requests.Answered && e.Wait > 4*a.At.Time.Sub(e.newest.Time)
}

// Restart is what looked like resends, and is a new connection's traffic.
type Restart struct {
	Messages, Bytes uint64
	At              evidence.Stamp // its first packet
}

// Restarted follows an ACK that counts messages from the start again. If the requester has just gone back to its
// first PSN after a silence, both ends have reused their QPNs and that PSN, and there was no trouble.
func (l *Log) Restarted() (Restart, bool) {
	e := l.newest()
	if e == nil || e.Trigger != Silence || !e.AckedBeforeResend || e.Seq != l.board.First {
		return Restart{}, false
	}
	l.open, l.run, l.firstUnacked, l.quietUntil = l.open[:len(l.open)-1], nil, 0, 0
	l.config.open.Add(-1)
	return Restart{e.messages, e.Resent.Bytes, e.newest}, true
}
