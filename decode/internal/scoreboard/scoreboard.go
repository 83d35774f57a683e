// Package scoreboard keeps one PSN space: which PSNs have been seen, the newest packets, and the
// acknowledged point. It knows nothing of why a PSN is missing.
package scoreboard

import (
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/quota"
)

// Seq is a PSN with its wraps counted in the bits above 24, so that seqs compare as numbers. It is never 0.
type Seq int64

// PSN returns s as it is on the wire.
func (s Seq) PSN() header.PSN { return header.PSN(s & 0xffffff) }

// Board is one PSN space. Call Start before anything else.
type Board struct {
	Next  Seq // one past the highest seen
	Acked Seq // everything below it has reached the receiver
	sent  ring
	First Seq    // the lowest seen
	holes *holes // nil while there has been none
}

// Start makes psn the next PSN expected, and takes everything before it as delivered.
func (b *Board) Start(psn header.PSN) {
	b.First = 1<<40 | Seq(psn)
	b.Next, b.Acked = b.First, b.First
}

// Unwrap returns the Seq of psn that is nearest to Next.
func (b *Board) Unwrap(psn header.PSN) Seq { return b.Next + Seq(psn.Sub(b.Next.PSN())) }

// Distance returns how far psn is from Next, either way.
func (b *Board) Distance(psn header.PSN) int {
	d := psn.Sub(b.Next.PSN())
	return max(d, -d)
}

// Seen reports whether a packet has accounted for s.
func (b *Board) Seen(s Seq) bool { return s < b.Next && s >= b.First && b.holes.index(s, s+1) < 0 }

// Budget bounds the memory that all boards together take beyond their fixed size. Its zero value is unspent.
type Budget struct {
	slots      quota.Count
	largeRings quota.Count // those that started large
	holes      quota.Count
}

// Quotas returns what a shard's Budget shares with those of the others.
func (budget *Budget) Quotas() []*quota.Count {
	return []*quota.Count{&budget.slots, &budget.largeRings, &budget.holes}
}

// Release gives back what a board, which may be nil, has taken.
func (budget *Budget) Release(b *Board) {
	if b == nil {
		return
	}
	budget.slots.Add(-min(max(0, len(b.sent)-minSlots), budget.slots.Total()))
	if b.holes != nil {
		budget.holes.Add(-len(b.holes.open))
	}
}
