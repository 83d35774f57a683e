package htmlreport

import (
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/hist"
)

// limits bound the collector's memory.
type limits struct {
	buckets     int // in the timeline
	flows       int // that are traced
	perSeries   int // points in one series of one flow
	points      int // in all series together
	recent      int // frames that are remembered in case a later one refers to them; a power of two
	evidence    int // frames that are set aside because a finding may cite them
	surrounding int // frames kept on either side of the first troubles
}

var defaultLimits = limits{
	buckets: 1 << 14, flows: 1 << 17, perSeries: 1 << 14, points: 1 << 19, recent: 1 << 19, evidence: 1 << 19, surrounding: 300,
}

// mark is what a point stands for. assets/plot.js lists them in the same order.
type mark uint8

const (
	markRequest mark = iota
	markAck          // READ responses too
	markResent
	markResentResponse
	markSequenceNAK
	markRNRNAK
	markFatalNAK
	markCE
	markCNP
	markBadICRC
	markGap
	markLate
	markPause
	markSetup
	markCopy
	markOther
	markCount
)

// point is one frame. With at most four fields the compiler keeps it in registers, so that copying it waits for no store.
type point struct {
	ns    int64 // since the first frame
	frame uint64
	psn   int64 // unwrapped
	role
}

// role is what a point is to its connection.
type role struct {
	flow     event.Flow
	mark     mark
	response bool // it is about the other direction's requests
	isRepeat bool // another capture point's sight of it is the one that is drawn
}

// flowTrace is what is kept of one direction of a connection.
type flowTrace struct {
	id        event.Flow
	isControl bool // it belongs to the connection that carries perftest's own messages
	// answersRepeats says that the requests that it acknowledges count at another capture point, and so do their round trips.
	answersRepeats bool
	psns           [2]unwrapper // of requests, of responses
	pinned         [markCount]uint16

	// The requests and responses are thinned apart from the rarer events, so that they do not crowd those out.
	requests      series
	last, lastAck point // its newest request, and the newest answer to one
	ackedPSN      int64
	overdue       int // requests saved since then
	responses     series
	roundTrips    hist.Histogram // of the other direction's requests

	// Few frames need what follows, so it stays out of the cache.
	troubles, congestion series
	dst                  decode.Address
	destQP               header.QPN
	connection           int
	towardB              bool
}

func (t *flowTrace) allSeries() [4]*series {
	return [...]*series{&t.requests, &t.responses, &t.troubles, &t.congestion}
}

// unwrapper follows a PSN past its 24 bits.
type unwrapper struct {
	value   int64
	started bool
}

func (u *unwrapper) next(psn header.PSN) int64 {
	if !u.started {
		u.value, u.started = int64(psn), true
	}
	u.value += int64(psn.Sub(header.PSN(u.value & (psnSpace - 1))))
	return u.value
}

const psnSpace = 1 << 24

// series keeps evenly spaced points, fewer as more come, and always the newest.
type series struct {
	points []point
	newest point
	seen   uint64
	shift  uint8 // one point in 2^shift is kept
}

// add returns by how many points s grew.
func (s *series) add(p point, limit int) int {
	isKept := s.seen&(1<<(s.shift&63)-1) == 0
	if s.newest, s.seen = p, s.seen+1; isKept {
		return s.keepNewest(limit)
	}
	return 0
}

// tail returns the frame of the last point that is kept, or 0.
func (s *series) tail() uint64 {
	if len(s.points) == 0 {
		return 0
	}
	return s.points[len(s.points)-1].frame
}

func (s *series) keepNewest(limit int) int {
	before := len(s.points)
	if before == cap(s.points) { // append would leave four times the list behind as garbage
		s.points = append(make([]point, 0, max(min(4*before, limit+1), before+1)), s.points...)
	}
	s.points = append(s.points, s.newest)
	s.shrink(limit)
	return len(s.points) - before
}

func (s *series) shrink(limit int) {
	for len(s.points) > limit {
		kept := s.points[:(len(s.points)+1)/2]
		if cap(kept) > 2*limit { // the limit has fallen
			kept = make([]point, len(kept), limit+1)
		}
		for i := range kept {
			kept[i] = s.points[2*i]
		}
		s.points, s.shift = kept, s.shift+1
	}
}

// sample gives take about n of s's points, with the first and the last. That may come twice.
func (s *series) sample(n int, take func(point)) {
	stride := max((len(s.points)+n-1)/n, 1)
	for i := 0; i < len(s.points); i += stride {
		take(s.points[i])
	}
	if len(s.points) > 0 {
		take(s.newest)
	}
}

// collector gathers what the charts show.
type collector struct {
	limits
	timeline timeline
	evidence evidence
	pauses   pauses
	fills    []fill
	flows    []*flowTrace // by event.Flow
	clock    series       // of all frames
	held     int          // points in all series
	longest  int          // no series has more
	now      int64

	prefetchSink uint64 // keeps the compiler from dropping the reads in addAll
}

func newCollector(l limits) *collector {
	return &collector{limits: l, timeline: timeline{limit: l.buckets, buckets: make([]bucket, 0, l.buckets), hosts: hostTraffic{}}, evidence: evidence{limits: l}}
}

