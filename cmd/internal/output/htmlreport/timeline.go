package htmlreport

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"sort"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/human"
	"github.com/rocescope/rocescope/decode/report"
)

// maxSenders share one lane.
const maxSenders = 8

// What a bucket counts.
const (
	sumPackets = iota
	sumWireBytes
	sumNewBytes
	sumCE
	sumCNPs
	sumLinkPauses
	sumPFC
	sumSequenceNAKs = iota + 7 // after eight priorities
	sumRNRNAKs
	sumFatalNAKs
	sumResent
	sumLate
	sumGaps
	sumBadICRCs
	sumRepeatCE
	sumRoundTrips
	sumRoundTripNS
	sumSender
	sums = sumSender + maxSenders
)

// eventLanes are the timelines of single events, in the order in which they are drawn.
var eventLanes = []struct {
	sum        int
	events     event.Set
	name, tone string
}{
	{sumCE, event.Marked, "CE marks", "ce"}, {sumCNPs, event.CNP, "CNPs", "cnp"},
	{sumSequenceNAKs, event.SequenceNAK, "Sequence NAKs", "nak"}, {sumRNRNAKs, event.RNRNAK, "RNR NAKs", "nak"},
	{sumFatalNAKs, event.FatalNAK, "Fatal NAKs", "nak"}, {sumResent, event.Resent, "Resent packets", "resent"},
	{sumLate, event.Late, "Late packets", "resent"}, {sumGaps, event.Gap, "PSN gaps", "muted"}, {sumBadICRCs, event.BadICRC, "Bad ICRCs", "nak"},
}

// sumOfEvent gives the sum of each event's lane by its bit, or 0.
var sumOfEvent = func() (sums [64]int) {
	for _, lane := range eventLanes {
		sums[bits.TrailingZeros64(uint64(lane.events))] = lane.sum
	}
	return sums
}()

type bucket struct {
	index   int64 // its start is index<<shift nanoseconds
	sums    [sums]uint64
	slowest uint64 // round trip
}

// timeline counts frames by time. It keeps only the buckets that hold something, and widens them as
// they grow too many, so that a burst in a long capture keeps its detail.
type timeline struct {
	limit        int
	shift        uint8
	buckets      []bucket
	senders      []decode.Address // of payload; more than maxSenders means too many to draw
	newestSender int
	hosts        hostTraffic
	// traffic bounds the data and the pauses, which the page shows on opening.
	traffic   timeRange
	elsewhere event.Set // of the packets that count at another capture point
}

func (t *timeline) add(f *sighting, isControl bool) {
	if f.kind != decode.MACControl && !f.isData() {
		return
	}
	b := t.at(f.ns)
	if !isControl {
		t.traffic.add(f.ns)
	}
	if f.kind == decode.MACControl {
		countPause(b, f.stops)
		return
	}
	events := f.events
	b.sums[sumPackets]++
	b.sums[sumWireBytes] += uint64(f.wireLen)
	if f.payloadLen > 0 && f.opcode.HasPayload() && !events.Has(event.Resent) {
		b.sums[sumNewBytes] += uint64(f.payloadLen)
		if !isControl {
			t.countSender(b, f)
		}
		if !isControl && f.hasPoint {
			t.hosts.add(f.src, hostBucket{ns: f.ns, sent: uint64(f.payloadLen)}, t.shift)
			t.hosts.add(f.dst, hostBucket{ns: f.ns, received: uint64(f.payloadLen)}, t.shift)
		}
	}
	for rest := events &^ event.Ack; rest != 0; rest &= rest - 1 {
		if sum := sumOfEvent[bits.TrailingZeros64(uint64(rest))]; sum != 0 {
			b.sums[sum]++
		}
	}
}

func (t *timeline) addRoundTrip(f *sighting) {
	b, delay := t.at(f.ns), uint64(max(f.delay, 0))
	b.sums[sumRoundTrips]++
	b.sums[sumRoundTripNS], b.slowest = b.sums[sumRoundTripNS]+delay, max(b.slowest, delay)
}

// addRepeat takes a packet that counts at another capture point. It may have been marked in between.
func (t *timeline) addRepeat(ns int64, events event.Set) {
	if t.elsewhere |= events; events.Has(event.Marked) {
		t.at(ns).sums[sumRepeatCE]++
	}
}

