package scoreboard

import (
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/header"
)

// Sent is what is remembered of one PSN's packet.
type Sent struct {
	First, Last           capture.Time // when its first and its newest copy passed
	tag                   uint32       // the Seq's low bits
	FirstFrame, LastFrame ShortFrame
	ID                    uint16 // of the newest copy, as are the flags
	Opcode                header.Opcode
	Flags                 Flags
}

// Flags say what is known of a packet's newest copy.
type Flags uint8

// The flags.
const (
	used Flags = 1 << iota
	Resent
	Late
	Marked
	Corrupt
	Copied // a mirror's copy of it was seen
)

// Is reports whether p, which may be nil, has any of the flags.
func (p *Sent) Is(f Flags) bool { return p != nil && p.Flags&f != 0 }

// Copy is one sighting of a packet.
type Copy struct {
	Frame  uint64
	Time   capture.Time
	ID     uint16 // tells two packets with one PSN apart
	Opcode header.Opcode
	Flags  Flags
}

// ShortFrame is the low 32 bits of a frame number that is not far back.
type ShortFrame uint32

// Before reports whether f is earlier than frame.
func (f ShortFrame) Before(frame uint64) bool { return int32(uint32(f)-uint32(frame)) < 0 }

// Full returns f as a frame number no later than now.
func (f ShortFrame) Full(now uint64) uint64 { return now - uint64(uint32(now)-uint32(f)) }

// ring remembers the newest packets, indexed by PSN. It grows with the number of packets in flight.
type ring []Sent

// The sizes of a ring, in slots.
const (
	minSlots = 4
	// MaxRemembered is the most packets that one board remembers.
	MaxRemembered = 1 << 15
	slotBudget    = 1 << 19 // for all boards together

	// Packets that are no longer in flight are kept too, so that a mirror's late copy is recognised:
	// for recentTime, in up to recentSlots, and from the start on the first few boards.
	recentTime       = 500 * time.Microsecond
	recentSlots      = 1024
	recentSlotBudget = slotBudget / 16
	largeRings       = 16
)

// At returns s's packet, or nil if it is not remembered.
func (b *Board) At(s Seq) *Sent {
	if len(b.sent) == 0 {
		return nil
	}
	if p := b.sent.slot(s); p.tag == uint32(s) && p.Flags != 0 {
		return p
	}
	return nil
}

// Oldest returns the lowest PSN whose packet can still be remembered.
func (b *Board) Oldest() Seq { return b.Next - Seq(len(b.sent)) }

func (r ring) slot(s Seq) *Sent { return &r[int(s)&(len(r)-1)] }

// Record remembers the first copy of s. The board grows, up to limit packets, to keep the PSNs from keep on.
func (b *Board) Record(s, keep Seq, limit int, c Copy, budget *Budget) *Sent {
	if len(b.sent) == 0 {
		b.sent = newRing(budget)
	}
	p := b.sent.slot(s)
	for len(b.sent) < limit && p.Flags != 0 && b.isWorthKeeping(p, keep, c.Time, budget) {
		b.sent = b.sent.doubled(budget)
		p = b.sent.slot(s)
	}
	p.set(s, c.Frame, c.Time, c.ID, c.Opcode)
	p.Flags |= c.Flags
	return p
}

// RecordNext is Record for the PSNs from Next on, whose frames are numbered from first. It keeps all that are not acknowledged, and moves Next on.
func (b *Board) RecordNext(frames []decode.Plain, first uint64, budget *Budget) {
	for {
		n := b.recordInPlace(frames, first, budget)
		if n == len(frames) {
			return
		}
		p := &frames[n]
		b.Record(b.Next, b.Acked, MaxRemembered, Copy{Frame: first + uint64(n), Time: p.Time, ID: p.IPID, Opcode: p.Opcode}, budget)
		b.Next, frames, first = b.Next+1, frames[n+1:], first+uint64(n)+1
	}
}

// recordInPlace is RecordNext as far as the board need not grow, and returns how far that is.
func (b *Board) recordInPlace(frames []decode.Plain, first uint64, budget *Budget) int {
	sent, s := b.sent, b.Next
	if len(sent) == 0 {
		return 0
	}
	for n := range frames {
		p, slot := &frames[n], sent.slot(s)
		if b.isWorthKeeping(slot, b.Acked, p.Time, budget) {
			break
		}
		slot.set(s, first, p.Time, p.IPID, p.Opcode)
		s, first = s+1, first+1
	}
	n := int(s - b.Next)
	b.Next = s
	return n
}

// set makes p the first copy of s, with no flags.
func (p *Sent) set(s Seq, frame uint64, at capture.Time, id uint16, op header.Opcode) {
	p.First = at
	p.Last = at
	p.tag = uint32(s)
	p.FirstFrame = ShortFrame(frame)
	p.LastFrame = ShortFrame(frame)
	p.ID = id
	p.Opcode = op
	p.Flags = used
}

// SkipMiddles returns the first PSN from s on whose packet is not a sound one from the middle of a WRITE, or to. There must be a ring.
func (b *Board) SkipMiddles(s, to Seq) Seq {
	for sent := b.sent; s < to; s++ {
		if p := sent.slot(s); p.tag != uint32(s) || p.Flags != used || p.Opcode != header.Opcode(header.WriteMiddle) {
			break
		}
	}
	return s
}

func (b *Board) isWorthKeeping(p *Sent, keep Seq, now capture.Time, budget *Budget) bool {
	if int32(p.tag-uint32(keep)) >= 0 {
		return budget.slots.Total() < slotBudget
	}
	return now.Sub(p.Last) < recentTime && len(b.sent) < recentSlots && budget.slots.Total() < recentSlotBudget
}

// Repeat remembers another copy of s. It returns the frame of the first copy, or 0 if that is forgotten.
func (b *Board) Repeat(s Seq, c Copy, budget *Budget) (firstFrame uint64) {
	c.Flags |= Resent
	p := b.At(s)
	if p == nil {
		b.Record(s, s, 0, c, budget)
		return 0
	}
	p.Last, p.LastFrame, p.ID, p.Flags = c.Time, ShortFrame(c.Frame), c.ID, c.Flags|used
	return p.FirstFrame.Full(c.Frame)
}

// Restart takes the newest copies of from..to-1 for first ones, and forgets what lies beyond: the PSNs are a new connection's.
func (b *Board) Restart(from, to Seq) {
	b.Acked, b.Next = from, to
	for i := range b.sent {
		switch p := &b.sent[i]; {
		case int32(p.tag-uint32(to)) >= 0:
			p.Flags = 0
		case int32(p.tag-uint32(from)) >= 0:
			p.First, p.FirstFrame, p.Flags = p.Last, p.LastFrame, p.Flags&^Resent
		}
	}
}

// Prefetch reads the slots of the next few packets, and returns a value that depends on them.
func (b *Board) Prefetch() uint32 {
	if len(b.sent) == 0 {
		return 0
	}
	return b.sent.slot(b.Next).tag + b.sent.slot(b.Next+2).tag + b.sent.slot(b.Next+3).tag
}

func newRing(budget *Budget) ring {
	if budget.largeRings.Total() < largeRings {
		budget.largeRings.Add(1)
		return make(ring, recentSlots)
	}
	return make(ring, minSlots)
}

func (r ring) doubled(budget *Budget) ring {
	budget.slots.Add(len(r))
	bigger := make(ring, 2*len(r))
	for _, p := range r {
		if p.Flags != 0 {
			*bigger.slot(Seq(p.tag)) = p
		}
	}
	return bigger
}
