package cli

import (
	"bytes"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// hugeHeap is how much of the heap gets huge pages. The runtime does not know that touching a byte of one makes
// all of it resident, so this is only the bottom, which it fills first and gives back last.
const hugeHeap = 256 << 20

// preferHugePages spares the heap most of its page faults, on systems that give huge pages only on request (madvise(2)).
//
// The runtime makes no such request, and maps the heap anew as it grows, which would undo ours. So this grows the
// heap, advises the new part and frees it. That takes no memory, because the runtime does not clear fresh pages.
func preferHugePages() {
	if !hasHugePagesOnRequest() || refusesHugePages(os.Getenv("GODEBUG")) {
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or the pieces would reuse each other
	// A piece that overlaps a used page is cleared whole, so they are small.
	const piece = 4 << 20
	for range hugeHeap / piece {
		if unix.Madvise(make([]byte, piece), unix.MADV_HUGEPAGE) != nil {
			break
		}
	}
	runtime.GC()
}

func hasHugePagesOnRequest() bool {
	modes, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	return bytes.Contains(modes, []byte("[madvise]"))
}

// refusesHugePages reads the runtime's setting, which our advice would override.
func refusesHugePages(godebug string) (refuses bool) {
	for setting := range strings.SplitSeq(godebug, ",") {
		if value, ok := strings.CutPrefix(setting, "disablethp="); ok {
			refuses = value != "0"
		}
	}
	return refuses
}
