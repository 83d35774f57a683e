package recovery

import (
	"slices"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// ledger sums up classified episodes.
type ledger struct {
	late     lateTally
	entries  []entry
	stallEnd capture.Time // so that a moment of stall counts once
	// reorderedUntil is the end of what was in flight with the newest late packet, unless other trouble has come since.
	reorderedUntil scoreboard.Seq
	shownLate      uint64 // episodes, also those that count as part of another
}

// lateTally is the packets that were only late. Where packets are sprayed that is most of them, so it becomes an entry only for a Result.
type lateTally struct {
	count       uint64
	frames      evidence.Frames
	last, first evidence.Stamp
	place       int // among the entries
}

// entry is the episodes with one outcome.
type entry struct {
	evidence.Incident // without the fills
	presumed          bool
	requests          Count // the requester's own part of the incident's resends
	fills             fills
}

func (g *ledger) entry(cause evidence.Cause, presumed bool) *entry {
	if x := g.find(cause, presumed); x != nil {
		return x
	}
	g.entries = append(g.entries, entry{Incident: evidence.Incident{Cause: cause, Early: true}, presumed: presumed})
	return &g.entries[len(g.entries)-1]
}

func (g *ledger) find(cause evidence.Cause, presumed bool) *entry {
	for i := range g.entries {
		if x := &g.entries[i]; x.Cause == cause && x.presumed == presumed {
			return x
		}
	}
	return nil
}

func (g *ledger) count(cause evidence.Cause, presumed bool) uint64 {
	if x := g.find(cause, presumed); x != nil {
		return x.Count
	}
	return 0
}

func (g *ledger) noteLate(first evidence.Stamp, packets uint64) {
	x := &g.late
	if x.count == 0 {
		x.first, x.place = first, len(g.entries)
	}
	x.count, x.last = x.count+packets, first
	x.frames.Add(first.Frame)
}

func (g *ledger) enterLate() {
	if x := &g.late; x.count > 0 {
		late := evidence.Incident{Cause: evidence.Late, Early: true, Count: x.count, First: x.first, Last: x.last, Frames: x.frames}
		g.entries = slices.Insert(g.entries, x.place, entry{Incident: late})
	}
}

func (g *ledger) add(e *Episode, o Outcome) *entry {
	if o.Cause == evidence.Reordered {
		g.shownLate++
	}
	// A packet that overtook a late one was thrown away on arrival, and is asked for in its turn.
	followsOn := e.Seq < g.reorderedUntil && e.FollowsPrevious && (o.Presumed || o.Cause == evidence.Reordered)
	switch {
	case followsOn:
		o = Outcome{Cause: evidence.Reordered}
	case o.Cause == evidence.Reordered:
		g.reorderedUntil = e.end
	default:
		g.reorderedUntil = 0
	}

	x := g.entry(o.Cause, o.Presumed)
	began := e.Original.At
	began.Time = max(began.Time, g.stallEnd)
	if x.Count == 0 {
		x.First = began
	}
	if !followsOn || x.Count == 0 {
		x.Count++
		x.Sides[o.Side]++
	}
	requests := e.Resent
	requests.add(e.sureFills)
	x.requests.add(requests)
	x.fills.add(e.Fills)
	x.Resent += requests.Packets + e.Answers.Packets
	x.ResentBytes += requests.Bytes + e.Answers.Bytes
	x.Early = x.Early && e.Early
	x.Lost += o.Lost
	x.NAKs += e.NAKs
	x.Wait = max(x.Wait, e.Wait)
	x.Last = evidence.Stamp{Frame: max(x.Last.Frame, e.newest.Frame), Time: max(x.Last.Time, e.newest.Time, e.recovered)}
	g.stallEnd = max(g.stallEnd, e.newest.Time, e.recovered)
	x.Stall += max(0, g.stallEnd.Sub(began.Time))
	x.Frames.Add(began.Frame, e.ack, e.firstNAK.Frame, e.firstResend)
	if e.Rewinds > 1 {
		x.Frames.Add(e.rewind)
	}
	if x.Refusal == nil {
		x.Refusal = e.Refusal
	}
	return x
}

// move adds one entry to another, and empties it.
func (g *ledger) move(cause evidence.Cause, presumed bool, to evidence.Cause, change func(*entry)) {
	i := slices.IndexFunc(g.entries, func(x entry) bool { return x.Cause == cause && x.presumed == presumed })
	if i < 0 {
		return
	}
	from := g.entries[i]
	g.entries = slices.Delete(g.entries, i, i+1)
	change(&from)
	x := g.entry(to, false)
	x.Add(&from.Incident)
	x.requests.add(from.requests)
	x.fills.add(from.fills)
}

// clone returns a copy that can be added to without changing g.
func (g *ledger) clone() ledger {
	c := *g
	c.entries, c.late.frames = slices.Clone(g.entries), slices.Clip(g.late.frames)
	for i := range c.entries {
		x := &c.entries[i]
		x.Frames, x.fills.noted = slices.Clip(x.Frames), slices.Clip(x.fills.noted)
	}
	return c
}
