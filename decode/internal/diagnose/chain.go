package diagnose

import (
	"slices"
	"time"

	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/report"
)

// chains returns a function that gives the congestion chain of a flow, if it carried data.
func chains(v *view, findings []finding.Finding) func(*evidence.Flow) (report.Chain, bool) {
	type mention struct {
		id         finding.ID
		connection int
	}
	named := map[mention]bool{}
	for _, f := range findings {
		for _, c := range f.Connections {
			named[mention{f.ID, c}] = true
		}
	}
	holdOf := map[*evidence.Flow]*hold{}
	for _, hold := range slices.Backward(v.holds) {
		for _, s := range hold.held {
			holdOf[s] = hold
		}
	}
	lossRuledOut := !v.incomplete && !v.sampled
	return func(flow *evidence.Flow) (report.Chain, bool) {
		if flow == nil || flow.DataPackets == 0 {
			return report.Chain{}, false
		}
		is := func(f finding.ID) bool { return named[mention{f, flow.Connection}] }
		priority, source := v.Fabric.PriorityOf(flow)
		held := holdOf[flow]
		paused, slowed := v.delays(flow)
		c := report.Chain{
			Priority: priority, PrioritySource: string(source), CEPackets: flow.CE, CNPs: flow.CNPsReceived(), RateCut: rateCut(v, flow),
			PausedNS: int64(paused), SlowedNS: int64(slowed),
			Class:      state(held != nil && !held.isLinkWide() || v.Fabric.Design.IsLossless(priority), is(finding.PFCWrongPriority)),
			ECNCapable: state(flow.ECT > 0, flow.ECT == 0 && (held != nil || is(finding.ECNNotMarking)) && (flow.Framing == header.RoCEv2IPv4 || flow.Framing == header.RoCEv2IPv6)),
			Marking:    state(flow.CE > 0, is(finding.ECNNotMarking) && flow.ECT > 0),
			Notifying:  state(flow.CNPsReceived() > 0, is(finding.ECNWithoutCNP) && flow.CE > 0),
			Pausing:    state(held != nil, is(finding.PFCIgnored) || is(finding.PFCStorm) || is(finding.PFCWrongPriority) && v.Census.PFC > 0),
			Lossless:   state(lossRuledOut && flow.Resent == 0 && flow.Transport.Reliable() && flow.Peer != nil && flow.Peer.Packets > 0, flow.LostData()),
			Recovery:   report.Unseen,
		}
		if c.CNPs > 0 && is(finding.CNPIgnored) {
			c.RateCut = report.Broken
		} else if c.RateCut == report.Broken {
			c.RateCut = report.Unseen
		}
		if r := flow.Reaction; r != nil {
			c.MarkToCNP, c.RateBeforeBPS, c.RateAfterBPS = new(report.Latency).Of(&r.MarkToCNP), bps(r.Before), bps(r.After())
			if c.RateCut == report.Working {
				c.Recovery, c.RecoveryNS = state(r.Recovery > 0, is(finding.OverThrottled)), int64(r.Recovery)
			}
		}
		return c, true
	}
}

// delays returns how long f's data was paused, and how much time CNPs cost it.
func (v *view) delays(f *evidence.Flow) (paused, slowed time.Duration) {
	if f.DataPackets == 0 {
		return 0, 0
	}
	return v.pausedTime[f], slowedTime(v, f)
}

func state(working, broken bool) report.State {
	switch {
	case broken:
		return report.Broken
	case working:
		return report.Working
	}
	return report.Unseen
}
