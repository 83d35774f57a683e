package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/human"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/parallel"
)

var congestionRules = []rule{sflowSamples, twoMACs, undeliverable}

// viewRules are those that need the view, which takes a pass over all flows to make.
var viewRules = []func(*view) []finding.Finding{
	noResponse, pauseStorm, linkPause, pausedByPFC, slowReceiver, pauseVictims, pausesIgnored, wrongPriority,
	marksWithoutCNP, cnpsIgnored, cnpsAfterLoss, congestion, overThrottled,
	incast, ecnNotMarking, microbursts, unfairShares, queueingDelay, slowPaths, networkNotLimit,
	marksItself, dscpAsClass, classMismatch, cnpsInDataClass, pathCollision,
}

// view is the evidence arranged by port, receiver and pair of hosts. Rules only read it.
type view struct {
	*evidence.Set
	quality
	speed, inferredSpeed uint64 // the first is stated or inferred; either may be 0

	holds      []*hold   // the longest first
	inflows    []*inflow // the busiest first
	inflowTo   map[decode.Address]*inflow
	transfers  []*transfer
	transferOn map[*evidence.Path]*transfer
	sentBy     map[decode.Address]outflow
	pausedTime map[*evidence.Flow]time.Duration // in visible pauses
	signalled  map[reaction]*signalled
}

func viewOf(s *evidence.Set) *view {
	v := &view{Set: s, quality: qualityOf(s), speed: s.LinkSpeed}
	if v.speed == 0 {
		v.inferredSpeed = inferSpeed(s)
		v.speed = v.inferredSpeed
	}
	v.holds = holdsOf(s, v.inferredSpeed)
	parallel.Do(
		func() { v.transfers, v.transferOn = transfersOf(s) },
		func() { v.inflows, v.inflowTo = inflowsOf(s, v.holds, v.speed) },
	)
	for _, t := range v.transfers {
		if in := v.inflowTo[t.Dst]; in != nil {
			in.transfers = append(in.transfers, t)
		}
	}
	v.sentBy, v.pausedTime = outflowsOf(v.transfers), pausedTimes(v.holds)
	v.signalled = sortByReaction(v)
	return v
}

// speedMargin allows for the error of a rate that was measured over one short window.
const speedMargin = 1.1

// A sender under CNPs touches half its link's speed, and nothing faster. So it shows the speed only if it holds it for this share of its packets.
const minPacedBackToBack = 0.75

// inferSpeed returns the highest speed that the stamps show, or 0 if they show none or traffic exceeds it.
func inferSpeed(s *evidence.Set) (speed uint64) {
	var fastest float64
	paced := map[decode.Address]bool{}
	for _, f := range s.Congested {
		if f.CNPsReceived() > 0 && f.CE == 0 {
			paced[f.Path.Dst] = true
		}
	}
	for _, r := range s.Fabric.Receivers {
		if fastest = max(fastest, r.Peak.Rate); !paced[r.Address] || r.Spacing.BackToBackShare() >= minPacedBackToBack {
			speed = max(speed, r.Spacing.Speed())
		}
	}
	for _, port := range s.Fabric.Pauses.All {
		for _, h := range port.Holds {
			speed = max(speed, h.Expiries.Speed())
		}
	}
	if speed == 0 {
		return 0
	}
	// A sender that serves two hosts in turn gives each evenly spaced packets at half its speed.
	sent := map[decode.Address]uint64{}
	for _, r := range s.Fabric.Receivers {
		for _, sender := range r.Senders {
			sent[sender.Address] += sender.Bytes
			fastest = max(fastest, rateOf(sent[sender.Address], s.Duration()))
		}
	}
	if fastest > speedMargin*float64(speed) {
		return 0
	}
	return speed
}

// linkSpeed names the speed, which must be known, and says so if it is inferred.
func (v *view) linkSpeed() string {
	return human.Rate(float64(v.speed)) + when(v.inferredSpeed > 0, " (inferred from the timestamps)")
}

func rateOf(bytes uint64, in time.Duration) float64 {
	if in <= 0 {
		return 0
	}
	return float64(bytes) * 8 / in.Seconds()
}

// reaches reports whether part is at least that share of whole.
func reaches[N uint64 | time.Duration](part N, share float64, whole N) bool {
	return float64(part) >= share*float64(whole)
}

// filter returns the items that pass a test.
func filter[T any](items []T, test func(T) bool) (passed []T) {
	for _, item := range items {
		if test(item) {
			passed = append(passed, item)
		}
	}
	return passed
}

// soleHost returns the one host that all the items name, or "" if they name several.
func soleHost[T any](items []T, hostOf func(T) decode.Address) string {
	if slices.ContainsFunc(items, func(item T) bool { return hostOf(item) != hostOf(items[0]) }) {
		return ""
	}
	return hostOf(items[0]).String()
}

func senderOf(f *evidence.Flow) decode.Address   { return f.Path.Src }
func receiverOf(f *evidence.Flow) decode.Address { return f.Path.Dst }

// aboutFlows starts a finding about some flows, of which there must be one.
func aboutFlows(flows []*evidence.Flow, id finding.ID, severity finding.Severity, fault finding.Fault) finding.Finding {
	f := finding.Finding{ID: id, Severity: severity, Fault: fault, Count: uint64(len(flows)), Subject: pathsOf(flows).subject()}
	for _, flow := range flows {
		f.Connections, f.Frames = append(f.Connections, flow.Connection), append(f.Frames, flow.First.Frame)
	}
	return f
}

// pathsOf counts the flows' data packets by path.
func pathsOf(flows []*evidence.Flow) tally {
	paths := tally{}
	for _, f := range flows {
		paths[pathOf(f.Path)] += f.DataPackets
	}
	return paths
}

// most returns the item with the highest measure, of equal ones the first.
func most[T any, N cmp.Ordered](items []T, measure func(T) N) T {
	return slices.MaxFunc(items, func(a, b T) int { return cmp.Compare(measure(a), measure(b)) })
}
