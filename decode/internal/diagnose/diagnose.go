// Package diagnose turns evidence into findings and a verdict.
package diagnose

import (
	"slices"
	"time"

	"github.com/rocescope/rocescope/decode/counter"
	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/parallel"
	"github.com/rocescope/rocescope/decode/report"
)

// A rule reads only the evidence, so the rules can run in any order, and at the same time. Appending to a copy of one
// of its slices would write to it. finding.Rank relates what they find.
type rule func(*evidence.Set) []finding.Finding

var rules = slices.Concat(captureRules, switchRules, otherTransportRules, transportRules, congestionRules, storageRules)

// Result is what the rules concluded.
type Result struct {
	Findings []finding.Finding
	Checks   []report.Check
	Verdict  finding.Verdict
	Fabric   report.Fabric
	// Chain gives the congestion chain of a flow, if it carried data.
	Chain func(*evidence.Flow) (report.Chain, bool)
	// Delays gives only the PausedNS and SlowedNS of that chain, which is much quicker.
	Delays func(*evidence.Flow) (paused, slowed time.Duration)
}

// Run applies every rule.
func Run(s *evidence.Set) Result {
	var (
		v     *view
		found []finding.Finding
	)
	parallel.Do(func() { v = viewOf(s) }, func() { found = apply(rules, s) })
	findings := complete(s, append(found, apply(viewRules, v)...))
	return Result{Findings: findings, Checks: checks(v, findings), Verdict: verdict(v, findings), Fabric: fabricTables(v), Chain: chains(v, findings), Delays: v.delays}
}

func apply[Rule ~func(Input) []finding.Finding, Input any](rules []Rule, input Input) []finding.Finding {
	return slices.Concat(parallel.Map(rules, func(rule Rule) []finding.Finding { return rule(input) })...)
}

// complete tidies and ranks what the rules found.
func complete(s *evidence.Set, findings []finding.Finding) []finding.Finding {
	for i, f := range findings {
		findings[i] = tidy(f)
	}
	// Stored counters add what the packets did not tell better.
	fromPackets := findings
	for _, info := range s.EachPoint() {
		findings = append(findings, counter.InCapture(info, fromPackets, s.Selected)...)
	}
	return finding.Rank(findings)
}

// maxCitedFrames bounds the frames that one finding lists.
const maxCitedFrames = 256

func tidy(f finding.Finding) finding.Finding {
	f.Frames = slices.Compact(slices.Sorted(slices.Values(f.Frames[:min(len(f.Frames), maxCitedFrames)])))
	f.Connections = slices.Clone(f.Connections)
	slices.Sort(f.Connections)
	f.Connections = slices.Compact(f.Connections)
	f.Evidence = slices.DeleteFunc(f.Evidence, func(s string) bool { return s == "" })
	if f.Source == "" {
		f.Source = finding.FromPackets
	}
	return f
}

// one returns a rule's only finding.
func one(f finding.Finding) []finding.Finding { return []finding.Finding{f} }

func oneIf(found bool, f finding.Finding) []finding.Finding {
	if !found {
		return nil
	}
	return one(f)
}

func has(findings []finding.Finding, ids ...finding.ID) bool {
	return slices.ContainsFunc(findings, func(f finding.Finding) bool { return slices.Contains(ids, f.ID) })
}
