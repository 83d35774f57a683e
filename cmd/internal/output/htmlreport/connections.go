package htmlreport

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"

	"github.com/rocescope/rocescope/cmd/internal/output/ladder"
	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/handshake"
	"github.com/rocescope/rocescope/decode/hist"
	"github.com/rocescope/rocescope/decode/report"
)

// row is a connection's line in the table.
type row struct {
	ID                                       int
	Transport, A, B, Protocol                string
	Packets, Payload, Resent, NAKs, CE, CNPs uint64
	Goodput, P99                             int64
	Findings                                 []finding.ID
}

// MarshalJSON writes r in the order in which assets/table.js reads it. Names would double what the page parses on opening.
func (r row) MarshalJSON() ([]byte, error) {
	return json.Marshal([]any{r.ID, r.A, r.B, r.Transport, r.Protocol, r.Packets, r.Payload, r.Goodput, r.Resent, r.NAKs, r.CE, r.CNPs, r.P99, r.Findings})
}

func rowOf(c *report.Connection) row {
	r := row{ID: c.ID, Transport: c.Transport, A: c.A.String(), B: c.B.String(), Protocol: c.Protocol, Findings: slices.Clone(c.Findings)}
	for _, d := range []*report.Direction{&c.AToB, &c.BToA} {
		r.Packets, r.Payload, r.Goodput = r.Packets+d.Packets, r.Payload+d.PayloadBytes, r.Goodput+int64(d.GoodputBPS)
		r.Resent, r.NAKs = r.Resent+d.RetransmittedPackets, r.NAKs+d.SequenceNAKs+d.RNRNAKs+d.FatalNAKs
		r.CE, r.CNPs = r.CE+d.CEPackets, r.CNPs+d.CNPs
		if d.RoundTrip != nil {
			r.P99 = max(r.P99, d.RoundTrip.P99NS)
		}
	}
	r.Goodput, r.P99 = rounded(r.Goodput), rounded(r.P99)
	return r
}

// rounded keeps the three digits that the page shows, since the others would only take room.
func rounded(n int64) int64 {
	unit := int64(1)
	for n/unit >= 1000 {
		unit *= 10
	}
	return (n + unit/2) / unit * unit
}

// rank says how much a connection deserves to be listed.
type rank struct {
	id, interest int
	payload      uint64
}

// What makes a connection interesting, the least first.
const (
	isOnlyCited = iota + 1 // by a finding about the capture
	hasFinding
	hasCitedFrame
	isShownByFinding
)

// ranksOf goes by the findings' own lists, since a connection does not list the findings about its hosts.
func ranksOf(r *report.Report) []rank {
	ranks := make([]rank, r.Len())
	for i := range ranks {
		ranks[i] = rank{id: i + 1, payload: r.PayloadBytes(i + 1)}
	}
	for _, f := range r.Findings {
		for _, id := range f.Connections {
			ranks[id-1].interest = hasFinding
		}
	}
	return ranks
}

// ranked returns the IDs of the connections to list: the most interesting, and then the busiest.
func (p *Page) ranked(spans []span, cited map[int]bool) []int {
	all := slices.Clone(p.ranks)
	raise := func(id, interest int) {
		if all[id-1].interest < hasFinding {
			interest = isOnlyCited
		}
		all[id-1].interest = interest
	}
	for id := range cited {
		raise(id, hasCitedFrame)
	}
	for _, s := range spans {
		if s.Connection != 0 {
			raise(s.Connection, isShownByFinding)
		}
	}
	slices.SortFunc(all, func(a, b rank) int {
		return cmp.Or(cmp.Compare(b.interest, a.interest), cmp.Compare(b.payload, a.payload), cmp.Compare(a.id, b.id))
	})
	ids := make([]int, min(len(all), maxListed))
	for i := range ids {
		ids[i] = all[i].id
	}
	return ids
}

// detail is what the page shows of the connection that is selected.
type detail struct {
	Framing string `json:"framing,omitempty"`
	MTU     int    `json:"mtu,omitempty"`
	// Sides has A's requests, then B's; nil where there is none.
	Sides [2]*sideDetail `json:"sides"`
	// Chains has the congestion chain of A's data, then B's: each link's name, state and detail.
	Chains [2][][3]string `json:"chains"`
	Setup  int            `json:"setup,omitempty"` // the ID of its ladder
}

