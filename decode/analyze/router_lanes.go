package analyze

import (
	"slices"

	"golang.org/x/sys/cpu"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/capture/pcapfile"
)

// The bounds on a mergedRound. So many frames for each worker repay their meeting, and stay in the cache with their Frames.
const mergedFrames, mergedBytes = 512, 1 << 20

// A mergedRound is consecutive records of a job's merged files, dealt out by their points to one lane for each worker.
type mergedRound struct {
	lanes []lane
	order []uint8 // the lane of each record
	data  []byte
}

// A lane is the records of some points, and what was made of them.
type lane struct {
	records []numberedRecord
	frames  []Frame
	_       cpu.CacheLinePad
}

type numberedRecord struct {
	capture.Record
	number uint64
	point  int
}

// addInLanes keeps three rounds under way: the first worker shows one to visit, all track their own points in the next, and the last reads a third.
func (r *router) addInLanes(src capture.Source, workers int, visit func(*capture.Record, *Frame)) (err error) {
	workers, r.joined = min(workers, len(r.points)+2), nil
	crew := newCrew(workers)
	defer crew.dismiss()
	newRound := func() *mergedRound {
		return &mergedRound{lanes: make([]lane, workers), data: make([]byte, 0, 2*mergedBytes)}
	}
	tracked, read, next := newRound(), newRound(), newRound()
	for err == nil || len(tracked.order)+len(read.order) > 0 {
		next.reset()
		crew.run(func(worker int) {
			if worker == 0 {
				r.show(tracked, visit)
			}
			r.track(&read.lanes[worker])
			if worker == workers-1 && err == nil {
				err = r.deal(src, next)
			}
		})
		tracked, read, next = read, next, tracked
	}
	return err
}

func (m *mergedRound) reset() {
	m.order, m.data = m.order[:0], m.data[:0]
	for i := range m.lanes {
		m.lanes[i].records = m.lanes[i].records[:0]
	}
}

// deal fills m. With workers to spare, the first and the last get no point.
func (r *router) deal(src capture.Source, m *mergedRound) error {
	var rec capture.Record
	for len(m.order) < mergedFrames*len(m.lanes) && len(m.data) < mergedBytes {
		if err := src.Next(&rec); err != nil {
			return err
		}
		point := pcapfile.SiteOf(rec.Interface)
		n := (point + 1) % len(m.lanes)
		l := &m.lanes[n]
		r.number++
		m.data, l.records, m.order = append(m.data, rec.Data...), append(l.records, numberedRecord{rec, r.number, point}), append(m.order, uint8(n))
		kept := &l.records[len(l.records)-1]
		kept.Data, kept.Options = m.data[len(m.data)-len(rec.Data):], nil
	}
	return nil
}

func (r *router) track(l *lane) {
	l.frames = slices.Grow(l.frames[:0], len(l.records))[:len(l.records)]
	for i := range l.records {
		rec, f := &l.records[i], &l.frames[i]
		if r.points[rec.point].addAs(rec.number, &rec.Record, f); f.Note.Command != nil {
			f.Note.Command = new(*f.Note.Command) // the tracker uses it again
		}
	}
}

func (r *router) show(m *mergedRound, visit func(*capture.Record, *Frame)) {
	taken := make([]int, len(m.lanes))
	for _, n := range m.order {
		rec, f := &m.lanes[n].records[taken[n]], &m.lanes[n].frames[taken[n]]
		taken[n]++
		r.place(rec.point, f)
		visit(&rec.Record, f)
	}
}
