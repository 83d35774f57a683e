package diagnose

import (
	"fmt"
	"slices"

	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/human"
	"github.com/rocescope/rocescope/decode/internal/evidence"
)

// The rule in this file is about a capture point that sees only some of its connections' paths, as one uplink does.

const (
	// minPartialGaps is how many gaps a flow needs to show that its packets take other links.
	minPartialGaps = 8
	// A link that is one of several carries at most this share of a sprayed flow, and a sampler keeps less than the other.
	maxPartialShare = 0.75
	minPartialShare = 1.0 / 200
	// Without routers or another sign of spraying, only the pattern can tell. A capture drops runs of packets, a mirror
	// of both directions drops at most half, and a sampler keeps fewer than one of a handful of links would carry.
	minScatteredShare, maxScatteredShare = 0.14, 0.4
)

// partialFlows returns the flows of which only a part passes the capture point.
func partialFlows(s *evidence.Set) (flows []*evidence.Flow) {
	if len(s.Gapped) == 0 || s.Dropped != nil && *s.Dropped > 0 || s.Census.MirrorGaps > 0 {
		return nil
	}
	siteOf, shown := s.Sites(), false
	for _, f := range s.Gapped {
		betweenSwitches, missed := siteOf(f).BetweenSwitches, evidence.Missing{}
		missed.Add(f.Holes.Delivered)
		missed.Add(f.Holes.Unknown)
		share := float64(f.DataPackets) / float64(f.DataPackets+missed.PSNs)
		scattered := share > minScatteredShare && share < maxScatteredShare && 2*missed.Gaps >= f.DataPackets
		// Toward a go-back-N receiver each PSN is sent so often that most pass every link in the end.
		// Where packets are shown to take several paths, the few that never did are enough.
		skips := betweenSwitches && f.Requests != nil && float64(f.Requests.Gaps) > maxGapShare*float64(f.DataPackets-f.Resent)
		bypassed := skips && f.Requests.Gaps >= minPartialGaps && f.Holes.Delivered.Gaps > 0 && f.Times(evidence.Reordered) > 0
		refilled := bypassed || skips && 2*f.Resent > f.DataPackets
		if f.Transport.Reliable() && (scattered || refilled || (betweenSwitches || f.AnyPath || f.PortVaries) && share <= maxPartialShare) {
			flows, shown = append(flows, f), shown || bypassed || missed.Gaps >= minPartialGaps && share >= minPartialShare
		}
	}
	if !shown {
		return nil
	}
	return flows
}

// returnsElsewhere reports whether flows are one-way because their answers are routed over other links, and not because of the mirror.
func returnsElsewhere(s *evidence.Set, oneWay []*evidence.Flow) bool {
	siteOf := s.Sites()
	return len(partialFlows(s)) > 0 || slices.ContainsFunc(oneWay, func(f *evidence.Flow) bool { return siteOf(f).BothWays })
}

func partialPath(s *evidence.Set) []finding.Finding {
	partial, oneWay := partialFlows(s), oneWayFlows(s)
	if len(partial)+len(oneWay) == 0 || !returnsElsewhere(s, oneWay) {
		return nil
	}
	f := finding.Finding{ID: finding.PartialPath, Severity: finding.Warning, Fault: finding.Capture, Where: "the capture point"}
	for _, fl := range slices.Concat(partial, oneWay) {
		f.Connections, f.Frames = append(f.Connections, fl.Connection), append(f.Frames, fl.First.Frame)
	}
	var seen, missed, resent uint64
	for _, fl := range partial {
		seen, missed = seen+fl.DataPackets, missed+fl.Holes.Delivered.PSNs+fl.Holes.Unknown.PSNs
		resent += fl.Resent
	}
	share := percent(seen, seen+missed)
	if 4*resent > seen { // the resends on other links leave no gaps to count
		share = "some"
	}
	f.Count = uint64(len(partial) + len(oneWay))
	f.Summary = "The captured link is one path of several: " + clauses(
		when(len(partial) > 0, fmt.Sprintf("it carries %s of the packets of %s", share, human.Count(len(partial), "sprayed flow"))),
		when(len(oneWay) > 0, "the other direction of "+human.Count(len(oneWay), "flow")+" takes other links")) + "."
	f.Evidence = []string{"What is missing here went another way, so it is no sign of loss.", when(len(partial) > 0, "A mirror that drops or samples frames looks the same.")}
	f.Advice = "Capture on a host's own link, which all of its packets cross."
	return one(f)
}