// countPause counts a frame for what it stops, and not for what it only restarts.
func countPause(b *bucket, stops uint16) {
	b.sums[sumLinkPauses] += uint64(stops >> wholeLink)
	for priority := range 8 {
		b.sums[sumPFC+priority] += uint64(stops >> priority & 1)
	}
}

func (t *timeline) countSender(b *bucket, f *sighting) {
	if len(t.senders) > maxSenders {
		return
	}
	i := t.newestSender
	if i >= len(t.senders) || t.senders[i] != f.src {
		if i = slices.Index(t.senders, f.src); i < 0 {
			i, t.senders = len(t.senders), append(t.senders, f.src)
		}
		t.newestSender = i
	}
	if i < maxSenders {
		b.sums[sumSender+i] += uint64(f.payloadLen)
	}
}

func (t *timeline) at(ns int64) *bucket {
	if n := len(t.buckets) - 1; n >= 0 && t.buckets[n].index == ns>>(t.shift&63) {
		return &t.buckets[n]
	}
	return t.open(ns)
}

func (t *timeline) open(ns int64) *bucket {
	if len(t.buckets) >= t.limit {
		t.compact(t.limit / 2)
	}
	t.buckets = append(t.buckets, bucket{index: ns >> t.shift})
	return &t.buckets[len(t.buckets)-1]
}

// compact puts the buckets in order, and widens them until no more than limit are left.
func (t *timeline) compact(limit int) {
	slices.SortFunc(t.buckets, func(a, b bucket) int { return cmp.Compare(a.index, b.index) })
	for widen := uint8(0); widen == 0 || len(t.buckets) > limit; widen = 1 {
		merged := t.buckets[:0]
		for _, b := range t.buckets {
			b.index >>= widen
			if n := len(merged); n == 0 || merged[n-1].index != b.index {
				merged = append(merged, b)
				continue
			}
			merged[len(merged)-1].slowest = max(merged[len(merged)-1].slowest, b.slowest)
			for i, v := range b.sums {
				merged[len(merged)-1].sums[i] += v
			}
		}
		t.buckets, t.shift = merged, t.shift+widen
	}
	t.hosts.compact(t.shift)
}

// placeOf returns the index of the bucket that counted a frame. t must be compact.
func (t *timeline) placeOf(ns int64) int {
	return sort.Search(len(t.buckets), func(i int) bool { return t.buckets[i].index >= ns>>t.shift })
}

// timelineData is the timeline as the page reads it. Each lane has a value for each bucket.
type timelineData struct {
	SpeedBPS uint64      `json:"speed_bps,omitempty"` // of the link
	WidthNS  int64       `json:"width_ns"`
	Steps    []int64     `json:"steps"` // each bucket's index, less the one before
	FirstNS  int64       `json:"first_ns"`
	LastNS   int64       `json:"last_ns"`
	Packets  []uint64    `json:"packets"`
	Wire     []uint64    `json:"wire_bytes"`
	New      []uint64    `json:"new_bytes"`
	Senders  []lane      `json:"senders"`
	Hosts    []hostLane  `json:"hosts"`
	Delay    *delayLane  `json:"delay"` // nil if nothing was timed
	Pauses   []pauseLane `json:"pauses"`
	Notes    []string    `json:"notes"`
	Events   []lane      `json:"events"`
	Absent   []string    `json:"absent"` // the events of which there is none
	Counters []lane      `json:"counters"`
	// Unchanged counts the stored counters that stood still, and Undrawn those that there is no room for.
	Unchanged int `json:"unchanged"`
	Undrawn   int `json:"undrawn"`
}

type delayLane struct {
	Counts    []uint64 `json:"counts"`
	MeanNS    []int64  `json:"mean_ns"`
	SlowestNS []int64  `json:"slowest_ns"`
}

type lane struct {
	Name   string   `json:"name"`
	Tone   string   `json:"tone,omitempty"`
	Values []uint64 `json:"values"`
	Times  []int64  `json:"times_ns,omitempty"` // a counter's own; its values are the rises since the sample before
}

