package htmlreport

import (
	"cmp"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/handshake"
)

const (
	// dataBudget leaves room under 5 MB for the scripts and the findings.
	dataBudget = 4_400_000
	// chunkLen is how many connections or ladders are compressed together.
	chunkLen = 128
	// featured is how many connections get a fine plot however many there are.
	featured = 16
)

// index is what the page reads on opening.
type index struct {
	DurationNS int64 `json:"duration_ns"`
	// Selected bounds the frames that --from and --to left in.
	Selected []int64      `json:"selected_ns,omitempty"`
	IsMerged bool         `json:"is_merged"` // frames are numbered through several files
	ChunkLen int          `json:"chunk_len"`
	Timeline timelineData `json:"timeline"`
	Findings []span       `json:"findings"`
	Rows     []row        `json:"rows"` // in the order of the chunks of details
	// Troubled lists the ladders of the set-ups that failed.
	Troubled []int `json:"troubled"`
}

// span places a finding in time.
type span struct {
	StartNS    int64        `json:"start_ns"`
	EndNS      int64        `json:"end_ns"`
	Connection int          `json:"connection,omitempty"`
	Frames     []citedFrame `json:"frames"`
}

type citedFrame struct {
	Frame      uint64 `json:"frame"`
	NS         int64  `json:"ns"`
	Mark       mark   `json:"mark"`
	Connection int    `json:"connection,omitempty"`
	Side       int    `json:"side"`
	PSN        int64  `json:"psn"`
	IsRepeat   bool   `json:"is_repeat,omitempty"` // the plot has it as another capture point saw it
}

// spans places each finding, and returns the connections that have a cited frame.
func (p *Page) spans() (spans []span, cited map[int]bool) {
	wanted := map[uint64]bool{}
	for _, f := range p.Report.Findings {
		for _, frame := range f.Frames {
			wanted[frame] = true
		}
	}
	found := p.collector.lookUp(wanted)
	spans, cited = []span{}, map[int]bool{}
	for _, f := range p.Report.Findings {
		s := span{StartNS: f.StartNS, EndNS: max(f.EndNS, f.StartNS), Frames: []citedFrame{}}
		placed := s.EndNS != 0
		for _, frame := range f.Frames {
			pt, ok := found[frame]
			if !ok {
				pt = p.collector.estimate(frame)
			}
			if !placed {
				s.StartNS, s.EndNS, placed = pt.ns, pt.ns, true
			}
			s.StartNS, s.EndNS = min(s.StartNS, pt.ns), max(s.EndNS, pt.ns)
			c := citedFrame{Frame: frame, NS: pt.ns, Mark: pt.mark, IsRepeat: pt.isRepeat}
			if t := p.traceOf(pt.flow); t != nil {
				if !cited[t.connection] {
					p.orient(p.Report.Connection(t.connection))
				}
				c.Connection, c.Side, c.PSN = t.connection, t.side(pt.response), p.psnOf(pt)
				s.Connection, cited[t.connection] = cmp.Or(s.Connection, t.connection), true
			}
			s.Frames = append(s.Frames, c)
		}
		if !placed {
			s.EndNS = p.Report.Capture.DurationNS
		}
		if s.Connection == 0 && len(f.Connections) > 0 {
			s.Connection = f.Connections[0]
		}
		spans = append(spans, s)
	}
	return spans, cited
}

// traceOf returns nil unless the flow belongs to a connection of the report.
func (p *Page) traceOf(id event.Flow) *flowTrace {
	if flows := p.collector.flows; int(id) < len(flows) && flows[id] != nil && flows[id].connection != 0 {
		return flows[id]
	}
	return nil
}

// packer lays the page's data out, in less detail each time until it fits.
type packer struct {
	*Page
	index   index
	listed  []int           // connections
	extra   map[int][]point // by connection: the frames around its first troubles
	setupOf map[int]int     // by connection: the index of its handshake
}

