package diagnose

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/human"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/qos"
)

// The rules in this file are about the classes that traffic is put in.

// bulkWhere returns the bulk flows on Ethernet that pass a test.
func bulkWhere(v *view, test func(*evidence.Flow) bool) []*evidence.Flow {
	return filter(v.Carriers, func(f *evidence.Flow) bool { return isBulk(f) && f.Framing != header.InfiniBand && test(f) })
}

func members(set uint64) (numbers []int) {
	for ; set != 0; set &= set - 1 {
		numbers = append(numbers, bits.TrailingZeros64(set))
	}
	return numbers
}

func memberList(set uint64) string {
	var texts []string
	for _, n := range members(set) {
		texts = append(texts, strconv.Itoa(n))
	}
	return list(texts, len(texts))
}

func outsideLosslessClass(v *view) []finding.Finding {
	design := v.Fabric.Design
	if design.Lossless == 0 && !design.Disagree {
		return nil // unknown, or lossy by design
	}
	flows := bulkWhere(v, func(f *evidence.Flow) bool {
		priority, _ := v.Fabric.PriorityOf(f)
		return !design.IsLossless(priority)
	})
	if len(flows) == 0 {
		return nil
	}
	first := flows[0]
	f := aboutFlows(flows, finding.PFCWrongPriority, finding.Warning, finding.Host)
	priority, _ := v.Fabric.PriorityOf(first)
	source := "as stated"
	if design.LosslessSource == qos.DCBX {
		source, f.Frames = "as LLDP announces", append([]uint64{design.Frame}, f.Frames...)
	}
	f.Summary = fmt.Sprintf("Data from %s has DSCP %d and so priority %d, outside the lossless class (priority %s, %s).",
		first.Path.Src, first.Class.DSCP(), priority, memberList(uint64(design.Lossless)), source)
	if design.Lossless == 0 {
		f.Fault, f.Summary = finding.Network, fmt.Sprintf("No priority has PFC at both ends of the link, so the data on priority %d is not protected.", priority)
	} else {
		f.Culprit = soleHost(flows, senderOf)
	}
	f.Where = "the traffic class used on " + first.Path.Src.String()
	f.Evidence = []string{assumedPriority(v, first), when(design.Disagree, "The two ends of the link announce different PFC priorities; only those that both enable count.")}
	f.Advice = "Set the application's traffic class to the lossless DSCP times four, plus two for ECN (perftest --tclass, NCCL_IB_TC, cma_roce_tos)."
	return one(f)
}

func classMismatch(v *view) []finding.Finding {
	isMixed := func(t *transfer) bool { return bits.OnesCount64(t.dscps) > 1 }
	if len(v.Reclassed) == 0 && !slices.ContainsFunc(v.transfers, isMixed) {
		return nil
	}
	flows := bulkWhere(v, func(f *evidence.Flow) bool {
		return f.Reclassed || f.DiffersFromPeer() || isMixed(v.transferOn[f.Path])
	})
	if len(flows) == 0 {
		return nil
	}
	f := aboutFlows(flows, finding.DSCPMismatch, finding.Info, finding.Host)
	f.Evidence = []string{"Control traffic may use another class on purpose."}
	f.Advice = "Give every data queue pair the same traffic class at both ends, and check that the switches trust and keep it."
	switch first := flows[0]; {
	case first.Reclassed:
		f.Fault, f.Summary = finding.Network, fmt.Sprintf("The DSCP of data %s changes between the two places at which it was captured.", pathOf(first.Path))
	case first.DiffersFromPeer():
		f.Summary = fmt.Sprintf("Data %s has DSCP %s, but the other direction has %s.", pathOf(first.Path), memberList(first.DSCPs), memberList(first.Peer.DSCPs))
	default:
		f.Summary = fmt.Sprintf("Data %s uses several classes: DSCP %s.", pathOf(first.Path), memberList(v.transferOn[first.Path].dscps))
	}
	return one(f)
}

const classAdvice = "The traffic class is the whole byte: the DSCP times four, plus two for ECN. DSCP 26 is class 106 (perftest --tclass, NCCL_IB_TC, cma_roce_tos)."

