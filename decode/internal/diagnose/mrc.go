package diagnose

import (
	"fmt"
	"slices"

	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/human"
	"github.com/rocescope/rocescope/decode/internal/evidence"
)

// The rules in this file are about transports other than RoCE's own: MRC and Ultra Ethernet.

var otherTransportRules = []rule{mrcFatal, mrcRefusals, mrcResends, mrcNote, ultraEthernet}

// direction is data and the answers to it. Either may be missing from the capture.
type direction struct {
	path
	data, answers *evidence.Flow
}

// directionsOf returns the direction of f's own data and, if that has no flow of its own, the one that f answers.
func directionsOf(f *evidence.Flow) []direction {
	own := direction{pathOf(f.Path), f, f.Peer}
	if f.Peer == nil {
		return []direction{own, {own.reversed(), nil, f}}
	}
	return []direction{own}
}

func (d direction) nacks(reasons ...header.NACKReason) (sum evidence.Tally) {
	if d.answers == nil || d.answers.MRC == nil {
		return sum
	}
	for _, reason := range reasons {
		if t := d.answers.MRC.NACKs[reason]; t != nil {
			sum.Count += t.Count
			sum.Frames.Add(t.Frames...)
		}
	}
	return sum
}

// trims counts a trimmed packet once if both it and its NACK were captured.
func (d direction) trims() uint64 {
	n := d.nacks(header.NACKTrimmed, header.NACKTrimmedLastHop).Count
	if d.data != nil && d.data.Trims != nil {
		return max(n, d.data.Trims.Count)
	}
	return n
}

func (d direction) isAcknowledged() bool {
	return d.answers != nil && d.answers.MRC != nil && d.answers.MRC.Acknowledgements > 0
}

// gatherMRC makes one finding of what count gives for each direction, and returns the paths.
func gatherMRC(s *evidence.Set, f *finding.Finding, count func(direction) evidence.Tally) tally {
	paths := tally{}
	for _, fl := range s.Trimming {
		for _, d := range directionsOf(fl) {
			if t := count(d); t.Count > 0 && fl.MRC != nil {
				f.Count, f.Frames, f.Connections = f.Count+t.Count, append(f.Frames, t.Frames...), append(f.Connections, fl.Connection)
				paths[d.path] += t.Count
			}
		}
	}
	f.Subject = paths.subject()
	return paths
}

func mrcFatal(s *evidence.Set) []finding.Finding {
	f := finding.Finding{ID: finding.RemoteError, Severity: finding.Error, Fault: finding.Unknown,
		Advice: "Read the completion status and the adapter's log on the receiver."}
	paths := gatherMRC(s, &f, func(d direction) evidence.Tally {
		t := d.nacks(header.NACKFatal)
		if d.answers != nil && d.answers.MRC != nil {
			t.Count += d.answers.MRC.FatalNAKs.Count
			t.Frames = slices.Clip(t.Frames) // they are the evidence's
			t.Frames.Add(d.answers.MRC.FatalNAKs.Frames...)
		}
		return t
	})
	if f.Count == 0 {
		return nil
	}
	f.Summary = fmt.Sprintf("The receiver refused MRC data %s with a fatal error, %s.", paths, times(f.Count))
	return one(f)
}

var receiverReasons = []header.NACKReason{header.NACKNoBitmap, header.NACKNoBuffer, header.NACKNoResource, header.NACKOutsideWindow}

func mrcRefusals(s *evidence.Set) []finding.Finding {
	f := finding.Finding{ID: finding.SlowReceiver, Severity: finding.Warning, Fault: finding.Adapter,
		Advice: "Let fewer connections send to that adapter at once, and check its PCIe link with `rocescope doctor`."}
	paths := gatherMRC(s, &f, func(d direction) evidence.Tally { return d.nacks(receiverReasons...) })
	if f.Count == 0 {
		return nil
	}
	f.Culprit = paths.ranked()[0].to.String()
	f.Where = "the receiving adapter, " + f.Culprit
	f.Summary = fmt.Sprintf("The receiving adapter had no room for MRC data %s, and refused %s.", paths, human.Count(f.Count, "packet"))
	return one(f)
}

