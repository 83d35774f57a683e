package analyze

import (
	"io"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/points"
)

// A pointAnalyzer follows one point of a job. It notes how far each flow had come where
// another point's capture of it begins or ends, so that the join can count every packet once.
type pointAnalyzer struct {
	*Analyzer
	align       func(capture.Time) capture.Time
	cuts        []points.Cut // those still to come
	checkpoints []evidence.Checkpoint
}

func (j *Job) newPointAnalyzer(n int, options Options) *pointAnalyzer {
	return &pointAnalyzer{Analyzer: j.newAnalyzer(n, options), align: j.layout.Aligner(n), cuts: j.layout.Cuts(n)}
}

// add takes a record with the point's own time, and puts it on the aligned clock.
func (p *pointAnalyzer) add(rec *capture.Record, f *Frame) {
	for ; p.cutsBefore(rec); p.cuts = p.cuts[1:] {
		p.checkpoints = append(p.checkpoints, p.checkpoint(p.cuts[0]))
	}
	p.alignRecord(rec)
	p.track(rec, f)
}

func (p *pointAnalyzer) cutsBefore(rec *capture.Record) bool {
	return len(p.cuts) > 0 && rec.Time > p.cuts[0].After
}

func (p *pointAnalyzer) alignRecord(rec *capture.Record) {
	if rec.Time != 0 {
		rec.Time = p.align(rec.Time)
	}
}

func (p *pointAnalyzer) checkpoint(c points.Cut) evidence.Checkpoint {
	s := p.shards.Evidence(func(f *evidence.Flow) bool {
		return f.Path.Src == c.Src && f.Path.Dst == c.Dst || f.Path.Src == c.Dst && f.Path.Dst == c.Src
	})
	return s.Checkpoint(c.Src, c.Dst, c.Other, c.Late)
}

// addAll is add for all of src.
func (p *pointAnalyzer) addAll(src capture.Source) error {
	// AddAll is quicker than Add, but takes about as long to start as Add takes for so many frames.
	const longStretch = 4096
	var rec capture.Record
	for sinceCut := 0; ; sinceCut++ {
		if err := src.Next(&rec); err != nil {
			return unlessEOF(err)
		}
		if sinceCut >= longStretch {
			s := &stretch{Source: src, p: p, held: &rec}
			if err := p.AddAll(s); err != nil || s.held == nil {
				return err
			}
			rec = *s.held
		}
		if p.cutsBefore(&rec) {
			sinceCut = 0
		}
		p.add(&rec, &p.frame)
	}
}

// A stretch yields a point's records, on the aligned clock, up to its next cut.
type stretch struct {
	capture.Source
	p    *pointAnalyzer
	held *capture.Record // read from Source, and not yet yielded
}

func (s *stretch) Next(rec *capture.Record) error {
	if s.held != nil {
		*rec, s.held = *s.held, nil
	} else if err := s.Source.Next(rec); err != nil {
		return err
	}
	if s.p.cutsBefore(rec) {
		s.held = new(*rec)
		return io.EOF
	}
	s.p.alignRecord(rec)
	return nil
}

// NextBatch spares the last stretch, which is mostly the only one, a copy of its frames.
func (s *stretch) NextBatch(b *capture.Batch) error {
	if len(s.p.cuts) > 0 || s.held != nil {
		return capture.CopyBatch(s, b)
	}
	err := capture.ReadBatch(s.Source, b)
	for i := range b.Records {
		s.p.alignRecord(&b.Records[i])
	}
	return err
}

func (p *pointAnalyzer) part(info capture.Info) part {
	checkpoints := p.checkpoints
	for _, c := range p.cuts { // these are at the very end
		checkpoints = append(checkpoints, p.checkpoint(c))
	}
	part := p.Analyzer.part(info)
	part.checkpoints = checkpoints
	return part
}
