package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/human"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/parallel"
)

const (
	// Connections are compared if each has at least this share of the busiest one's data.
	comparableShare = 0.1
	// One crawls if the typical one is this much faster, and it draws this many times the marks and CNPs.
	crawlFactor = 2
	// Or it is only this much faster, and the marks and CNPs are nearly all the slow one's.
	lagFactor, lagSignalsFactor = 1.3, 8
	// A slow path's backlog can draw marks for all at the last hop. With no other sender there, the slow one still has this many times the CNPs a packet.
	backlogCNPFactor = 3
	// Fewer marks and CNPs than this differ by chance.
	minCrawlSignals = 16
)

func flowRate(f *evidence.Flow) float64 { return rateOf(f.WireBytes, f.Lifetime()) }

func cnpsPerPacket(f *evidence.Flow) float64 {
	return float64(f.CNPsReceived()) / float64(f.DataPackets)
}

// typicalRoundTrip returns 0 if there are too few round trips, or if repairs and READs have stretched them.
func typicalRoundTrip(f *evidence.Flow) time.Duration {
	if f.Requests == nil || f.Resent > 0 || f.Requests.RoundTrip.Count() < minSlowRoundTrips || f.Peer != nil && isBulk(f.Peer) && f.Peer.Requests == nil {
		return 0
	}
	return f.Requests.RoundTrip.Quantile(0.5)
}

// crawlers returns those of t's connections that do much worse than a typical one on another source port, and what shows it.
func crawlers(v *view, t *transfer) (slow []*evidence.Flow, proof string) {
	busiest := most(t.flows, func(f *evidence.Flow) uint64 { return f.PayloadBytes })
	flows := slices.DeleteFunc(slices.Clone(t.flows), func(f *evidence.Flow) bool {
		return f.Sprayed() || !reaches(f.PayloadBytes, comparableShare, busiest.PayloadBytes)
	})
	if len(flows) < 2 {
		return nil, ""
	}
	rivals := func(f, typical *evidence.Flow) bool {
		return f.SrcPort != typical.SrcPort && f.First.Time < typical.Last.Time && typical.First.Time < f.Last.Time
	}

	if timed := filter(flows, func(f *evidence.Flow) bool { return typicalRoundTrip(f) > 0 }); len(timed) > 1 {
		typical := betterMedian(timed, typicalRoundTrip)
		limit := slowRoundTrip(typicalRoundTrip(typical))
		slow = filter(timed, func(f *evidence.Flow) bool {
			return rivals(f, typical) && typicalRoundTrip(f) >= limit && isCostlyWait(f.Lifetime()-f.Requests.Idle, t.lifetime())
		})
		if len(slow) > 0 {
			return slow, fmt.Sprintf("A round trip takes %s there, and %s on a typical one of the others.",
				human.Duration(typicalRoundTrip(slow[0])), human.Duration(typicalRoundTrip(typical)))
		}
	}
	if !slices.ContainsFunc(flows, func(f *evidence.Flow) bool { return signals(f) >= minCrawlSignals }) {
		return nil, ""
	}
	typical := betterMedian(flows, func(f *evidence.Flow) float64 { return -flowRate(f) })
	in := v.inflowTo[t.Dst]
	soleSender := in != nil && len(in.transfers) == 1 && t.Path.SeenAtReceiver()
	slow = filter(flows, func(f *evidence.Flow) bool {
		notifiedMore := soleSender && f.CNPsReceived() >= minCrawlSignals && cnpsPerPacket(f) >= backlogCNPFactor*cnpsPerPacket(typical)
		crawls := crawlFactor*flowRate(f) <= flowRate(typical) && (notifiedMore || signals(f) >= max(minCrawlSignals, crawlFactor*signals(typical)))
		lags := lagFactor*flowRate(f) <= flowRate(typical) && signals(f) >= lagSignalsFactor*max(signals(typical), minCrawlSignals/2)
		return rivals(f, typical) && (crawls || lags)
	})
	if len(slow) == 0 {
		return nil, ""
	}
	return slow, fmt.Sprintf("Data runs at %s there with %s, and at %s with %s on a typical one of the others.", human.Rate(flowRate(slow[0])),
		signs(slow[0].CE, slow[0].CNPsReceived()), human.Rate(flowRate(typical)), cmp.Or(signs(typical.CE, typical.CNPsReceived()), "none"))
}

// betterMedian returns the middle flow by a measure that is lower for the better ones; of two, the better.
func betterMedian[N cmp.Ordered](flows []*evidence.Flow, measure func(*evidence.Flow) N) *evidence.Flow {
	measures := make([]N, len(flows))
	for i, f := range flows {
		measures[i] = measure(f)
	}
	sorted := slices.Clone(measures)
	slices.Sort(sorted)
	return flows[slices.Index(measures, sorted[(len(sorted)-1)/2])]
}

// slowPaths finds hosts between which only some connections crawl. Switches choose a path by the UDP source port.
func slowPaths(v *view) []finding.Finding {
	var all []*evidence.Flow
	var affected []*transfer
	slowIn := parallel.Map(v.transfers, func(t *transfer) (slow []*evidence.Flow) {
		if len(t.flows) >= 2 && t.isHardware(v) {
			slow, _ = crawlers(v, t)
		}
		return slow
	})
	for i, slow := range slowIn {
		if len(slow) > 0 {
			all, affected = append(all, slow...), append(affected, v.transfers[i])
		}
	}
	if len(affected) == 0 {
		return nil
	}
	t := most(affected, func(t *transfer) uint64 { return t.PayloadBytes })
	slow, proof := crawlers(v, t)
	var ports []string
	for _, f := range slow {
		if port := strconv.Itoa(int(f.SrcPort)); !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	f := aboutFlows(all, finding.BadPath, finding.Warning, finding.Network)
	f.Summary = fmt.Sprintf("A path inside the fabric is slow: it holds back %d of the %d connections %s, on UDP source port%s %s.",
		len(slow), len(t.flows), pathOf(t.Path), when(len(ports) > 1, "s"), list(ports, len(ports)))
	f.Where, f.Evidence = "before the last hop, on a link that the other connections avoid", []string{proof, alsoOn(affected)}
	f.Advice = finding.Advise("Ask each switch which uplink that source port is hashed to, and check that link's speed and load. To map the slow paths:",
		"rocescope bw write --sweep flow-label "+t.Dst.String())
	return one(f)
}
