package flow

import (
	"time"

	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/header"
)

// A key names a connection only for a while: QPNs are reused, and two networks may use the same addresses.

// expects is the quick test that p belongs to h. If it fails, resolve looks closer.
func (h *half) expects(p *decode.Packet) bool {
	switch roles[p.Opcode] {
	case roleRequest, roleUnreliable:
		return h.awaits(p)
	case roleResponse:
		return h.peer == nil || !h.changesPort(p) && h.requesterOf(p.PSN) != nil
	}
	return true
}

// awaits reports whether p, a request, is the next in order.
func (h *half) awaits(p *decode.Packet) bool {
	return h.req != nil && p.PSN == h.req.Next.PSN() && h.Transport == p.Opcode.Transport()
}

// resolve returns the half that p belongs to. h has p's key, or is nil.
func (t *Tracker) resolve(h *half, p *decode.Packet) *half {
	if h != nil && h.Packets > 0 && h.domain != domainOf(p) && h.isStranger(p) && len(h.path.hosts.zones) < maxZones {
		hosts := h.path.hosts
		if hosts.zones == nil {
			hosts.zones = map[uint32]uint16{}
		}
		hosts.zones[domainOf(p)] = uint16(len(hosts.zones) + 1)
		t.table.zoned, h = true, nil
	}
	if h == nil || t.isReused(h, p) {
		h = t.create(key{p.Src, p.Dst, t.table.qpsOf(p)})
		if roles[p.Opcode] == roleUnreliable && !h.IsManagement() {
			t.pairUnreliable(h, p)
		}
	}
	h.domain = domainOf(p)
	return h
}

// isStranger reports whether p, from another VLAN or VNI than h's last packet, is another network's
// traffic and not the same traffic seen on both sides of a router or a tunnel's end.
func (h *half) isStranger(p *decode.Packet) bool {
	const near = 4096
	if r := roles[p.Opcode]; r != roleRequest && r != roleUnreliable || h.req == nil || h.Duplicates > 0 ||
		h.qps.zone() != 0 || h.domain == 0 || domainOf(p) == 0 {
		return false
	}
	e := h.req.At(h.req.Unwrap(p.PSN))
	return h.req.Distance(p.PSN) > near || e != nil && (e.ID != idOf(p) || e.Opcode != p.Opcode)
}

// digestOf tells two requests with one PSN apart.
func digestOf(p *decode.Packet) uint32 {
	return uint32(kindOf(p.Opcode)) ^ p.PayloadLen<<8 ^ uint32(p.RKey)*0x9e3779b1 ^ uint32(p.RemoteAddress>>6) ^ p.DMALen*31
}

// kindOf returns the same for all packets of a SEND, and of a WRITE. Soft-RoCE can resend a packet as another part of its message.
func kindOf(op header.Opcode) header.Operation {
	switch operation := op.Operation(); {
	case isSend(op):
		return header.SendOnly
	case operation < header.ReadRequest:
		return header.WriteOnly
	default:
		return operation
	}
}

// changesPort reports whether p has another UDP source port than the one that h has kept.
func (h *half) changesPort(p *decode.Packet) bool { return p.SrcPort != h.SrcPort && !h.PortVaries }

// isReused reports whether p is the traffic of a new connection that has h's QPN.
func (t *Tracker) isReused(h *half, p *decode.Packet) bool {
	if h.Packets == 0 || h.IsManagement() || roles[p.Opcode] == roleCNP {
		return false
	}
	if h.HasTransport && h.Transport != p.Opcode.Transport() && roles[p.Opcode] != roleOpaque {
		return true
	}
	if roles[p.Opcode] == roleResponse {
		// The requester's QPN is in use again if this answers some other, unpaired, requests.
		suspect := h.changesPort(p) && t.now.Time.Sub(h.Last.Time) >= setupTime || h.requesterOf(p.PSN) == nil
		return suspect && h.peer != nil && h.peer.req != nil && t.unpaired.match(h.path.reverse, h.qps.zone(), p) != nil
	}
	if _, isDatagram := h.qps.source(); isDatagram || h.req == nil || h.req.Sent == 0 || !p.Opcode.IsFirst() {
		return false
	}
	if s := h.req.Unwrap(p.PSN); s < h.req.Next {
		return t.jumpsBack(h, s, p)
	}
	return t.jumpsAhead(h, p)
}

// setupTime is less than it takes to destroy a queue pair and connect another.
const setupTime = time.Millisecond

// leastJump is the fewest skipped PSNs that may by themselves show a new connection.
const leastJump = 4096

func (t *Tracker) jumpsAhead(h *half, p *decode.Packet) bool {
	r := h.req
	jump, idle := r.Distance(p.PSN), t.now.Time.Sub(r.lastAt)
	switch {
	case r.reads != nil && r.reads.unsized.valid:
		return false
	case r.Acked == r.Next && r.Answered && (h.closed || h.changesPort(p) && idle >= setupTime):
		return true
	case jump < leastJump:
		return false
	case idle < setupTime: // no link carries a packet each nanosecond
		return jump > farPSNs && time.Duration(jump) > idle
	}
	// A capture that stalled misses about as many packets as the connection sends in that time.
	busy := max(r.lastAt.Sub(h.First.Time), setupTime)
	expected := float64(r.Next-r.First) * float64(idle) / float64(busy)
	return h.closed || h.changesPort(p) || jump > farPSNs && float64(jump) > 16*expected || idle > time.Second && r.Acked == r.Next
}

func (t *Tracker) jumpsBack(h *half, s seq, p *decode.Packet) bool {
	const longestTimeout = 20 * time.Second
	r := h.req
	idle, e := t.now.Time.Sub(r.lastAt), r.At(s)
	switch {
	case s < min(r.Acked, r.Next-1)-farPSNs && (r.Answered || s < r.First-farPSNs):
		return true
	case idle < setupTime || e != nil && e.ID == p.IPID && h.ids.varies || t.point != h.point:
		return false
	case !h.Transport.Reliable():
		return r.Seen(s) && (e == nil || t.now.Time.Sub(e.Last) > copyWindowAnother)
	case s >= r.Acked && r.Answered && !h.closed && !h.changesPort(p): // it is still outstanding
		return false
	case s == r.First && digestOf(p) != r.digest && !r.HadHoles(), e != nil && kindOf(e.Opcode) != kindOf(p.Opcode):
		return true
	}
	finished := r.Acked == r.Next && s < r.Acked
	return finished && (h.closed || h.changesPort(p) || idle > longestTimeout || s < r.First)
}

// restarted reports whether an ACK for h's request s counts messages from the start again just after h
// went back to its first PSN. Then both ends have reused their QPNs and that PSN, and nothing was resent.
func (t *Tracker) restarted(h *half, s seq, op header.Opcode, msn uint32) bool {
	r := h.req
	if op.Operation() != header.Acknowledge || int32(msn-r.msn)<<8 >= 0 || s >= r.Acked-1 {
		return false
	}
	restart, ok := r.log.Restarted()
	if !ok {
		return false
	}
	h.PayloadBytes += restart.Bytes
	h.Messages += restart.Messages
	r.Restart(r.First, r.last+1)
	// The other direction has started again too.
	h.peer.answers = nil
	if back := h.peer.req; back != nil && back.lastFrame < restart.At.Frame {
		back.Restart(back.First, back.First)
	}
	return true
}
