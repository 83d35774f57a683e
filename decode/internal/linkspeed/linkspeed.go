// Package linkspeed infers a link's speed from timestamps.
package linkspeed

import (
	"math"
	"slices"
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
)

// Standard lists the speeds of Ethernet links that carry RoCE, in bit/s.
var Standard = [...]uint64{1e9, 10e9, 25e9, 40e9, 50e9, 100e9, 200e9, 400e9, 800e9, 1600e9}

const (
	// Shorter frames pass too quickly to be timed in nanoseconds.
	minTimedFrame = 256
	// maxGaps is how many gaps are classed. More would cost time and show nothing new.
	maxGaps = 1 << 16
	// minMatches gaps must be one frame's time at a speed, to rule out chance.
	minMatches = 8
	// For each gap that is too short for a speed, this many must match it. Software stamps never do.
	matchesPerShortGap = 1000
)

const classes = 2*len(Standard) + 1

// Spacing classes the gaps between frames of equal length on one wire. Nothing follows closer than back to
// back, so exact stamps show an edge at the link's speed.
type Spacing struct {
	// Class 2i+1 counts the gaps that match Standard[i], and the even classes those in between.
	all, marked [classes]uint64
	gaps        int
	previousAt  capture.Time
	previousLen uint32
	// The longest gap of each class, for frames of boundsLen.
	boundsLen uint32
	longest   [classes]time.Duration
	class     int // of the previous gap
}

// Add takes the next frame. marked says that it carries CE.
func (s *Spacing) Add(wireLen uint32, marked bool, now capture.Time) {
	if wireLen == s.previousLen && (s.gaps < maxGaps || marked) {
		s.time(marked, now)
	}
	s.previousAt, s.previousLen = now, wireLen
}

// AddPlains is Add for each of frames.
func (s *Spacing) AddPlains(frames []decode.Plain, marked bool) {
	if s.gaps >= maxGaps && !marked {
		frames = frames[len(frames)-1:]
	}
	for i := range frames {
		s.Add(uint32(frames[i].WireLen), marked, frames[i].Time)
	}
}

// time classes the gap before a frame that is as long as the previous one.
func (s *Spacing) time(marked bool, now capture.Time) {
	if s.previousLen < minTimedFrame {
		return
	}
	if s.boundsLen != s.previousLen {
		s.setBounds(s.previousLen)
	}
	class, gap := s.class, now.Sub(s.previousAt) // most gaps are like the one before
	for gap > s.longest[class] {
		class--
	}
	for class < classes-1 && gap <= s.longest[class+1] {
		class++
	}
	s.class, s.gaps = class, s.gaps+1
	if s.all[class]++; marked {
		s.marked[class]++
	}
}

func (s *Spacing) setBounds(wireLen uint32) {
	s.boundsLen, s.longest[0] = wireLen, math.MaxInt64
	faster := time.Duration(math.MinInt64) // a gap that matches two speeds counts for the faster
	for i, speed := range slices.Backward(Standard[:]) {
		// A stamp is cut to a nanosecond, and a frame may have a tag that the capture lacks.
		nanoseconds := float64(wireLen) * 8e9 / float64(speed)
		s.longest[2*i+2] = max(time.Duration(math.Ceil(0.99*nanoseconds-1))-1, faster)
		s.longest[2*i+1] = time.Duration(1.01*nanoseconds + 1)
		faster = s.longest[2*i+1]
	}
}

// Speed returns the speed at which frames came back to back, or 0 if the stamps show none.
func (s *Spacing) Speed() uint64 {
	if class := s.edge(); class > 0 {
		return Standard[class/2]
	}
	return 0
}

func (s *Spacing) edge() int {
	var shorter uint64
	for class := len(s.all) - 1; class > 0; class-- {
		if n := s.all[class]; class%2 == 1 && n >= minMatches && n >= shorter*matchesPerShortGap {
			return class
		}
		shorter += s.all[class]
	}
	return 0
}

// BackToBackShare returns the share of the timed frames that came at the Speed, which must be known.
func (s *Spacing) BackToBackShare() float64 {
	return float64(s.all[s.edge()]) / float64(max(s.gaps, 1))
}

// MarkedBackToBack returns how many of the marked frames that were timed came back to back. It needs a Speed.
func (s *Spacing) MarkedBackToBack() (n, of uint64) {
	for _, count := range s.marked {
		of += count
	}
	return s.marked[s.edge()], of
}

// minExpiries is how many pauses must last as long as one speed makes them.
const minExpiries = 3

// Expiries infers a speed from pauses that ran out, since a quantum is 512 bit times.
type Expiries struct {
	matches [len(Standard)]uint64
	all     uint64
}

// Add takes a pause of some bit times, after which data came again once the time had passed.
func (e *Expiries) Add(bitTimes uint64, lasted time.Duration) {
	// The sender needs a moment to stop and to start, which only ever lengthens the silence.
	const shortest, longest = 0.99, 1.1
	e.all++
	for i, speed := range Standard {
		if ratio := lasted.Seconds() * float64(speed) / float64(bitTimes); ratio >= shortest && ratio <= longest {
			e.matches[i]++
		}
	}
}

// Speed returns the speed that most pauses agree on, or 0.
func (e *Expiries) Speed() uint64 {
	for i, n := range e.matches {
		if n >= minExpiries && 2*n > e.all {
			return Standard[i]
		}
	}
	return 0
}
