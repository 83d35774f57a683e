package recovery

import (
	"slices"

	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// These tell a resend from a mirror's copy. Each takes a nil Log for one without trouble.

// Recovering reports whether s was in flight during trouble that is not over.
func (l *Log) Recovering(s scoreboard.Seq) bool {
	// Where packets are sprayed, a resend can be of a PSN that had not passed when the NAK did.
	return l != nil && l.find(func(e *Episode) bool { return e.covers(s) || s >= e.Seq && (e == l.run || e.awaitingResend) }) != nil
}

// AskedAgain reports whether something since its newest copy, which may be nil, calls for sending s again. previous is the request before.
func (l *Log) AskedAgain(s, previous scoreboard.Seq, newest *scoreboard.Sent) bool {
	if l == nil {
		return false
	}
	since := func(frame uint64) bool { return frame != 0 && (newest == nil || newest.LastFrame.Before(frame)) }
	if l.run != nil && s > previous && since(l.run.rewind) {
		return true
	}
	return l.find(func(e *Episode) bool { return e.awaitingResend && s <= e.Seq && since(e.newestNAK.Frame) }) != nil
}

// RewoundSince reports whether the requester has gone back since an answer's newest copy, which may be nil.
func (l *Log) RewoundSince(newest *scoreboard.Sent) bool {
	return l != nil && l.run != nil && (newest == nil || newest.LastFrame.Before(l.run.rewind))
}

// WasNAKed reports whether a sequence NAK for s belongs to trouble that is not over.
func (l *Log) WasNAKed(s scoreboard.Seq) bool {
	return l != nil && l.find(func(e *Episode) bool { return e.Seq == s && e.Trigger == SequenceNAK }) != nil
}

// HoldsBack reports whether an ACK for s, which has not moved the board yet, had to wait for an earlier packet's resend.
func (l *Log) HoldsBack(s scoreboard.Seq) bool {
	return l != nil && l.highest >= l.board.Acked &&
		slices.ContainsFunc(l.unacked(), func(e *Episode) bool { return e.Seq >= l.board.Acked && e.Seq < s && (e.NAKs > 0 || e.filled) })
}

// Lateness returns how far out of order packets have come.
func (l *Log) Lateness() Lateness {
	if l == nil {
		return Lateness{}
	}
	return l.lateness
}

// Prefetch reads what the next message and its ACK are likely to ask of l, and returns a value that depends on it.
func (l *Log) Prefetch() uint64 {
	if l == nil {
		return 0
	}
	return l.prefetch()
}

func (l *Log) prefetch() (sum uint64) {
	const often = 8
	if often*l.requests.Gaps > l.requests.Sent {
		open, _ := l.board.Holes()
		sum = uint64(len(open)+len(l.open)) + l.late.Packets + uint64(l.late.revealed.Time) + uint64(len(l.closed.late.frames))
	}
	if l.board.Acked >= l.quietUntil && len(l.open) > 0 {
		e := l.open[0]
		sum += uint64(e.Trigger) + e.Resent.Packets + uint64(e.FillOrder) + uint64(e.repeats) + uint64(e.recovered)
	}
	return sum
}