func (p *Page) newPacker() *packer {
	k := &packer{Page: p, extra: map[int][]point{}, setupOf: map[int]int{}}
	spans, cited := p.spans()
	k.listed = p.ranked(spans, cited)
	k.index = index{
		DurationNS: p.Report.Capture.DurationNS, ChunkLen: chunkLen, Timeline: p.collector.timeline.data(), Findings: spans,
		Rows: make([]row, len(k.listed)), Troubled: []int{},
	}
	if k.index.IsMerged = len(p.Report.Capture.Inputs) > 1; p.selected.isSet {
		k.index.Selected = []int64{p.selected.first, p.selected.last}
	}
	k.index.Timeline.SpeedBPS = cmp.Or(p.linkSpeed, p.Report.Capture.LinkSpeedBPS, p.Report.Fabric.InferredSpeedBPS)
	k.index.Timeline.addHosts(&p.collector.timeline, p.Report)
	k.index.Timeline.Pauses = p.collector.pauses.lanes(p.Report, p.linkSpeed, p.collector.now)
	k.index.Timeline.dropUnobservable(p.Report.Checks)
	k.index.Timeline.addCounters(p.interfaces, capture.Time(p.Report.Capture.StartUnixNS))
	for i, id := range k.listed {
		k.index.Rows[i] = rowOf(p.Report.Connection(id))
	}
	for _, pt := range p.collector.evidence.surroundings {
		if t := p.traceOf(pt.flow); t != nil && cited[t.connection] && pt.mark != markCopy && !pt.isRepeat {
			k.extra[t.connection] = append(k.extra[t.connection], pt)
		}
	}
	for i := range p.handshakes.Handshakes {
		for _, flow := range p.handshakes.Handshakes[i].Flows {
			if t := p.traceOf(flow); t != nil {
				k.setupOf[t.connection] = i
			}
		}
	}
	return k
}

// pack returns the page's data within the budget. Plots are thinned first, and then ladders left out.
func (k *packer) pack(budget int) ([]*blob, error) {
	const fewestPoints, bytesPerPoint, seriesPerConnection = 6, 5, 4
	points := max(budget/max(len(k.listed), 1)/bytesPerPoint/seriesPerConnection, fewestPoints)
	for ladders := len(k.listed); ; {
		blobs, err := k.packAt(min(points, defaultLimits.perSeries), ladders)
		switch {
		case err != nil || sizeOf(blobs) <= budget:
			return blobs, err
		case points > fewestPoints:
			points = max(min(points, defaultLimits.perSeries)/2, fewestPoints)
		case ladders > 0:
			ladders = ladders * 2 / 3
		case len(k.listed) > featured:
			k.listed = k.listed[:len(k.listed)*3/4]
			k.index.Rows = k.index.Rows[:len(k.listed)]
		default:
			return blobs, nil
		}
	}
}

// packAt lays the data out with that many points in a series, and ladders for that many connections.
func (k *packer) packAt(points, ladders int) ([]*blob, error) {
	const maxTroubled, featuredPoints = 20, 1024
	ids := map[int]int{} // of ladders, by the index of their handshake
	idOf := func(handshake int) int {
		ids[handshake] = cmp.Or(ids[handshake], len(ids)+1)
		return ids[handshake]
	}
	k.index.Troubled = k.index.Troubled[:0]
	for i := range k.handshakes.Handshakes {
		h := &k.handshakes.Handshakes[i]
		if (h.Outcome != handshake.Connected || h.Mismatched() || len(h.Flows) == 0) && len(k.index.Troubled) < maxTroubled {
			k.index.Troubled = append(k.index.Troubled, idOf(i))
		}
	}
	e := newEncoder()
	e.add("index", k.index)
	for first := 0; first < len(k.listed); first += chunkLen {
		details := make([]detail, min(chunkLen, len(k.listed)-first))
		for i := range details {
			place, n := first+i, points
			if place < featured {
				n = max(n, featuredPoints)
			}
			c := k.Report.Connection(k.listed[place])
			details[i] = k.detailOf(c, n, k.extra[c.ID])
			if h, ok := k.setupOf[c.ID]; ok && place < ladders {
				details[i].Setup = idOf(h)
			} else if c.Setup != "" {
				details[i].Setup = -1 // captured, but left out
			}
		}
		e.addChunk("details", first, details)
	}
	setups := make([]setup, len(ids))
	for h := range ids {
		setups[ids[h]-1] = setupOf(&k.handshakes.Handshakes[h], ids[h] > 8*chunkLen)
	}
	for first := 0; first < len(setups); first += chunkLen {
		e.addChunk("setups", first, setups[first:min(first+chunkLen, len(setups))])
	}
	return e.finish()
}
