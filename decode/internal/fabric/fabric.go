// Package fabric follows what no pair of hosts has to itself: the capture's census, pauses, each receiver's load,
// and what switches say. It sees every frame in order, after package flow has told which of them carried data.
package fabric

import (
	"bytes"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/load"
	"github.com/rocescope/rocescope/decode/internal/pause"
	"github.com/rocescope/rocescope/decode/internal/qos"
)

// Origin says where a frame was captured.
type Origin struct {
	Interface *capture.Interface
	Direction capture.Direction
}

func (o Origin) placeOf(p *decode.Packet) pause.Place {
	return pause.Place(o.Interface.Point)<<32 | pause.Place(p.IfIndex)
}

// Config is what an Observer is told beforehand.
type Config struct {
	LinkSpeed uint64 // overrides the interfaces'
	UDPPorts  []uint16
	Design    *qos.Design
}

// SpeedAt returns the speed of a link, or 0.
func (c *Config) SpeedAt(from Origin) uint64 {
	if c.LinkSpeed != 0 {
		return c.LinkSpeed
	}
	return from.Interface.Speed
}

// Observer fills in an evidence.Fabric and most of an evidence.Census.
type Observer struct {
	config     Config
	census     census
	fabric     evidence.Fabric
	receivers  map[decode.Address]*load.Receiver
	senders    map[[2]decode.Address]*load.Sender
	neighbours map[decode.Address]neighbour
}

// New returns an Observer that has seen nothing.
func New(config Config) *Observer {
	o := &Observer{
		config: config, census: newCensus(), receivers: map[decode.Address]*load.Receiver{},
		senders: map[[2]decode.Address]*load.Sender{}, neighbours: map[decode.Address]neighbour{},
	}
	o.fabric.Design, o.fabric.SFlow.Decoder.UDPPorts, o.fabric.Drops.Decoder.UDPPorts = config.Design, config.UDPPorts, config.UDPPorts
	return o
}

// Evidence returns what the frames so far have shown. It is valid until the next is added.
func (o *Observer) Evidence() (evidence.Census, evidence.Fabric) { return o.census.Census, o.fabric }

// Sighting is what package flow made of an RDMA packet. The zero value is neither data nor a CNP that could be placed.
type Sighting struct {
	Route *Route // of a packet with data, unless it is a mirror's copy
	Pace  *Pace  // of that data's flow, if it has been sent a CNP; or, without a Route, of the flow that this CNP slows
}

// CountPlains and AddData together are Add for plain frames, which are numbered from first.

// CountPlains counts the frames up to one that is not plain, and returns their number.
func (o *Observer) CountPlains(first uint64, frames []decode.Plain) int {
	return o.census.addPlains(first, frames)
}

// AddData takes frames of b that were all seen alike, with a Route.
func (o *Observer) AddData(first uint64, b *decode.Burst, frames []decode.Plain, s Sighting) {
	if sender := o.loadOf(s.Route); sender != nil {
		sender.AddPlains(first, frames, b.Class.ECN() == header.CE)
	}
	if len(o.fabric.Pauses.All) > 0 || s.Pace != nil {
		o.throttledBurst(first, b, frames, s)
	}
}

// Add takes the next frame, and adds to its note if it is a pause.
func (o *Observer) Add(frame uint64, from Origin, p *decode.Packet, s Sighting, note *event.Note) {
	now := evidence.Stamp{Frame: frame, Time: p.Time}
	o.census.add(p, now)
	switch p.Kind {
	case decode.RDMA:
		if s.Route != nil {
			o.data(frame, p, s)
		} else if s.Pace != nil {
			o.notified(s.Pace, p.Time)
		}
	case decode.TCP:
		if bytes.HasPrefix(p.Payload(), []byte("MPA ID Re")) {
			o.census.IWARP.Add(frame)
		}
	case decode.ICMP:
		o.neighbourAdvertisement(p, now)
	case decode.ARP:
		o.arp(p, now)
	case decode.MACControl:
		o.pause(p, from, now, note)
	case decode.LLDP:
		o.fabric.Design.AddLLDP(p.Payload(), frame)
	case decode.UDP:
		if p.DstPort == decode.SFlowPort {
			o.fabric.SFlow.Add(p.Payload(), frame)
			o.fabric.Drops.AddSFlow(p, frame)
		}
	case decode.DropReport:
		o.fabric.Drops.AddReport(p, frame)
	case decode.UltraEthernet:
		o.ultraEthernet(p, frame)
	}
}

func (o *Observer) pause(p *decode.Packet, from Origin, now evidence.Stamp, note *event.Note) {
	mac, _ := p.MACs()
	port := o.fabric.Pauses.Find(pause.Port{
		MAC: mac, Place: from.placeOf(p), Interface: from.Interface, Direction: from.Direction, Speed: o.config.SpeedAt(from),
	})
	if port == nil {
		return
	}
	stops, longest := port.Add(p.Payload(), now.Frame, now.Time)
	if note.Events, note.Delay = event.Resume, longest; stops {
		note.Events = event.Pause
		if !header.MACControl(p.Payload()).IsPFC() {
			note.Events |= event.WholeLink
		}
	}
}
