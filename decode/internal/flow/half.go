package flow

import (
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/fabric"
	"github.com/rocescope/rocescope/decode/internal/storage"
)

// half is the tracker's state for one evidence.Flow.
type half struct {
	qps    queuePairs // with its path's addresses, its key
	domain uint32     // the VLAN or VNI of its newest packet
	ids    ipIDs
	path   *path
	peer   *half      // the other direction, if known
	req    *requester // nil until it sends a request
	point  uint64     // where it was first captured
	recent *recent
	upper  storage.Direction
	pace   *fabric.Pace // nil until it is sent a CNP

	closed      bool // torn down by CM, so more requests are a new connection's
	retired     bool // its key now belongs to a newer half
	control     bool // it carries perftest's exchange
	folded      bool
	portChanges uint8
	rnr         header.Syndrome // its newest RNR NAK
	evidence.Flow

	rare     *rare                // nil until it carries MRC or a trimmed packet
	answers  *answers             // its READ responses and atomic ACKs, nil until it sends one
	unlogged *[]evidence.Incident // see incident
}

// minPortChanges tells a sender that sprays by its source port from one that has moved to another path.
const minPortChanges = 8

// count does the bookkeeping that is the same for every packet.
func (t *Tracker) count(h *half, p *decode.Packet) {
	if h.Packets == 0 {
		h.First, h.point, h.Framing, h.TTL = t.now, t.point, p.Framing, p.TTL
		h.ids.start(p.IPID)
		h.path.Framings |= 1 << p.Framing
		if h.path.Packets == 0 {
			h.path.route = t.config.Fabric.NewRoute(p, t.from)
		}
	}
	h.Packets++
	h.WireBytes += uint64(p.WireLen)
	h.Last = t.now
	h.ids.add(p.IPID)
	h.Opcodes.Add(p.Opcode)
	h.path.Packets++

	if roles[p.Opcode] != roleCNP { // a CNP has a class and a source port of its own
		if roles[p.Opcode] != roleOpaque || !h.HasTransport {
			h.Transport, h.HasTransport = p.Opcode.Transport(), true
		}
		if p.SrcPort != h.SrcPort && h.DSCPs != 0 {
			h.portChanges = min(h.portChanges+1, minPortChanges)
			h.PortVaries = h.portChanges == minPortChanges
		}
		h.setHeaders(p.Class, p.Priority, p.SrcPort, p.AnyPath)
	}
	if n := p.PayloadLen; n != uint32(h.MTU) && n >= 256 && !p.Opcode.IsLast() && n <= 4096 && n&(n-1) == 0 {
		h.MTU = header.MTU(n)
	}
	if p.PayloadLen > 0 && !h.IsManagement() {
		t.sighting = h.countData(1)
	}
	if p.Class.ECN() == header.CE {
		if t.marked(h); p.OuterMark {
			h.Reaction.OuterMarks++
		}
	}
	switch p.ICRC {
	case decode.ICRCGood:
		h.path.GoodICRCs++
	case decode.ICRCBad:
		h.BadICRCs++
		t.badICRC(h.path, p)
	}
}

// setHeaders notes those of h's newest packet.
func (h *half) setHeaders(class header.TrafficClass, priority uint8, port uint16, anyPath bool) {
	h.Class, h.Priority, h.SrcPort, h.AnyPath = class, priority, port, h.AnyPath || anyPath
	h.DSCPs |= 1 << class.DSCP()
}

// countData counts n packets that carry payload, and returns what the fabric needs to know of them.
func (h *half) countData(n uint64) fabric.Sighting {
	h.DataPackets += n
	if h.Class.ECN() != header.NotECT {
		h.ECT += n
	}
	return fabric.Sighting{Route: h.path.route, Pace: h.pace}
}