func (t *timeline) data() timelineData {
	t.compact(t.limit)
	column := func(sum int) (values []uint64, filled bool) {
		values = make([]uint64, len(t.buckets))
		for i := range t.buckets {
			values[i] = t.buckets[i].sums[sum]
			filled = filled || values[i] > 0
		}
		return values, filled
	}
	d := timelineData{
		WidthNS: 1 << t.shift, FirstNS: t.traffic.first, LastNS: t.traffic.last, Steps: make([]int64, len(t.buckets)),
		Hosts: []hostLane{}, Notes: []string{}, Senders: []lane{}, Events: []lane{}, Absent: []string{}, Counters: []lane{},
	}
	var previous int64
	for i := range t.buckets {
		d.Steps[i], previous = t.buckets[i].index-previous, t.buckets[i].index
	}
	d.Packets, _ = column(sumPackets)
	d.Wire, _ = column(sumWireBytes)
	d.New, _ = column(sumNewBytes)
	if counts, filled := column(sumRoundTrips); filled {
		d.Delay = &delayLane{Counts: counts}
		for i, n := range counts {
			d.Delay.MeanNS = append(d.Delay.MeanNS, rounded(int64(t.buckets[i].sums[sumRoundTripNS]/max(n, 1))))
			d.Delay.SlowestNS = append(d.Delay.SlowestNS, rounded(int64(t.buckets[i].slowest)))
		}
	}
	if len(t.hosts) == 0 && len(t.senders) > 1 && len(t.senders) <= maxSenders {
		for _, a := range slices.SortedFunc(slices.Values(t.senders), decode.Address.Compare) {
			values, _ := column(sumSender + slices.Index(t.senders, a))
			d.Senders = append(d.Senders, lane{Name: a.String(), Values: values})
		}
	}
	add := func(sum int, name, tone string) bool {
		values, filled := column(sum)
		if filled {
			d.Events = append(d.Events, lane{Name: name, Tone: tone, Values: values})
		}
		return filled
	}
	add(sumRepeatCE, "CE marks at other capture points", "ce")
	for _, l := range eventLanes {
		if !add(l.sum, l.name, l.tone) && !t.elsewhere.Has(l.events) {
			d.Absent = append(d.Absent, l.name)
		}
	}
	paused := add(sumLinkPauses, "Pause frames, whole link", "pause")
	for priority := range 8 {
		paused = add(sumPFC+priority, fmt.Sprint("PFC pauses, priority ", priority), "pause") || paused
	}
	if !paused {
		d.Absent = append(d.Absent, "pause frames")
	}
	return d
}

// lanesOfCheck names the events whose absence means nothing if the capture cannot make that check.
var lanesOfCheck = map[string][]string{"corruption": {"Bad ICRCs"}, "ecn": {"CE marks", "CNPs"}, "pause": {"pause frames"}}

// dropUnobservable keeps the page from saying that there was none of what the capture could not have seen.
func (d *timelineData) dropUnobservable(checks []report.Check) {
	for _, c := range checks {
		if c.Outcome == finding.NotObservable {
			d.Absent = slices.DeleteFunc(d.Absent, func(name string) bool { return slices.Contains(lanesOfCheck[c.Name], name) })
		}
	}
}

const maxCounterLanes = 24

// addCounters adds a lane for each stored counter that rose.
func (d *timelineData) addCounters(interfaces []*capture.Interface, start capture.Time) {
	type key struct {
		device  string
		counter capture.Counter
	}
	for _, in := range interfaces {
		lanes, last := map[key]*lane{}, map[key]uint64{}
		for _, s := range in.Samples {
			start = cmp.Or(start, s.Time)
			for counter, v := range s.Values {
				k := key{cmp.Or(s.Device, in.Name), counter}
				if lanes[k] == nil {
					lanes[k], last[k] = &lane{Name: clip(human.Text(string(counter) + " on " + k.device)), Tone: "counter"}, v
				}
				if l, ns := lanes[k], int64(s.Time.Sub(start)); len(l.Times) == 0 || ns > l.Times[len(l.Times)-1] {
					l.Times, l.Values, last[k] = append(l.Times, ns), append(l.Values, v-min(v, last[k])), v
				}
			}
		}
		for _, l := range slices.SortedFunc(maps.Values(lanes), func(a, b *lane) int { return cmp.Compare(a.Name, b.Name) }) {
			switch {
			case slices.Max(l.Values) == 0:
				d.Unchanged++
			case len(d.Counters) == maxCounterLanes:
				d.Undrawn++
			default:
				d.Counters = append(d.Counters, *l)
			}
		}
	}
}
