package flow

// warmEntries is how many entries' state is fetched together.
const warmEntries = 64

// warm reads the state that adding some entries will need, and returns the half that each probably belongs to, or nil.
// With many connections the tracker spends most of its time waiting for memory, one pointer after another. Here each step
// is taken for all the entries together, so that the waits overlap.
func (t *Tracker) warm(runs []run) (guesses []*half) {
	const fitsInCache = 4096 / ShardCount // directions, at about 1 kB each
	var (
		hashes [warmEntries]hash
		n      int
	)
	x := &t.table.halves
	for i := range runs {
		r := &runs[i]
		for j, entries := 0, r.entries; j < len(entries); j, n = j+1, n+1 {
			if e := &entries[j]; e.packet != 0 {
				p := &r.packets[e.packet-1]
				hashes[n] = x.seed.hash(p.Src, p.Dst, unzonedQPs(p))
			} else {
				hashes[n] = x.seed.hash(e.Src(), e.Dst(), queuePairs(e.DestQP))
				t.prefetchSink += uint64(r.plains[e.offset].Time) // another core may have written it
			}
		}
	}
	isLarge := t.table.count >= fitsInCache
	if guesses = t.guesses[:n]; isLarge {
		t.prefetchSink += x.readHomes(hashes[:n])
	}
	for i := range guesses {
		guesses[i] = x.guess(hashes[i])
	}
	if isLarge {
		t.prefetchSink += readState(guesses)
	}
	return guesses
}

// readState reads each cache line that a packet of some halves will need, and returns a value that depends on them.
func readState(halves []*half) (sum uint64) {
	for _, h := range halves {
		if h != nil {
			sum += uint64(h.qps) + uint64(h.ID) + uint64(h.SrcPort) + h.DSCPs
		}
	}
	for _, h := range halves {
		if h == nil {
			continue
		}
		if len(h.Opcodes) > 0 {
			sum += h.Opcodes[0]
		}
		if r := h.req; r != nil {
			sum += uint64(r.Next+r.last+r.log.Lateness().Deepest) + uint64(r.messageAt) + r.Sent + r.RoundTrip.Count() + r.Completion.Count()
		}
		if h.recent != nil {
			sum += h.recent[0].identity + h.recent[3].identity
		}
	}
	for _, h := range halves {
		if h != nil && h.req != nil {
			sum += uint64(h.req.Prefetch()) + h.req.log.Prefetch() + h.req.RoundTrip.Prefetch() + h.req.Completion.Prefetch()
		}
	}
	return sum
}

// Warm reads b's shares from end to end. If other cores wrote them, Observe would wait for each line as it goes from share to share.
func (b *Batch) Warm() {
	var sum uint64
	for shard := range b.shares {
		own := &b.shares[shard]
		for i := 0; i < len(own.entries); i += 2 {
			sum += uint64(own.entries[i].len)
		}
		for i := 0; i < len(own.outcomes); i += 2 {
			sum += uint64(own.outcomes[i].frames)
		}
		for i := range own.notes {
			sum += uint64(own.notes[i].Events) + uint64(len(own.notes[i].Cause))
		}
	}
	b.prefetchSink = sum
}
