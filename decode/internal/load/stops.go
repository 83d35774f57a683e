package load

import (
	"time"
)

const (
	// A pause lasts at least while its resume frame is made and travels.
	minStop = 4 * time.Microsecond
	// A stop is this many usual gaps long. Sharing a link or a rate cut changes the gaps more gently.
	stopGaps = 6
	// usualGapWeight is about how many gaps the usual one is averaged over.
	usualGapWeight = 8
)

// Stops are the silences in the middle of messages. An application posts a message whole, so they are not its doing.
type Stops struct {
	Count      uint64
	Time       time.Duration
	FirstFrame uint64 // that ended one

	usualGaps time.Duration // the usual gap times usualGapWeight
}

// addIfUsual takes the gap before a packet in the middle or at the end of a message. If it reports false, addUnusual must.
func (s *Stops) addIfUsual(gap time.Duration) bool {
	usual := s.usualGaps / usualGapWeight
	if s.usualGaps == 0 || gap >= minStop && gap >= stopGaps*usual {
		return false
	}
	s.usualGaps += gap - usual
	return true
}

func (s *Stops) addUnusual(gap time.Duration, frame uint64) {
	if s.usualGaps == 0 {
		s.usualGaps = min(gap, time.Hour) * usualGapWeight
		return
	}
	if s.Count, s.Time = s.Count+1, s.Time+gap; s.FirstFrame == 0 {
		s.FirstFrame = frame
	}
	s.usualGaps += s.usualGaps/usualGapWeight + 1 // so that a lasting slowdown soon counts as usual
}
