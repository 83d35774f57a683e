package record

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/capture/live"
	"github.com/rocescope/rocescope/decode/event"
)

// tickEvery is how often a busy session flushes its file and answers calls.
const tickEvery = 100 * time.Millisecond

// sampleSet holds a sample for each point. One with no values stands for none.
type sampleSet []capture.Sample

func (s *Session) run() {
	go s.keepTime()
	end, saveErr := s.read()
	s.stop()
	for set := range s.samples {
		if saveErr == nil {
			saveErr = s.record(set)
		}
	}
	s.countDrops(end != nil, end != nil)
	if saveErr != nil {
		_ = s.files.close() // nothing more is saved, and the first error says why
	} else if s.sink != nil {
		saveErr = s.sink.close()
	}
	if end == io.EOF {
		end = nil
	}
	s.status.Elapsed = time.Since(s.started)
	s.err = errors.Join(explainWrite(saveErr), end, s.closeSources())
	close(s.done)
}

// keepTime does what must not wait for a frame, and reads the counters, which can be slow.
func (s *Session) keepTime() {
	defer close(s.samples)
	ticks, sampling := time.NewTicker(tickEvery), time.NewTicker(s.o.SampleEvery)
	defer ticks.Stop()
	defer sampling.Stop()
	if s.o.Duration > 0 {
		defer time.AfterFunc(s.o.Duration, s.stop).Stop()
	}
	for {
		select {
		case <-ticks.C:
			s.due.Store(true)
		case <-sampling.C:
			select {
			case s.samples <- s.sample():
			default: // the file is not taking anything; counters only add up, so the next sample makes it good
			}
		case <-s.stopped:
			last := s.sample() // first, so that whatever it counts is in the capture
			s.source.Stop()
			s.samples <- last
			return
		}
	}
}

func (s *Session) sample() sampleSet {
	set := make(sampleSet, len(s.points))
	for i, p := range s.points {
		if p.sampler != nil {
			set[i] = p.sampler.Sample()
		}
	}
	return set
}

func (s *Session) record(set sampleSet) error {
	for i, sample := range set {
		if len(sample.Values) == 0 {
			continue
		}
		s.points[i].iface.AddSample(sample)
		if s.sink != nil {
			if err := s.sink.sample(i, sample); err != nil {
				return err
			}
		}
	}
	return nil
}

// read goes on until the sources end, the count is reached or saving fails. end is set in the first
// case only, and is io.EOF or the failure of a source.
func (s *Session) read() (end, saveErr error) {
	var b capture.Batch
	for s.due.Store(true); saveErr == nil && !s.hasEnough(0); {
		if s.due.Load() {
			if saveErr = s.housekeep(false); saveErr != nil {
				break
			}
		}
		err := live.ReadBatch(s.source, &b)
		saveErr = s.take(s.choose(b.Records))
		switch {
		case err == nil, saveErr != nil, s.hasEnough(0):
		case err == os.ErrDeadlineExceeded:
			saveErr = s.housekeep(true)
		default:
			return err, nil
		}
	}
	return nil, saveErr
}

// hasEnough reports whether the count is reached with so many more frames.
func (s *Session) hasEnough(more int) bool {
	return s.o.Count != 0 && s.status.Frames+uint64(more) >= s.o.Count
}

// choose returns the records that are kept, in the room of all, and as the file and the analysis see them.
func (s *Session) choose(records []capture.Record) []capture.Record {
	if p := s.points[0]; len(s.points) == 1 && p.take == nil && s.selector == nil && !s.hasEnough(len(records)) {
		p.adopt(records)
		return records
	}
	n := 0
	for i := 0; i < len(records) && !s.hasEnough(n); i++ {
		r := &records[i]
		p := s.points[r.Interface.Point]
		p.placed, p.carried = p.placed+r.Dropped, p.carried+r.Dropped
		if !p.take.Match(r.Data) || p.leave != nil && p.leave.Match(r.Data) {
			continue
		}
		r.Interface, r.Dropped, r.Data = p.iface, p.carried, r.Data[:min(len(r.Data), s.o.SnapLen)]
		if s.selector != nil && !s.selector.keeps(r) {
			continue
		}
		p.frames, p.carried = p.frames+1, 0
		if n < i {
			records[n] = *r
		}
		n++
	}
	return records[:n]
}

