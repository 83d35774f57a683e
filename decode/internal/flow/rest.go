package flow

import (
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/fabric"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// This file follows the plain frames that predict did not expect. Most are requests that were sprayed, reordered or marked.
// A PSN in flight that is seen for the first time is neither a mirror's copy nor a new connection's, so those questions
// are left out, and what a burst shares is counted once. A test holds this to the general path.

// addRest follows the frames of the burst e from the first that was not as expected of h, or whose half was not known.
func (t *Tracker) addRest(r *run, e *entry, h *half, from, to int) {
	for n := from; n < to; n++ {
		if h == nil || !t.table.leadsTo(&e.Burst, h) {
			r.expand(e, &t.expanded)
			h = t.table.halves.find(e.Src(), e.Dst(), t.table.qpsOf(&t.expanded))
		}
		if h != nil && h.isUnderWay(&e.Burst) {
			if n += t.addFirstCopies(h, r, e, n, to); n == to {
				return
			}
		}
		t.addExpanded(h, r, e, n)
	}
}

// addExpanded takes frame n of e along the general path. h has its key, or is nil.
func (t *Tracker) addExpanded(h *half, r *run, e *entry, n int) {
	p := &t.expanded
	r.expand(e, p)
	r.plainsOf(e)[n].Expand(p)
	t.begin(r.first+uint64(e.offset)+uint64(n), r.origins[e.origin], p, &t.noted)
	t.rdma(h, p)
	t.concludeAlike(r.share, n, outcome{t.sighting, 1})
}

// concludeAlike is conclude for frames from the nth of a burst on. They join the outcome before if that is the same.
func (t *Tracker) concludeAlike(own *share, n int, o outcome) {
	if last := len(own.outcomes) - 1; n > 0 && !t.shards.keepsNotes && own.outcomes[last].Sighting == o.Sighting {
		own.outcomes[last].frames += o.frames
	} else {
		t.conclude(own, o)
	}
}

// isUnderWay reports whether h is an open RC connection of b's network that has sent requests, and awaits only ACKs.
func (h *half) isUnderWay(b *decode.Burst) bool {
	r := h.req
	return r != nil && r.Sent > 0 && r.reads == nil && h.Transport == header.RC && !h.closed &&
		!h.upper.Claimed() && !h.IsManagement() && h.DSCPs != 0 && h.domain == uint32(b.VLAN())
}

// addFirstCopies follows the frames of e, from one place in it up to another, as far as they are requests of h that are seen
// for the first time, in any order. It returns their number, and changes nothing for the rest.
func (t *Tracker) addFirstCopies(h *half, r *run, e *entry, from, to int) int {
	frames, first := r.plainsOf(e)[from:to], r.first+uint64(int(e.offset)+from)
	sighting, marked := fabric.Sighting{Route: h.path.route, Pace: h.pace}, e.Class.ECN() == header.CE
	t.note, t.noted.Events = &t.noted, 0 // marked reads the events even if notes are not kept
	n := 0
	for ; n < len(frames) && h.isOrdinary(&frames[n]); n++ {
		if t.shards.keepsNotes {
			t.noted = event.Note{Flow: h.ID, SourceQP: h.SourceQP, HasSourceQP: h.HasSourceQP}
		}
		if !t.addFirstCopy(h, &frames[n], first+uint64(n), marked) {
			break
		}
		if t.shards.keepsNotes {
			t.noteInFlight(h.req)
			t.conclude(r.share, outcome{sighting, 1})
		}
	}
	if n == 0 {
		return 0
	}
	count := uint64(n)
	h.setHeaders(e.Class, e.Priority(), frames[n-1].SrcPort, e.AnyPath)
	h.countData(count)
	h.Packets += count
	h.req.Sent += count
	h.path.Packets += count
	h.path.Requests += count
	h.Last, h.req.lastFrame = t.now, t.now.Frame
	if !t.shards.keepsNotes {
		t.concludeAlike(r.share, from, outcome{sighting, n})
	}
	return n
}

// isOrdinary reports whether p is a request with data that tells nothing new of h's port, MTU or clock.
func (h *half) isOrdinary(p *decode.Plain) bool {
	return p.Opcode != header.Opcode(header.Acknowledge) && p.PayloadLen > 0 && (p.PayloadLen == uint16(h.MTU) || p.Opcode.IsLast()) &&
		(h.PortVaries || p.SrcPort == h.SrcPort) && isSameClock(p.Time, h.req.answeredAt)
}

// addFirstCopy follows an ordinary request, unless it has been seen or acknowledged, or is far ahead.
func (t *Tracker) addFirstCopy(h *half, p *decode.Plain, frame uint64, marked bool) bool {
	r := h.req
	s := r.Unwrap(p.PSN)
	var flags scoreboard.Flags
	switch {
	case s < r.Acked, s >= r.Next+leastJump:
		return false
	case s >= r.Next:
		t.now = evidence.Stamp{Frame: frame, Time: p.Time}
		h.ids.add(p.IPID)
		t.lead(h, s, p.IPID, p.Opcode)
	default:
		var hole scoreboard.Hole
		if !r.Answered || r.At(s) != nil || !r.Fill(s, 1, &hole, &t.budget) {
			return false
		}
		t.now = evidence.Stamp{Frame: frame, Time: p.Time}
		h.ids.add(p.IPID)
		flags = t.filled(h, t.observe(h, s, p.Opcode, uint32(p.PayloadLen), uint32(p.WireLen)), &hole, p.IPID)
	}
	if marked {
		flags |= scoreboard.Marked
		t.marked(h)
	}
	r.Record(s, r.Acked, r.memory(), scoreboard.Copy{Frame: frame, Time: p.Time, ID: p.IPID, Opcode: p.Opcode, Flags: flags}, &t.budget)
	if p.Opcode == header.Opcode(header.SendMiddle) && s != r.last+1 {
		r.sendFrom = 0 // see sendPacket
	}
	if r.last, r.lastAt = s, p.Time; h.peer == nil {
		t.unpaired.update(h)
	}
	payload := uint32(p.PayloadLen)
	r.Shortest, r.Longest = min(r.Shortest, payload), max(r.Longest, payload)
	h.PayloadBytes += uint64(payload)
	h.WireBytes += uint64(p.WireLen)
	if !p.Cut {
		h.path.GoodICRCs++
	}
	if h.Opcodes.Add(p.Opcode); p.Opcode.IsFirst() {
		reth := p.RETH()
		h.Messages++
		r.Sizes.Add(reth.Length())
		t.targets.add(frame, evidence.Target{Address: reth.Address(), RKey: reth.RKey(), Length: reth.Length()})
	}
	return true
}
