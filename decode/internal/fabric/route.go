package fabric

import (
	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/load"
	"github.com/rocescope/rocescope/decode/internal/pause"
)

// The limits on the hosts whose load is measured, and on their senders in all.
const maxReceivers, maxSenders = 1024, 1 << 16

// Route is the Observer's state for one evidence.Path. Once it is made, nothing else reads it.
type Route struct {
	load          *load.Sender
	unmeasured    bool  // past the limits
	examinedPorts int32 // of those that pause
	wire          evidence.Wire
	src, dst      decode.Address
	speed         uint64
}

// NewRoute returns the Route of the first packet from one host to another.
func (c *Config) NewRoute(p *decode.Packet, from Origin) *Route {
	r := &Route{src: p.Src, dst: p.Dst, speed: c.SpeedAt(from), wire: evidence.Wire{Place: from.placeOf(p), Direction: from.Direction, TTL: p.TTL}}
	r.wire.Src, r.wire.Dst = p.MACs()
	return r
}

// Conclude fills in the Wire and the Load of r's path.
func (o *Observer) Conclude(r *Route, path *evidence.Path) {
	r.pausedBy(&o.fabric.Pauses)
	path.Wire, path.Load = r.wire, r.load
}

// tagging is what a packet's priority follows from.
type tagging struct {
	dscp header.DSCP
	pcp  uint8
}

// brief is all that pauses and rates need of a data packet.
type brief struct {
	time    capture.Time
	wireLen uint32
	tagging tagging
	opcode  header.Opcode
}

func (o *Observer) priorityOf(t tagging) uint8 {
	priority, _ := o.fabric.Design.Priority(t.dscp, t.pcp)
	return priority
}

// data follows a packet that carries payload: the ones that fill queues, get marked and get paused.
func (o *Observer) data(frame uint64, p *decode.Packet, s Sighting) {
	if sender := o.loadOf(s.Route); sender != nil {
		sender.Add(frame, p.Time, p.WireLen, p.Opcode, p.Class.ECN() == header.CE)
	}
	o.throttled(frame, &brief{p.Time, p.WireLen, tagging{p.Class.DSCP(), p.Priority}, p.Opcode}, s)
}

// throttled shows a data packet to what may hold its flow back: pauses and CNPs.
func (o *Observer) throttled(frame uint64, p *brief, s Sighting) {
	if len(o.fabric.Pauses.All) > 0 {
		near, far := s.Route.pausedBy(&o.fabric.Pauses)
		priority := o.priorityOf(p.tagging)
		if near != nil {
			near.Data(priority, p.wireLen, frame, p.time)
		}
		if far != nil {
			far.Data(priority, p.wireLen, frame, pause.Elsewhere)
		}
	}
	if pace := s.Pace; pace != nil {
		if pace.route, pace.tagging = s.Route, p.tagging; pace.fills(p) {
			o.closeWindow(pace, p.time)
		}
	}
}

// throttledBurst is throttled for consecutive frames of b, numbered from first.
func (o *Observer) throttledBurst(first uint64, b *decode.Burst, frames []decode.Plain, s Sighting) {
	for i := range frames {
		p := &frames[i]
		o.throttled(first+uint64(i), &brief{p.Time, uint32(p.WireLen), tagging{b.Class.DSCP(), b.Priority()}, p.Opcode}, s)
	}
}

// loadOf returns what measures r's load, or nil past the limits.
func (o *Observer) loadOf(r *Route) *load.Sender {
	if r.load == nil && !r.unmeasured {
		o.measure(r)
	}
	return r.load
}

// measure starts measuring r's load, if the limits allow.
func (o *Observer) measure(r *Route) {
	pair := [2]decode.Address{r.src, r.dst}
	if r.load = o.senders[pair]; r.load != nil { // the path was folded, and has come back
		return
	}
	to := o.receivers[r.dst]
	if r.unmeasured = len(o.senders) >= maxSenders || to == nil && len(o.receivers) >= maxReceivers; r.unmeasured {
		return
	}
	if to == nil {
		to = load.NewReceiver(r.dst, r.speed)
		o.receivers[r.dst], o.fabric.Receivers = to, append(o.fabric.Receivers, to)
	}
	r.load = to.NewSender(r.src)
	o.senders[pair] = r.load
}

// pausedBy returns the ports whose pauses hold r's packets back: the one on the link where they were
// first captured, and their receiver's if that is on another. Either may be nil.
func (r *Route) pausedBy(ports *pause.Ports) (near, far *pause.Port) {
	if int(r.examinedPorts) < len(ports.All) {
		r.examine(ports.All[r.examinedPorts:])
	}
	return r.wire.Near, r.wire.Far
}

// A pause frame names no victim, so examine goes by addresses and, where the capture recorded it, by direction.
func (r *Route) examine(ports []*pause.Port) {
	w := &r.wire
	for _, port := range ports {
		sameWay := port.MAC == w.Src || port.Direction != capture.DirectionUnknown && port.Direction == w.Direction
		switch {
		case port.Place != w.Place && port.MAC == w.Dst:
			w.Far = port
		case port.Place == w.Place && !sameWay && (w.Near == nil || port.MAC == w.Dst):
			w.Near = port
		}
	}
	r.examinedPorts += int32(len(ports))
}
