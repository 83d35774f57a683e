// Package job completes a report with what concerns hosts and not connections: the sums for each host,
// the straggler, what the troubled paths share, and between which capture points packets were lost.
package job

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/compare"
	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/human"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/points"
	"github.com/rocescope/rocescope/decode/internal/steps"
	"github.com/rocescope/rocescope/decode/report"
)

// Facts are what Conclude needs beside a report.
type Facts struct {
	*evidence.Set
	Logs   []*steps.Log      // one for each point, or nil for it
	Sites  []evidence.Site   // the same, if there are several
	Layout *points.Layout    // nil for a single file
	Pairs  []report.HostPair // all of them, in the report's order
	Paths  []*evidence.Path  // one direction of every connection is on one of these
	// Compare matches the packets of two points. It may be nil, or return nil.
	Compare func(a, b int) *compare.Report
}

// Conclude completes a report: its hosts and host pairs, the findings that need them, and the verdict.
func Conclude(r *report.Report, facts Facts) {
	pairs := facts.Pairs
	var hosts map[string]*report.Host
	r.Hosts, hosts = listHosts(facts, r.Fabric.Pauses)
	r.HostPairs, r.HostPairCount = slices.Clone(pairs[:min(len(pairs), report.MaxHostPairs)]), len(pairs)
	headline := summaryOfFirst(r.Findings)

	findShared(r, facts.Set, pairs)
	r.Findings = append(r.Findings, findStragglers(r, facts, hosts)...)
	if l := facts.Layout; l != nil {
		if len(l.Points) > 1 {
			r.Points = describePoints(l)
			place(r, facts)
		}
		r.Findings = slices.Concat(r.Findings, unalignedClocks(l), unusedFiles(l))
	}
	if f, ok := mixedClocks(r, facts.Set); ok {
		r.Findings, r.Verdict = []finding.Finding{f}, finding.Verdict{Status: finding.Healthy}
	}
	if slices.ContainsFunc(r.Findings, func(f finding.Finding) bool { return f.ID == finding.SlowLink }) {
		r.Findings = slices.DeleteFunc(r.Findings, func(f finding.Finding) bool { return f.ID == finding.NetworkNotLimit })
	}
	r.Findings = finding.Rank(r.Findings)
	verdict := finding.Judge(r.Findings, r.Verdict)
	if summaryOfFirst(r.Findings) == headline {
		verdict.Summary = r.Verdict.Summary // the rules may have said more than the finding does
	}
	if verdict.Status == finding.Inconclusive && len(r.Findings) > 0 && r.Findings[0].ID == finding.PartialPath {
		verdict.Summary += whatHostsShow(r, facts)
	}
	r.Verdict = verdict
	useNames(r, namesOf(facts), hosts)
}

// whatHostsShow keeps the doubt that an uplink's capture leaves from covering the connections that a host's capture has whole.
func whatHostsShow(r *report.Report, facts Facts) string {
	for _, f := range r.Findings {
		if f.Severity != finding.Info && (f.ID != finding.PartialPath || !facts.areFromUplinks(f.Connections)) {
			return ""
		}
	}
	whole := 0
	for _, c := range facts.Connections {
		if !c.Flows[0].Joined.Site.BetweenSwitches {
			whole++
		}
	}
	if whole == 0 {
		return ""
	}
	return " That does not concern the " + human.Count(whole, "connection") + " captured at a host, where no fault shows."
}

func summaryOfFirst(findings []finding.Finding) string {
	if len(findings) == 0 {
		return ""
	}
	return findings[0].Summary
}

// namesOf returns the names of the hosts that captured.
func namesOf(facts Facts) map[decode.Address]string {
	names := map[decode.Address]string{}
	if l := facts.Layout; l != nil && len(l.Points) > 1 {
		for _, p := range l.Points {
			for _, address := range p.Addresses {
				names[address] = p.Host
			}
		}
	} else if facts.Info.Host != "" {
		for f := range facts.Flows {
			if w := &f.Path.Wire; w.Direction == capture.Outbound && points.IsInitialTTL(w.TTL) {
				names[f.Path.Src] = facts.Info.Host
			}
		}
		if len(names) > 1 { // as when one host is both ends, which the name would not tell apart
			return nil
		}
	}
	return names
}

var addressLike = regexp.MustCompile(`[0-9a-f:.]*[0-9a-f]`)

// useNames calls hosts by name wherever one is known. A summary keeps the address beside it.
func useNames(r *report.Report, names map[decode.Address]string, hosts map[string]*report.Host) {
	if len(names) == 0 {
		return
	}
	for address, name := range names {
		if h := hosts[address.String()]; h != nil {
			h.Name = name
		}
	}
	nameOf := func(address string) string {
		if h := hosts[address]; h != nil {
			return cmp.Or(h.Name, address)
		}
		return address
	}
	introduce := func(text string) string {
		done := map[string]bool{}
		return addressLike.ReplaceAllStringFunc(text, func(word string) string {
			if name := nameOf(word); name != word && !done[word] && !strings.Contains(text, word+" QP") {
				done[word] = true
				return name + " (" + word + ")"
			}
			return word
		})
	}
	for i := range r.Findings {
		f := &r.Findings[i]
		f.Summary, f.Culprit, f.Subject.Hosts = introduce(f.Summary), nameOf(f.Culprit), slices.Clone(f.Subject.Hosts)
		for n, host := range f.Subject.Hosts {
			f.Subject.Hosts[n] = nameOf(host)
		}
	}
	if r.Verdict.Summary = introduce(r.Verdict.Summary); r.Verdict.Culprit != nil {
		r.Verdict.Culprit = new(nameOf(*r.Verdict.Culprit))
	}
}
