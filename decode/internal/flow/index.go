package flow

import (
	"math/bits"
	"math/rand/v2"

	"github.com/rocescope/rocescope/decode"
)

// index finds a half by its key. It is an open-addressed table instead of a map because the look-up
// is the hottest line of the analysis: its steps can be taken ahead, and it reads one slot before the half.
type index struct {
	slots []slot // a power of two, at most three quarters full
	used  int
	seed  hasher
}

type slot struct {
	hash hash
	half *half
}

func newIndex() index {
	return index{slots: make([]slot, 8), seed: hasher{rand.Uint64(), rand.Uint64()}}
}

type hash uint64

// hasher's seed keeps input from being made to collide. Results do not depend on it.
type hasher [2]uint64

func (seed *hasher) hash(src, dst decode.Address, qps queuePairs) hash {
	high, low := bits.Mul64(src.Hash(seed[0])^uint64(qps), dst.Hash(seed[1])|1)
	return hash((high ^ low) * golden)
}

const golden = 0x9e3779b97f4a7c15

func (x *index) hashOf(h *half) hash { return x.seed.hash(h.path.Src, h.path.Dst, h.qps) }

func (x *index) home(hash hash) int { return int(hash>>32) & (len(x.slots) - 1) }
func (x *index) next(i int) int     { return (i + 1) & (len(x.slots) - 1) }

func (x *index) find(src, dst decode.Address, qps queuePairs) *half {
	hash := x.seed.hash(src, dst, qps)
	for i := x.home(hash); ; i = x.next(i) {
		e := &x.slots[i]
		if h := e.half; h == nil || e.hash == hash && h.hasKey(src, dst, qps) {
			return h
		}
	}
}

// readHomes reads the first slot of each search. It has no branch to mispredict, so the waits for memory overlap.
func (x *index) readHomes(hashes []hash) (sum uint64) {
	for _, hash := range hashes {
		sum += uint64(x.slots[x.home(hash)].hash)
	}
	return sum
}

// guess returns the first half with that hash, or nil, without reading any half.
func (x *index) guess(hash hash) *half {
	for i := x.home(hash); ; i = x.next(i) {
		if e := &x.slots[i]; e.hash == hash || e.half == nil {
			return e.half
		}
	}
}

func (x *index) get(k key) *half { return x.find(k.src, k.dst, k.qps) }

// add needs h's key to be absent.
func (x *index) add(h *half) {
	if x.used++; 4*x.used > 3*len(x.slots) {
		old := x.slots
		x.slots = make([]slot, 2*len(old))
		for _, e := range old {
			if e.half != nil {
				x.place(e)
			}
		}
	}
	x.place(slot{x.hashOf(h), h})
}

func (x *index) place(e slot) {
	i := x.home(e.hash)
	for x.slots[i].half != nil {
		i = x.next(i)
	}
	x.slots[i] = e
}

// remove needs h to be present. The slots behind it are placed again, so that no search stops short of them.
func (x *index) remove(h *half) {
	i := x.home(x.hashOf(h))
	for x.slots[i].half != h {
		i = x.next(i)
	}
	x.slots[i] = slot{}
	x.used--
	for i = x.next(i); x.slots[i].half != nil; i = x.next(i) {
		e := x.slots[i]
		x.slots[i] = slot{}
		x.place(e)
	}
}
