// Package parallel shares work among the cores, with results that do not depend on how many there are.
// Its goroutines have ended when a call returns.
package parallel

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// Map returns what do makes of each item, in the items' order.
func Map[T, R any](items []T, do func(T) R) []R {
	results := make([]R, len(items))
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < len(items); i = int(next.Add(1)) - 1 {
			results[i] = do(items[i])
		}
	}
	var others sync.WaitGroup
	for range min(len(items), runtime.GOMAXPROCS(0)) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	return results
}

// Do runs tasks side by side.
func Do(tasks ...func()) {
	Map(tasks, func(task func()) struct{} {
		task()
		return struct{}{}
	})
}

// chunkLen is enough quick items to repay waking another core.
const chunkLen = 4096

// MapChunks returns what do makes of each run of consecutive items, in their order.
func MapChunks[T, R any](items []T, do func([]T) R) []R {
	return Map(slices.Collect(slices.Chunk(items, chunkLen)), do)
}
