package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/human"
	"github.com/rocescope/rocescope/verbs/host"
)

func priorities(p []int) string {
	if len(p) == 0 {
		return "no priority"
	}
	return "priority " + strings.Join(describe(p, strconv.Itoa), ", ")
}

// priorityOf returns the priority that the host's default class of RDMA traffic gets, if that is set.
func priorityOf(q *host.QoS) (priority int, known bool) {
	if q == nil || q.TOS == nil || q.Trust != "dscp" {
		return 0, false
	}
	if priority, ok := q.DSCP[*q.TOS>>2]; ok {
		return priority, true
	}
	// Drivers differ in what they do with a DSCP that their table leaves out.
	return *q.TOS >> 5, len(q.DSCP) == 0
}

// qos assumes no design: a fabric without PFC, or without ECN, is a valid one. It looks only for settings
// that contradict each other.
func (e *exam) qos() {
	e.blind("no active port reports DCB settings")
	for _, p := range e.inUse {
		if p.QoS != nil {
			e.qosChain(p, p.QoS)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.Counters)) {
		e.qosBytes(name)
	}
}

func (e *exam) qosChain(p host.Port, q *host.QoS) {
	var evidence []string
	if q.PFC != nil {
		evidence = append(evidence, "PFC is on for "+priorities(q.PFC))
		e.clear("%s has PFC on %s and trusts %s", p.Name(), priorities(q.PFC), q.Trust)
	}
	if q.DCBX == "firmware" {
		evidence = append(evidence, "the firmware takes these settings from the switch (DCBX), so change them there")
	}
	report := func(id finding.ID, severity finding.Severity, summary, cure, why string) {
		e.found(finding.Finding{ID: id, Severity: severity, Where: p.Name(), Summary: summary, Advice: cure, Evidence: append([]string{why}, evidence...)})
	}
	priority, known := priorityOf(q)
	if e.kind == textSource && q.Trust == "" && q.TOS != nil && !slices.Contains(q.PFC, 0) {
		priority, known = *q.TOS>>5, true
		evidence = append(evidence, "the text shows no DSCP table, so the default one is assumed")
	}
	tagged := len(p.Interfaces) > 1 || len(p.Members) > 0
	switch {
	case len(q.PFC) == 0:
		// Whoever chose a class meant it to be lossless.
		if q.PFC != nil && known && priority != 0 && e.kind == textSource && e.losesToCongestion() {
			report(finding.PFCWrongPriority, finding.Warning, "RDMA has a traffic class and loses packets, and PFC is on for no priority.",
				finding.Advise("Unless the fabric is meant to be lossy, turn PFC on, here and on the switch:", onEachLink(p, "sudo dcb pfc set dev %s prio-pfc %d:on", priority)...),
				fmt.Sprintf("the default TOS %d is DSCP %d, which maps to priority %d", *q.TOS, *q.TOS>>2, priority))
		}
	case known && !slices.Contains(q.PFC, priority):
		report(finding.PFCWrongPriority, finding.Warning, "RDMA traffic is sent on a priority that PFC does not protect.",
			finding.Advise("Map its DSCP to the protected priority, or change the class. The class is a TOS byte, four times the DSCP.",
				onEachLink(p, "sudo dcb app replace dev %s dscp-prio %d:%d", *q.TOS>>2, q.PFC[0])...),
			fmt.Sprintf("the default TOS %d is DSCP %d, which maps to priority %d; an application may choose another", *q.TOS, *q.TOS>>2, priority))
	case q.Trust == "pcp" && q.TOS != nil && !tagged && !slices.Contains(q.PFC, 0):
		severity := finding.Warning
		if q.TrustInferred && p.Driver != "mlx5_ib" { // other drivers may keep the mapping in firmware
			severity = finding.Info
		}
		report(finding.PFCWrongPriority, severity, "RDMA traffic is marked with a DSCP, but the port goes by VLAN priority and has no VLAN.",
			finding.Advise("Make it go by DSCP:", onEachLink(p, "sudo dcb app replace dev %s dscp-prio %d:%d", *q.TOS>>2, q.PFC[0])...),
			fmt.Sprintf("the default TOS is %d, and the port trusts pcp", *q.TOS))
	}
	if notify, react := slices.Contains(q.ECNNotify, priority), slices.Contains(q.ECNReact, priority); known &&
		q.ECNNotify != nil && q.ECNReact != nil && notify != react {
		report(finding.ECNHalfEnabled, finding.Warning, "Only one half of congestion control is on for RDMA's priority.",
			finding.Advise("Turn both on:", onEachLink(p, "echo 1 | sudo tee /sys/class/net/%s/ecn/roce_{np,rp}/enable/%d", priority)...),
			fmt.Sprintf("RDMA uses priority %d; CNPs are sent for %s and obeyed for %s", priority, priorities(q.ECNNotify), priorities(q.ECNReact)))
	}
}

