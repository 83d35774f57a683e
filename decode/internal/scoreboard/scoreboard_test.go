package scoreboard

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/header"
)

// see puts one packet on the board, and reports whether it is the first with its PSN.
func see(b *Board, psn header.PSN, budget *Budget) bool {
	s := b.Unwrap(psn)
	if s < b.Next {
		inHole := b.Fill(s, 1, new(Hole), budget)
		return inHole
	}
	b.Skip(s, Gap{Counted: true}, budget)
	b.Next = s + 1
	return true
}

func TestHolesAreThePSNsNotSeen(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		first := header.PSN(0).Add(-random.IntN(200)) // across the wrap
		var b Board
		var budget Budget
		b.Start(first)
		seen := map[header.PSN]bool{}
		for i := range 300 {
			psn := first.Add(i - random.IntN(min(i+1, 40)))
			if isNew := see(&b, psn, &budget); isNew == seen[psn] {
				t.Fatalf("seed %d: PSN %d is new: %v, and was seen before: %v", seed, psn, isNew, seen[psn])
			}
			seen[psn] = true
		}
		var missing uint64
		open, _ := b.Holes()
		for _, h := range open {
			missing += h.Len()
		}
		for s := b.First; s < b.Next; s++ {
			if b.Seen(s) != seen[s.PSN()] {
				t.Fatalf("seed %d: Seen(%d) is %v", seed, s.PSN(), b.Seen(s))
			}
		}
		if missing != uint64(b.Next-b.First)-uint64(len(seen)) || budget.holes.Total() != len(open) {
			t.Fatalf("seed %d: %d PSNs in %d holes, %d charged, and %d seen of %d", seed, missing, len(open), budget.holes.Total(), len(seen), b.Next-b.First)
		}
	}
}

func TestForgottenHolesStillCount(t *testing.T) {
	const gaps = 3 * maxHoles
	var b Board
	var budget Budget
	b.Start(0)
	for i := range gaps + 1 {
		see(&b, header.PSN(3*i), &budget)
	}
	open, forgotten := b.Holes()
	if len(open) > maxHoles || forgotten.Holes+uint64(len(open)) != gaps || forgotten.PSNs != 2*forgotten.Holes {
		t.Errorf("%d open, and %d forgotten with %d PSNs", len(open), forgotten.Holes, forgotten.PSNs)
	}
	if budget.Release(&b); budget.holes.Total() != 0 {
		t.Errorf("%d holes are still charged", budget.holes.Total())
	}
}

func TestWhatIsRemembered(t *testing.T) {
	for name, c := range map[string]struct {
		inFlight   int
		gap        time.Duration
		remembered int
	}{
		"all that is in flight":             {3000, time.Second, 3000},
		"no more than the limit":            {MaxRemembered + 100, time.Second, MaxRemembered},
		"what is recent, for late copies":   {1, 2 * time.Microsecond, 250},
		"little else, on a slow connection": {1, time.Second, minSlots},
	} {
		var b Board
		var budget Budget
		budget.largeRings.Add(largeRings)
		b.Start(5)
		for i := range MaxRemembered + 200 {
			b.Record(b.Next, b.Next-Seq(c.inFlight)+1, MaxRemembered, Copy{Frame: uint64(i + 1), Time: capture.Time(1).Add(time.Duration(i) * c.gap)}, &budget)
			b.Next++
		}
		if b.At(b.Next-Seq(c.remembered)) == nil || b.At(b.Next-2*Seq(c.remembered)) != nil {
			t.Errorf("%s: it remembers %d packets, want %d", name, b.Next-b.Oldest(), c.remembered)
		}
	}
}

func TestRepeatKeepsTheFirstCopy(t *testing.T) {
	const frame = 1<<32 + 7
	var b Board
	var budget Budget
	b.Start(5)
	b.Record(b.Next, b.Next, 4, Copy{Frame: frame - 10, Time: 100, Flags: Late}, &budget)
	first := b.Repeat(b.Next, Copy{Frame: frame, Time: 200}, &budget)
	if p := b.At(b.Next); first != frame-10 || p.First != 100 || p.Last != 200 || !p.Is(Resent) || p.Is(Late) {
		t.Errorf("the first copy is frame %d, and the packet %+v", first, p)
	}
}
