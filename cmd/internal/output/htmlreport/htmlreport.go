// Package htmlreport writes an analysis as one HTML file that works offline.
//
// The verdict and the findings are plain HTML. Charts and tables are drawn by the scripts in assets
// from compressed JSON: an index that is read on opening, and chunks of connections read on demand.
package htmlreport

import (
	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/analyze"
	"github.com/rocescope/rocescope/decode/handshake"
	"github.com/rocescope/rocescope/decode/report"
)

// maxListed is how many connections the page lists: those with findings, then the busiest.
const maxListed = 10_000

// Page is a report with what its charts need.
type Page struct {
	Report *report.Report

	collector  *collector
	handshakes *handshake.Result
	interfaces []*capture.Interface
	linkSpeed  uint64 // as the user gave it
	selected   timeRange
	flowsOf    [][]*flowTrace // by connection ID
	ranks      []rank         // of each connection
	scratch    [2][]point     // for detailOf
	merging    []point        // for merge
}

// Recorder keeps what a Page needs of a capture, in one pass and in bounded memory.
type Recorder struct {
	selection  analyze.Selection
	linkSpeed  uint64
	selected   timeRange
	analyzer   *analyze.Analyzer
	collector  *collector
	setups     *handshake.Collector
	interfaces []*capture.Interface
}

// timeRange bounds some frames, in nanoseconds since the capture's first.
type timeRange struct {
	first, last int64
	isSet       bool
}

func (r *timeRange) add(ns int64) {
	if !r.isSet {
		*r = timeRange{ns, ns, true}
	}
	r.first, r.last = min(r.first, ns), max(r.last, ns)
}

// NewRecorder returns a Recorder for an analysis with those options, to which it adds what it needs.
func NewRecorder(o *analyze.Options) *Recorder {
	o.Revise = true
	return &Recorder{selection: o.Select, linkSpeed: o.LinkSpeed, collector: newCollector(defaultLimits), setups: handshake.New(maxListed)}
}

// Read feeds all that src yields to a.
func (r *Recorder) Read(a *analyze.Analyzer, src capture.Source) error {
	limitsTime := r.selection.From != analyze.Moment{} || r.selection.To != analyze.Moment{}
	charts := newFeed(r.collector)
	err := a.EachHeader(src, func(rec *capture.Record, f *analyze.Frame) {
		if limitsTime {
			r.selected.add(int64(f.Packet.Time.Sub(a.Start())))
		}
		if f.Packet.Kind == decode.MACControl {
			r.collector.pauses.add(f, a.Start(), rec.Interface)
		}
		r.setups.Add(rec, f)
		charts.add(f, a.Start(), len(r.selection.QPNs) == 0 || f.Note.Flow == 0 || r.selection.Matches(f, a.Start()))
	})
	charts.finish()
	r.analyzer, r.interfaces = a, src.Info().Interfaces
	r.collector.revise(a.Revisions())
	return err
}

// Page joins what was read with the report on it.
// paths are all the files that were named: findings mention those that were left out too.
func (r *Recorder) Page(result *report.Report, paths ...string) *Page {
	result = result.WithoutDirectories(paths...)
	p := &Page{
		Report: result, collector: r.collector, handshakes: r.setups.Finish(result), interfaces: r.interfaces,
		linkSpeed: r.linkSpeed, selected: r.selected, flowsOf: make([][]*flowTrace, result.Len()+1), ranks: ranksOf(result),
	}
	for _, t := range r.collector.flows {
		if t == nil {
			continue
		}
		if t.connection = r.analyzer.ConnectionOf(t.id); t.connection != 0 {
			p.flowsOf[t.connection] = append(p.flowsOf[t.connection], t)
		}
	}
	return p
}