// addAll takes the next frames. It first reads what they will need of their flows, so that the waits for memory overlap.
func (c *collector) addAll(frames []sighting) {
	var sum uint64
	for i := range frames {
		if id := int(frames[i].flow); id < len(c.flows) && c.flows[id] != nil {
			t := c.flows[id]
			sum += uint64(t.id) + t.requests.seen + t.last.frame + uint64(t.overdue) + t.responses.seen + t.roundTrips.Count()
			sum += t.requests.tail() + t.responses.tail()
		}
	}
	c.prefetchSink = sum
	for i := range frames {
		c.add(&frames[i])
	}
}

// add takes the next frame.
func (c *collector) add(f *sighting) {
	c.now = f.ns
	pt := point{ns: c.now, frame: f.frame, role: role{mark: markOf(f), isRepeat: f.events.Has(event.Repeat)}}
	c.clock.add(pt, c.buckets)
	t := c.traceOf(f)
	if t != nil {
		pt = c.trace(t, pt, f)
	}
	selected := f.isSelected && !f.events.Has(event.Duplicate)
	if selected && pt.isRepeat {
		c.timeline.addRepeat(c.now, f.events)
	} else if selected {
		c.timeline.add(f, t != nil && t.isControl)
	}
	if selected && f.isRoundTrip && (t == nil && !pt.isRepeat || t != nil && !t.answersRepeats && !t.isControl) {
		c.timeline.addRoundTrip(f)
	}
	c.keepFill(f, selected && !pt.isRepeat)
	c.keepOverdue(f.frame)
	c.evidence.add(pt, t, f)
	if t != nil && !pt.response {
		t.last = pt
	}
}

func (c *collector) traceOf(f *sighting) *flowTrace {
	id := f.flow
	if id == 0 || int(id) >= c.limits.flows || !f.isData() {
		return nil
	}
	if int(id) >= len(c.flows) {
		c.flows = append(c.flows, make([]*flowTrace, int(id)+1-len(c.flows))...)
	}
	if c.flows[id] == nil {
		c.flows[id] = &flowTrace{id: id, dst: f.dst, destQP: f.destQP}
	}
	return c.flows[id]
}

// trace adds pt to its flow, and returns it with its flow and PSN.
func (c *collector) trace(t *flowTrace, pt point, f *sighting) point {
	pt.flow, t.isControl = t.id, t.isControl || f.events.Has(event.Setup)
	s := &t.requests
	switch {
	case f.opcode.IsCNP():
		pt.response = true
	case f.opcode.IsResponse():
		pt.response, pt.psn, s = true, t.psns[1].next(f.psn), &t.responses
	default:
		pt.psn = t.psns[0].next(f.psn)
	}
	if f.events.Has(event.Ack) && pt.mark != markCopy {
		c.acknowledge(t, pt, f)
	}
	if pt.mark == markCopy || pt.isRepeat && pt.mark != markCE {
		return pt
	}
	switch pt.mark {
	case markCE, markCNP:
		s = &t.congestion
	case markRequest, markAck:
	default:
		s = &t.troubles
	}
	if grown := s.add(pt, c.perSeries); grown != 0 {
		if c.held, c.longest = c.held+grown, max(c.longest, len(s.points)); c.held > c.points && c.perSeries > 2 {
			c.thin()
		}
	}
	return pt
}

// acknowledge ties an ACK of the flow t to its request.
func (c *collector) acknowledge(t *flowTrace, ack point, f *sighting) {
	if acked, _ := c.evidence.find(f.related); acked.flow != 0 {
		requester := c.flows[acked.flow]
		requester.lastAck, requester.ackedPSN, requester.overdue = ack, acked.psn, 0
		t.isControl, t.answersRepeats = t.isControl || requester.isControl, acked.isRepeat
	}
	if f.isRoundTrip && !t.answersRepeats {
		t.roundTrips.Add(f.delay)
	}
}

// thin halves what each series may hold, until that shortens some.
func (c *collector) thin() {
	c.perSeries /= 2
	for c.perSeries >= c.longest && c.perSeries > 2 {
		c.perSeries /= 2
	}
	c.held, c.longest = 0, c.perSeries
	for _, t := range c.flows {
		if t != nil {
			for _, s := range t.allSeries() {
				s.shrink(c.perSeries)
				c.held += len(s.points)
			}
		}
	}
}

// eventMarks lists the marks, the most telling first.
var eventMarks = []struct {
	events event.Set
	mark   mark
}{
	{event.Duplicate, markCopy}, {event.FatalNAK, markFatalNAK}, {event.RNRNAK, markRNRNAK}, {event.SequenceNAK, markSequenceNAK},
	{event.Resent, markResent}, {event.Gap, markGap}, {event.Late, markLate}, {event.CNP, markCNP}, {event.BadICRC, markBadICRC},
	{event.Marked, markCE}, {event.Pause | event.Resume, markPause},
}

func markOf(f *sighting) mark {
	events := f.events
	if events&^event.Ack != 0 {
		for _, e := range eventMarks {
			if e.mark == markResent && events.Has(e.events) && f.opcode.IsResponse() {
				return markResentResponse
			} else if events.Has(e.events) {
				return e.mark
			}
		}
	}
	switch {
	case f.isData() && f.opcode.IsResponse():
		return markAck
	case f.isData():
		return markRequest
	case f.kind == decode.MACControl:
		return markPause
	case events.Has(event.Setup):
		return markSetup
	}
	return markOther
}
