package analyze

import (
	"slices"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/capture/pcapfile"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/job"
	"github.com/rocescope/rocescope/decode/internal/points"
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
	s := a.evidence(info)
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

// A router gives each record of a job's merged files to the Analyzer of its point, and numbers their frames and flows as one.
type router struct {
	job     *Job
	options Options
	points  []routedPoint
	flows   []routedFlow // by the job's number less 1
	number  uint64
	aligned capture.Record // the caller's keeps its own time
	joined  *joining       // as of the newest frame, or nil
}

type routedPoint struct {
	*pointAnalyzer
	flows []event.Flow // the job's numbers, by its own
}

type routedFlow struct {
	point int
	own   event.Flow
	// repeats says that another point sees the same packets, and more of them or earlier.
	repeats bool
}

func newRouter(o Options) *router {
	r := &router{job: o.Job, options: o}
	for n := range o.Job.layout.Points {
		r.points = append(r.points, routedPoint{pointAnalyzer: o.Job.newPointAnalyzer(n, o)})
	}
	return r
}

func (r *router) add(rec *capture.Record) *Frame {
	n := pcapfile.SiteOf(rec.Interface)
	p := &r.points[n]
	p.number, r.number, r.joined = r.number, r.number+1, nil
	r.aligned = *rec
	f := p.add(&r.aligned)
	f.Point, f.Repeat = r.job.layout.Points[n].Name, false
	if own := f.Note.Flow; own != 0 {
		for len(p.flows) <= int(own) {
			p.flows = append(p.flows, 0)
		}
		if p.flows[own] == 0 {
			speaker := r.job.layout.Speaker(points.Path{Src: f.Packet.Src, Dst: f.Packet.Dst})
			r.flows = append(r.flows, routedFlow{n, own, speaker >= 0 && speaker != n})
			p.flows[own] = event.Flow(len(r.flows))
		}
		f.Note.Flow = p.flows[own]
		f.Repeat = r.flows[f.Note.Flow-1].repeats
	}
	return f
}

// report joins the points' reports. info is that of the merged files.
func (r *router) report(info capture.Info) *report.Report {
	infos := make([]capture.Info, len(r.points))
	for _, i := range info.Interfaces {
		n := pcapfile.SiteOf(i)
		infos[n].Interfaces = append(infos[n].Interfaces, i)
	}
	r.joined = newJoining(r.options)
	inputs := info.Inputs
	for n, p := range r.points {
		own := min(len(inputs), len(r.job.layout.Points[n].Files))
		r.joined.add(p.part(capture.NewInfo(inputs[:own], infos[n].Interfaces)))
		inputs, p.ids = inputs[own:], nil
	}
	return r.joined.report()
}

func (r *router) connectionOf(f event.Flow) int {
	if f == 0 || int(f) > len(r.flows) {
		return 0
	}
	if r.joined == nil {
		r.report(capture.Info{})
	}
	flow := r.flows[f-1]
	return r.joined.ConnectionOf(flow.point, r.points[flow.point].ConnectionOf(flow.own))
}
