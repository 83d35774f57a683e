package fabric

import (
	"encoding/binary"
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
)

// census fills in an evidence.Census, but for Garbled, Duplicates and Twins, which are package flow's.
type census struct {
	evidence.Census
	previous  capture.Time
	mirrors   map[uint32]uint32
	names     map[otherKey]string
	portTries int
}

// otherKey holds all that Packet.Name depends on, so that it is called once for each name.
type otherKey struct {
	kind      decode.Kind
	protocol  uint8
	etherType uint16
	linkType  capture.LinkType
	variant   bool
}

const maxOthers, maxMirrors, maxPortTries = 256, 4096, 1024

func newCensus() census {
	return census{Census: evidence.Census{Others: map[string]uint64{}}, mirrors: map[uint32]uint32{}, names: map[otherKey]string{}}
}

func (c *census) add(p *decode.Packet, now evidence.Stamp) {
	if p.Tunnel != decode.NoTunnel {
		c.tunnel(p)
	}
	switch {
	case p.Kind != decode.RDMA:
		c.other(p, now.Frame)
	case !p.Trimmed || !p.Cut:
		if c.addUntrimmed(p.Cut, now.Frame); p.HeadersCut {
			c.HeadersCut++
		}
		fallthrough
	default:
		c.addRDMA(now.Time)
	}
	c.addTime(now)
}

// addPlains is add for the frames up to one that is not plain, and returns their number.
func (c *census) addPlains(first uint64, frames []decode.Plain) (n int) {
	for ; ; n++ {
		if n += c.addInOrder(frames[n:]); n == len(frames) || frames[n].Place == decode.NotPlain {
			return n
		}
		now := evidence.Stamp{Frame: first + uint64(n), Time: frames[n].Time}
		c.addUntrimmed(frames[n].Cut, now.Frame)
		c.addRDMA(now.Time)
		c.addTime(now)
	}
}

// addInOrder is addPlains as far as each frame is the latest so far, and need not be listed.
func (c *census) addInOrder(frames []decode.Plain) (n int) {
	if c.First == 0 || c.previous != c.Last {
		return 0
	}
	var cut, sameTime uint64
	last, listsCut := c.Last, uint64(len(c.Cut.Frames)) == c.Cut.Count
	for ; n < len(frames); n++ {
		p := &frames[n]
		if p.Place == decode.NotPlain || uint64(p.Time.Sub(last)) >= uint64(otherClock) || listsCut && p.Cut {
			break
		}
		if p.Cut {
			cut++
		}
		if p.Time == last {
			sameTime++
		}
		last = p.Time
	}
	c.Frames, c.RDMA, c.SameTime, c.Last, c.previous = c.Frames+uint64(n), c.RDMA+uint64(n), c.SameTime+sameTime, last, last
	c.Cut.Count, c.Checked = c.Cut.Count+cut, c.Checked+uint64(n)-cut
	return n
}

// addUntrimmed counts an RDMA packet that no switch has trimmed.
func (c *census) addUntrimmed(cut bool, frame uint64) {
	if cut {
		c.Cut.Add(frame)
	} else {
		c.Checked++
	}
}

func (c *census) addRDMA(at capture.Time) {
	if c.RDMA++; at == c.previous {
		c.SameTime++
	}
}

const (
	// otherClock is how far from all others a stamp must be to count from another epoch, such as the host's boot.
	otherClock = 10 * 365 * 24 * time.Hour
	// backwards is how far time must run back to be worth a note.
	backwards = time.Millisecond
)

func (c *census) addTime(now evidence.Stamp) {
	isLatest := now.Time > c.Last && now.Time.Sub(c.Last) < otherClock // even if the frame before is years ahead
	if now.Time != 0 && !isLatest && now.Time.Add(backwards) < c.previous {
		c.Backwards.Add(now.Frame)
	}
	switch c.Frames, c.previous = c.Frames+1, now.Time; {
	case now.Time == 0:
	case c.First == 0:
		c.First, c.Last = now.Time, now.Time
	case now.Time.Sub(c.Last).Abs() >= otherClock:
		c.OtherClock.Add(now.Frame)
	default:
		c.First, c.Last = min(c.First, now.Time), max(c.Last, now.Time)
	}
}

func (c *census) tunnel(p *decode.Packet) {
	c.Tunnels |= 1 << p.Tunnel
	if !p.HasMirrorSeq {
		return
	}
	last, known := c.mirrors[p.MirrorID]
	if step := int32(p.MirrorSeq - last); known && step > 1 {
		c.MirrorGaps += uint64(step - 1)
	}
	if known || len(c.mirrors) < maxMirrors {
		c.mirrors[p.MirrorID] = p.MirrorSeq
	}
}

func (c *census) other(p *decode.Packet, frame uint64) {
	k := otherKey{p.Kind, p.Protocol, p.EtherType, p.LinkType, false}
	switch p.Kind {
	case decode.Malformed:
		c.Malformed.Add(frame)
	case decode.TooShort:
		c.TooShort.Add(frame)
	case decode.MACControl:
		if k.variant = header.MACControl(p.Payload()).IsPFC(); k.variant {
			c.PFC++
		} else {
			c.Pause++
		}
	case decode.TCP:
		countTCPMarks(&c.TCPMarks, p)
	case decode.UDP:
		k.variant = p.DstPort == decode.SFlowPort
		c.tryPort(p)
	}
	name, known := c.names[k]
	if !known {
		if name = "other"; len(c.names) < maxOthers {
			name = p.Name()
			c.names[k] = name
		}
	}
	c.Others[name]++
}

func countTCPMarks(m *evidence.TCPMarks, p *decode.Packet) {
	m.Segments++
	if p.Class.ECN() == header.CE {
		m.CE++
	}
	if p.TCPFlags&decode.SYN != 0 { // there the two flags only offer ECN
		return
	}
	if p.TCPFlags&decode.ECE != 0 {
		m.ECE++
	}
	if p.TCPFlags&decode.CWR != 0 {
		m.CWR++
	}
}

// tryPort checks whether a UDP datagram ends in a right ICRC, which only RoCEv2 does.
func (c *census) tryPort(p *decode.Packet) {
	if c.OtherPort != 0 || c.portTries >= maxPortTries || p.Cut || p.PayloadLen < header.BTHLen+header.ICRCLen {
		return
	}
	c.portTries++
	framing := header.RoCEv2IPv6
	if p.Src.IP().Is4() {
		framing = header.RoCEv2IPv4
	}
	end := int(p.PayloadAt) + int(p.PayloadLen) - header.ICRCLen
	sum, ok := new(header.ICRC).Sum(framing, p.Data[p.NetworkAt:end], int(p.PayloadAt-p.NetworkAt))
	if ok && sum == binary.LittleEndian.Uint32(p.Data[end:]) {
		c.OtherPort = p.DstPort
	}
}
