package flow

import "github.com/rocescope/rocescope/decode/internal/evidence"

// maxTargets is a power of two.
const maxTargets = 4096

// targets remembers the newest requests of a shard, since any of them may yet be refused.
type targets struct {
	ring *[maxTargets]target // nil until the first
	next int
}

// A target is known by its request's first frame. A pointer would keep folded connections in memory.
type target struct {
	evidence.Target
	frame uint64
}

func (ts *targets) add(frame uint64, to evidence.Target) { ts.ready().put(frame, to) }

func (ts *targets) ready() *targets {
	if ts.ring == nil {
		ts.ring = new([maxTargets]target)
	}
	return ts
}

func (ts *targets) put(frame uint64, to evidence.Target) {
	e := &ts.ring[ts.next&(maxTargets-1)]
	e.Target = to
	e.frame = frame
	ts.next++
}

func (ts *targets) find(frame uint64) *evidence.Target {
	for i := range min(ts.next, maxTargets) {
		if e := &ts.ring[i]; e.frame == frame {
			return new(e.Target)
		}
	}
	return nil
}
