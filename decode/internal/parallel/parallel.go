// Package parallel shares work among the cores, with results that do not depend on how many there are.
// Its goroutines have ended when a call returns.
package parallel

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// Each calls do with each number below n, on at most so many cores.
func Each(n, cores int, do func(int)) {
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	var others sync.WaitGroup
	for range min(n, cores, runtime.GOMAXPROCS(0)) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}

// Map returns what do makes of each item, in the items' order.
func Map[T, R any](items []T, do func(T) R) []R {
	results := make([]R, len(items))
	Each(len(items), len(items), func(i int) { results[i] = do(items[i]) })
	return results
}

// Do runs tasks side by side.
func Do(tasks ...func()) {
	Each(len(tasks), len(tasks), func(i int) { tasks[i]() })
}

// chunkLen is enough quick items to repay waking another core.
const chunkLen = 4096

// MapChunks returns what do makes of each run of consecutive items, in their order.
func MapChunks[T, R any](items []T, do func([]T) R) []R {
	return Map(slices.Collect(slices.Chunk(items, chunkLen)), do)
}