// onEachLink returns a command for each physical interface of a port, whose name is the format's first argument.
// A bond or a VLAN has no DCB settings of its own.
func onEachLink(p host.Port, format string, args ...any) []string {
	links := p.Physical()
	if len(links) == 0 {
		links = []string{""}
	}
	return describe(links, func(name string) string { return fmt.Sprintf(format, append([]any{word(name, "IFACE")}, args...)...) })
}

// qosBytes finds more RDMA traffic than the priorities with PFC carried in all.
func (e *exam) qosBytes(name string) {
	values, severity, period := e.change(name).Values, finding.Warning, ""
	if e.Linux == nil && values == nil {
		values, severity, period = e.Counters[name].Totals, finding.Info, " since the driver was loaded"
	}
	var protected []int
	if q := e.portsByName[name].QoS; q != nil {
		protected = q.PFC
	} else {
		for priority := range uint8(8) { // mlx5 lists these only where PFC is on, and the others list all eight
			if _, ok := values[capture.PFCSent.ForPriority(priority)]; ok {
				protected = append(protected, int(priority))
			}
		}
	}
	var carried uint64
	for priority := range uint8(8) {
		if n, ok := values[capture.BytesSent.ForPriority(priority)]; slices.Contains(protected, int(priority)) {
			if carried += n; !ok {
				return
			}
		}
	}
	const enough = 10e6
	if bytes, verb := onlyPriority0(values); e.kind == textSource && bytes >= enough && !slices.Contains(protected, 0) && e.hasLoss() {
		e.found(finding.Finding{
			ID: finding.PFCWrongPriority, Severity: severity, Confidence: finding.Likely, Where: name,
			Summary:  "All traffic is on priority 0, where PFC is seldom on, and RDMA is losing packets.",
			Evidence: []string{fmt.Sprintf("%s was %s on priority 0%s, and next to nothing on the others", human.Bytes(bytes), verb, period)},
			Advice:   giveClass,
		})
		return
	}
	rdma := values[capture.RDMABytesSent]
	if len(protected) == 0 || rdma < enough || onAllPriorities(values, capture.BytesSent) < rdma/2 { // traffic within the host is on no priority
		return
	}
	if carried >= rdma/2 {
		e.clear("%s sent its RDMA bytes where PFC is on", name)
		return
	}
	e.found(finding.Finding{
		ID: finding.PFCWrongPriority, Severity: severity, Where: name, Summary: "RDMA traffic is sent on a priority that PFC does not protect.",
		Evidence: []string{fmt.Sprintf("%s of RDMA was sent%s, and only %s on %s, which has PFC", human.Bytes(rdma), period, human.Bytes(carried), priorities(protected))},
		Advice:   giveClass,
	})
}

// onlyPriority0 returns the bytes on priority 0 if they are nearly all that was sent or, where that is not shown, received.
func onlyPriority0(values map[capture.Counter]uint64) (bytes uint64, verb string) {
	direction, verb := capture.BytesSent, "sent"
	if _, shown := values[direction.ForPriority(0)]; !shown {
		direction, verb = capture.BytesReceived, "received"
	}
	all := onAllPriorities(values, direction)
	if values[direction.ForPriority(0)] < all-all/100 {
		return 0, ""
	}
	return all, verb
}

func onAllPriorities(values map[capture.Counter]uint64, name capture.Counter) (sum uint64) {
	for priority := range uint8(8) {
		sum += values[name.ForPriority(priority)]
	}
	return sum
}

const giveClass = "Give the application a traffic class that maps to the priority with PFC (perftest --tclass, NCCL_IB_TC). The class is a TOS byte, four times the DSCP."

func (e *exam) hasLoss() bool {
	return slices.ContainsFunc(e.fromCounters, func(f finding.Finding) bool {
		return f.ID == finding.PacketLoss || f.ID == finding.RetransmitTimeout || f.ID == finding.NoResponse
	})
}

// losesToCongestion reports whether the counters show much loss, and no bad cable to explain it.
func (e *exam) losesToCongestion() bool {
	much := e.lostEarlier || slices.ContainsFunc(e.fromCounters, func(f finding.Finding) bool { return isLoss(f) && f.Severity != finding.Info })
	return much && !slices.ContainsFunc(e.fromCounters, func(f finding.Finding) bool { return f.ID == finding.LinkErrors })
}
