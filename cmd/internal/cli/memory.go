package cli

import (
	"math"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/rocescope/rocescope/decode/analyze"
)

// readingHeap leaves room for the program's own pages under 512 MB.
const readingHeap = 440 << 20

// An analysis keeps nearly all that it allocates, so collecting each time that the heap doubles is mostly wasted.
// One pass over one file leaves so little garbage that it need not collect before readingHeap.
const defaultGrowth, readingGrowth, onlyAtLimit = 100, 300, -1

// largeInput is the size of captures from which huge pages repay the few milliseconds that asking for them takes.
const largeInput = 32 << 20

// limitMemory has the collector work harder near readingHeap, and less below it, and gives large input huge pages.
// It keeps the user's GOGC, and does nothing if they have set GOMEMLIMIT or the size of the tables.
func limitMemory(cmd *cobra.Command, args []string) (undo func()) {
	const query, unlimited = -1, math.MaxInt64
	if cmd.GroupID != readGroup || cmd.Flags().Changed("max-connections") || debug.SetMemoryLimit(query) != unlimited {
		return func() {}
	}
	growth := readingGrowth
	if paths, _ := analyze.ListFiles(args); sizeOf(paths) >= largeInput { // what is wrong with them is for the command to say
		preferHugePages()
		if len(paths) == 1 && onlyReports(cmd) {
			growth = onlyAtLimit
		}
	}
	debug.SetMemoryLimit(readingHeap)
	before := debug.SetGCPercent(growth)
	if before != defaultGrowth {
		debug.SetGCPercent(before)
	}
	return func() {
		debug.SetMemoryLimit(unlimited)
		debug.SetGCPercent(before)
	}
}

// onlyReports reports whether cmd is an analysis whose output does not need each frame's note. Those make garbage.
func onlyReports(cmd *cobra.Command) bool {
	return cmd.Name() == "analyze" && !cmd.Flags().Changed("annotate") && cmd.Flag("format").Value.String() != "html"
}

func sizeOf(paths []string) (size int64) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return size
}
