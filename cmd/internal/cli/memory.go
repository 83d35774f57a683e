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
const defaultGrowth, readingGrowth = 100, 300

// largeInput is the size of captures from which huge pages repay the few milliseconds that asking for them takes.
const largeInput = 32 << 20

// limitMemory has the collector work harder near readingHeap, and less below it, and gives large input huge pages.
// It keeps the user's GOGC, and does nothing if they have set GOMEMLIMIT or the size of the tables.
func limitMemory(cmd *cobra.Command, args []string) (undo func()) {
	const query, unlimited = -1, math.MaxInt64
	if cmd.GroupID != readGroup || cmd.Flags().Changed("max-connections") || debug.SetMemoryLimit(query) != unlimited {
		return func() {}
	}
	if inputSize(args) >= largeInput {
		preferHugePages()
	}
	debug.SetMemoryLimit(readingHeap)
	growth := debug.SetGCPercent(readingGrowth)
	if growth != defaultGrowth {
		debug.SetGCPercent(growth)
	}
	return func() {
		debug.SetMemoryLimit(unlimited)
		debug.SetGCPercent(growth)
	}
}

// inputSize adds up the files that args name. What is wrong with them is for the command to say.
func inputSize(args []string) (size int64) {
	paths, _ := analyze.ListFiles(args)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return size
}
