package flow

import (
	"cmp"
	"slices"

	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/parallel"
)

// Evidence returns what the frames so far have shown of the flows that keep accepts, with whatever is still
// going on judged as if the capture ended now. keep may be nil. The Set is valid until the next frame is added.
func (s *Shards) Evidence(keep func(*evidence.Flow) bool) *evidence.Set {
	census, fabric := s.fabric.Evidence()
	set := &evidence.Set{Census: &census, Folded: s.folded, Fabric: fabric, Connections: make([]evidence.Connection, 0, s.connections())}
	set.Carriers = make([]*evidence.Flow, 0, s.connections())
	var attempts []*attempt
	for _, t := range s.trackers {
		census.Duplicates.Merge(t.duplicates)
		t.twins.addTo(&census.Twins)
		census.Garbled += t.garbled
		set.UnlistedAttempts += t.setups.unlisted
		attempts = append(attempts, t.setups.listed...)
		t.concludePaths()
	}
	if keep == nil {
		set.Total = s.folded.Counters
		set.Total.Packets += census.Garbled
		set.Total.BadICRCs += census.Garbled
	}
	for _, part := range parallel.MapChunks(s.all, func(halves []*half) *evidence.Set { return s.evidenceOf(halves, keep) }) {
		set.Append(part)
	}
	slices.SortFunc(attempts, func(a, b *attempt) int { return cmp.Compare(a.listedAt, b.listedAt) })
	for _, a := range attempts {
		set.Attempts = append(set.Attempts, s.trackerOf(a.Client, a.Server).concludeAttempt(a))
	}
	return set
}

// concludePaths fills in what the fabric keeps of each Path.
func (t *Tracker) concludePaths() {
	for _, hosts := range t.table.hosts {
		for i := range hosts.paths {
			if p := &hosts.paths[i]; p.route != nil {
				t.shards.fabric.Conclude(p.route, &p.Path)
			}
		}
	}
}

// evidenceOf sums up, lists and indexes some of the halves, while they are in the cache. Others are taken at the same time,
// so the elder of two peers concludes both, and nothing is written that connections share.
func (s *Shards) evidenceOf(halves []*half, keep func(*evidence.Flow) bool) *evidence.Set {
	part := &evidence.Set{Connections: make([]evidence.Connection, 0, len(halves)/2)}
	conclude := func(h *half) {
		s.conclude(h)
		part.Total.Add(&h.Counters)
	}
	for _, h := range halves {
		if keep != nil && !keep(&h.Flow) {
			continue
		}
		if h.peer == nil || h.peer == h {
			conclude(h)
		} else if h.ID < h.peer.ID {
			conclude(h)
			conclude(h.peer)
		}
		list(part, h)
	}
	part.Reindex()
	return part
}

// conclude fills in the fields of h's Flow that depend on where the capture ends, and those that the fabric keeps. Tracking never reads them.
func (s *Shards) conclude(h *half) {
	if h.pace != nil {
		h.Reaction.Rates = h.pace.Rates
	}
	h.Commands = h.upper.Commands(&h.Flow)
	h.concludeTrouble(s.config.Recovery.Stated)
	if h.Holes = h.holes(); h.req != nil {
		h.req.FirstPSN = h.req.First.PSN()
	}
}

// Revisions lists the frames that were noted as resent and were not, or the other way round. It needs Config.Recovery.Revisions.
func (s *Shards) Revisions() (all []event.Revision) {
	for _, h := range s.all {
		all = append(all, h.concludeTrouble(s.config.Recovery.Stated)...)
	}
	return all
}

// list numbers the connections in order of appearance. Those that perftest announced and that
// carried nothing are listed apart: they may have run on another network.
func list(s *evidence.Set, h *half) {
	first, second := &h.Flow, h.Peer
	switch {
	case h.IsManagement():
		s.Management = append(s.Management, first)
	case second != nil && second.ID < first.ID:
	case first.Packets == 0 && second.Packets == 0 && first.Paired != evidence.ByCM:
		s.Announced = append(s.Announced, first)
	default:
		if second == first {
			second = nil
		} else if second != nil && leads(second, first) {
			first, second = second, first
		}
		s.Connections = append(s.Connections, evidence.Connection{ID: len(s.Connections) + 1, Flows: [2]*evidence.Flow{first, second}})
	}
}

// leads reports whether the younger flow of a connection is the one to call "A to B".
func leads(younger, older *evidence.Flow) bool {
	if younger.Setup != nil {
		return younger.Setup.IsClient
	}
	return younger.Requests != nil && older.Requests == nil
}

func (t *Tracker) concludeAttempt(a *attempt) *evidence.Attempt {
	a.Established = a.Rejection == nil && (a.Confirmed || a.halves[0] != nil && a.halves[0].Packets > 0)
	a.SucceededLater = t.setups.accepted[serviceKey{a.Client, a.Server, a.Service}] > a.Last.Frame
	if p := t.table.findPath(a.Client, a.Server); p != nil {
		a.ICMP = p.ICMP
	}
	return &a.Attempt
}
