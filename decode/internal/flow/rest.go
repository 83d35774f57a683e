package flow

// addRest follows the frames of the burst e from the first that was not as expected of h, or whose half was not known.
func (t *Tracker) addRest(r *run, e *entry, h *half, from, to int) {
	frames, p := r.plainsOf(e)[:to], &t.expanded
	r.expand(e, p)
	for n := from; n < to; {
		frames[n].Expand(p)
		if h == nil || !t.table.leadsTo(&e.Burst, h) {
			h = t.table.halves.find(p.Src, p.Dst, t.table.qpsOf(p))
		}
		t.begin(r.first+uint64(e.offset)+uint64(n), r.origins[e.origin], p, &t.noted)
		t.rdma(h, p)
		// Past the burst's first frame, the share's last outcome is of this burst.
		if last := len(r.outcomes) - 1; n > 0 && !t.shards.keepsNotes && r.outcomes[last].Sighting == t.sighting {
			r.outcomes[last].frames++
		} else {
			t.conclude(r.share, outcome{t.sighting, 1})
		}
		if n++; n < to && h != nil && h.isNext(frames[n].PSN) && t.table.leadsTo(&e.Burst, h) {
			n += t.predict(h, r, e, n, to)
		}
	}
}
