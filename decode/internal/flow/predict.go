package flow

import (
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/fabric"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// Nearly every packet is the next one of a known connection, or acknowledges some of those, and has the same headers as the
// one before it. This file follows such packets without the general path's questions, as TCP's header prediction does.
// It must change exactly what the general path would; a test compares their reports.

// addBurst follows the frames of e, which probably belong to h. That may be nil.
func (t *Tracker) addBurst(h *half, r *run, e *entry) {
	n := 0
	if h != nil && t.table.leadsTo(&e.Burst, h) && h.goesOnWith(&e.Burst) && !h.IsManagement() && h.domain == uint32(e.VLAN()) {
		for came := 1; came > 0 && n < int(e.len); n += came {
			if offset := int(e.offset) + n; r.plains[offset].Opcode == header.Opcode(header.Acknowledge) {
				came = t.predictAck(h, r, offset, r.origins[e.origin])
			} else {
				came = t.predictRequests(h, r, offset, int(e.offset+e.len))
			}
		}
	}
	if n < int(e.len) {
		t.addRest(r, e, h, n, int(e.len))
	}
}

// goesOnWith reports whether h is half of an RC connection of no storage protocol, and b has the headers of its packet before, with no mark.
func (h *half) goesOnWith(b *decode.Burst) bool {
	return h.peer != nil && h.Transport == header.RC && !h.upper.Claimed() && h.DSCPs != 0 &&
		b.Class == h.Class && b.Class.ECN() != header.CE && b.Priority() == h.Priority && (h.AnyPath || !b.AnyPath)
}

// predictRequests expects the frames from one offset up to another to be the next requests in order, and returns how many came. It changes nothing for the rest.
func (t *Tracker) predictRequests(h *half, run *run, from, to int) int {
	r, frames, first := h.req, run.plains[from:to], run.first+uint64(from)
	if r == nil || !r.Answered || r.reads != nil || h.TwoClocks || r.Acked > r.Next || frames[0].Opcode == header.Opcode(header.SendMiddle) && r.last+1 != r.Next {
		return 0
	}
	if frames = frames[:h.countInOrder(frames, first, t.targets.ready())]; len(frames) == 0 {
		return 0
	}
	n, last := uint64(len(frames)), &frames[len(frames)-1]
	if r.Acked == r.Next {
		r.Idle += max(0, frames[0].Time.Sub(r.answeredAt))
	}
	t.countExpected(h, n, last, first+n-1)
	if t.shards.keepsNotes && t.config.Describe {
		t.noted.InFlight = uint32(r.Next + 1 - r.Acked)
	}
	r.Sent += n
	r.last = r.Next + seq(n) - 1
	r.lastAt = last.Time
	r.lastFrame = t.now.Frame
	h.path.Requests += n
	t.conclude(run.share, outcome{h.countData(n), len(frames)})
	h.ids.addLeading(frames)
	r.RecordNext(frames, first, &t.budget)
	return len(frames)
}

// countInOrder returns how many of frames are h's next requests, with nothing unusual about them. It counts their bytes, opcodes and messages.
func (h *half) countInOrder(frames []decode.Plain, first uint64, targets *targets) int {
	r := h.req
	for n := range frames {
		p := &frames[n]
		payload, op := uint32(p.PayloadLen), p.Opcode
		if p.PSN != (r.Next+seq(n)).PSN() || !h.isOrdinary(p) || !h.Opcodes.AddIfSeen(op) {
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

// predictAck expects the frame at offset to acknowledge packets that are in flight. It returns 1 if so, and otherwise changes nothing.
func (t *Tracker) predictAck(h *half, run *run, offset int, from fabric.Origin) int {
	r, p := h.peer.req, &run.plains[offset]
	if r == nil || !r.Answered || r.reads != nil || h.recent == nil || h.peer.TwoClocks || h.Duplicates+h.peer.Duplicates > 0 ||
		p.SrcPort != h.SrcPort && !h.PortVaries || pointOf(from) != h.point {
		return 0
	}
	s, aeth := r.Unwrap(p.PSN), p.AETH()
	if s < r.Acked || s >= r.Next || !aeth.Syndrome().IsACK() || p.PayloadLen != 0 || !isSameClock(p.Time, r.lastAt) || t.twins.samples(p.PSN) {
		return 0
	}
	h.WireBytes += uint64(p.WireLen)
	h.ids.add(p.IPID)
	if h.Opcodes.Add(p.Opcode); !p.Cut {
		h.path.GoodICRCs++
	}
	t.countExpected(h, 1, p, run.first+uint64(offset))
	h.recent.add(signal{identity: signalIdentity(p.Opcode, aeth.Syndrome(), aeth.MSN(), p.IPID, p.PSN), time: t.now.Time, frame: scoreboard.ShortFrame(t.now.Frame)})
	h.path.Responses = true
	t.acknowledgement(h.peer, s, p.Opcode, aeth.MSN())
	r.answeredAt = t.now.Time
	t.conclude(run.share, outcome{frames: 1})
	return 1
}

// countExpected is the rest of count for n such packets, and takes the last in hand, which is that frame.
func (t *Tracker) countExpected(h *half, n uint64, last *decode.Plain, frame uint64) {
	t.now = evidence.Stamp{Frame: frame, Time: last.Time}
	h.Last = t.now
	h.SrcPort = last.SrcPort
	h.Packets += n
	h.path.Packets += n
	if t.note = &t.noted; t.shards.keepsNotes {
		t.noted = event.Note{Flow: h.ID, SourceQP: h.SourceQP, HasSourceQP: h.HasSourceQP}
	}
}