func marksItself(v *view) []finding.Finding {
	s := v.signalled[selfMarked]
	if s == nil {
		return nil
	}
	first := s.flows[0]
	f := aboutSignals(v, s, finding.TOSConfusion, finding.Warning, finding.Application)
	f.Culprit, f.Where, f.Advice = soleHost(s.flows, senderOf), "the traffic class used on "+first.Path.Src.String(), classAdvice
	f.Summary = fmt.Sprintf("%s marks its own packets as congested: its traffic class, %d, is DSCP %d with CE.%s", first.Path.Src, first.Class, first.Class.DSCP(),
		when(s.cnps > 0, " That drew "+human.Count(s.cnps, "CNP")+" for nothing."))
	f.Evidence = []string{"Every packet has the mark, from the first on.", ratesOf(first)}
	if first.Path.Wire.Direction != capture.Outbound {
		f.Confidence, f.Evidence = finding.Likely, append(f.Evidence, "A path that is saturated throughout looks the same; a capture at the sender tells.")
	}
	return one(f)
}

// usualDSCPs are those that vendors' guides give to RoCE.
var usualDSCPs = []header.TrafficClass{3, 24, 26, 46}

// dscpAsClass finds a DSCP that was written where the whole TOS byte belongs.
func dscpAsClass(v *view) []finding.Finding {
	flows := bulkWhere(v, func(f *evidence.Flow) bool {
		if f.Class > maxDSCP || f.Class.ECN() == header.CE {
			return false
		}
		meant, _ := v.Fabric.Design.Priority(header.DSCP(f.Class), 0)
		_, source := v.Fabric.PriorityOf(f)
		return slices.Contains(usualDSCPs, f.Class) || f.Class.DSCP() > 0 && v.Fabric.Design.IsLossless(meant) && source == qos.Assumed
	})
	if len(flows) == 0 {
		return nil
	}
	class := flows[0].Class
	f := aboutFlows(flows, finding.TOSConfusion, finding.Info, finding.Application)
	f.Summary = fmt.Sprintf("Data from %s has traffic class %d, which is DSCP %d with %s. Was DSCP %d meant?", flows[0].Path.Src, class, class.DSCP(), class.ECN(), class)
	f.Advice = classAdvice
	return one(f)
}

// cnpsInDataClass finds CNPs that queue behind the data whose congestion they report.
func cnpsInDataClass(v *view) []finding.Finding {
	flows := bulkWhere(v, func(f *evidence.Flow) bool {
		return f.CNPsReceived() > 0 && f.Path.Reverse.CNPClass.DSCP() == f.Class.DSCP()
	})
	if len(flows) == 0 {
		return nil
	}
	f := aboutFlows(flows, finding.CNPSameClass, finding.Info, finding.Host)
	f.Summary = fmt.Sprintf("CNPs from %s have the data's own DSCP, %d. Congestion or pauses on the way back can delay or drop them.", flows[0].Path.Dst, flows[0].Class.DSCP())
	f.Advice = "Give CNPs a strict-priority class of their own, usually DSCP 48 on priority 6."
	return one(f)
}

// Connections collide if there are this many for each UDP source port, and fewer ports than this.
const collidingConnections = 4

// pathCollision finds many busy connections that ECMP or a bond would hash onto the same link.
func pathCollision(v *view) []finding.Finding {
	for _, t := range v.transfers {
		ports := map[uint16]bool{}
		for _, f := range t.flows {
			if hasOwnPort(f) && len(ports) < collidingConnections {
				ports[f.SrcPort] = true
			}
		}
		if len(ports) == 0 || len(ports) >= collidingConnections {
			continue
		}
		flows := filter(t.flows, hasOwnPort)
		if len(flows) < collidingConnections*len(ports) {
			continue
		}
		f := aboutFlows(flows, finding.PathCollision, finding.Info, finding.Application)
		f.Summary = fmt.Sprintf("%s %s share %s. ECMP or a bond would put them on the same links.",
			human.Count(len(flows), "busy connection"), pathOf(t.Path), human.Count(len(ports), "UDP source port"))
		f.Evidence = []string{"One capture point cannot prove a shared path, and some switches hash on the QPN."}
		f.Advice = "Give each queue pair its own flow label. `rocescope bw write --sweep flow-label` shows whether the rate depends on it."
		return one(f)
	}
	return nil
}

// hasOwnPort is false where a mirror has put 4791 in the source port.
func hasOwnPort(f *evidence.Flow) bool { return f.SrcPort != 0 && f.SrcPort != header.UDPPort }
