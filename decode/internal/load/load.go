// Package load measures the rate at which data converges on each host.
//
// It cuts time into windows of a few dozen packets, so that a burst of microseconds is measured as
// finely in an hour's capture as in a millisecond's, and keeps only their distribution and a series
// of bounded length.
package load

import (
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/linkspeed"
)

// A window closes when it has both of these.
const (
	windowPackets = 32
	windowTime    = 20 * time.Microsecond
)

// minInterruptions is how often, in a window and the one before, one sender must follow another that had more to come,
// for them to compete. Senders that take turns also share windows.
const minInterruptions = 2

// seriesLen bounds a receiver's series.
const seriesLen = 128

// Receiver is the load on one host.
type Receiver struct {
	Address decode.Address
	Senders []*Sender
	Bytes   uint64
	Peak    Window // the fastest
	Crowd   Window // the fastest of those with the most senders

	// Time in windows with one sender, and with several, by their rate's class.
	alone, shared [classes]time.Duration
	// Bursts counts the runs of windows at the link's speed; it needs the speed.
	Bursts       uint64
	LongestBurst time.Duration
	Series       Series
	Spacing      linkspeed.Spacing
	First, Last  capture.Time

	speed   uint64
	number  uint64 // of the open window
	open    Window
	packets int
	bytes   uint64
	burst   time.Duration
	members []*Sender

	unfinished                         *Sender // that of the previous packet, unless that ended a message of several packets
	interruptions, interruptionsBefore int
}

// Window is a short stretch of time.
type Window struct {
	Frame   uint64
	Start   capture.Time
	Rate    float64 // bit/s
	Senders int
}

// Sender is one host's part in a Receiver's load.
type Sender struct {
	Address     decode.Address
	Bytes       uint64
	First, Last capture.Time
	Stops       Stops
	// SharedBytes is what it sent in windows that had other senders too, between SharedFrom and SharedTo.
	SharedBytes          uint64
	SharedFrom, SharedTo capture.Time

	to         *Receiver
	window     uint64
	bytes      uint64 // in that window
	midMessage bool
}

// NewReceiver returns the load on a host whose link has that speed, which may be 0.
func NewReceiver(address decode.Address, speed uint64) *Receiver {
	return &Receiver{Address: address, speed: speed, number: 1}
}

// NewSender adds a sender.
func (r *Receiver) NewSender(address decode.Address) *Sender {
	s := &Sender{Address: address, to: r}
	r.Senders = append(r.Senders, s)
	return s
}

// Add counts a data packet from s.
func (s *Sender) Add(frame uint64, now capture.Time, wireLen uint32, op header.Opcode, marked bool) {
	s.to.Spacing.Add(wireLen, marked, now)
	s.add(frame, now, wireLen, op)
}

// AddPlains is Add for consecutive frames, numbered from first.
func (s *Sender) AddPlains(first uint64, frames []decode.Plain, marked bool) {
	s.to.Spacing.AddPlains(frames, marked)
	for n := 0; n < len(frames); {
		p := &frames[n]
		s.add(first+uint64(n), p.Time, uint32(p.WireLen), p.Opcode)
		if n++; n < len(frames) && s.midMessage && s.window == s.to.number {
			n += s.addRestOfMessage(frames[n:])
		}
	}
}

// addRestOfMessage is add for the packets that follow one in the middle of a message, as far as none is late or closes the window.
func (s *Sender) addRestOfMessage(frames []decode.Plain) (n int) {
	r, last, bytes := s.to, s.Last, uint64(0)
	for n < len(frames) {
		p := &frames[n]
		if p.Time.Sub(r.open.Start) >= windowTime && r.packets+n+1 >= windowPackets || p.Time.Sub(last) > 0 && !s.Stops.addIfUsual(p.Time.Sub(last)) {
			break
		}
		if n, last, bytes = n+1, p.Time, bytes+uint64(p.WireLen); p.Opcode.IsLast() {
			if s.midMessage = false; !p.Opcode.IsFirst() {
				r.unfinished = nil
			}
			break
		}
	}
	s.Last, s.Bytes, s.bytes, r.bytes, r.packets = last, s.Bytes+bytes, s.bytes+bytes, r.bytes+bytes, r.packets+n
	return n
}