type sideDetail struct {
	Messages  uint64     `json:"messages"`
	Opcodes   []string   `json:"opcodes"`
	DSCPs     []int      `json:"dscps"`
	StalledNS int64      `json:"stalled_ns,omitempty"`
	Plot      plot       `json:"plot"`
	Latency   *histogram `json:"latency,omitempty"`
}

// plot is points in time order. Times, PSNs and frames are each given as the step from the one before.
type plot struct {
	Frames uint64  `json:"frames"` // before thinning
	UnitNS int64   `json:"unit_ns"`
	Times  []int64 `json:"times"`
	PSNs   []int64 `json:"psns"`
	Marks  []int   `json:"marks"`
	// Numbers is left out of a plot that is thinned to an outline.
	Numbers []int64 `json:"numbers,omitempty"`
}

// outline is the number of points in a series below which a plot shows only its shape.
const outline = 128

// histogram counts durations in bins of a quarter of an octave: bin n starts at 2^(n/4) ns.
type histogram struct {
	First  int      `json:"first"`
	Counts []uint64 `json:"counts"`
	// Quantiles are the least, the median, the 99th percentile and the greatest.
	Quantiles [4]int64 `json:"quantiles_ns"`
}

// orient tells c's flows which way they go, which side and psnOf need.
func (p *Page) orient(c *report.Connection) {
	for _, t := range p.flowsOf[c.ID] {
		t.towardB = c.B.QPN != nil && *c.B.QPN == t.destQP && t.dst.String() == c.B.Address
	}
}

// side returns 0 if pt belongs in the plot of A's requests, and 1 if in that of B's.
func (t *flowTrace) side(response bool) int {
	if t.towardB != response {
		return 0
	}
	return 1
}

// psnOf returns pt's PSN. A response's is moved by whole wraps to lie with the requests that it answers.
func (p *Page) psnOf(pt point) int64 {
	t := p.collector.flows[pt.flow]
	if !pt.response || pt.mark == markCNP {
		return pt.psn
	}
	for _, peer := range p.flowsOf[t.connection] {
		if peer.towardB != t.towardB && peer.psns[0].started {
			apart := peer.psns[0].value - t.psns[1].value
			return pt.psn + int64(math.Round(float64(apart)/psnSpace))*psnSpace
		}
	}
	return pt.psn
}

// detailOf describes c with about n points in each series, and all of extra.
func (p *Page) detailOf(c *report.Connection, n int, extra []point) detail {
	d := detail{Framing: c.Framing, MTU: int(c.PathMTU)}
	p.orient(c)
	points := &p.scratch
	points[0], points[1] = points[0][:0], points[1][:0]
	var frames [2]uint64
	var roundTrips [2]hist.Histogram
	add := func(pt point) {
		i := p.collector.flows[pt.flow].side(pt.response)
		pt.psn = p.psnOf(pt)
		points[i] = append(points[i], pt)
	}
	for _, t := range p.flowsOf[c.ID] {
		for _, s := range t.allSeries() {
			before := [...]int{len(points[0]), len(points[1])}
			s.sample(n, add)
			p.merge(points[0], before[0])
			p.merge(points[1], before[1])
			frames[t.side(s.newest.response)] += s.seen
		}
		roundTrips[t.side(true)].Merge(&t.roundTrips)
	}
	for _, pt := range extra {
		add(pt)
	}
	for i, from := range []*report.Direction{&c.AToB, &c.BToA} {
		if from.Congestion != nil {
			for _, link := range from.Congestion.Links() {
				d.Chains[i] = append(d.Chains[i], [...]string{link.Name, string(link.State), link.Detail})
			}
		}
		if len(points[i]) == 0 {
			continue
		}
		s := &sideDetail{
			Messages: from.Messages, Opcodes: []string{}, DSCPs: slices.Clone(from.DSCPs), StalledNS: rounded(from.StalledNS),
			Plot: plotOf(points[i], frames[i], n < outline && len(extra) == 0), Latency: histogramOf(&roundTrips[i], from.RoundTrip),
		}
		for _, op := range from.Opcodes[:min(len(from.Opcodes), 8)] {
			s.Opcodes = append(s.Opcodes, op.Name)
		}
		d.Sides[i] = s
	}
	return d
}

