package analyze

import (
	"math/bits"
	"slices"
	"time"

	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/diagnose"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/parallel"
	"github.com/rocescope/rocescope/decode/report"
)

var (
	pairingNames = [...]string{evidence.Unpaired: "none", evidence.ByPSN: "psn", evidence.ByHeader: "header", evidence.ByPerftest: "perftest", evidence.ByCM: "cm"}
	methodNames  = [...]string{evidence.OverTCP: "tcp", evidence.OverCMSend: "cm-exchange", evidence.ByRDMACM: "cm"}
)

// lister makes the report's connections.
type lister struct {
	*evidence.Set
	result   *diagnose.Result
	findings map[int][]finding.ID
	names    map[decode.Address]string
}

func newLister(s *evidence.Set, result *diagnose.Result) *lister {
	l := &lister{s, result, map[int][]finding.ID{}, map[decode.Address]string{}}
	for _, f := range result.Findings {
		for _, id := range f.Connections {
			if !slices.Contains(l.findings[id], f.ID) {
				l.findings[id] = append(l.findings[id], f.ID)
			}
		}
	}
	return l
}

// parts holds what a report.Connection points to. Reusing one makes no garbage.
type parts struct {
	qpns [2]header.QPN
	ways [2]directionParts
}

type directionParts struct {
	opcodes               []report.Share
	dscps                 []int
	sizes                 report.Sizes
	roundTrip, completion report.Latency
	chain                 report.Chain
}

func (l *lister) all() []report.Connection {
	all := make([]report.Connection, len(l.Connections))
	for i := range all {
		l.describe(&all[i], l.Connections[i], new(parts))
	}
	return all
}

// onDemand returns a function that describes a connection, in storage that the next call reuses.
func (l *lister) onDemand() func(id int) *report.Connection {
	var c report.Connection
	var p parts
	return func(id int) *report.Connection {
		c = report.Connection{}
		l.describe(&c, l.Connections[id-1], &p)
		return &c
	}
}

func (l *lister) payloadBytes(id int) (sum uint64) {
	for _, f := range l.Connections[id-1].Flows {
		if f != nil {
			sum += f.PayloadBytes
		}
	}
	return sum
}

func (l *lister) name(a decode.Address) string {
	const most = 4096
	name, known := l.names[a]
	if !known {
		if name = a.String(); len(l.names) < most {
			l.names[a] = name
		}
	}
	return name
}

func (l *lister) describe(c *report.Connection, from evidence.Connection, p *parts) {
	f := from.Flows[0]
	c.ID, c.Transport, c.PairedBy, c.PathMTU = from.ID, "unknown", pairingNames[f.Paired], f.PathMTU()
	c.A, c.B = report.Endpoint{Address: l.name(f.Path.Src)}, report.Endpoint{Address: l.name(f.Path.Dst), QPN: &p.qpns[1]}
	if p.qpns = [2]header.QPN{f.SourceQP, f.DestQP}; f.HasSourceQP {
		c.A.QPN = &p.qpns[0]
	}
	if c.Findings = l.findings[c.ID]; c.Findings == nil {
		c.Findings = []finding.ID{}
	}
	if f.Setup != nil {
		c.Setup, c.Protocol = methodNames[f.Setup.Method], f.Setup.Protocol
	}

	describeRecovery(c, from.Flows)

	first, last, framing := from.Span()
	if first.Frame != 0 {
		c.FirstFrame, c.LastFrame, c.Framing = first.Frame, last.Frame, framing.String()
		c.StartNS, c.EndNS = l.Since(first.Time), l.Since(last.Time)
	}
	for _, f := range from.Flows {
		if f == nil {
			continue
		}
		if f.Commands != nil {
			c.Protocol = f.Commands.Protocol
		}
		if f.HasTransport {
			c.Transport = f.Transport.String()
		}
		if f.MRC != nil {
			c.Transport = "MRC"
		}
	}
	for way, d := range [...]*report.Direction{&c.AToB, &c.BToA} {
		describeDirection(d, from.Flows[way], last.Time.Sub(first.Time), &p.ways[way])
		if chain, ok := l.result.Chain(from.Flows[way]); ok {
			p.ways[way].chain, d.Congestion = chain, &p.ways[way].chain
		}
	}
	if f.Peer == nil && f.Requests == nil { // responses alone: their receiver is the requester
		c.A, c.B, c.AToB, c.BToA = c.B, c.A, c.BToA, c.AToB
	}
}

