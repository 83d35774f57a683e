package report

import (
	"cmp"
	"slices"
	"time"
)

// Ends are the addresses of a sender and a receiver.
type Ends struct{ From, To string }

// Way is one direction of a connection, with the direction that answers it.
type Way struct {
	Ends
	Sent, Back *Direction
}

// Ways returns both directions of c.
func (c *Connection) Ways() [2]Way {
	return [...]Way{{Ends{c.A.Address, c.B.Address}, &c.AToB, &c.BToA}, {Ends{c.B.Address, c.A.Address}, &c.BToA, &c.AToB}}
}

// SumHostPairs sums up r's connections by sender and receiver: the troubled pairs first, and then the busiest.
// A direction that only acknowledges the other is left out.
func (r *Report) SumHostPairs() []HostPair {
	sums := PairSums{}
	for id := 1; id <= r.Len(); id++ {
		c := r.Connection(id)
		for _, w := range c.Ways() {
			var one PairSum
			one.Add(w.Sent, w.Back, c.StartNS, c.EndNS)
			sums.Merge(w.Ends, &one)
		}
	}
	return sums.List()
}

// A PairSum is a HostPair in the making. It is for this module only.
type PairSum struct {
	pair           HostPair
	startNS, endNS int64
}

// Add counts one direction of a connection that spans those times, unless it only acknowledges the other.
func (s *PairSum) Add(sent, back *Direction, startNS, endNS int64) {
	if sent.Messages+sent.PayloadBytes+sent.RetransmittedPackets+back.SequenceNAKs+back.CNPs == 0 {
		return
	}
	p := HostPair{
		Connections: 1, Packets: sent.Packets, PayloadBytes: sent.PayloadBytes, RetransmittedPackets: sent.RetransmittedPackets, CEPackets: sent.CEPackets,
		SequenceNAKs: back.SequenceNAKs, CNPs: back.CNPs, FatalNAKs: back.FatalNAKs, StalledNS: sent.DelayedNS(),
	}
	if chain := sent.Congestion; chain != nil {
		p.PausedNS = chain.PausedNS
	}
	if t := sent.RoundTrip; t != nil {
		p.RoundTrips, p.RoundTripP50NS, p.RoundTripP99NS = t.Samples, t.P50NS, t.P99NS
	}
	s.merge(&p, startNS, endNS)
}

func (s *PairSum) merge(o *HostPair, startNS, endNS int64) {
	p := &s.pair
	if p.Connections == 0 {
		s.startNS, s.endNS = startNS, endNS
	}
	s.startNS, s.endNS = min(s.startNS, startNS), max(s.endNS, endNS)
	p.Connections += o.Connections
	p.Packets += o.Packets
	p.PayloadBytes += o.PayloadBytes
	p.RetransmittedPackets += o.RetransmittedPackets
	p.CEPackets += o.CEPackets
	p.SequenceNAKs += o.SequenceNAKs
	p.CNPs += o.CNPs
	p.FatalNAKs += o.FatalNAKs
	p.StalledNS += o.StalledNS
	p.PausedNS = max(p.PausedNS, o.PausedNS) // one pause stops all its connections at once
	p.RoundTrips += o.RoundTrips
	p.RoundTripP50NS, p.RoundTripP99NS = max(p.RoundTripP50NS, o.RoundTripP50NS), max(p.RoundTripP99NS, o.RoundTripP99NS)
}

// PairSums holds the sum of each pair that has one. It is for this module only.
type PairSums map[Ends]*PairSum

// Merge adds part to the sum of a pair. It may keep part.
func (sums PairSums) Merge(ends Ends, part *PairSum) {
	if part.pair.Connections == 0 {
		return
	}
	if sum := sums[ends]; sum != nil {
		sum.merge(&part.pair, part.startNS, part.endNS)
	} else {
		sums[ends] = part
	}
}

// List returns the troubled pairs first, and then the busiest.
func (sums PairSums) List() []HostPair {
	list := make([]HostPair, 0, len(sums))
	for ends, s := range sums {
		p := s.pair
		if p.From, p.To = ends.From, ends.To; s.endNS > s.startNS {
			p.GoodputBPS = uint64(min(float64(p.PayloadBytes)*8/time.Duration(s.endNS-s.startNS).Seconds(), 1<<62))
		}
		list = append(list, p)
	}
	slices.SortFunc(list, func(a, b HostPair) int {
		if order := cmp.Or(cmp.Compare(b.FatalNAKs, a.FatalNAKs), cmp.Compare(b.Signs(), a.Signs()),
			cmp.Compare(b.StalledNS, a.StalledNS), cmp.Compare(b.PayloadBytes, a.PayloadBytes)); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	return list
}
