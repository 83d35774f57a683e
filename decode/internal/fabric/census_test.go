package fabric

import (
	"slices"
	"testing"
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
)

func TestAReturnFromAnotherClockIsNotBackwards(t *testing.T) {
	boot, wall := capture.Time(time.Hour), capture.Time(5*otherClock)
	var frames []decode.Plain
	for _, at := range []capture.Time{boot, wall, boot + 1, wall + 1, boot + 2, boot.Add(-time.Second)} {
		frames = append(frames, decode.Plain{Time: at, Place: decode.InBurst})
	}
	c := newCensus()
	c.addPlains(1, frames)
	if !slices.Equal(c.OtherClock.Frames, []uint64{2, 4}) || !slices.Equal(c.Backwards.Frames, []uint64{6}) {
		t.Errorf("frames %v are on another clock and %v go backwards", c.OtherClock.Frames, c.Backwards.Frames)
	}
}
