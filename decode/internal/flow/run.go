package flow

import "sort"

// This file follows one shard's share of some batches.

// run is consecutive entries of one share. The stretch may leave out frames of the first and the last.
type run struct {
	stretch
	*share
	entries []entry
}

// addStretches follows a shard's frames, warmEntries at a time. With whole packets a batch holds far fewer.
func (t *Tracker) addStretches(stretches []stretch, shard int) {
	runs, entries := t.runs, 0
	flush := func() {
		guesses := t.warm(runs)
		for i := range runs {
			t.addRun(&runs[i], guesses)
			guesses = guesses[len(runs[i].entries):]
		}
		runs, entries = runs[:0], 0
	}
	for _, st := range stretches {
		own := &st.shares[shard]
		for rest := st.within(own); len(rest) > 0; {
			n := min(len(rest), warmEntries-entries)
			runs = append(runs, run{st, own, rest[:n]})
			if rest, entries = rest[n:], entries+n; entries == warmEntries {
				flush()
			}
		}
	}
	if entries > 0 {
		flush()
	}
	t.runs = runs
}

// within returns those entries of one of st's shares that have frames in it.
func (st stretch) within(own *share) []entry {
	all := own.entries
	if st.to-st.from == st.Len() {
		return all
	}
	all = all[sort.Search(len(all), func(i int) bool { return int(all[i].index+all[i].len) > st.from }):]
	return all[:sort.Search(len(all), func(i int) bool { return int(all[i].index) >= st.to })]
}

// addRun is add for the frames of r. guesses has the half that each entry probably belongs to, or nil.
func (t *Tracker) addRun(r *run, guesses []*half) {
	isWhole := r.to-r.from == r.Len()
	for i, h := range guesses[:len(r.entries)] {
		switch e := &r.entries[i]; {
		case e.packet != 0:
			t.addPacket(r, e)
		case isWhole || int(e.index) >= r.from && int(e.index+e.len) <= r.to:
			t.addBurst(h, r, e)
		default:
			t.addRest(r, e, h, max(r.from-int(e.index), 0), min(r.to-int(e.index), int(e.len)))
		}
	}
}

func (t *Tracker) addPacket(r *run, e *entry) {
	sighting := t.add(r.first+uint64(e.offset), r.origins[e.origin], &r.packets[e.packet-1], &t.noted)
	t.conclude(r.share, outcome{sighting, 1})
}

// conclude leaves for Observe what was made of the frames in hand.
func (t *Tracker) conclude(own *share, o outcome) {
	if own.outcomes = append(own.outcomes, o); t.shards.keepsNotes {
		t.keepNote(own)
	}
}

// keepNote stays out of line so that conclude, which every frame takes, is short enough to be inlined.
//
//go:noinline
func (t *Tracker) keepNote(own *share) {
	if t.noted.Command != nil {
		t.noted.Command = new(*t.noted.Command)
	}
	own.notes = append(own.notes, t.noted)
}
