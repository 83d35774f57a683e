// Package evidence is what a capture showed, as plain data. The tracker writes it, and the rules read nothing else.
package evidence

import (
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/drops"
	"github.com/rocescope/rocescope/decode/internal/load"
	"github.com/rocescope/rocescope/decode/internal/pause"
	"github.com/rocescope/rocescope/decode/internal/qos"
	"github.com/rocescope/rocescope/decode/internal/sflow"
)

// Set is all that is known of one capture.
type Set struct {
	Info      capture.Info
	Start     capture.Time // of the first frame
	Frames    uint64       // every packet record, selected or not
	Dropped   *uint64      // the capture's own count, or nil if it kept none
	LinkSpeed uint64       // 0 if unknown
	Selected  bool         // only a part of the capture was analysed

	Census *Census
	// Total is over every flow, also those that are folded or belong to no connection.
	Total       Counters
	Connections []Connection // Connections[i].ID is i+1
	// Management holds the flows of QP 0 and 1.
	Management []*Flow
	// Announced holds a flow of each connection that was set up over TCP and never carried a packet.
	Announced []*Flow
	// Attempts holds the CM requests that were rejected, repeated or slow, and UnlistedAttempts counts those past the limit.
	Attempts         []*Attempt
	UnlistedAttempts uint64
	Folded           Folded
	Fabric           Fabric

	Index

	points []capture.Info // if several were joined
}

// Connection is the two directions of a pair of queue pairs. The first is the client's, or else the first requester's.
type Connection struct {
	ID    int
	Flows [2]*Flow // the second may be nil
}

// Span returns c's first and last packets, and the framing of the first. Their frames are 0 if it has none on the first flow's clock.
func (c Connection) Span() (first, last Stamp, framing header.Framing) {
	for _, f := range c.Flows {
		if f == nil || f.Packets == 0 || f != c.Flows[0] && (f.TwoClocks || c.Flows[0].TwoClocks) {
			continue
		}
		if first.Frame == 0 || f.First.Frame < first.Frame {
			first, framing = f.First, f.Framing
		}
		if f.Last.Frame > last.Frame {
			last = f.Last
		}
	}
	for _, f := range c.Flows {
		if f != nil && f.Joined != nil && f.Joined.WireBytes > f.WireBytes { // other points captured before or after
			first.Time, last.Time = min(first.Time, f.Joined.First), max(last.Time, f.Joined.Last)
		}
	}
	return first, last, framing
}

// Folded sums up the flows that were given up to stay within the limit on connections.
type Folded struct {
	Counters
	Commands CommandCounts
	Flows    uint64
	Troubled uint64 // those that had incidents, which no finding covers
}

// Fabric is what is known of links and hosts rather than of connections.
type Fabric struct {
	Design    *qos.Design
	Pauses    pause.Ports
	Receivers []*load.Receiver
	SFlow     sflow.Collector
	Drops     drops.Collector

	UltraEthernet UltraEthernet
	TwoMACs       []TwoMACs
}

// PriorityOf returns the priority of f's packets, and how that is known.
func (fabric *Fabric) PriorityOf(f *Flow) (uint8, qos.Source) {
	return fabric.Design.Priority(f.Class.DSCP(), f.Priority)
}

// Flows yields every direction of every connection.
func (s *Set) Flows(yield func(*Flow) bool) {
	for _, c := range s.Connections {
		for _, f := range c.Flows {
			if f != nil && !yield(f) {
				return
			}
		}
	}
}

// EachPoint returns each capture point's own part of Info.
func (s *Set) EachPoint() []capture.Info {
	if s.points == nil {
		return []capture.Info{s.Info}
	}
	return s.points
}

// RDMAPackets returns the number of frames with a BTH, copies included.
func (s *Set) RDMAPackets() uint64 { return s.Total.Packets + s.Total.Duplicates }

// Duration returns the time from the earliest frame to the latest.
func (s *Set) Duration() time.Duration { return s.Census.Last.Sub(s.Census.First) }

// Since returns t as a finding gives it: in nanoseconds from the first frame.
func (s *Set) Since(t capture.Time) int64 { return max(0, int64(t.Sub(s.Start))) }

// Counter returns how far stored port counters moved, summed over the interfaces that have them.
func (s *Set) Counter(names ...capture.Counter) (moved uint64, known bool) {
	for _, i := range s.Info.Interfaces {
		if len(i.Samples) < 2 {
			continue
		}
		for _, name := range names {
			first, hadFirst := i.Samples[0].Values[name]
			last, hasLast := i.Samples[len(i.Samples)-1].Values[name]
			if hadFirst && hasLast && last >= first {
				moved, known = moved+last-first, true
			}
		}
	}
	return moved, known
}
