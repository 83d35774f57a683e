package recovery

import (
	"time"

	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// Request is a request whose PSN is below the highest seen.
type Request struct {
	At               evidence.Stamp
	Seq, End         scoreboard.Seq // a READ takes several PSNs
	Previous         scoreboard.Seq // of the request before it
	Idle             time.Duration  // since that one
	Opcode           header.Opcode
	Payload, WireLen uint32
	NewestAck        evidence.Stamp // that acknowledged more
	Early            bool
	PeerHeard        bool // the capture holds packets from the responder's host
	// Answer is what became of the first answer that it asks for, if AwaitsAnswer.
	AwaitsAnswer bool
	Answer       Original
}

func (r *Request) count() Count { return Count{1, uint64(r.Payload)} }

// Repeat follows a request that was seen before, and is no mirror's copy. The board must not have recorded it yet.
func (l *Log) Repeat(r *Request, o Original) Note {
	l.quietUntil = 0
	e, silence := l.episodeOfRepeat(r, o)
	if r.Seq == e.Seq {
		l.repeatOwnPSN(e, r, silence > 0)
	}
	e.Resent.add(r.count())
	return l.resent(e, r, silence)
}

// resent notes what every resend adds to its episode.
func (l *Log) resent(e *Episode, r *Request, silence time.Duration) Note {
	l.run, l.runEnd = e, r.Seq
	if r.AwaitsAnswer {
		e.retryEnd = max(e.retryEnd, r.End)
	}
	if r.Opcode.IsFirst() {
		e.messages++
	}
	if r.Payload >= e.Retries.Payload {
		e.Retries.Payload, e.Retries.WireLen = r.Payload, r.WireLen
	}
	note := l.noteOf(e, event.Resent)
	if silence > 0 {
		note.Events, note.Silence = note.Events|event.Timeout, silence
	}
	return note
}

// episodeOfRepeat finds why r was sent again, and how long the requester waited if that was a timeout. The reasons, in order:
//
//   - a NAK asked for this PSN;
//   - it goes on from the resend before, or from packets that had seemed late;
//   - the requester has gone back: see rewind.
func (l *Log) episodeOfRepeat(r *Request, o Original) (*Episode, time.Duration) {
	inRun := l.continuesRun(r)
	if e := l.about(r.Seq); e != nil && e.awaitingResend && (!inRun || e != l.run) && l.refusal() == nil {
		l.settleLate()
		return e, l.rewindTo(e, r, o)
	}
	if e := l.run; inRun {
		if e.Rewinds == 0 && e.filled && l.lateness.Deepest == 0 { // going on from a hole through packets that did arrive is a rewind
			e.noteRewind(evidence.Stamp{Frame: e.firstResend, Time: e.filledAt}, l.board.Next)
		}
		return e, 0
	}
	if e := l.claimLateRun(r); e != nil {
		return e, 0
	}
	l.settleLate()
	return l.rewind(r, o)
}

// continuesRun reports whether r goes on from the resend before it.
func (l *Log) continuesRun(r *Request) bool {
	e := l.run
	if e == nil || r.Previous != l.runEnd || r.Seq <= r.Previous {
		return false
	}
	if r.AwaitsAnswer { // a READ that is retried from its middle, or for the second time, starts a rewind of its own
		sent := l.board.At(r.Seq)
		return r.Seq < e.end && (sent != nil && sent.LastFrame.Before(e.rewind) || sent == nil && r.Seq < l.board.Oldest())
	}
	return r.Seq == r.Previous+1 || r.Idle < minTimeout || r.Idle < l.shortestTimeout(r.PeerHeard)
}

// rewind finds why the requester has gone back to a PSN that no NAK is waiting for.
func (l *Log) rewind(r *Request, o Original) (*Episode, time.Duration) {
	silence := l.silence(r, o)
	e := l.episodeOfRewind(r, silence > 0)
	switch {
	case e != nil:
	case r.Answer.Fate == Missed, r.Answer.Fate != Unknown && silence == 0:
		e = l.begin(ReadRetry, r.Seq, l.answerOfRetry(r), r.At, r.Early)
	case silence > 0:
		e = l.beginUnasked(Silence, r, o)
	default:
		if e = l.find(func(e *Episode) bool { return r.Seq < e.end }); e != nil && l.requests.Answered && o.Fate != Corrupt {
			return e, 0 // resends that were sprayed, or a rewind for each of several NAKs that were under way together
		}
		e = l.beginUnasked(Unasked, r, o)
		e.Wait = r.Idle
	}
	return e, l.rewindTo(e, r, o)
}

// episodeOfRewind returns the open episode that accounts for a rewind to r, or nil.
func (l *Log) episodeOfRewind(r *Request, afterSilence bool) *Episode {
	if e := l.refusal(); e != nil {
		return e
	}
	if e := l.about(r.Seq); e != nil && (e.Trigger != ReadRetry || afterSilence) {
		return e
	}
	return l.find(func(e *Episode) bool {
		headLostAgain := e.Seq < r.Seq && e.Seq >= l.board.Acked && e.Trigger != ReadRetry && !e.filled && (e.Original.Fate == Missed || e.Original.Fate == Unknown && e.NAKs > 0)
		overtookLateAnswer := r.AwaitsAnswer && e.Original.Fate == Late && e.covers(r.Seq) && r.Answer.Fate != Missed && !afterSilence
		return headLostAgain || overtookLateAnswer || e.awaitingResend && (!afterSilence || e.Rewinds == 0 && e.recovered == 0 || e.Trigger == RNRNAK)
	})
}

// answerOfRetry returns the fate of the answer that r asks for. One that the previous retry should have brought again was missed.
func (l *Log) answerOfRetry(r *Request) Original {
	o := r.Answer
	if e := l.run; o.Fate == Passed && e != nil && e.covers(r.Seq) && o.At.Frame != 0 && o.At.Frame < e.rewind {
		o = Original{Fate: Missed, At: e.newest}
	}
	return o
}

func (l *Log) beginUnasked(trigger Trigger, r *Request, o Original) *Episode {
	if o.At.Time == 0 && trigger == Silence {
		o.At = evidence.Stamp{Frame: r.At.Frame, Time: r.At.Time.Add(-r.Idle)}
	}
	e := l.begin(trigger, r.Seq, o, r.At, r.Early)
	e.PeerHeard = r.PeerHeard || l.requests.Answered
	if r.Seq < l.board.Acked && l.requests.Answered && r.Opcode.Operation() != header.ReadRequest {
		e.AckedBeforeResend, e.ack = true, r.NewestAck.Frame
		e.AckWasLate = r.NewestAck.Time.Sub(o.At.Time)+HeldUp(l.board, l.requests, r.Seq) > r.At.Time.Sub(r.NewestAck.Time)
	}
	return e
}

// rewindTo notes that the requester has gone back for e. It returns how long the requester waited, if that was a timeout.
func (l *Log) rewindTo(e *Episode, r *Request, o Original) (silence time.Duration) {
	sinceNAK := r.At.Time.Sub(e.newestNAK.Time)
	switch {
	case e.Trigger == FatalNAK:
	case e.awaitingResend && (e.Rewinds == 0 || e.Trigger == RNRNAK || sinceNAK < l.shortestTimeout(r.PeerHeard)):
		e.WaitedRNRTimer = e.WaitedRNRTimer || e.Rewinds == 0 && e.rnrWait > 0 && sinceNAK >= e.rnrWait
		if e.Trigger == SequenceNAK && sinceNAK < sureTimeout {
			l.longestNAKToResend = max(l.longestNAKToResend, sinceNAK)
		}
	default:
		if silence = l.silence(r, o); silence > 0 {
			if e.Retries.Tries++; l.board.Acked > e.Seq {
				e.triesDespiteAck++
			}
			e.Wait, e.recovered, l.firstUnacked = max(e.Wait, silence), 0, 0
		}
	}
	if silence > 0 || e.Trigger != SequenceNAK || e.NAKs > 1 {
		l.unaskedEnd = l.board.Next
	}
	e.noteRewind(r.At, l.board.Next)
	return silence
}

// repeatOwnPSN notes what a repeat of the episode's own packet says of the first copy.
func (l *Log) repeatOwnPSN(e *Episode, r *Request, afterSilence bool) {
	if e.repeats++; e.repeats > 1 || afterSilence || e.Trigger != SequenceNAK {
		return
	}
	if e.passedBeforeResend { // so the capture does not simply lack resends
		e.NAKPassedItSoon, e.hastyNAK = true, 0
	}
	switch {
	case e.filled:
		// One NAK brings one resend. Several may bring several, but then the first takes a round trip as well.
		fillWasQuick := 3*e.filledAt.Sub(e.firstNAK.Time) < r.At.Time.Sub(e.firstNAK.Time)
		wasResend := e.FillOrder == SentLater // so this one follows a timeout, however short
		e.CameTwice = !wasResend && (e.NAKs == 1 || e.NAKs == e.naksAtFill && fillWasQuick)
	case e.Original.Fate == Passed && !e.crossedResend && e.NewAcks > 0 && e.Rewinds <= 1 && e.Resent.Packets == 0:
		e.AckedTooSoon, e.hastyAck = true, 0 // the responder has acknowledged it without waiting for this copy
	}
}
