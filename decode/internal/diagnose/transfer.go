package diagnose

import (
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/internal/evidence"
)

// Less than this is control traffic, whose class, rate and delay say little.
const (
	minBulkPackets = 16
	minBulkBytes   = 16 << 10
)

func isBulk(f *evidence.Flow) bool {
	return f.DataPackets >= minBulkPackets && f.PayloadBytes >= minBulkBytes
}

// transfer is the bulk data from one host to another.
type transfer struct {
	*evidence.Path
	flows []*evidence.Flow
	// Over the flows:
	WireBytes, PayloadBytes, Resent uint64
	first, last                     capture.Time
	dscps                           uint64 // of all data on the path, bulk or not
	// Its round trips: all of them, and those that are well above its best.
	timed, queued evidence.Band
}

func transfersOf(s *evidence.Set) (all []*transfer, byPath map[*evidence.Path]*transfer) {
	byPath = map[*evidence.Path]*transfer{}
	var light []*evidence.Flow
	for _, f := range s.Carriers {
		if !isBulk(f) {
			light = append(light, f)
			continue
		}
		t := byPath[f.Path]
		if t == nil {
			t = newTransfer(f)
			byPath[f.Path], all = t, append(all, t)
		}
		t.flows, t.first, t.last = append(t.flows, f), min(t.first, f.First.Time), max(t.last, f.Last.Time)
		t.WireBytes, t.PayloadBytes, t.Resent = t.WireBytes+f.WireBytes, t.PayloadBytes+f.PayloadBytes, t.Resent+f.Resent
		t.dscps |= f.DSCPs
	}
	for _, f := range light {
		if t := byPath[f.Path]; t != nil {
			t.dscps |= f.DSCPs
		}
	}
	return all, byPath
}

// outflow is the bulk data from one host.
type outflow struct {
	connections int
	bytes       uint64 // on the wire
	first, last capture.Time
}

func outflowsOf(transfers []*transfer) map[decode.Address]outflow {
	from := map[decode.Address]outflow{}
	for _, t := range transfers {
		o, seen := from[t.Src]
		if !seen {
			o.first = t.first
		}
		from[t.Src] = outflow{o.connections + len(t.flows), o.bytes + t.WireBytes, min(o.first, t.first), max(o.last, t.last)}
	}
	return from
}

func newTransfer(f *evidence.Flow) *transfer {
	t := &transfer{Path: f.Path, first: f.First.Time}
	if t.Delay != nil {
		for _, b := range t.Delay.Bands {
			if t.timed.Add(b); b.Mean() >= slowRoundTrip(t.Delay.Best) {
				t.queued.Add(b)
			}
		}
	}
	return t
}

// A round trip is slow if it exceeds the best by both of these. Less comes of the bursts of any shared link.
const (
	minQueueing    = 20 * time.Microsecond
	queueingFactor = 3
)

func slowRoundTrip(best time.Duration) time.Duration {
	return max(best+minQueueing, queueingFactor*best)
}

func (t *transfer) lifetime() time.Duration { return t.last.Sub(t.first) }

func (t *transfer) rate() float64 { return rateOf(t.WireBytes, t.lifetime()) }

// minHardwareRate is the rate from which a transfer is taken for an adapter's. A software stack that is
// slower queues its own packets for milliseconds, with nothing wrong.
const minHardwareRate = 1e9

func (t *transfer) isHardware(v *view) bool {
	in := v.inflowTo[t.Dst]
	return in != nil && in.Spacing.Speed() > 0 || rateOf(t.WireBytes, max(t.timed.Time, t.lifetime()/100)) >= minHardwareRate && t.timed.Samples > 0
}

// minStops silences within messages, taking minStoppedShare of the time, make traffic stop and go.
const (
	minStops        = 4
	minStoppedShare = 0.1
)

func (t *transfer) stopsAndGoes() bool {
	return t.Load != nil && t.Load.Stops.Count >= minStops && reaches(t.Load.Stops.Time, minStoppedShare, t.lifetime())
}

// seenMidway reports whether routers lie on both sides of the capture point, which then sees only some paths.
func seenMidway(p *evidence.Path) bool {
	return p.Wire.TTL != 0 && !p.Wire.IsUnrouted() && !p.Reverse.Wire.IsUnrouted()
}
