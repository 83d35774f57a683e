package flow

import (
	"math"
	"math/bits"
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/internal/evidence"
)

const (
	// minDelayPackets keeps the many flows that carry next to nothing from costing memory.
	minDelayPackets = 16
	// No queue holds a packet for maxDelay: the two stamps come from different clocks.
	maxDelay = 10 * time.Minute
	// A shaper or a slow link delivers at one rate over drainStretch, within drainTolerance. A busy host does not.
	drainStretch   = 500 * time.Millisecond
	drainTolerance = 0.08
)

// delay is the tracker's state for an evidence.Delay.
type delay struct {
	evidence.Delay
	sampledAt    capture.Time
	stretchStart capture.Time
	stretchPSNs  uint64
	previousRate float64 // PSNs a second in the stretch before, or 0
}

// repairs counts a half's requests that came again, or late.
type repairs struct {
	count  uint64
	newest capture.Time
}

func (r *repairs) add(now capture.Time) { r.count, r.newest = r.count+1, now }

func (p *path) delayState() *delay {
	if p.delay == nil {
		p.delay = &delay{Delay: evidence.Delay{Best: maxDelay}}
		p.Delay = &p.delay.Delay
	}
	return p.delay
}

// timeACK follows an ACK for that many new PSNs of h, the last of which was sent once, at sentAt.
func (t *Tracker) timeACK(h *half, psns uint64, sentAt capture.Time) {
	now := t.now.Time
	roundTrip := now.Sub(sentAt)
	if h.DataPackets < minDelayPackets || roundTrip <= 0 || roundTrip > maxDelay {
		return
	}
	d := h.path.delayState()
	if sentAt < h.req.repairs.newest {
		return // its ACK may have waited for an earlier packet
	}
	if best := h.Requests.RoundTrip.Min(); best > 0 {
		d.Best = min(d.Best, best)
	}
	d.Best = min(d.Best, roundTrip)
	sincePrevious := max(now.Sub(d.sampledAt), 0)
	b := d.band(roundTrip, t.now)
	b.Samples++
	b.Sum += roundTrip
	b.Time += min(sincePrevious, roundTrip)
	b.Longest = max(b.Longest, roundTrip)
	b.Last = max(b.Last, now)
	if d.sampledAt = now; sincePrevious > 2*roundTrip { // the sender had nothing outstanding
		d.stretchStart, d.stretchPSNs, d.previousRate = now, 0, 0
	} else {
		d.drain(psns, now)
	}
}

func (d *delay) band(roundTrip time.Duration, now evidence.Stamp) *evidence.Band {
	length := bits.Len64(uint64(roundTrip) | 2)
	class := uint8(2*length) + uint8(roundTrip>>(length-2)&1)
	for i := range d.Bands {
		if d.Bands[i].Class == class {
			return &d.Bands[i]
		}
	}
	d.Bands = append(d.Bands, evidence.Band{Class: class, First: now})
	return &d.Bands[len(d.Bands)-1]
}

func (d *delay) drain(psns uint64, now capture.Time) {
	d.stretchPSNs += psns
	elapsed := now.Sub(d.stretchStart)
	if elapsed < drainStretch {
		return
	}
	rate := float64(d.stretchPSNs) / elapsed.Seconds()
	if d.previousRate > 0 {
		if d.Stretches++; math.Abs(rate-d.previousRate) <= drainTolerance*rate {
			d.Steady++
		}
	}
	d.stretchStart, d.stretchPSNs, d.previousRate = now, 0, rate
}

// timeSurplusACK follows an ACK for a packet of h that had been acknowledged before, and last passed at sentAt.
func (t *Tracker) timeSurplusACK(h *half, sentAt capture.Time) {
	// Without resends, such an ACK only brings credits.
	if wait := t.now.Time.Sub(sentAt); h.req.repairs.count >= minDelayPackets && wait <= maxDelay {
		d := h.path.delayState()
		d.Surplus.Add(wait)
		d.SurplusFrames.Add(t.now.Frame)
	}
}
