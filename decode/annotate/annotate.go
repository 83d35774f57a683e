// Package annotate copies a capture to pcapng with the analysis in its comments, for Wireshark.
//
// A packet's comment is "rocescope/1: ", words, and tags in brackets: its findings, its connection,
// its events, and values such as [rtt=1500].
// The file's comment is "rocescope-verdict/1: " and the verdict.
package annotate

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/analyze"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/internal/recopy"
	"github.com/rocescope/rocescope/decode/report"
)

// OnlyRepeat is the comment of an ordinary packet that counts at another capture point. Without it a graph would count that twice.
const OnlyRepeat = recopy.PacketMark + "[repeat]"

// Options adjust an annotation.
type Options struct {
	Analysis analyze.Options
	// Explain comments on every packet, and not only on those that matter.
	Explain bool
	// TempDir takes a few bytes for each frame between the two readings. "" is the system's.
	TempDir string
}

// Write analyses a capture and copies it to out, with comments in place of those of an earlier
// annotation. open is called twice and must yield the same capture; frames added meanwhile are left out.
func Write(out io.Writer, open capture.Opener, o Options) (*report.Report, error) {
	notes, err := newJournal(o.TempDir)
	if err != nil {
		return nil, err
	}
	defer notes.close()
	o.Analysis.Describe, o.Analysis.Revise = true, true
	j := job{options: o, notes: notes, analyzer: analyze.New(o.Analysis)}
	if err := withSource(open, j.analyse); err != nil {
		return nil, err
	}
	behind := newWriteBehind(out)
	err = withSource(open, func(src capture.Source) error { return j.copy(behind, src) })
	return j.report, cmp.Or(err, behind.finish())
}

func withSource(open capture.Opener, use func(capture.Source) error) error {
	src, err := open()
	if err != nil {
		return err
	}
	defer src.Close()
	return use(src)
}

// job is what the first reading leaves for the second.
type job struct {
	options   Options
	notes     *journal
	analyzer  *analyze.Analyzer
	report    *report.Report
	info      capture.Info
	frames    uint64
	digest    digest
	revisions []event.Revision // those still to come, by frame
}

// digest tells whether the second reading met the same frames.
type digest uint64

func (d *digest) add(r *capture.Record) { *d = *d*31 + digest(r.Time) + digest(len(r.Data)) }

// digested is a source that digests and counts its records.
type digested struct {
	capture.Source
	digest digest
	frames uint64
}

func (d *digested) Next(r *capture.Record) error {
	err := d.Source.Next(r)
	if err == nil {
		d.frames++
		d.digest.add(r)
	}
	return err
}

func (d *digested) NextBatch(b *capture.Batch) error {
	err := capture.ReadBatch(d.Source, b)
	for i := range b.Records {
		d.digest.add(&b.Records[i])
	}
	d.frames += uint64(len(b.Records))
	return err
}

func (j *job) analyse(src capture.Source) error {
	read := &digested{Source: src}
	err := j.analyzer.EachNote(read, func(_ *capture.Record, f *analyze.Frame) {
		n := &f.Note
		if f.Repeat {
			n.Events |= event.Repeat
		}
		if !j.options.Explain {
			n.InFlight = 0
		}
		j.notes.skipTo(f.Number - 1)
		j.notes.add(n, j.options.Explain || matters(n))
	})
	if err != nil {
		return err
	}
	j.frames, j.digest = read.frames, read.digest
	j.notes.skipTo(j.frames)
	j.info = src.Info()
	j.revisions = j.analyzer.Revisions()
	slices.SortFunc(j.revisions, func(a, b event.Revision) int { return cmp.Compare(a.Frame, b.Frame) })
	j.report = j.analyzer.Report(j.info)
	return j.notes.rewind()
}

func (j *job) copy(out io.Writer, src capture.Source) error {
	told := j.report.WithoutDirectories(j.options.Analysis.Job.SkippedPaths()...)
	header := recopy.Header(j.info, told)
	header.Comments = append(header.Comments, verdict(told))
	if recopy.ClocksDiffer(j.report) {
		header.Comments = append(header.Comments, recopy.ClocksComment)
	}
	for _, in := range j.info.Inputs {
		if header.Blocks = append(header.Blocks, in.Blocks...); in.BlocksLeftOut {
			return fmt.Errorf("%s has more than %d MiB of names, secrets and other blocks, which a copy would lose; "+
				"remove them with `editcap -F nsecpcap`", in.Name, capture.MaxBlockBytes>>20)
		}
	}
	w := recopy.NewWriter(out, src, header)
	said := interfaceComments(j.info)
	w.Describe = func(i *capture.Interface, _ int) { i.Comments = said[port{i.Point, i.Name}] }
	var (
		c       = newCommenter(j, told)
		r       capture.Record
		f       analyze.Frame
		seen    digest
		options []byte
	)
	for {
		// After the last frame this reads on to the statistics.
		if err := src.Next(&r); err == io.EOF || err == nil && f.Number == j.frames {
			break
		} else if err != nil {
			return err
		}
		f.Number++
		seen.add(&r)
		if err := j.notes.next(&f.Note); err != nil {
			return err
		}
		for ; len(j.revisions) > 0 && j.revisions[0].Frame <= f.Number; j.revisions = j.revisions[1:] {
			f.Note.Revise(j.revisions[0])
		}
		if options = recopy.AppendOptions(options[:0], r.Options, false); c.hasComment(&f) {
			options = recopy.AppendComment(options, c.comment(&f, &r))
		} else if f.Note.Events.Has(event.Repeat) {
			options = recopy.AppendComment(options, []byte(OnlyRepeat))
		}
		r.Options = options
		if err := w.Write(&r); err != nil {
			return err
		}
	}
	if seen != j.digest || f.Number != j.frames {
		return fmt.Errorf("%s changed while it was being read; copy it, and annotate the copy", j.info.Inputs[0].Name)
	}
	return w.Finish()
}

// port names an interface across files that follow one another, which the copy describes only once.
type port struct {
	point int
	name  string
}

// interfaceComments gathers what any file says about each port, once.
func interfaceComments(info capture.Info) map[port][]string {
	type remark struct {
		port
		text string
	}
	said, seen := map[port][]string{}, map[remark]bool{}
	for _, i := range info.Interfaces {
		for _, text := range i.Comments {
			if r := (remark{port{i.Point, i.Name}, text}); !seen[r] {
				said[r.port], seen[r] = append(said[r.port], text), true
			}
		}
	}
	return said
}
