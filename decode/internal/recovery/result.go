package recovery

import (
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/internal/evidence"
)

// How often one PSN must be resent without progress before the connection counts as dead.
const (
	minStalledResends = 2 // one resend is an ordinary timeout
	// Its ACK has passed the capture point, and a busy sender can overlook one.
	minResendsDespiteAck = 4
	// No answers are captured, and the sender still sends new requests.
	minResendsUnanswered = 6
	// Seven is the highest finite rnr_retry.
	minRNRRetries = 7
)

const (
	// Late and lost packets can leave the same traces. Where one cause is shown this many times more
	// often than the other, the connection's doubtful episodes are taken to be more of the same.
	dominance = 8
	// minReordered is how many episodes must be shown to be reordering before others are taken for it.
	minReordered = 2
)

// Result is a requester's trouble so far.
type Result struct {
	Incidents []evidence.Incident
	Resent    Count // requests
	Recovery  evidence.Recovery
	// Revisions lists the frames that were noted as resent and were not, or the other way round.
	Revisions []event.Revision
}

// Result judges the open episodes as if the capture ended now. It changes nothing.
// wrongFirstPSN says that the requester never sent the PSN that its set-up agreed.
func (l *Log) Result(wrongFirstPSN bool) Result {
	g, mode := l.closed.clone(), l.mode()
	if l.late.Packets > 0 && l.late.counted {
		g.noteLate(l.late.first, l.late.Packets)
	}
	for _, e := range l.open {
		o, retries := Classify(l.retimed(e), mode), (*evidence.Retries)(nil)
		if e == l.run {
			o, retries = l.judgeLast(e, o, wrongFirstPSN)
		}
		if x := g.add(e, o); retries != nil {
			x.Stuck = retries
		}
	}
	g.enterLate()
	g.settleDoubts(mode)

	mode.OutOfOrder = placement(mode, l.requests.Answered, g.late.count, g.count(evidence.Reordered, false))
	r := Result{Recovery: mode}
	for i := range g.entries {
		r.add(&g.entries[i])
	}
	return r
}

// judgeLast decides whether the episode of the newest resend has left the connection dead. If so it describes the retries.
func (l *Log) judgeLast(e *Episode, o Outcome, wrongFirstPSN bool) (Outcome, *evidence.Retries) {
	retries := e.Retries
	if o.Cause == evidence.Unexplained && !l.requests.Answered && e.Rewinds > minStalledResends && l.board.Next == e.firstEnd {
		retries.Tries = e.Rewinds // however short the waits, nothing new was ever sent
	}
	retries.Answered, retries.Overlooked = l.requests.Answered, l.board.Acked > e.Seq && e.Trigger != ReadRetry

	var stuck bool
	switch sendsNothingNew := l.board.Next == e.end; {
	case o.Cause == evidence.Refused:
	case wrongFirstPSN:
		return Outcome{Cause: evidence.Mismatched}, nil
	case o.Cause == evidence.NotReady && retries.Tries == 0:
		if e.recovered == 0 && e.Rewinds >= minRNRRetries {
			return o, &retries
		}
	case retries.Overlooked:
		stuck = e.triesDespiteAck >= minResendsDespiteAck && sendsNothingNew
	case retries.Answered:
		stuck = retries.Tries >= minStalledResends && e.recovered == 0
	default:
		stuck = retries.Tries >= minStalledResends && sendsNothingNew || retries.Tries >= minResendsUnanswered
	}
	switch {
	case !stuck:
		return o, nil
	case o.Cause != evidence.Corrupted:
		o = Outcome{Cause: evidence.Stuck, Side: o.Side, Lost: o.Lost}
	}
	return o, &retries
}

// settleDoubts decides the episodes that look the same under loss and under reordering, by the connection's others.
func (g *ledger) settleDoubts(mode evidence.Recovery) {
	reordered, presumed := g.shownLate, g.count(evidence.LostRequest, true)
	selective := mode.Resends == evidence.SelectiveRepeat
	// Under go-back-N every late packet draws a NAK, unless one is outstanding.
	explained := selective && reordered >= presumed || !selective && dominance*reordered+g.late.count > presumed
	if mode.OutOfOrder != evidence.Accepted && reordered >= minReordered && explained {
		g.move(evidence.LostRequest, true, evidence.Reordered, func(x *entry) {
			x.Unproven, x.Count, x.Lost, x.Sides = x.Count, 0, 0, [3]uint64{}
		})
	}
	g.move(evidence.LostRequest, true, evidence.LostRequest, func(x *entry) { x.Unproven = x.Count })
	lost := g.count(evidence.LostRequest, false) + g.count(evidence.LostAnswer, false)
	if g.late.count == 0 && lost >= dominance*reordered || selective && lost > reordered {
		g.move(evidence.Reordered, false, evidence.LostRequest, func(x *entry) { x.Lost = x.Count })
	}
}

func (r *Result) add(x *entry) {
	r.Resent.add(x.requests)
	fillsAreResends := x.Cause != evidence.Reordered
	if fillsAreResends {
		r.Resent.add(x.fills.Count)
		x.Resent, x.ResentBytes = x.Resent+x.fills.Packets, x.ResentBytes+x.fills.Bytes
	}
	for _, noted := range x.fills.noted {
		if noted.Resent != fillsAreResends {
			r.Revisions = append(r.Revisions, event.Revision{Frame: noted.Frame, Resent: fillsAreResends})
		}
	}
	r.Incidents = append(r.Incidents, x.Incident)
}
