package evidence

import (
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/hist"
)

// Flow is one direction of a connection: all that one host sends to one queue pair of another.
// That mixes two PSN spaces, the sender's own requests and its answers to the Peer's.
type Flow struct {
	ID     event.Flow
	DestQP header.QPN
	Path   *Path
	Peer   *Flow // the other direction, if known
	Last   Stamp

	Opcodes      Opcodes
	Transport    header.Transport
	HasTransport bool // false while it has carried only CNPs
	Framing      header.Framing
	Class        header.TrafficClass // of its newest packet other than a CNP
	Priority     uint8
	Reclassed    bool // a copy had another DSCP
	TTL          uint8
	Paired       Pairing
	SrcPort      uint16
	SourceQP     header.QPN
	HasSourceQP  bool // the capture reveals it
	TwoClocks    bool // its peer's packets are stamped by another clock, so it has no round trips
	Recovery     Recovery
	PortVaries   bool       // its packets take many UDP source ports
	AnyPath      bool       // a packet has had the BTH's bit for adaptive routing
	MTU          header.MTU // as its First and Middle packets show

	DataPackets, ECT uint64    // those with a payload, and the ECN-capable among them
	Reaction         *Reaction // nil without marks or CNPs
	DSCPs            uint64    // bit n is set if a packet other than a CNP had DSCP n
	Counters

	// Few packets need what follows, so it stays out of the cache.
	First      Stamp
	Connection int       // its ID in the report
	Requests   *Requests // nil if it has sent none
	Setup      *Setup    // nil if none was seen
	Incidents  []Incident
	Commands   *Commands // nil unless it is a storage client's
	Trims      *Trims    // nil if no switch cut its packets
	MRC        *MRC      // nil unless it is that
	Holes      *Holes    // nil if every PSN showed up
	Joined     *Joined   // nil unless there are several capture points
}

// Joined is what only a flow of several capture points has.
type Joined struct {
	Site Site // of the point that it is taken from
	// These cover all the points, as the flow's counts do. Its own WireBytes, First and Last stay
	// those of one point, like its round trips, pauses and reaction, with which the rules compare them.
	WireBytes   uint64
	First, Last capture.Time
}

// Pairing is how two flows are known to be one connection.
type Pairing uint8

// The pairings, weakest first.
const (
	Unpaired Pairing = iota
	ByPSN
	ByHeader // UD names both ends in every packet
	ByPerftest
	ByCM
)

// IsManagement reports whether f is traffic of QP 0 or 1, which is no connection.
func (f *Flow) IsManagement() bool { return f.DestQP.IsManagement() }

// Lifetime returns the time from f's first packet to its last.
func (f *Flow) Lifetime() time.Duration { return f.Last.Time.Sub(f.First.Time) }

// CNPsReceived returns the CNPs that were sent to slow f.
func (f *Flow) CNPsReceived() uint64 {
	if f.Peer == nil {
		return 0
	}
	return f.Peer.CNPs
}

// DiffersFromPeer reports whether the other direction has a DSCP that f lacks.
func (f *Flow) DiffersFromPeer() bool { return f.Peer != nil && f.Peer.DSCPs&^f.DSCPs != 0 }

// Responses returns how many ACKs, NAKs and answers f carried.
func (f *Flow) Responses() (n uint64) {
	for op, count := range f.Opcodes.All {
		if op.IsResponse() {
			n += count
		}
	}
	return n
}

// PathMTU returns the connection's path MTU as seen in either direction or, failing that, as agreed.
func (f *Flow) PathMTU() header.MTU {
	switch {
	case f.MTU != 0:
		return f.MTU
	case f.Peer != nil && f.Peer.MTU != 0:
		return f.Peer.MTU
	case f.Setup != nil:
		return f.Setup.MTU
	}
	return 0
}

// Opcodes counts packets by opcode. Each element is opcode<<56 | count.
type Opcodes []uint64

// Add counts one packet.
func (o *Opcodes) Add(op header.Opcode) {
	if !o.AddIfSeen(op) {
		o.addNew(op)
	}
}

// AddIfSeen is Add for an opcode that has been counted before, and reports whether op is one.
func (o Opcodes) AddIfSeen(op header.Opcode) bool {
	for i := range o {
		if header.Opcode(o[i]>>56) == op {
			o[i]++
			return true
		}
	}
	return false
}

func (o *Opcodes) addNew(op header.Opcode) {
	if *o == nil && !op.IsLast() && op.HasPayload() {
		*o = make(Opcodes, 0, 3) // Middle and Last will follow
	}
	*o = append(*o, uint64(op)<<56|1)
}

// All yields each opcode with its count, in order of appearance.
func (o Opcodes) All(yield func(header.Opcode, uint64) bool) {
	for _, c := range o {
		if !yield(header.Opcode(c>>56), c<<8>>8) {
			return
		}
	}
}

// Counters are what one direction carried. Copies made by a mirror count only as Duplicates.
type Counters struct {
	Packets      uint64
	WireBytes    uint64
	Messages     uint64
	PayloadBytes uint64 // each PSN once
	Duplicates   uint64 // every ACK reads it, so it shares a cache line with those above
	Resent       uint64
	ResentBytes  uint64
	SequenceNAKs uint64
	RNRNAKs      uint64
	FatalNAKs    uint64
	CE           uint64
	CNPs         uint64
	BadICRCs     uint64
}

// Add adds o to c.
func (c *Counters) Add(o *Counters) {
	c.Packets += o.Packets
	c.WireBytes += o.WireBytes
	c.Messages += o.Messages
	c.PayloadBytes += o.PayloadBytes
	c.Resent += o.Resent
	c.ResentBytes += o.ResentBytes
	c.SequenceNAKs += o.SequenceNAKs
	c.RNRNAKs += o.RNRNAKs
	c.FatalNAKs += o.FatalNAKs
	c.CE += o.CE
	c.CNPs += o.CNPs
	c.BadICRCs += o.BadICRCs
	c.Duplicates += o.Duplicates
}

// Requests describes a flow's requests.
type Requests struct {
	Sent              uint64 // packets, resent ones too
	Answered          bool
	FirstPSN          header.PSN // the lowest
	Gaps              uint64     // how often one skipped PSNs, whether or not those came later
	Shortest, Longest uint32     // payloads
	Sizes             Sizes
	// Idle is the time between an ACK that left nothing outstanding and the next request.
	Idle time.Duration
	// Window is the most PSNs that were outstanding when an ACK came, and AtWindow how many ACKs found that.
	Window    uint32
	AtWindow  uint64
	RoundTrip hist.Histogram // from a packet that was sent once to the response that names it
	// Completion runs from a message's first packet to its ACK or its last READ response.
	Completion hist.Histogram
}

// Sizes sums up message lengths.
type Sizes struct {
	Count, Sum uint64
	Min, Max   uint32
}

// Add counts a message of n bytes.
func (s *Sizes) Add(n uint32) {
	if s.Count == 0 || n < s.Min {
		s.Min = n
	}
	s.Count, s.Sum, s.Max = s.Count+1, s.Sum+uint64(n), max(s.Max, n)
}
