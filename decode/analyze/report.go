package analyze

import (
	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/capture/encap"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/internal/diagnose"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/job"
	"github.com/rocescope/rocescope/decode/report"
)

// Report judges what has been added so far, as if the capture ended there. More can be added
// afterwards. info is the source's.
func (a *Analyzer) Report(info capture.Info) *report.Report {
	if a.router != nil {
		return a.router.report(info)
	}
	return a.part(info).conclude(&a.options)
}

// ConnectionOf returns the ID that a report made now gives to a flow's connection, or 0 if it lists
// none. After adding more frames, call Report before calling this again.
func (a *Analyzer) ConnectionOf(f event.Flow) int {
	if a.router != nil {
		return a.router.connectionOf(f)
	}
	if a.ids == nil {
		if a.reported == nil {
			a.reported = a.evidence(capture.Info{})
		}
		a.ids = make(map[event.Flow]int, 2*len(a.reported.Connections))
		for f := range a.reported.Flows {
			a.ids[f.ID] = f.Connection
		}
	}
	return a.ids[f]
}

// evidence returns what has been added so far. It is valid until the next frame is added.
func (a *Analyzer) evidence(info capture.Info) *evidence.Set {
	s := a.shards.Evidence(a.options.Select.flowFilter())
	s.Info, s.Start, s.Frames, s.LinkSpeed, s.Selected = info, a.start, a.packets, a.options.LinkSpeed, a.options.Select.String() != ""
	var dropped uint64
	counted := a.dropped > 0
	for _, i := range info.Interfaces {
		if a.options.LinkSpeed == 0 {
			s.LinkSpeed = max(s.LinkSpeed, i.Speed)
		}
		if i.Stats != nil {
			dropped, counted = dropped+i.Stats.InterfaceDropped+i.Stats.OSDropped, true
		}
	}
	if counted {
		s.Dropped = new(max(dropped, a.dropped)) // the two count the same drops
	}
	return s
}

// report applies the rules to the evidence in facts, and completes facts for the findings about hosts.
func (o *Options) report(facts job.Facts) *report.Report {
	s := facts.Set
	result := diagnose.Run(s)
	r := &report.Report{
		Schema: report.Schema, Simulated: s.Info.Simulated(), Totals: totals(s), Capture: describeCapture(s, o.Select.String()),
		Verdict: result.Verdict, Findings: result.Findings, Checks: result.Checks, Fabric: result.Fabric,
	}
	addStorage(r, s)
	l := newLister(s, &result)
	if o.OnDemand {
		r.OnDemand = &report.OnDemand{Len: len(s.Connections), Connection: l.onDemand(), PayloadBytes: l.payloadBytes}
	} else {
		r.Connections = l.all()
	}
	facts.Pairs, facts.Paths = l.hostPairs()
	job.Conclude(r, facts)
	return r
}

func totals(s *evidence.Set) report.Totals {
	census, sum := s.Census, &s.Total
	return report.Totals{
		Frames: s.Frames, RDMAPackets: s.RDMAPackets(), Messages: sum.Messages, PayloadBytes: sum.PayloadBytes,
		RetransmittedPackets: sum.Resent, RetransmittedBytes: sum.ResentBytes,
		SequenceNAKs: sum.SequenceNAKs, RNRNAKs: sum.RNRNAKs, FatalNAKs: sum.FatalNAKs,
		CEPackets: sum.CE, CNPs: sum.CNPs, PauseFrames: census.Pause, PFCFrames: census.PFC,
		ICRCErrors: sum.BadICRCs, ICRCChecked: census.Checked, DuplicateFrames: sum.Duplicates,
		TruncatedPackets: census.Cut.Count, MalformedPackets: census.Malformed.Count, FoldedDirections: s.Folded.Flows,
		TCPSegments: census.TCPMarks.Segments, TCPCE: census.TCPMarks.CE, TCPECE: census.TCPMarks.ECE, TCPCWR: census.TCPMarks.CWR,
	}
}

func describeCapture(s *evidence.Set, selection string) report.Capture {
	c := report.Capture{
		Inputs: []report.Input{}, Tunnels: []string{}, StartUnixNS: int64(s.Start), DurationNS: int64(s.Duration()),
		LinkSpeedBPS: s.LinkSpeed, Selection: selection, DroppedFrames: s.Dropped, Others: diagnose.Others(s.Census),
	}
	for _, in := range s.Info.Inputs {
		c.Inputs = append(c.Inputs, report.Input{Name: in.Name, Format: in.Format, Application: in.Application, Truncated: in.Cut != nil})
	}
	for t := encap.ERSPAN1; t <= encap.LastTunnel; t++ {
		if s.Census.Tunnels>>t&1 != 0 {
			c.Tunnels = append(c.Tunnels, t.String())
		}
	}
	return c
}
