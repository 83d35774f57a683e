package fabric

import (
	"cmp"
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
)

// A window closes when it has both of these.
const (
	windowPackets = 8
	windowTime    = 20 * time.Microsecond
)

// Pace measures the rate of a flow that has been sent a CNP, leaving out the time for which it was paused.
// Once it is made, only the Observer reads it.
type Pace struct {
	// The window under way.
	start          capture.Time
	packets, bytes uint64
	idle           time.Duration
	newest         capture.Time  // its flow's newest packet
	gap            time.Duration // before that

	route    *Route // nil until the flow has sent
	tagging  tagging
	notified int8 // windows that the newest CNP still covers
	started  bool

	// Only a window's end and CNPs read beyond the first cache line.
	paused   time.Duration // in all, at the window's start
	previous float64
	lastCNP  capture.Time
	// beforeIfPaused stands in for Rates.Before if the flow turns out to have been paused.
	beforeIfPaused float64

	Rates evidence.Rates
}

// NewPace returns the Pace of a flow at its first CNP. It takes the flow's rate until then, and the fastest stretch of that.
func NewPace(f *evidence.Flow, route *Route, rate, fastest float64) *Pace {
	return &Pace{route: route, tagging: tagging{f.Class.DSCP(), f.Priority}, Rates: evidence.Rates{Before: rate}, beforeIfPaused: fastest}
}

// notified follows a CNP.
func (o *Observer) notified(w *Pace, now capture.Time) {
	if !w.started {
		if w.started, w.start, w.paused = true, now, o.pausedTime(w, now); w.paused > 0 {
			w.Rates.Before = w.beforeIfPaused
		}
		w.previous, w.newest = w.Rates.Before, now
	}
	w.lastCNP, w.Rates.Recovery, w.notified = now, 0, 2
}

func (o *Observer) pausedTime(w *Pace, now capture.Time) time.Duration {
	if w.route == nil {
		return 0
	}
	w.route.update(&o.fabric.Pauses)
	port := w.route.wire.Near
	if port == nil {
		return 0
	}
	return port.PausedFor(o.priorityOf(w.tagging), now)
}

// add counts a data packet.
func (w *Pace) add(now capture.Time, wireLen uint32, op header.Opcode) {
	// A rate limit spaces all packets alike. A longer wait for a new message is the application's.
	gap := now.Sub(w.newest)
	if gap > w.gap && op.IsFirst() && !op.IsLast() {
		w.idle += gap - w.gap
	}
	w.newest, w.gap = now, gap
	w.packets++
	w.bytes += uint64(wireLen)
}

func (w *Pace) isFull() bool {
	return w.packets >= windowPackets && w.newest.Sub(w.start) >= windowTime
}

// fill adds frames until the window is full, and returns how many it took.
func (w *Pace) fill(frames []decode.Plain) (n int, bytes uint64) {
	before := w.bytes
	for n < len(frames) {
		p := &frames[n]
		w.add(p.Time, uint32(p.WireLen), p.Opcode)
		if n++; w.isFull() {
			break
		}
	}
	return n, w.bytes - before
}

func (o *Observer) closeWindow(w *Pace) {
	const dip, recovered = 0.95, 0.9
	now := w.newest
	r, paused := &w.Rates, o.pausedTime(w, now)
	// The packets in flight when a pause comes are sent in paused time, so a window needs enough of the other kind.
	elapsed := now.Sub(w.start) - max(paused-w.paused, 0)
	if elapsed < windowTime/2 {
		return
	}
	rate := float64(w.bytes) * 8 / elapsed.Seconds()
	r.Slowest, r.Fastest, r.Latest = min(cmp.Or(r.Slowest, rate), rate), max(r.Fastest, rate), rate
	switch {
	case w.notified > 0:
		r.Windows, r.Packets, r.Bytes, r.Time = r.Windows+1, r.Packets+w.packets, r.Bytes+w.bytes, r.Time+elapsed
		r.Idle += min(w.idle, elapsed)
		if rate < dip*w.previous {
			r.Dips++
		}
		if r.Lowest == 0 || rate < r.Lowest {
			r.Lowest = rate
		}
		w.notified--
	case r.Recovery == 0 && r.Before > 0 && rate >= recovered*r.Before:
		r.Recovery = now.Sub(w.lastCNP)
	}
	if w.notified == 0 {
		w.previous = rate
	}
	w.start, w.paused, w.packets, w.bytes, w.idle = now, paused, 0, 0, 0
}
