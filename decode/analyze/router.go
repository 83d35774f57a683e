package analyze

import (
	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/capture/pcapfile"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/internal/points"
	"github.com/rocescope/rocescope/decode/report"
)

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

// add fills f with what is made of the next record.
func (r *router) add(rec *capture.Record, f *Frame) {
	n := pcapfile.SiteOf(rec.Interface)
	r.number, r.joined, r.aligned = r.number+1, nil, *rec
	r.points[n].addAs(r.number, &r.aligned, f)
	r.place(n, f)
}

// addAs is add for the job's frame of that number.
func (p *routedPoint) addAs(number uint64, rec *capture.Record, f *Frame) {
	p.number = number - 1
	p.add(rec, f)
}

// place names the point of a frame that was tracked at the nth, and gives its flow the job's number. It must see the frames in order.
func (r *router) place(n int, f *Frame) {
	p := &r.points[n]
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
		inputs = inputs[own:]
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