func comparePoints(a, b point) int {
	if a.ns != b.ns {
		return cmp.Compare(a.ns, b.ns)
	}
	return cmp.Compare(a.frame, b.frame)
}

// merge interleaves the points before at with those from there on. Both are nearly always in order, which leaves nothing to sort.
func (p *Page) merge(points []point, at int) {
	if at == 0 || at == len(points) {
		return
	}
	p.merging = append(p.merging[:0], points[:at]...)
	first, second := p.merging, points[at:]
	for i := 0; len(first) > 0; i++ {
		if len(second) > 0 && comparePoints(second[0], first[0]) < 0 {
			points[i], second = second[0], second[1:]
		} else {
			points[i], first = first[0], first[1:]
		}
	}
}

func plotOf(points []point, frames uint64, isOutline bool) plot {
	slices.SortFunc(points, comparePoints)
	points = slices.CompactFunc(points, func(a, b point) bool { return a.frame == b.frame })
	n := len(points)
	p := plot{Frames: max(frames, uint64(n)), UnitNS: 1, Times: make([]int64, 0, n), PSNs: make([]int64, 0, n), Marks: make([]int, 0, n)}
	if !isOutline {
		p.Numbers = make([]int64, 0, n)
	}
	for isOutline && p.UnitNS < (points[len(points)-1].ns-points[0].ns)/5000 {
		p.UnitNS *= 10
	}
	var previous point
	for _, pt := range points {
		if pt.ns /= p.UnitNS; pt.mark == markCNP { // it has no PSN of its own
			pt.psn = previous.psn
		}
		p.Times, p.PSNs, p.Marks = append(p.Times, pt.ns-previous.ns), append(p.PSNs, pt.psn-previous.psn), append(p.Marks, int(pt.mark))
		if !isOutline {
			p.Numbers = append(p.Numbers, int64(pt.frame-previous.frame))
		}
		previous = pt
	}
	return p
}

func histogramOf(h *hist.Histogram, l *report.Latency) *histogram {
	if h.Count() == 0 || l == nil {
		return nil
	}
	out := &histogram{Quantiles: [...]int64{rounded(l.MinNS), rounded(l.P50NS), rounded(l.P99NS), rounded(l.MaxNS)}}
	for upTo, count := range h.Buckets() {
		bin := int(4 * math.Log2(float64(max(min(upTo, h.Max()), 1))))
		if out.Counts == nil {
			out.First = bin
		}
		for len(out.Counts) <= bin-out.First {
			out.Counts = append(out.Counts, 0)
		}
		out.Counts[bin-out.First] += count
	}
	return out
}

// setup is one ladder.
type setup struct {
	Title   string      `json:"title"`
	Client  string      `json:"client"`
	Server  string      `json:"server"`
	Remarks [][2]string `json:"remarks"`
	Rungs   []rung      `json:"rungs"`
}

type rung struct {
	Frame  uint64         `json:"frame"`
	TimeNS int64          `json:"time_ns"`
	From   handshake.Side `json:"from"`
	Label  string         `json:"label"`
	Fields []string       `json:"fields,omitempty"`
}

// setupOf lays h out. A brief ladder leaves out the remarks that its rungs imply.
func setupOf(h *handshake.Handshake, brief bool) setup {
	s := setup{Title: ladder.Title(h), Client: h.Client, Server: h.Server, Remarks: [][2]string{}, Rungs: []rung{}}
	if !brief || h.Outcome != handshake.Connected || h.Mismatched() {
		for _, r := range ladder.Remarks(h) {
			s.Remarks = append(s.Remarks, [2]string{r.Label, r.Text})
		}
	}
	for _, r := range ladder.Rungs(h, false) {
		s.Rungs = append(s.Rungs, rung{r.Frame, r.TimeNS, r.From, r.Label, r.Fields})
	}
	return s
}
