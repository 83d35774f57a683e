package parallel

import (
	"runtime"
	"slices"
	"testing"
)

func TestChunksCoverTheItemsInOrder(t *testing.T) {
	for _, n := range []int{0, 1, chunkLen, 9*chunkLen + 1} {
		items := make([]int, n)
		for i := range items {
			items[i] = i
		}
		if got := slices.Concat(MapChunks(items, slices.Clone)...); !slices.Equal(got, items) {
			t.Errorf("%d items come back as %d, or out of order", n, len(got))
		}
	}
}

func TestItemsRunSideBySide(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	meeting := make(chan int)
	got := Map([]int{1, 2}, func(own int) int {
		select {
		case meeting <- own:
			return <-meeting
		case other := <-meeting:
			meeting <- own
			return other
		}
	})
	if !slices.Equal(got, []int{2, 1}) {
		t.Error(got)
	}
}
