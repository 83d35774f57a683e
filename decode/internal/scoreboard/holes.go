package scoreboard

import (
	"slices"

	"github.com/rocescope/rocescope/capture"
)

// Hole is a run of PSNs that have not been seen.
type Hole struct {
	From, To Seq
	// The packet that revealed it:
	Frame uint64
	Time  capture.Time
	// The IP IDs of the packets on either side of it.
	IDBefore, IDAfter uint16
	HasIDs            bool
	Counted           bool // false if nothing says that its packets should have passed during the capture
	Garbled           bool // a packet too corrupt to place came just before
}

// Len returns the number of PSNs in h.
func (h Hole) Len() uint64 { return uint64(h.To - h.From) }

// Forgotten sums up the counted holes that were dropped to stay within the limits.
type Forgotten struct {
	Holes, PSNs uint64
	End         Seq
	Frames      []uint64 // that revealed the first few
}

type holes struct {
	open      []Hole  // in rising order
	room      [3]Hole // for open at first, so that it lies in the same cache lines
	forgotten Forgotten
}

// The limits on open holes.
const (
	maxHoles          = 4096    // on one board
	holeBudget        = 1 << 18 // on all together
	maxHolesPastLimit = 8       // on one board, once the budget is spent
	forgottenFrames   = 64
)

// Gap is how a hole came to light. Its fields mean what they do in a Hole.
type Gap struct {
	Frame   uint64
	Time    capture.Time
	Counted bool
}

// Skip moves on to PSN to, if that is ahead. It returns the hole that it has left or widened, to which the caller may add IP IDs.
func (b *Board) Skip(to Seq, gap Gap, budget *Budget) (h *Hole, isNew bool) {
	from := b.Next
	if to <= from {
		return nil, false
	}
	b.Next = to
	hs := b.roomForHole(budget)
	n := len(hs.open)
	if n > 0 && hs.open[n-1].To == from && hs.open[n-1].Counted == gap.Counted {
		h = &hs.open[n-1]
		h.To, h.IDBefore, h.IDAfter, h.HasIDs = to, 0, 0, false
		return h, false
	}
	// Filled in place: copying a struct just after writing its fields stalls the processor.
	hs.open = append(hs.open, Hole{})
	h = &hs.open[n]
	h.From, h.To, h.Frame, h.Time, h.Counted = from, to, gap.Frame, gap.Time, gap.Counted
	budget.holes.Add(1)
	return h, true
}

// Fill accounts for span PSNs from s, which is below Next. It reports whether s was in a hole, and if so copies that to was.
func (b *Board) Fill(s Seq, span int, was *Hole, budget *Budget) (inHole bool) {
	if s < b.First {
		b.roomForHole(budget).insert(0, Hole{From: s, To: b.First}, budget)
		b.First = s
	}
	hs := b.holes
	i := hs.index(s, s+1)
	if i < 0 {
		return false
	}
	h, end := &hs.open[i], s+Seq(span)
	switch *was = *h; {
	case s == h.From && end >= h.To:
		hs.delete(i)
		budget.holes.Add(-1)
	case s == h.From:
		h.From = end
	case end >= h.To:
		h.To = s
	default:
		hs.insert(i+1, *h, budget)
		hs.open[i].To, hs.open[i+1].From = s, end
		b.roomForHole(budget)
	}
	return true
}

// HoleAt returns the hole that s lies in.
func (b *Board) HoleAt(s Seq) (Hole, bool) { return b.HoleIn(s, s+1) }

// HoleIn returns the first hole that overlaps from..to-1.
func (b *Board) HoleIn(from, to Seq) (Hole, bool) {
	if i := b.holes.index(from, to); i >= 0 {
		return b.holes.open[i], true
	}
	return Hole{}, false
}

// Holes returns the open holes in rising order, which are valid until b changes, and the sum of the older ones.
func (b *Board) Holes() ([]Hole, Forgotten) {
	if b.holes == nil {
		return nil, Forgotten{}
	}
	return b.holes.open, b.holes.forgotten
}

// HadHoles reports whether there has ever been a hole.
func (b *Board) HadHoles() bool { return b.holes != nil }

// index returns the place of the first hole that overlaps from..to-1, or -1. hs may be nil.
func (hs *holes) index(from, to Seq) int {
	if hs == nil {
		return -1
	}
	open, low := hs.open, 0
	for high := len(open); low < high; { // sort.Search costs more than the search of so few
		if middle := (low + high) >> 1; open[middle].To > from {
			high = middle
		} else {
			low = middle + 1
		}
	}
	if low == len(open) || open[low].From >= to {
		return -1
	}
	return low
}

// roomForHole returns b's holes, after forgetting the older half if there are too many.
func (b *Board) roomForHole(budget *Budget) *holes {
	if b.holes == nil || len(b.holes.open) >= maxHolesPastLimit {
		b.makeRoom(budget)
	}
	return b.holes
}

func (b *Board) makeRoom(budget *Budget) {
	if b.holes == nil {
		b.holes = &holes{}
		b.holes.open = b.holes.room[:0]
		return
	}
	hs := b.holes
	n := len(hs.open)
	if n < maxHoles && budget.holes.Total() <= holeBudget {
		return
	}
	for _, h := range hs.open[:n/2] {
		hs.forgotten.add(h)
	}
	hs.open = slices.Delete(hs.open, 0, n/2)
	budget.holes.Add(-n / 2)
}

func (f *Forgotten) add(h Hole) {
	if f.End = h.To; !h.Counted {
		return
	}
	f.Holes++
	f.PSNs += h.Len()
	if len(f.Frames) < forgottenFrames {
		f.Frames = append(f.Frames, h.Frame)
	}
}

func (hs *holes) insert(i int, h Hole, budget *Budget) {
	hs.open = slices.Insert(hs.open, i, h)
	budget.holes.Add(1)
}

// delete moves the shorter side of a long list, since a rewind fills holes from the oldest on.
// A short one keeps its storage, so that spraying makes no garbage.
func (hs *holes) delete(i int) {
	const short = 32
	open := hs.open
	if n := len(open); n > short && i < n/2 {
		copy(open[1:], open[:i])
		hs.open = open[1:]
		return
	} else if i < n-1 {
		copy(open[i:], open[i+1:])
	}
	hs.open = hs.open[:len(open)-1]
}