// mrcResends reports the resends that no trim or refusal explains.
func mrcResends(s *evidence.Set) []finding.Finding {
	// A capture may begin between a trim and its resend, so a few more resends than trims are no news.
	const slack = 10
	f := finding.Finding{ID: finding.PacketLoss, Severity: finding.Warning, Fault: finding.Network, Confidence: finding.Likely,
		Evidence: []string{"The packets say themselves that they are resent. One that was only late, or whose SACK was lost, looks the same."},
		Advice:   "Read the discard and CRC counters of the switch ports on the way. MRC sprays its packets, so any one link can be the cause."}
	answered := false
	paths := gatherMRC(s, &f, func(d direction) evidence.Tally {
		if d.data == nil || d.data.MRC == nil {
			return evidence.Tally{}
		}
		explained := d.trims() + d.nacks(receiverReasons...).Count
		if d.data.Resent <= explained+(explained+slack-1)/slack {
			return evidence.Tally{}
		}
		answered = answered || d.isAcknowledged()
		return evidence.Tally{Count: d.data.Resent - explained, Frames: d.data.MRC.Resends}
	})
	if f.Count == 0 {
		return nil
	}
	f.Where = "somewhere on the path " + paths.String()
	f.Summary = fmt.Sprintf("MRC resent %s %s with no trim or NACK to explain it, so the network probably lost them.", human.Count(f.Count, "packet"), paths)
	if !answered {
		f.ID, f.Fault, f.Confidence = finding.UnexplainedResend, finding.Unknown, ""
		f.Summary = fmt.Sprintf("MRC resent %s %s, and the capture holds no answer that would show why.", human.Count(f.Count, "packet"), paths)
		f.Advice = "Capture both directions, on the sender or the receiver."
	}
	return one(f)
}

// isJudgedMRC reports whether f is MRC data that the capture shows well enough to call healthy: nearly
// every packet, the answers, and hardly any sign of a queue.
func isJudgedMRC(f *evidence.Flow) bool {
	const nearlyAll, fewMarks = 0.98, 0.01
	return f.MRC != nil && f.MRC.Delivered > 0 && float64(f.MRC.Delivered) >= nearlyAll*float64(f.MRC.Span) &&
		directionsOf(f)[0].isAcknowledged() && float64(f.CE) <= fewMarks*float64(f.Packets) &&
		float64(f.Peer.MRC.MarkEchoes) <= fewMarks*float64(f.Peer.MRC.Acknowledgements)
}

func mrcNote(s *evidence.Set) []finding.Finding {
	f := finding.Finding{ID: finding.NotAnalysed, Severity: finding.Info, Fault: finding.Capture,
		Advice: "For delay and the choice of paths, read the adapter's own counters."}
	var marks, echoes, unjudged uint64
	for _, fl := range s.Trimming {
		if fl.MRC != nil {
			f.Count, marks, echoes = f.Count+fl.Packets, marks+fl.CE, echoes+fl.MRC.MarkEchoes
			f.Connections, f.Frames = append(f.Connections, fl.Connection), append(f.Frames, fl.First.Frame)
			if fl.MRC.Delivered > 0 && !isJudgedMRC(fl) {
				unjudged++
			}
		}
	}
	f.Summary = fmt.Sprintf("The capture holds %s of MRC (Multipath Reliable Connection). Its trims, NACKs and resends are counted; its delay is not measured.",
		human.Count(f.Count, "packet"))
	f.Evidence = []string{when(marks+echoes > 0, fmt.Sprintf("It has %s, and %s that echo one.", human.Count(marks, "CE mark"), human.Count(echoes, "SACK"))),
		when(unjudged > 0, fmt.Sprintf("For %s, marks are common, or the capture lacks packets or their answers.", human.Count(unjudged, "direction")))}
	return oneIf(f.Count > 0, f)
}

func ultraEthernet(s *evidence.Set) []finding.Finding {
	u := &s.Fabric.UltraEthernet
	f := finding.Finding{ID: finding.NotAnalysed, Severity: finding.Info, Fault: finding.Capture, Count: u.Count, Frames: u.Frames,
		Summary: fmt.Sprintf("The capture also holds %s of Ultra Ethernet, which is not RoCE and is not judged.", human.Count(u.Count, "packet")),
		Advice:  "Read the adapters' own counters, or use a Wireshark that has the UET dissector."}
	if !holdsRDMA(s) {
		f.ID, f.Severity = finding.NoRDMATraffic, finding.Warning
		f.Summary = fmt.Sprintf("This is Ultra Ethernet (%s on UDP port 4793), which is not RoCE and is not judged.", human.Count(u.Count, "packet"))
	}
	if counts := clauses(when(u.Requests > 0, fmt.Sprintf("%s (%s resent)", human.Count(u.Requests, "request"), human.Number(u.Resent))),
		when(u.NACKs > 0, fmt.Sprintf("%s (%s for trimmed packets)", human.Count(u.NACKs, "NACK"), human.Number(u.Trimmed))),
		when(u.MarkEchoes > 0, human.Count(u.MarkEchoes, "ACK")+" with an ECN echo"),
		when(u.Encrypted > 0, human.Count(u.Encrypted, "encrypted packet"))); counts != "" {
		f.Evidence = []string{"Its headers show " + counts + "."}
	}
	return oneIf(u.Count > 0, f)
}

// holdsRDMA reports whether the capture holds RDMA packets, or switches' samples or reports of some.
func holdsRDMA(s *evidence.Set) bool {
	return s.RDMAPackets() > 0 || s.Fabric.SFlow.Samples > 0 || len(s.Fabric.Drops.Groups) > 0
}
