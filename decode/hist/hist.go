// Package hist is a small histogram of durations, and the exact median of a few values.
//
// It is for this module only.
package hist

import (
	"iter"
	"math"
	"math/bits"
	"slices"
	"time"
)

// Each power of two has 2^subBits buckets, so a quantile is within 1.6% of the true sample.
const subBits = 5

// sparseLimit is the number of distinct buckets from which a dense array is kept instead of a list.
const sparseLimit = 16

// Histogram counts durations. Its zero value is empty and owns no memory; it grows with the spread
// of its samples, not with their number, to at most 15 KB.
type Histogram struct {
	count    uint64
	min, max time.Duration
	// While first is 0, cells lists bucket<<48|count in rising order. Afterwards cells[i] is the
	// count of bucket first-1+i.
	cells []uint64
	first int32
}

const countMask = 1<<48 - 1

func bucketOf(d time.Duration) int {
	shift := max(bits.Len64(uint64(d))-subBits-1, 0)
	return shift<<subBits + int(d>>shift)
}

// bounds returns the least and the greatest duration of a bucket.
func bounds(bucket int) (low, high time.Duration) {
	shift := max(bucket>>subBits-1, 0)
	low = time.Duration(bucket-shift<<subBits) << shift
	return low, low + (1<<shift - 1)
}

// Add counts one sample. A negative one counts as zero.
func (h *Histogram) Add(d time.Duration) {
	d = max(d, 0)
	if h.count == 0 || d < h.min {
		h.min = d
	}
	h.max = max(h.max, d)
	h.count++
	bucket := bucketOf(d)
	if i := bucket - int(h.first-1); h.first != 0 && uint(i) < uint(len(h.cells)) {
		h.cells[i]++
		return
	}
	for i := 0; h.first == 0 && i < len(h.cells); i++ {
		if int(h.cells[i]>>48) == bucket {
			h.cells[i]++
			return
		}
	}
	h.add(bucket, 1)
}

func (h *Histogram) add(bucket int, n uint64) {
	if h.first == 0 {
		i := 0
		for i < len(h.cells) && int(h.cells[i]>>48) < bucket {
			i++
		}
		if i < len(h.cells) && int(h.cells[i]>>48) == bucket {
			h.cells[i] += n
			return
		}
		if len(h.cells) < sparseLimit {
			h.cells = slices.Insert(h.cells, i, uint64(bucket)<<48|n)
			return
		}
		list := h.cells
		h.cells, h.first = nil, int32(list[0]>>48)+1
		for _, c := range slices.Backward(list) {
			h.add(int(c>>48), c&countMask)
		}
	}
	i := bucket - int(h.first-1)
	if i < 0 {
		h.cells = append(make([]uint64, -i, len(h.cells)-i), h.cells...)
		h.first, i = int32(bucket)+1, 0
	} else if i >= len(h.cells) {
		h.cells = append(h.cells, make([]uint64, i+1-len(h.cells))...)
	}
	h.cells[i] += n
}

// Merge adds all of o's samples to h.
func (h *Histogram) Merge(o *Histogram) {
	if o.count == 0 {
		return
	}
	if h.count == 0 || o.min < h.min {
		h.min = o.min
	}
	h.max = max(h.max, o.max)
	h.count += o.count
	for bucket, n := range o.filled {
		h.add(bucket, n)
	}
}

func (h *Histogram) filled(yield func(bucket int, n uint64) bool) {
	for i, n := range h.cells {
		bucket := int(h.first-1) + i
		if h.first == 0 {
			bucket, n = int(n>>48), n&countMask
		}
		if n > 0 && !yield(bucket, n) {
			return
		}
	}
}

// Count returns the number of samples.
func (h *Histogram) Count() uint64 { return h.count }

// Min returns the exact smallest sample, or 0 if there is none.
func (h *Histogram) Min() time.Duration { return h.min }

// Max returns the exact largest sample, or 0 if there is none.
func (h *Histogram) Max() time.Duration { return h.max }

// Quantile returns the value that the share q of the samples do not exceed, or 0 if there is none.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := uint64(math.Ceil(q * float64(h.count)))
	if rank >= h.count {
		return h.max
	}
	var seen uint64
	for bucket, n := range h.filled {
		if seen += n; seen >= rank {
			low, high := bounds(bucket)
			return min(max(low+(high-low)/2, h.min), h.max)
		}
	}
	return h.max
}

// Buckets yields the upper bound and the count of each bucket that has samples, in rising order.
func (h *Histogram) Buckets() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		for bucket, n := range h.filled {
			if _, high := bounds(bucket); !yield(high, n) {
				return
			}
		}
	}
}

// Prefetch reads the first counts, and returns a value that depends on them.
func (h *Histogram) Prefetch() uint64 {
	if len(h.cells) == 0 {
		return 0
	}
	return h.cells[0]
}
