package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/human"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/load"
)

// inflow is the data toward one host, with the signs of congestion on it.
type inflow struct {
	*load.Receiver
	flows                     []*evidence.Flow
	transfers                 []*transfer // those of the flows that are bulk
	packets, ect, marks, cnps uint64
	resent                    uint64 // by the flows that lost data
	stayingMarked             uint64 // wire bytes of the flows that stay marked
	// fastestUnderCNPs is the fastest flow, and the fastest from another host.
	fastestUnderCNPs [2]pace

	paused, pausedByHost, stormy bool
	// badLink says that loss centres on this host and also hits what it sends, which no queue toward it would.
	badLink bool
}

// pace is the rate of one flow from a host.
type pace struct {
	from decode.Address
	rate float64
}

func inflowsOf(s *evidence.Set, holds []*hold, speed uint64) (all []*inflow, to map[decode.Address]*inflow) {
	to = map[decode.Address]*inflow{}
	for _, r := range s.Fabric.Receivers {
		to[r.Address] = &inflow{Receiver: r}
	}
	for _, f := range s.Carriers {
		if in := to[f.Path.Dst]; in != nil {
			if in.add(f); len(in.flows) == 1 {
				all = append(all, in)
			}
		}
	}
	for _, f := range s.Congested {
		if in := to[f.Path.Dst]; in != nil && f.DataPackets > 0 {
			in.addCongested(f, speed)
		}
	}
	for _, f := range s.Losing {
		if in := to[f.Path.Dst]; in != nil && f.DataPackets > 0 {
			in.resent += max(f.Resent, 1)
		}
	}
	for _, h := range filter(holds, (*hold).isCostly) {
		for _, f := range h.held {
			if in := to[f.Path.Dst]; in != nil {
				in.paused, in.pausedByHost, in.stormy = true, in.pausedByHost || isFromHost(h), in.stormy || h.isStorm()
			}
		}
	}
	if lost := troublesOf(s, evidence.LostRequest, evidence.LostAnswer); len(lost) > 0 {
		if host, found := suspect(s, lost); found && to[host] != nil {
			to[host].badLink = slices.ContainsFunc(lost, func(t trouble) bool { return t.dataPath().from == host })
		}
	}
	slices.SortStableFunc(all, func(a, b *inflow) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return all, to
}

func (in *inflow) add(f *evidence.Flow) {
	in.flows = append(in.flows, f)
	in.packets, in.ect, in.marks = in.packets+f.DataPackets, in.ect+f.ECT, in.marks+f.CE
}

func (in *inflow) addCongested(f *evidence.Flow, speed uint64) {
	in.cnps += f.CNPsReceived()
	if staysMarked(f, speed) {
		in.stayingMarked += f.WireBytes
	}
	if f.Reaction == nil {
		return
	}
	switch p, top := (pace{f.Path.Src, f.Reaction.After()}), &in.fastestUnderCNPs; {
	case p.from == top[0].from:
		top[0].rate = max(top[0].rate, p.rate)
	case p.rate > top[0].rate:
		top[0], top[1] = p, top[0]
	case p.rate > top[1].rate:
		top[1] = p
	}
}

func (in *inflow) lifetime() time.Duration { return in.Last.Sub(in.First) }

// signs lists what shows congestion, or returns "".
func (in *inflow) signs() string {
	return human.And(when(in.marks > 0, signs(in.marks, 0)), when(in.cnps > 0, signs(0, in.cnps)), when(in.paused, "pauses"), when(in.resent > 0, "loss"))
}

// nearPeak is the share of its own peak from which a link of unknown speed counts as full.
const nearPeak = 0.8

func (in *inflow) fullRate(v *view) float64 {
	if v.speed > 0 {
		return load.Full * float64(v.speed)
	}
	return nearPeak * in.Peak.Rate
}

// sharedFullTime returns how long several senders filled the host's link together.
func (in *inflow) sharedFullTime(v *view) time.Duration {
	_, shared := in.TimeAbove(in.fullRate(v))
	return shared
}

// overflows reports whether several senders lost data. One alone may have a bad cable.
func (in *inflow) overflows() bool {
	return !in.badLink && len(filter(in.transfers, func(t *transfer) bool { return slices.ContainsFunc(t.flows, (*evidence.Flow).LostData) })) > 1
}
