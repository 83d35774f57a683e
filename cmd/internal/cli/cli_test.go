package cli

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocescope/rocescope/cmd/internal/command"
)

func TestFlagsNameTheirValuesInOneStyle(t *testing.T) {
	// "duration" is pflag's own time flag, which refuses the bare seconds that command.Duration takes.
	foreign := regexp.MustCompile(`^([A-Z]+|u?int\d*s?|float\d*|string\w*|duration)$`)
	var visit func(*cobra.Command)
	visit = func(c *cobra.Command) {
		c.Flags().VisitAll(func(f *pflag.Flag) {
			if value, _ := command.Describe(f); !f.Hidden && foreign.MatchString(value) {
				t.Errorf("%s --%s calls its value %s", c.CommandPath(), f.Name, value)
			}
		})
		for _, sub := range c.Commands() {
			visit(sub)
		}
	}
	visit(Root())
}

// limitSpy notes the memory limit under which a command writes.
type limitSpy struct{ limit int64 }

func (s *limitSpy) Write(b []byte) (int, error) {
	s.limit = debug.SetMemoryLimit(-1)
	return len(b), nil
}

func TestMemoryIsLimitedOnlyWhileReadingWithTheDefaultTables(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	const analyze = "analyze ../../../pcaps/rnr.client.pcap"
	for args, want := range map[string]int64{
		analyze:                                readingHeap,
		analyze + " --max-connections 5000000": math.MaxInt64,
		"craft pfc":                            math.MaxInt64,
	} {
		var out limitSpy
		var stderr strings.Builder
		if status := Run(strings.Fields("rocescope "+args), nil, &out, &stderr); status != 0 || out.limit != want {
			t.Errorf("%s exits with %d under a limit of %d, want %d; %s", args, status, out.limit, want, &stderr)
		}
		if left := debug.SetMemoryLimit(-1); left != math.MaxInt64 {
			t.Errorf("%s leaves a limit of %d", args, left)
		}
	}
}

func TestOnlyAnalysingOneLargeFileWaitsForTheLimitToCollect(t *testing.T) {
	t.Setenv("GODEBUG", "disablethp=1")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	defer debug.SetGCPercent(debug.SetGCPercent(defaultGrowth))
	small, large := zeros(t, 1), zeros(t, largeInput)
	for _, c := range []struct {
		args         []string
		before, want int
	}{
		{[]string{"analyze", large}, defaultGrowth, onlyAtLimit},
		{[]string{"analyze", large}, 50, 50},
		{[]string{"analyze", small}, defaultGrowth, readingGrowth},
		{[]string{"analyze", large, small}, defaultGrowth, readingGrowth},
		{[]string{"analyze", large, "--format=json"}, defaultGrowth, onlyAtLimit},
		{[]string{"analyze", large, "--format=html"}, defaultGrowth, readingGrowth},
		{[]string{"analyze", large, "--annotate=copy.pcapng"}, defaultGrowth, readingGrowth},
		{[]string{"extract", large}, defaultGrowth, readingGrowth},
	} {
		cmd, args, _ := Root().Find(c.args)
		if err := cmd.ParseFlags(args); err != nil {
			t.Fatal(err)
		}
		debug.SetGCPercent(c.before)
		undo := limitMemory(cmd, cmd.Flags().Args())
		during := debug.SetGCPercent(c.want)
		if undo(); during != c.want || debug.SetGCPercent(c.before) != c.before {
			t.Errorf("%v with GOGC=%d runs with %d, want %d and the old value afterwards", c.args, c.before, during, c.want)
		}
	}
}

// zeros returns a sparse file, alone in its directory.
func zeros(t *testing.T, size int64) string {
	path := filepath.Join(t.TempDir(), "zeros.pcap")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, size)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestATooLargeNumberIsToldItsLimit(t *testing.T) {
	var out strings.Builder
	if status := Run([]string{"rocescope", "serve", "--port", "99999"}, nil, &out, &out); status != 2 || !strings.Contains(out.String(), "at most 65535") {
		t.Error(status, out.String())
	}
}
