package recovery

import (
	"cmp"
	"time"

	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// The least wait that counts as a timeout.
const (
	// minTimeout is far below the ACK timeouts in use, and above the time that an adapter takes to answer.
	minTimeout = 20 * time.Microsecond
	// minTimeoutUntimed applies until a round trip has been measured.
	minTimeoutUntimed = 200 * time.Microsecond
	// sureTimeout always counts. It is the only bound if no answers are captured, since a shorter wait may hide a NAK.
	sureTimeout = 30 * time.Millisecond
	// minTimeoutOfFill applies to a packet that fills a hole and has no IP ID to tell. A queue can make one nearly that late.
	minTimeoutOfFill = 500 * time.Microsecond
	// latenessMargin is how many times later than any late packet so far such a fill must be.
	latenessMargin = 8
)

// minRoundTrips is how many samples it takes to trust the shortest.
const minRoundTrips = 4

// ShortestTimeout returns how long a requester must have waited for a resend to count as a timeout.
// peerHeard says that the capture holds packets from the responder's host.
func ShortestTimeout(r *evidence.Requests, peerHeard bool) time.Duration {
	switch {
	case r.RoundTrip.Count() > 0:
		return min(max(minTimeout, 4*r.RoundTrip.Quantile(0.5), 2*r.RoundTrip.Max()), sureTimeout)
	case peerHeard:
		return minTimeoutUntimed
	}
	return sureTimeout
}

// shortestTimeout adds what trouble has shown. Next to the receiver, round trips leave out the network, but the time from a NAK to its resend does not.
func (l *Log) shortestTimeout(peerHeard bool) time.Duration {
	return min(max(ShortestTimeout(l.requests, peerHeard), 2*l.longestNAKToResend, 2*l.lateness.Longest), sureTimeout)
}

// silence returns how long the requester waited before it resent r, or 0 if that is too short for a timeout.
// The timer runs on while new packets are sent, and an ACK that passes just before the resend has not stopped it.
func (l *Log) silence(r *Request, o Original) time.Duration {
	waited := r.Idle
	if age := r.At.Time.Sub(o.At.Time); o.At.Time != 0 && (l.requests.Answered || r.PeerHeard && age >= sureTimeout) {
		waited = age
	}
	// Next to the responder, round trips leave out the network. A READ retried from its middle this soon has lost an answer.
	if r.Answer.Fate == Passed && l.board.At(r.Seq) == nil && waited < minTimeoutUntimed {
		return 0
	}
	if waited < minTimeout || waited < l.shortestTimeout(r.PeerHeard) {
		return HeldUp(l.board, l.requests, r.Seq)
	}
	return waited
}

// HeldUp returns the silence before the only copy of s so far, if that is long enough for a timeout and s has arrived since.
// Beyond a queue that has stalled, a packet and its resend pass close together, and the sender's wait shows only before both.
func HeldUp(b *scoreboard.Board, r *evidence.Requests, s scoreboard.Seq) time.Duration {
	sent, before := b.At(s), b.At(s-1)
	if sent == nil || before == nil || sent.Is(scoreboard.Resent) || !r.Answered || s >= b.Acked {
		return 0
	}
	if silence := sent.First.Sub(before.Last); silence >= max(minTimeoutOfFill, ShortestTimeout(r, true)) {
		return silence
	}
	return 0
}

// fillFollowsTimeout reports whether a packet that fills a hole unasked has come too long after it to be merely late.
// age is at least minTimeout.
func (l *Log) fillFollowsTimeout(r *Request, age time.Duration, order Order) bool {
	if order == SentLater {
		return true
	}
	// A sender that has been told of loss may resend the oldest hole that an ACK leaves, without waiting for a timeout.
	amidLoss := r.Seq == l.board.Acked && l.newest() != nil
	return age >= min(latenessMargin*l.lateness.Longest, sureTimeout) &&
		(amidLoss || age >= minTimeoutOfFill && age >= l.shortestTimeout(r.PeerHeard))
}

// shortestRoundTrip is less than any two adapters take. It needs no measured one, and there is none if every packet is resent.
const shortestRoundTrip = time.Microsecond

// wasJustAskedFor reports whether e's NAK, its resend and a response at that time all passed within less than a round trip.
func (e *Episode) wasJustAskedFor(at evidence.Stamp) bool {
	since := at.Time.Sub(e.firstNAK.Time)
	return e.Trigger == SequenceNAK && e.Rewinds == 1 && !e.crossedResend && since > 0 && since < shortestRoundTrip
}

// isTooSoon reports whether d is far too short for a round trip, even one past an empty queue.
func (l *Log) isTooSoon(d time.Duration) bool {
	return l.requests.RoundTrip.Count() >= minRoundTrips && d < l.requests.RoundTrip.Min()/4
}

// sinceResend counts from the NAK if no resend has been seen: some sniffers miss them, so one may have followed at once.
func (e *Episode) sinceResend(at evidence.Stamp) time.Duration {
	return at.Time.Sub(cmp.Or(e.resentAt, e.newest.Time))
}

// haste returns how soon a response has followed e's resend, or 0 if there is more than that to say that its packet was late.
func (l *Log) haste(e *Episode, at evidence.Stamp) time.Duration {
	if e.repeats == 0 || l.lateness.Deepest > 0 {
		return 0
	}
	return e.sinceResend(at)
}

// restsOnTiming reports whether e's packet seems late only by a hasty response. A surplus ACK since then shows that some packet did arrive twice.
func (l *Log) restsOnTiming(e *Episode) bool {
	return (e.hastyAck > 0 || e.hastyNAK > 0) && l.surplusAck < e.firstResend
}

// retimed returns e, or a copy without the signs of lateness that have been refuted since. The round trips
// before it may all have waited in a queue that was gone when its resend passed.
func (l *Log) retimed(e *Episode) *Episode {
	if !l.restsOnTiming(e) {
		return e
	}
	// Under go-back-N a packet that overtook the late one was thrown away, and would have been asked for at once.
	wentOn := e.ackFitsResend && e.SuccessorResent
	ackStands, nakStands := e.hastyAck <= 0 || l.isTooSoon(e.hastyAck) && !wentOn, e.hastyNAK <= 0 || l.isTooSoon(e.hastyNAK)
	if ackStands && nakStands {
		return e
	}
	c := *e
	c.AckedTooSoon, c.NAKPassedItSoon = e.AckedTooSoon && ackStands, e.NAKPassedItSoon && nakStands
	return &c
}
