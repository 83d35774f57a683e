package flow

import (
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// Nearly every packet is the next one of a known connection, or acknowledges some of those, and has the same headers as the
// one before it. This file follows such packets without the general path's questions, as TCP's header prediction does.
// It must change exactly what the general path would; a test compares their reports.

// predict follows the frames of the burst e, from one place in it up to another, as far as they are as expected of h.
// It returns their number, and changes nothing for the rest.
func (t *Tracker) predict(h *half, r *run, e *entry, from, to int) int {
	frames, first := r.plains[int(e.offset)+from:int(e.offset)+to], r.first+uint64(int(e.offset)+from)
	switch p := &frames[0]; {
	case h.peer == nil, h.Transport != header.RC, h.upper.Claimed(), h.IsManagement(), h.DSCPs == 0:
	// It must have the headers of the packet before.
	case e.Class != h.Class, e.Class.ECN() == header.CE, p.SrcPort != h.SrcPort && !h.PortVaries,
		uint32(e.VLAN()) != h.domain, e.Priority() != h.Priority, e.AnyPath && !h.AnyPath:
	case p.Opcode == header.Opcode(header.Acknowledge):
		t.now = evidence.Stamp{Frame: first, Time: p.Time}
		if pointOf(r.origins[e.origin]) == h.point && t.predictAck(h, p) {
			t.conclude(r.share, outcome{frames: 1})
			return 1
		}
	case h.isNext(p.PSN):
		n := t.predictRequests(h, frames, first)
		if n > 0 {
			t.conclude(r.share, outcome{h.countData(uint64(n)), n})
		}
		return n
	}
	return 0
}

// predictRequests expects the next requests in order, and returns how many came.
func (t *Tracker) predictRequests(h *half, frames []decode.Plain, first uint64) int {
	r := h.req
	began := r.Next
	if !r.Answered || r.reads != nil || h.TwoClocks || r.Acked > began || frames[0].Opcode == header.Opcode(header.SendMiddle) && r.last+1 != began {
		return 0
	}
	if frames = frames[:h.countInOrder(frames, first, t.targets.ready())]; len(frames) == 0 {
		return 0
	}
	n, last := uint64(len(frames)), &frames[len(frames)-1]
	r.RecordNext(frames, first, &t.budget)
	h.ids.addLeading(frames)
	if r.Acked == began {
		r.Idle += max(0, frames[0].Time.Sub(r.answeredAt))
	}
	t.now.Frame, t.now.Time = first+n-1, last.Time
	r.Sent, r.last, r.lastAt, r.lastFrame = r.Sent+n, r.Next-1, last.Time, t.now.Frame
	h.path.Requests += n
	t.countExpected(h, n, last)
	if t.config.Describe {
		t.noted.InFlight = uint32(began + 1 - r.Acked)
	}
	return len(frames)
}

// countInOrder returns how many of frames are h's next requests, with nothing unusual about them. It counts their bytes, opcodes and messages.
func (h *half) countInOrder(frames []decode.Plain, first uint64, targets *targets) int {
	r := h.req
	for n := range frames {
		p := &frames[n]
		payload, op := uint32(p.PayloadLen), p.Opcode
		if p.PSN != (r.Next+seq(n)).PSN() || p.SrcPort != h.SrcPort && !h.PortVaries || !isSameClock(p.Time, r.answeredAt) ||
			payload != uint32(h.MTU) && !op.IsLast() || payload == 0 || op == header.Opcode(header.Acknowledge) || !addIfSeen(h.Opcodes, op) {
			return n
		}
		h.PayloadBytes += uint64(payload)
		h.WireBytes += uint64(p.WireLen)
		if payload < r.Shortest {
			r.Shortest = payload
		}
		if payload > r.Longest {
			r.Longest = payload
		}
		if !p.Cut {
			h.path.GoodICRCs++
		}
		if op.IsFirst() { // of a WRITE
			reth := p.RETH()
			h.Messages++
			r.Sizes.Add(reth.Length())
			targets.put(first+uint64(n), evidence.Target{Address: reth.Address(), RKey: reth.RKey(), Length: reth.Length()})
		}
	}
	return len(frames)
}

func addIfSeen(counts evidence.Opcodes, op header.Opcode) bool {
	for i := range counts {
		if header.Opcode(counts[i]>>56) == op {
			counts[i]++
			return true
		}
	}
	return false
}

// predictAck expects an ACK of packets that are in flight.
func (t *Tracker) predictAck(h *half, p *decode.Plain) bool {
	r, aeth := h.peer.req, p.AETH()
	if r == nil || !r.Answered || r.reads != nil || h.recent == nil || h.peer.TwoClocks || h.Duplicates+h.peer.Duplicates > 0 {
		return false
	}
	s := r.Unwrap(p.PSN)
	if s < r.Acked || s >= r.Next || !aeth.Syndrome().IsACK() || p.PayloadLen != 0 || !isSameClock(t.now.Time, r.lastAt) || t.twins.samples(p.PSN) {
		return false
	}
	h.WireBytes += uint64(p.WireLen)
	h.ids.add(p.IPID)
	if h.Opcodes.Add(p.Opcode); !p.Cut {
		h.path.GoodICRCs++
	}
	t.countExpected(h, 1, p)
	h.recent.add(signal{identity: signalIdentity(p.Opcode, aeth.Syndrome(), aeth.MSN(), p.IPID, p.PSN), time: t.now.Time, frame: scoreboard.ShortFrame(t.now.Frame)})
	h.path.Responses = true
	t.acknowledgement(h.peer, s, p.Opcode, aeth.MSN())
	r.answeredAt = t.now.Time
	return true
}

// countExpected is the rest of count for n such packets, of which the last is in hand.
func (t *Tracker) countExpected(h *half, n uint64, last *decode.Plain) {
	h.Packets, h.Last, h.SrcPort = h.Packets+n, t.now, last.SrcPort
	h.path.Packets += n
	if t.note = &t.noted; t.shards.keepsNotes {
		t.noted = event.Note{Flow: h.ID, SourceQP: h.SourceQP, HasSourceQP: h.HasSourceQP}
	}
}
