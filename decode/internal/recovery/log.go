package recovery

import (
	"math"
	"slices"
	"time"

	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/quota"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// The limits on open episodes. Past them the oldest is closed with the facts that it has.
const (
	maxOpen          = 128     // in one direction
	openBudget       = 1 << 17 // in all together
	maxOpenPastLimit = 4       // in one direction, once the budget is spent
	// settlingPSNs is more than a sender gets ahead before a NAK reaches it: 400 Gb/s of 1 KiB packets for 80 µs.
	// That far past an episode, nothing more will be heard of it.
	settlingPSNs = 4096
)

// Config is shared by the logs of one capture.
type Config struct {
	// Stated is what the user says of the adapters. It overrides what is inferred.
	Stated evidence.Recovery
	// Revisions keeps what it takes to list the frames that were noted wrongly when they passed. That grows with the capture.
	Revisions bool

	open quota.Count // episodes in all logs
}

// Quota returns what a shard's Config shares with those of the others.
func (c *Config) Quota() *quota.Count { return &c.open }

// Log is the trouble of one requester.
type Log struct {
	// What every ACK reads comes first, in one cache line.
	board    *scoreboard.Board
	requests *evidence.Requests
	highest  scoreboard.Seq // of any episode
	// quietUntil is how far the board must be acknowledged before an ACK can matter to an episode. Requests and NAKs set it to 0.
	quietUntil scoreboard.Seq
	lateness   Lateness
	// watchedLate is a late packet that awaits its ACK, or 0. acceptedLate counts those that were acknowledged with nothing resent.
	watchedLate  scoreboard.Seq
	acceptedLate uint64

	config *Config
	open   []*Episode // in order of beginning
	// Most open episodes only wait in case their packet comes again. Responses concern those from this index on.
	firstUnacked int

	// The run of resends under way: its episode, or nil, and its newest PSN.
	run    *Episode
	runEnd scoreboard.Seq
	late   lateRun
	closed ledger
	// unaskedEnd is the end of the newest rewind that no NAK of its own asked for. A NAK can cross such a rewind,
	// whereas the one that it asks for begins after the responder has given up on the packets before.
	unaskedEnd         scoreboard.Seq
	longestNAKToResend time.Duration
	surplusAck         uint64 // the frame of the newest ACK that acknowledged nothing new
	votes              votes
	spare              *Episode
}

// Lateness is how far out of order packets have come.
type Lateness struct {
	Longest time.Duration
	Deepest scoreboard.Seq // in PSNs
}

// New returns the log of the requester whose PSNs are on board. It only reads board and requests.
func New(config *Config, board *scoreboard.Board, requests *evidence.Requests) *Log {
	return &Log{config: config, board: board, requests: requests}
}

// Release gives back what l, which may be nil, has taken of the limits.
func (l *Log) Release() {
	if l != nil {
		l.config.open.Add(-len(l.open))
	}
}

// Note is what an observation means as far as is known yet.
type Note struct {
	Events  event.Set
	Cause   evidence.Cause // if Events has Resent, or the observation is a NAK
	Trigger uint64         // the frame that asked for the resend
	Silence time.Duration  // if Events has Timeout
}

func (l *Log) noteOf(e *Episode, events event.Set) Note {
	return Note{Events: events, Cause: Classify(e, l.modeFor(e)).Cause, Trigger: e.newestNAK.Frame}
}

// begin opens an episode.
func (l *Log) begin(trigger Trigger, s scoreboard.Seq, o Original, at evidence.Stamp, early bool) *Episode {
	previous := l.newest()
	follows := previous != nil && s > previous.Seq && s < max(previous.end, previous.firstEnd) && (o.Missing == 0 || previous.Rewinds == 0)
	l.closeFinished()
	if n := len(l.open); n >= maxOpen || n >= maxOpenPastLimit && l.config.open.Total() >= openBudget {
		l.closeOldest()
	}
	if o.At.Frame == 0 && o.At.Time == 0 {
		o.At = at
	}
	e := l.spare
	if l.spare = nil; e == nil {
		e = new(Episode)
	}
	*e = Episode{Trigger: trigger, Seq: s, Original: o, Early: early, FollowsPrevious: follows, LateIsHarmless: l.acceptsLate()}
	e.firstEnd, e.end, e.newest = l.board.Next, l.board.Next, at
	l.open, l.highest = append(l.open, e), max(l.highest, s)
	l.config.open.Add(1)
	return e
}

// never is beyond every PSN.
const never scoreboard.Seq = math.MaxInt64

// closeFinished closes the oldest episodes as far as they can learn no more. It returns finishedAt of the oldest that is left.
func (l *Log) closeFinished() scoreboard.Seq {
	for len(l.open) > 0 {
		if at := l.finishedAt(l.open[0]); l.board.Acked < at {
			return at
		}
		l.closeOldest()
	}
	return never
}

// finishedAt returns how far the board must be acknowledged for e to learn no more, if nothing else happens.
func (l *Log) finishedAt(e *Episode) scoreboard.Seq {
	// A packet that came after its NAK may yet come a second time, and then it was only late.
	mayComeTwice := e.repeats == 0 && (l.lateness.Deepest > 0 || e.Resent.Packets == 0)
	switch {
	case e.Trigger == FatalNAK:
		return never
	case e.recovered == 0, e == l.run, e.awaitingResend:
	case l.restsOnTiming(e): // later round trips may refute that
	case !mayComeTwice:
		return e.end
	case e.FillOrder == SentLater: // then only its first copy can still come, if it is later than any so far
		return e.end + min(latenessMargin*l.lateness.Deepest, settlingPSNs)
	}
	return e.end + settlingPSNs
}

func (l *Log) closeOldest() {
	e := l.open[0]
	facts := l.retimed(e)
	l.closed.add(facts, Classify(facts, l.modeFor(facts)))
	l.votes.add(facts)
	if l.run == e {
		l.run = nil
	}
	l.open, l.spare, l.firstUnacked = slices.Delete(l.open, 0, 1), e, max(l.firstUnacked-1, 0)
	l.config.open.Add(-1)
}

// modeFor saves inferring the mode where it makes no difference.
func (l *Log) modeFor(e *Episode) evidence.Recovery {
	if e.NAKPassedItSoon || e.DuplicateAck {
		return l.mode()
	}
	return l.config.Stated
}

// newest returns the episode that began last, or nil.
func (l *Log) newest() *Episode {
	if len(l.open) == 0 {
		return nil
	}
	return l.open[len(l.open)-1]
}

// find returns the newest open episode that passes a test, or nil.
func (l *Log) find(test func(*Episode) bool) *Episode {
	for _, e := range slices.Backward(l.open) {
		if test(e) {
			return e
		}
	}
	return nil
}

// about returns the newest open episode about s, or nil.
func (l *Log) about(s scoreboard.Seq) *Episode {
	for i := len(l.open) - 1; i >= 0 && s <= l.highest; i-- {
		if e := l.open[i]; e.Seq == s {
			return e
		}
	}
	return nil
}

// unacked returns the open episodes but for the oldest ones whose packets have all been acknowledged.
func (l *Log) unacked() []*Episode {
	for l.firstUnacked < len(l.open) {
		if e := l.open[l.firstUnacked]; e.recovered == 0 || l.board.Acked < e.end || e == l.run && e.Trigger != SequenceNAK {
			break
		}
		l.firstUnacked++
	}
	return l.open[min(l.firstUnacked, len(l.open)):]
}

// refusal returns the episode of a fatal NAK, or nil. All that follows one is its aftermath.
func (l *Log) refusal() *Episode {
	if e := l.newest(); e != nil && e.Trigger == FatalNAK {
		return e
	}
	return nil
}
