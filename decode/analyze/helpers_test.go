package analyze_test

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/rocescope/rocescope/capture/pcapfile"
	"github.com/rocescope/rocescope/decode/analyze"
	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/internal/synth"
	"github.com/rocescope/rocescope/decode/report"
	"github.com/rocescope/rocescope/pcaps/testenv"
)

func load(t testing.TB, paths ...string) *synth.Capture {
	t.Helper()
	src, err := pcapfile.Open(paths...)
	if err != nil {
		t.Fatal(err)
	}
	c, err := synth.Load(src)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func run(t testing.TB, c *synth.Capture) *report.Report { return runWith(t, c, analyze.Options{}) }

func runWith(t testing.TB, c *synth.Capture, options analyze.Options) *report.Report {
	t.Helper()
	r, err := analyze.Run(c.Source(), options)
	if err != nil {
		t.Fatal(err)
	}
	checkHostPairs(t, r)
	return r
}

// checkHostPairs holds the sums that were made from the evidence to those of the report's connections.
func checkHostPairs(t testing.TB, r *report.Report) {
	t.Helper()
	want := r.SumHostPairs()
	if r.HostPairCount != len(want) || !reflect.DeepEqual(r.HostPairs, want[:min(len(want), report.MaxHostPairs)]) {
		t.Errorf("the host pairs are %+v, but the connections add up to %+v", r.HostPairs, want)
	}
}

// softRoCE returns a Soft-RoCE capture, from the project's own samples if it is among them.
func softRoCE(t testing.TB, name string) string {
	t.Helper()
	if own, _ := filepath.Glob(testenv.Module(t, "pcaps/"+name+".pcap")); len(own) == 1 {
		return own[0]
	}
	return testenv.Shared(t, "captures/softroce/"+name+".pcap")
}

func public(t testing.TB, name string) string { return testenv.Shared(t, "captures/public/"+name) }

// ids returns the findings that are at least that severe, sorted.
func ids(r *report.Report, least finding.Severity) (found []finding.ID) {
	for _, f := range r.Findings {
		if f.Severity.Rank() >= least.Rank() {
			found = append(found, f.ID)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// only fails unless r's findings above info are exactly those given.
func only(t testing.TB, r *report.Report, want ...finding.ID) {
	t.Helper()
	slices.Sort(want)
	if got := ids(r, finding.Warning); !slices.Equal(got, want) {
		t.Errorf("the findings above info are %v, want %v\nverdict: %s", got, want, r.Verdict.Summary)
	}
}

// the returns r's one finding with that ID.
func the(t testing.TB, r *report.Report, id finding.ID) finding.Finding {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(r.Findings), func(f finding.Finding) bool { return f.ID != id })
	if len(found) != 1 {
		t.Fatalf("there are %d %s findings, want one; all are %v\nverdict: %s", len(found), id, ids(r, finding.Info), r.Verdict.Summary)
	}
	return found[0]
}

func asJSON(t testing.TB, r *report.Report) string {
	t.Helper()
	b, err := json.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(b)
}
