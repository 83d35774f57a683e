package job

import (
	"maps"
	"slices"

	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/report"
)

// listHosts returns an entry for each address, in their order, from the sums for every pair.
func listHosts(facts Facts, pauses []report.Pause) ([]report.Host, map[string]*report.Host) {
	seen := map[decode.Address]bool{}
	for _, p := range facts.Paths {
		seen[p.Src], seen[p.Dst] = true, true
	}
	for _, f := range facts.Management {
		seen[f.Path.Src], seen[f.Path.Dst] = true, true
	}
	addresses := slices.SortedFunc(maps.Keys(seen), decode.Address.Compare)
	hosts, byAddress := make([]report.Host, len(addresses)), make(map[string]*report.Host, len(addresses))
	for i, a := range addresses {
		hosts[i].Address = a.String()
		byAddress[hosts[i].Address] = &hosts[i]
	}
	for _, p := range facts.Pairs {
		from, to := byAddress[p.From], byAddress[p.To]
		from.SentBytes += p.PayloadBytes
		from.RetransmittedPackets += p.RetransmittedPackets
		from.CNPs += p.CNPs
		from.PausedNS, from.RoundTripP99NS = max(from.PausedNS, p.PausedNS), max(from.RoundTripP99NS, p.RoundTripP99NS)
		to.ReceivedBytes += p.PayloadBytes
		to.CEPackets += p.CEPackets
	}
	for _, p := range pauses {
		if h := byAddress[p.SenderHost]; h != nil && p.PausedNS != nil {
			h.PausingNS = max(h.PausingNS, *p.PausedNS)
		}
	}
	return hosts, byAddress
}
