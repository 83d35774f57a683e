package analyze

import (
	"slices"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/job"
	"github.com/rocescope/rocescope/decode/internal/steps"
	"github.com/rocescope/rocescope/decode/report"
)

// The messages that are kept to find a straggler by: at one point, and at all together. Each takes 48 bytes, and as much again for a report.
// A lone capture point seldom sees the whole job, and keeping them costs as much as the rest of its analysis.
const maxSteps, maxStepsInAll, maxStepsAlone = 1 << 17, 1 << 21, 1 << 15

func newStepLog(points int) *steps.Log {
	if points == 1 {
		return steps.NewLog(maxStepsAlone)
	}
	return steps.NewLog(min(maxSteps, maxStepsInAll/points))
}

// A part is what one point adds to a report.
type part struct {
	set         *evidence.Set
	log         *steps.Log // nil if the capture missed packets, so that it cannot tell who waited for whom
	checkpoints []evidence.Checkpoint
}

func (a *Analyzer) part(info capture.Info) part {
	a.reported, a.ids = nil, nil // first, so that two do not take memory at once
	s := a.evidence(info)
	a.reported = s
	if s.Dropped != nil && *s.Dropped > 0 || slices.ContainsFunc(s.Gapped, func(f *evidence.Flow) bool { return f.Uncaptured().Gaps > 0 }) {
		return part{set: s}
	}
	return part{set: s, log: a.steps}
}

// conclude returns the report on the only point.
func (p part) conclude(o *Options) *report.Report {
	facts := job.Facts{Set: p.set, Logs: []*steps.Log{p.log}}
	if o.Job != nil {
		facts.Layout = o.Job.layout
	}
	return o.report(facts)
}

// joining gathers the parts of a job's points, in order.
type joining struct {
	*evidence.Joiner
	options Options
	logs    []*steps.Log
	sites   []evidence.Site
}

func newJoining(o Options) *joining {
	return &joining{Joiner: evidence.NewJoiner(o.Job.layout.Place), options: o}
}

func (g *joining) add(p part) {
	g.Add(p.set, p.checkpoints, g.options.Job.layout.Points[len(g.logs)].Clock.Reference)
	g.logs, g.sites = append(g.logs, p.log), append(g.sites, p.set.Site())
}

func (g *joining) report() *report.Report {
	o := &g.options
	facts := job.Facts{Set: g.Set(), Logs: g.logs, Sites: g.sites, Layout: o.Job.layout}
	if s := o.Select; !s.From.set && !s.To.set && len(s.QPNs) == 0 { // a comparison covers all that two hosts sent
		facts.Compare = o.Job.compare
	}
	return o.report(facts)
}
