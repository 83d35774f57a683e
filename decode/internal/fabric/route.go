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
	r.update(&o.fabric.Pauses)
	path.Wire, path.Load = r.wire, r.load
}

// tagging is what a packet's priority follows from.
type tagging struct {
	dscp header.DSCP
	pcp  uint8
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
	t := tagging{p.Class.DSCP(), p.Priority}
	o.showPorts(s.Route, t, frame, []decode.Plain{{Time: p.Time}}, uint64(p.WireLen))
	if pace := s.Pace; pace != nil {
		pace.route, pace.tagging = s.Route, t
		if pace.add(p.Time, p.WireLen, p.Opcode); pace.isFull() {
			o.closeWindow(pace)
		}
	}
}

// throttledBurst shows consecutive frames of b, numbered from first, to what may hold their flow back: pauses and CNPs.
func (o *Observer) throttledBurst(first uint64, b *decode.Burst, frames []decode.Plain, s Sighting) {
	t, pace := tagging{b.Class.DSCP(), b.Priority()}, s.Pace
	if pace == nil {
		var bytes uint64
		for i := range frames {
			bytes += uint64(frames[i].WireLen)
		}
		o.showPorts(s.Route, t, first, frames, bytes)
		return
	}
	// A window's paused time depends on the packets that the ports have seen, so they see one window's at a time.
	for pace.route, pace.tagging = s.Route, t; len(frames) > 0; {
		n, bytes := pace.fill(frames)
		if o.showPorts(s.Route, t, first, frames[:n], bytes); pace.isFull() {
			o.closeWindow(pace)
		}
		first, frames = first+uint64(n), frames[n:]
	}
}

// showPorts shows data packets, which have that many bytes in all, to the ports that pause r. It reads only their times.
func (o *Observer) showPorts(r *Route, t tagging, first uint64, frames []decode.Plain, bytes uint64) {
	if len(o.fabric.Pauses.All) == 0 {
		return
	}
	r.update(&o.fabric.Pauses)
	priority := o.priorityOf(t)
	if near := r.wire.Near; near != nil {
		near.Data(priority, bytes, first, frames)
	}
	if far := r.wire.Far; far != nil {
		far.Data(priority, bytes, first, nil)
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

// update brings up to date the ports in r's wire, whose pauses hold its packets back.
func (r *Route) update(ports *pause.Ports) {
	if int(r.examinedPorts) < len(ports.All) {
		r.examine(ports)
	}
}

// A pause frame names no victim, so examine goes by addresses and, where the capture recorded it, by direction.
func (r *Route) examine(ports *pause.Ports) {
	w := &r.wire
	for _, port := range ports.All[r.examinedPorts:] {
		sameWay := port.MAC == w.Src || port.Direction != capture.DirectionUnknown && port.Direction == w.Direction
		switch {
		case port.Place != w.Place && port.MAC == w.Dst:
			w.Far = port
		case port.Place == w.Place && !sameWay && (w.Near == nil || port.MAC == w.Dst):
			w.Near = port
		}
	}
	r.examinedPorts = int32(len(ports.All))
}
