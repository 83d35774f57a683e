package htmlreport

import (
	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/analyze"
)

// feed runs a collector on a goroutine of its own, where it costs about as much as the analysis beside it.
type feed struct {
	batch       []sighting
	empty, full chan []sighting
	now         int64
}

func newFeed(c *collector) *feed {
	const batches, batchLen = 16, 1024
	empty, full := make(chan []sighting, batches), make(chan []sighting, batches)
	for range batches {
		empty <- make([]sighting, 0, batchLen)
	}
	go func() {
		defer close(empty)
		for batch := range full {
			c.addAll(batch)
			empty <- batch[:0]
		}
	}()
	return &feed{batch: <-empty, empty: empty, full: full}
}

func (f *feed) add(frame *analyze.Frame, start capture.Time, isSelected bool) {
	if len(f.batch) == cap(f.batch) {
		f.full <- f.batch
		f.batch = <-f.empty
	}
	f.batch = f.batch[:len(f.batch)+1]
	s, before := &f.batch[len(f.batch)-1], f.now
	if frame.Packet.Time != 0 {
		f.now = int64(frame.Packet.Time.Sub(start))
	}
	s.set(frame)
	s.ns, s.isBackwards, s.isSelected = f.now, f.now < before, isSelected
}

// finish waits until the collector has seen everything.
func (f *feed) finish() {
	f.full <- f.batch
	close(f.full)
	for range f.empty {
	}
}
