package recovery

import (
	"time"

	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// lateRun is the newest packets that filled a hole in order, unasked. They were late, unless
// the next packet is a repeat that goes on from them: then they began a rewind.
type lateRun struct {
	fills
	from, last scoreboard.Seq
	first      evidence.Stamp
	revealed   evidence.Stamp // when its hole was
	counted    bool           // its hole is
	order      Order
}

// Fill follows a request that is seen for the first time although later ones came before it. It is, in this order:
//
//   - late, if its IP ID says so;
//   - asked for by a NAK, or part of a rewind, and so a resend unless its episode turns out to be reordering;
//   - a resend after a timeout, if its hole is old enough;
//   - late.
func (l *Log) Fill(r *Request, hole *scoreboard.Hole, order Order) Note {
	l.quietUntil = 0
	e := l.about(r.Seq)
	if e != nil && !e.filled {
		e.filled, e.filledAt, e.naksAtFill, e.FillOrder = true, r.At.Time, e.NAKs, order
	}
	if order == SentEarlier {
		l.noteLateness(r, hole)
		l.closed.noteLate(r.At, 1)
		return Note{Events: event.Late}
	}
	switch {
	case e != nil && order == OrderUnknown && e.Rewinds == 0:
		// If this is the first copy, the resend is still to come, so the episode goes on waiting for it.
		e.firstResend, e.rewind, e.end = r.At.Frame, r.At.Frame, l.board.Next
	case e != nil:
		return l.filled(e, r, order, l.rewindTo(e, r, missedIn(hole, r)))
	case l.run != nil && l.fillContinuesRun(r, hole, order):
		e = l.run
	default:
		return l.fillUnasked(r, hole, order)
	}
	return l.filled(e, r, order, 0)
}

// missedIn returns what hole says of the first copy of r, which fills it.
func missedIn(hole *scoreboard.Hole, r *Request) Original {
	if !hole.Counted {
		return Original{}
	}
	return Original{Fate: Missed, At: evidence.Stamp{Frame: hole.Frame, Time: hole.Time}, Missing: uint64(hole.To - r.Seq)}
}

// fillContinuesRun reports whether r is part of the rewind under way. A lone resend amid sprayed packets
// is followed by late ones too, so the run must go on without a jump or have repeated packets already.
func (l *Log) fillContinuesRun(r *Request, hole *scoreboard.Hole, order Order) bool {
	e := l.run
	if r.Previous != l.runEnd || r.Seq <= r.Previous || hole.Frame > e.rewind {
		return false
	}
	return order == SentLater || r.Seq == r.Previous+1 || r.AwaitsAnswer || e.Resent.Packets > uint64(e.repeats) || !l.board.Seen(r.Seq-1) && l.lateness.Deepest == 0
}

func (l *Log) fillUnasked(r *Request, hole *scoreboard.Hole, order Order) Note {
	if r.Seq < l.board.Acked && l.requests.Answered && order != SentLater && r.Idle < sureTimeout {
		return Note{} // its ACK is ahead of it only in the capture
	}
	// A rewind whose first packets were lost again on their way here, or that the sender began further back than asked.
	if len(l.open) > 0 && (order == SentLater || l.lateness.Deepest == 0) {
		if e := l.episodeOfRewind(r, true); e != nil && (order == SentLater || r.Seq <= r.Previous || r.Seq < e.Seq) {
			return l.filled(e, r, order, l.rewindTo(e, r, missedIn(hole, r)))
		}
	}
	age := r.Idle
	if hole.Counted {
		age = r.At.Time.Sub(hole.Time)
	}
	// A packet from before the capture began may also be a new connection's, unless the old one's are all still unanswered.
	stalled := !l.requests.Answered && r.PeerHeard
	switch {
	case (hole.Counted || order == SentLater || stalled) && age >= minTimeout && l.fillFollowsTimeout(r, age, order):
		e := l.beginUnasked(Silence, r, missedIn(hole, r))
		e.filled, e.FillOrder, e.Wait, e.Retries.Tries = true, order, age, 1
		e.noteRewind(r.At, l.board.Next)
		return l.filled(e, r, order, e.Wait)
	case order == SentLater && !l.requests.Answered: // its NAK would not show
		e := l.beginUnasked(Unasked, r, missedIn(hole, r))
		e.filled, e.FillOrder = true, order
		e.noteRewind(r.At, l.board.Next)
		return l.filled(e, r, order, 0)
	}
	if l.late.Packets == 0 || r.Previous != l.late.last || r.Seq != r.Previous+1 {
		l.settleLate()
		l.late.from, l.late.first, l.late.order = r.Seq, r.At, order
		l.late.revealed, l.late.counted = evidence.Stamp{Frame: hole.Frame, Time: hole.Time}, hole.Counted
	}
	l.late.last = r.Seq
	l.addFill(&l.late.fills, r.count(), r.At.Frame, false)
	l.noteLateness(r, hole)
	return Note{Events: event.Late}
}

// filled gives r to e as a resend.
func (l *Log) filled(e *Episode, r *Request, order Order, silence time.Duration) Note {
	l.settleLate()
	if order == SentLater && r.Seq != e.Seq {
		e.sureFills.add(r.count())
	} else {
		l.addFill(&e.Fills, r.count(), r.At.Frame, true)
	}
	return l.resent(e, r, silence)
}

func (l *Log) addFill(f *fills, c Count, frame uint64, notedResent bool) {
	if f.Count.add(c); l.config.Revisions {
		f.noted = append(f.noted, event.Revision{Frame: frame, Resent: notedResent})
	}
}

func (l *Log) noteLateness(r *Request, hole *scoreboard.Hole) {
	if hole.Counted { // otherwise it may answer a NAK from before the capture began
		if l.watchedLate == 0 {
			l.watchedLate = r.Seq
		}
		l.lateness.Deepest = max(l.lateness.Deepest, l.board.Next-r.Seq)
		l.lateness.Longest = max(l.lateness.Longest, r.At.Time.Sub(hole.Time))
	}
}

// settleLate concludes that the packets of the late run were only late.
func (l *Log) settleLate() {
	if l.late.Packets > 0 && l.late.counted {
		l.closed.noteLate(l.late.first, l.late.Packets)
	}
	l.late.Count = Count{}
	l.late.noted = l.late.noted[:0]
}

// claimLateRun returns the episode of a rewind that began with the late run, if the repeat r goes on from that. Otherwise it returns nil.
func (l *Log) claimLateRun(r *Request) *Episode {
	run := &l.late
	if run.Packets == 0 || r.Previous != run.last || r.Seq != r.Previous+1 && !r.AwaitsAnswer || l.board.Acked > run.from && r.Idle >= sureTimeout {
		return nil
	}
	first := *r
	first.Seq, first.At = run.from, run.first
	e := l.episodeOfRewind(&first, false)
	if e == nil && l.lateness.Longest > 0 && l.closed.late.count > 0 {
		e = l.find(func(e *Episode) bool { return run.from < e.end })
	}
	if e == nil {
		o := Original{}
		if run.counted {
			o = Original{Fate: Missed, At: run.revealed, Missing: run.Packets}
		}
		e = l.beginUnasked(Unasked, &first, o)
		e.filled, e.FillOrder, e.AckedBeforeResend = true, run.order, e.AckedBeforeResend && r.NewestAck.Frame < run.first.Frame
	}
	e.Fills.add(run.fills)
	run.fills = fills{}
	e.noteRewind(run.first, l.board.Next)
	return e
}
