package diagnose

import (
	"fmt"
	"slices"

	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/report"
)

// checks says, for each thing that people look for, whether the capture could have shown it.
func checks(v *view, findings []finding.Finding) []report.Check {
	if v.RDMAPackets() == 0 {
		return []report.Check{}
	}
	return slices.Concat([]report.Check{lossCheck(v, findings), corruptionCheck(v, findings)}, congestionChecks(v, findings))
}

func lossCheck(v *view, findings []finding.Finding) report.Check {
	c := report.Check{Name: "loss", Outcome: finding.NotObservable}
	acknowledged := anyFlow(v.Set, func(s *evidence.Flow) bool { return s.Requests != nil && s.Requests.Answered })
	switch {
	case has(findings, finding.PacketLoss, finding.PacketTrimmed, finding.SwitchDrop):
		c.Outcome = finding.Found
	case has(findings, finding.RetransmitTimeout, finding.NoResponse, finding.UnexplainedResend, finding.SequenceGap),
		slices.ContainsFunc(troublesOf(v.Set, evidence.Reordered), func(t trouble) bool { return t.Unproven > 0 }):
		c.Detail = "the capture shows trouble that loss could have caused, but no proof of it"
	case v.incomplete || v.sampled:
		c.Detail = "the capture missed packets, and could have missed a NAK and its resends"
	case v.oneWay:
		c.Detail = "only one direction was captured"
	case acknowledged:
		c.Outcome = finding.Clear
	case anyFlow(v.Set, func(s *evidence.Flow) bool { return s.Transport == header.UC || s.Transport == header.UD }):
		c.Detail = "UC and UD have no acknowledgements, so a loss after the capture point leaves no trace"
	default:
		c.Detail = "no request was seen together with its acknowledgement"
	}
	return c
}

func corruptionCheck(v *view, findings []finding.Finding) report.Check {
	c := report.Check{Name: "corruption", Outcome: finding.NotObservable}
	switch census := v.Census; {
	case has(findings, finding.ICRCError):
		c.Outcome = finding.Found
	case has(findings, finding.HeadersRewritten):
		c.Detail = "the capture path changes packets, so ICRCs prove nothing"
	case census.Cut.Count > 0:
		c.Detail = fmt.Sprintf("%s of the packets are cut, and only whole ones have an ICRC", percent(census.Cut.Count, census.RDMA))
	default:
		c.Outcome, c.Detail = finding.Clear, "up to the capture point"
	}
	return c
}

func congestionChecks(v *view, findings []finding.Finding) []report.Check {
	pauses := report.Check{Name: "pause", Outcome: finding.NotObservable,
		Detail: "adapters and mirrors rarely pass Pause and PFC frames on, so none captured does not mean none sent"}
	switch {
	case has(findings, finding.PFCPause, finding.PFCStorm, finding.LinkPause, finding.SlowReceiver) || v.Census.Pause+v.Census.PFC > 0:
		pauses.Outcome, pauses.Detail = finding.Found, ""
	case pausesRuledOut(v.Set):
		pauses.Outcome, pauses.Detail = finding.Clear, "by the port's counters"
	}

	marks := report.Check{Name: "ecn", Outcome: finding.NotObservable}
	switch {
	case v.Total.CE+v.Total.CNPs > 0 || has(findings, finding.Congestion):
		marks.Outcome = finding.Found
	case !anyFlow(v.Set, func(s *evidence.Flow) bool { return s.ECT > 0 }):
		marks.Detail = "the data is not ECN-capable, so congestion would leave no mark"
	default:
		marks.Detail = "no mark or CNP passed here, but marks show only past the bottleneck, and CNPs only if the receiver sends them"
	}
	return []report.Check{marks, pauses}
}
