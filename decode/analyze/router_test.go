package analyze_test

import (
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/capture/pcapfile"
	"github.com/rocescope/rocescope/decode/analyze"
	"github.com/rocescope/rocescope/pcaps/testenv"
	"github.com/rocescope/rocescope/traffic/scenario"
)

func TestMergedPointsGiveTheSameFramesOnAnyThreads(t *testing.T) {
	t.Run("a ring whose captures overlap in part", func(t *testing.T) {
		taps, _ := simulateJob(t, scenario.Config{Scenario: scenario.Ring, Fault: scenario.LossyLink, Point: scenario.AtEach, Seed: 3}, true)
		taps[1] = taps[1].part(30, 100).skewed(time.Second, 20)
		checkMerged(t, writeTaps(t, taps...))
	})
	t.Run("storage commands", func(t *testing.T) {
		near := recordedTaps(t, testenv.Shared(t, "cases/inputs/storage/nvme-io-error-a.pcap.zst"))[0]
		far := near.skewed(time.Second, 20)
		near.name, far.name = "near", "far"
		checkMerged(t, writeTaps(t, near, far))
	})
}

// checkMerged holds EachHeader to Each, which takes one frame at a time.
func checkMerged(t *testing.T, paths []string) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	job, err := analyze.Survey(pcapfile.Inputs{Paths: paths}, analyze.Options{})
	if err != nil || !job.HasSeveralPoints() {
		t.Fatal("not a job of several points: ", err)
	}
	type pass func(*analyze.Analyzer, capture.Source, func(*capture.Record, *analyze.Frame)) error
	read := func(each pass) (frames []analyze.Frame, report string) {
		src, err := job.Inputs().Open()
		if err != nil {
			t.Fatal(err)
		}
		defer src.Close()
		a := analyze.New(analyze.Options{Job: job, Describe: true})
		err = each(a, src, func(_ *capture.Record, shown *analyze.Frame) {
			f := *shown
			if f.Packet.Data = slices.Clone(f.Packet.Data); f.Note.Command != nil {
				f.Note.Command = new(*f.Note.Command)
			}
			frames = append(frames, f)
		})
		if err != nil {
			t.Fatal(err)
		}
		return frames, asJSON(t, a.Report(src.Info()))
	}
	want, wantReport := read(func(a *analyze.Analyzer, src capture.Source, visit func(*capture.Record, *analyze.Frame)) error {
		return a.Each(src, func(r *capture.Record, f *analyze.Frame) error { visit(r, f); return nil })
	})
	for _, threads := range []int{1, 2, 7, 32} {
		runtime.GOMAXPROCS(threads)
		got, report := read((*analyze.Analyzer).EachHeader)
		if len(got) != len(want) || report != wantReport {
			t.Fatalf("%d threads: another report, or %d frames of %d", threads, len(got), len(want))
		}
		for i := range got {
			if !reflect.DeepEqual(&got[i], &want[i]) {
				t.Fatalf("%d threads: got %+v, want %+v", threads, got[i], want[i])
			}
		}
	}
}
