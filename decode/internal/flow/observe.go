package flow

import (
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
)

// Watcher is shown what was made of the frames of a batch, in order. offset counts from the number that Reset was given.
// A plain frame's Packet has only the fields of decode.Burst and decode.Plain, and any other's only the data that tracking reads.
type Watcher struct {
	Packet *decode.Packet // is filled before each visit, unless it is nil
	Note   *event.Note    // is filled before each visit
	Visit  func(offset int)
	// OnlyEvents leaves out the frames with no other event than Ack.
	OnlyEvents bool
}

// Observe shows the fabric a batch that has been tracked, and then w, which may be nil. It may run while later batches are being tracked.
func (s *Shards) Observe(b *Batch, w *Watcher) {
	var (
		taken   [ShardCount]struct{ entries, outcomes int }
		counted int // the offset up to which the census has seen the frames
	)
	for _, shard := range b.order[:b.entries] {
		own, at := &b.shares[shard%ShardCount], &taken[shard%ShardCount]
		e := &own.entries[at.entries]
		offset := int(e.offset)
		if at.entries++; e.packet != 0 {
			s.observePacket(b, own, e, at.outcomes, w)
			at.outcomes++
			continue
		}
		if offset >= counted {
			counted = offset + s.fabric.CountPlains(b.first+uint64(offset), b.plains[offset:])
		}
		for end := offset + int(e.len); offset < end; at.outcomes++ {
			o := &own.outcomes[at.outcomes]
			if o.Route != nil {
				s.fabric.AddData(b.first+uint64(offset), &e.Burst, b.plains[offset:offset+o.frames], o.Sighting)
			}
			if w != nil {
				w.showPlains(b, e, offset, o.frames, &own.notes[at.outcomes])
			}
			offset += o.frames
		}
	}
}

// observePacket is Observe for the frame e, which is not plain and has the nth outcome of its share.
func (s *Shards) observePacket(b *Batch, own *share, e *entry, n int, w *Watcher) {
	p, note := &b.packets[e.packet-1], &event.Note{}
	if w != nil {
		note = &own.notes[n]
	}
	s.fabric.Add(b.first+uint64(e.offset), b.origins[e.origin], p, own.outcomes[n].Sighting, note)
	if w != nil {
		w.showPacket(int(e.offset), p, note)
	}
}

// takes reports whether w wants the frames with that note, and if so gives it the note.
func (w *Watcher) takes(note *event.Note) bool {
	notable := note.Events&^event.Ack != 0
	if notable {
		note.NameCause()
	} else if w.OnlyEvents {
		return false
	}
	*w.Note = *note
	return true
}

func (w *Watcher) showPacket(offset int, p *decode.Packet, note *event.Note) {
	if !w.takes(note) {
		return
	}
	if w.Packet == nil {
		w.Visit(offset)
		return
	}
	*w.Packet = *p
	w.Visit(offset)
	*w.Packet = decode.Packet{} // as Expand needs it
}

// showPlains shows the frames of one outcome. They differ from the first only in having more packets in flight.
func (w *Watcher) showPlains(b *Batch, e *entry, offset, n int, note *event.Note) {
	if !w.takes(note) {
		return
	}
	if w.Packet != nil {
		b.expand(e, w.Packet)
	}
	frames := b.plains[offset:][:n]
	for i := range frames {
		if w.Packet != nil {
			frames[i].Expand(w.Packet)
		}
		w.Visit(offset + i)
		if note.InFlight > 0 {
			w.Note.InFlight++
		}
	}
}

// Edges yields the frames with their numbers, but for plain ones in the middle of a message.
// A plain one has only the fields that decode.Burst and decode.Plain have.
func (b *Batch) Edges(yield func(uint64, *decode.Packet) bool) {
	var room decode.Packet
	var taken [ShardCount]int
	for _, shard := range b.order[:b.entries] {
		own := &b.shares[shard]
		e := &own.entries[taken[shard]]
		number := b.first + uint64(e.offset)
		if taken[shard]++; e.packet != 0 {
			if !yield(number, &b.packets[e.packet-1]) {
				return
			}
			continue
		}
		for i, plains := 0, b.plainsOf(e); i < len(plains); i++ {
			if op := plains[i].Opcode; !op.IsFirst() && !op.IsLast() && !op.IsResponse() {
				continue
			}
			b.expand(e, &room)
			if plains[i].Expand(&room); !yield(number+uint64(i), &room) {
				return
			}
		}
	}
}