// adopt is choose for a lone point whose source has filtered and cut the frames, which are all kept.
func (p *point) adopt(records []capture.Record) {
	for i := range records {
		records[i].Interface = p.iface
		p.placed += records[i].Dropped
	}
	p.frames += uint64(len(records))
}

// take analyses and saves the records that were chosen.
func (s *Session) take(records []capture.Record) error {
	events := s.events[:len(records)]
	switch {
	case s.analyzer == nil:
	case s.o.Observe == nil && !s.o.HeadersOnly:
		s.analyzer.AddBatch(records, events)
	default: // a stripped frame is valid only until the next
		for i := range records {
			events[i] = s.analyze(&records[i])
			if err := s.save(records[i:i+1], events[i:i+1]); err != nil {
				return err
			}
		}
		return nil
	}
	return s.save(records, events)
}

func (s *Session) save(records []capture.Record, events []event.Set) error {
	first := s.status.Frames + 1
	for i := range records {
		s.status.Bytes += uint64(records[i].WireLen)
		if events[i]&^event.Ack != 0 {
			s.status.count(events[i])
		}
	}
	s.status.Frames += uint64(len(records))
	if s.sink == nil || len(records) == 0 {
		return nil
	}
	return s.sink.frames(records, first, events)
}

// analyze returns what the frame shows, and strips it if only headers are kept.
func (s *Session) analyze(r *capture.Record) event.Set {
	f := s.analyzer.Add(r)
	if s.o.Observe != nil {
		s.o.Observe(r, f)
	}
	if s.o.HeadersOnly {
		s.strip(r, f)
	}
	return f.Note.Events
}

func (s *Status) count(events event.Set) {
	add := func(n *uint64, e event.Set) {
		if events.Has(e) {
			*n++
		}
	}
	add(&s.Resent, event.Resent)
	add(&s.NAKs, event.SequenceNAK|event.RNRNAK|event.FatalNAK)
	add(&s.Marked, event.Marked)
	add(&s.CNPs, event.CNP)
	add(&s.Pauses, event.Pause)
}

func (s *Session) housekeep(idle bool) error {
	s.due.Store(false)
	s.status.Elapsed = time.Since(s.started)
	if time.Since(s.counted) >= time.Second/2 {
		s.countDrops(true, idle)
	}
	for len(s.samples) > 0 {
		if err := s.record(<-s.samples); err != nil {
			return err
		}
	}
	if s.sink != nil {
		if err := s.sink.tick(idle); err != nil {
			return err
		}
	}
	select {
	case call := <-s.calls:
		call()
	default:
	}
	return s.saveErr
}

// countDrops brings the totals up to date. Without all, it leaves out the drops that come after the
// last frame taken, which are no loss to a capture that ends there. caughtUp says that no frame is
// waiting, so those drops come directly after that frame.
func (s *Session) countDrops(all, caughtUp bool) {
	s.counted = time.Now()
	for i, p := range s.points {
		var total capture.Stats
		if stats := p.source.Info().Interfaces[0].Stats; stats != nil {
			total = *stats
		}
		m := missed{trailing: p.carried, byInterface: total.InterfaceDropped - p.byInterface}
		p.byInterface = total.InterfaceDropped
		dropped := p.placed
		if all {
			dropped = max(dropped, total.OSDropped)
		}
		if caughtUp {
			m.trailing += dropped - p.placed
		}
		*p.iface.Stats = capture.StatsOf(p.frames, dropped, p.byInterface)
		if s.sink != nil {
			s.sink.missed(i, m)
		}
	}
}