func describeDirection(d *report.Direction, f *evidence.Flow, span time.Duration, p *directionParts) {
	d.Opcodes, d.DSCPs = []report.Share{}, []int{}
	if f == nil || f.Packets == 0 {
		return
	}
	describeCounts(d, f, &p.roundTrip)
	if span > 0 && f.Packets > 1 {
		d.GoodputBPS, d.WireRateBPS = rate(f.PayloadBytes, span), rate(d.WireBytes, span)
	}
	p.opcodes, p.dscps = p.opcodes[:0], p.dscps[:0]
	for op, n := range f.Opcodes.All {
		p.opcodes = append(p.opcodes, report.Share{Name: op.String(), Packets: n})
	}
	for set := f.DSCPs; set != 0; set &= set - 1 {
		p.dscps = append(p.dscps, bits.TrailingZeros64(set))
		d.DSCPs = p.dscps
	}
	d.Opcodes = p.opcodes
	d.UncapturedPSNs = f.Uncaptured().PSNs
	if r := f.Requests; r != nil {
		d.Completion = p.completion.Of(&r.Completion)
		if s := r.Sizes; s.Count > 0 {
			p.sizes, d.MessageBytes = report.Sizes{Min: s.Min, Mean: uint32(s.Sum / s.Count), Max: s.Max}, &p.sizes
		}
	}
}

// describeCounts fills in as much of d as its pair of hosts needs.
func describeCounts(d *report.Direction, f *evidence.Flow, roundTrip *report.Latency) {
	d.Packets, d.Messages, d.PayloadBytes, d.WireBytes = f.Packets, f.Messages, f.PayloadBytes, f.WireBytes
	if f.Joined != nil {
		d.WireBytes = f.Joined.WireBytes
	}
	d.RetransmittedPackets, d.RetransmittedBytes = f.Resent, f.ResentBytes
	d.SequenceNAKs, d.RNRNAKs, d.FatalNAKs = f.SequenceNAKs, f.RNRNAKs, f.FatalNAKs
	d.CEPackets, d.CNPs, d.ICRCErrors, d.DuplicateFrames = f.CE, f.CNPs, f.BadICRCs, f.Duplicates
	for _, in := range f.Incidents {
		d.StalledNS += int64(in.Stall)
	}
	if f.Requests != nil {
		d.RoundTrip = roundTrip.Of(&f.Requests.RoundTrip)
	}
}

// hostPairs gives what Report.SumHostPairs would, without describing each connection in full, and the paths of the connections' first flows.
func (l *lister) hostPairs() (pairs []report.HostPair, paths []*evidence.Path) {
	sums := report.PairSums{}
	for _, part := range parallel.MapChunks(l.Connections, l.sumByPath) {
		for path, ways := range part {
			src, dst := l.name(path.Src), l.name(path.Dst)
			sums.Merge(report.Ends{From: src, To: dst}, &ways[0])
			sums.Merge(report.Ends{From: dst, To: src}, &ways[1])
			paths = append(paths, path)
		}
	}
	return sums.List(), paths
}

// sumByPath sums up both directions of some connections, under the path of the first.
func (l *lister) sumByPath(connections []evidence.Connection) map[*evidence.Path]*[2]report.PairSum {
	sums := map[*evidence.Path]*[2]report.PairSum{}
	var p parts
	for _, c := range connections {
		var ways [2]report.Direction
		for way, f := range c.Flows {
			if f != nil && f.Packets > 0 {
				d, own := &ways[way], &p.ways[way]
				describeCounts(d, f, &own.roundTrip)
				paused, slowed := l.result.Delays(f)
				own.chain.PausedNS, own.chain.SlowedNS, d.Congestion = int64(paused), int64(slowed), &own.chain
			}
		}
		sum := sums[c.Flows[0].Path]
		if sum == nil {
			sum = new([2]report.PairSum)
			sums[c.Flows[0].Path] = sum
		}
		var start, end int64
		if first, last, _ := c.Span(); first.Frame != 0 {
			start, end = l.Since(first.Time), l.Since(last.Time)
		}
		sum[0].Add(&ways[0], &ways[1], start, end)
		sum[1].Add(&ways[1], &ways[0], start, end)
	}
	return sums
}

func rate(bytes uint64, span time.Duration) uint64 {
	return uint64(min(float64(bytes)*8/span.Seconds(), 1<<62))
}