func (s *Sender) add(frame uint64, now capture.Time, wireLen uint32, op header.Opcode) {
	r, gap := s.to, now.Sub(s.Last)
	if s.window != r.number {
		s.join(now)
	}
	if r.unfinished != s {
		if r.unfinished != nil {
			r.interruptions++
		}
		r.unfinished = s
	}
	wasMidMessage := s.midMessage
	if s.midMessage = !op.IsLast(); !s.midMessage && !op.IsFirst() {
		r.unfinished = nil
	}
	s.Bytes, s.Last = s.Bytes+uint64(wireLen), now
	s.bytes += uint64(wireLen)
	r.bytes += uint64(wireLen)
	if wasMidMessage && gap > 0 && !s.Stops.addIfUsual(gap) {
		s.Stops.addUnusual(gap, frame)
	}
	if r.packets++; r.packets >= windowPackets && now.Sub(r.open.Start) >= windowTime {
		r.close(frame, now)
	}
}

// join makes s a member of its receiver's open window.
func (s *Sender) join(now capture.Time) {
	r := s.to
	if s.Bytes == 0 {
		s.First = now
	}
	if r.First == 0 {
		r.First, r.open.Start = now, now
	}
	s.window, s.bytes, r.members = r.number, 0, append(r.members, s)
}

func (r *Receiver) close(frame uint64, now capture.Time) {
	w, length := r.open, now.Sub(r.open.Start)
	w.Frame, w.Rate, w.Senders = frame, float64(r.bytes)*8/length.Seconds(), len(r.members)
	if r.interruptions+r.interruptionsBefore < minInterruptions {
		w.Senders = 1
	}
	if w.Rate > r.Peak.Rate {
		r.Peak = w
	}
	if w.Senders > r.Crowd.Senders || w.Senders == r.Crowd.Senders && w.Rate > r.Crowd.Rate {
		r.Crowd = w
	}
	if w.Senders == 1 {
		r.alone[classOf(w.Rate)] += length
	} else {
		r.shared[classOf(w.Rate)] += length
		for _, s := range r.members {
			if s.SharedBytes == 0 {
				s.SharedFrom = w.Start
			}
			s.SharedBytes, s.SharedTo = s.SharedBytes+s.bytes, now
		}
	}
	if r.speed == 0 || w.Rate < Full*float64(r.speed) {
		r.burst = 0
	} else {
		if r.burst == 0 {
			r.Bursts++
		}
		r.burst += length
		r.LongestBurst = max(r.LongestBurst, r.burst)
	}
	r.Series.add(w.Start.Sub(r.First), now.Sub(r.First), r.bytes, w.Rate)
	r.Bytes, r.Last = r.Bytes+r.bytes, now
	r.number, r.interruptions, r.interruptionsBefore = r.number+1, 0, r.interruptions
	r.open, r.packets, r.bytes, r.members = Window{Start: now}, 0, 0, r.members[:0]
}

// Full is the share of a link's speed from which it counts as full.
const Full = 0.9

// MeanRate returns the rate over all closed windows.
func (r *Receiver) MeanRate() float64 {
	if r.Last <= r.First {
		return 0
	}
	return float64(r.Bytes) * 8 / r.Last.Sub(r.First).Seconds()
}

// TimeAbove returns how long the rate was at least the one given: in all, and with several senders.
func (r *Receiver) TimeAbove(rate float64) (all, shared time.Duration) {
	for c := classOf(rate); c < classes; c++ {
		all, shared = all+r.alone[c]+r.shared[c], shared+r.shared[c]
	}
	return all, shared
}
