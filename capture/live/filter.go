package live

import (
	"encoding/binary"
	"slices"

	"github.com/rocescope/rocescope/capture/encap"
)

// Filter chooses frames by their headers. It takes a frame in a tunnel or a drop report if it would take
// the same frame outside it, and also one whose headers are cut too short to tell.
type Filter struct {
	// RDMA takes RoCEv1 and RoCEv2 (CNPs too), Ultra Ethernet, Pause and PFC, LLDP, sFlow and
	// mirror-on-drop reports. It implies Reachability.
	RDMA bool
	// Reachability takes ARP, neighbour discovery, and ICMP errors about RoCE.
	Reachability bool
	// UDPPorts are ports that carry RoCEv2 beside 4791, up to MaxPortRanges.
	UDPPorts []uint16
	// TCPPorts takes TCP from or to these ports, and ICMP errors about it, up to MaxPortRanges.
	TCPPorts []PortRange
	// RoCESnapLen, if not 0, has the kernel keep at most this much of a RoCE frame.
	RoCESnapLen int
}

// PortRange is the ports from First to Last, both included.
type PortRange struct{ First, Last uint16 }

// Has reports whether port is in r.
func (r PortRange) Has(port uint16) bool { return r.First <= port && port <= r.Last }

// MaxPortRanges is the limit of each of a Filter's lists.
const MaxPortRanges = 16

const (
	protoHopByHop    = 0
	protoICMP        = 1
	protoTCP         = 6
	protoUDP         = 17
	protoRouting     = 43
	protoICMPv6      = 58
	protoDestination = 60

	portRoCE = 4791

	ethernetHeader = 14
	ipv4Header     = 20
	ipv6Header     = 40
	udpHeader      = 8
	icmpHeader     = 8
	fragmentOffset = 0x1fff

	// maxLayers bounds the tags, tunnels and quotations around a packet. It is above the decoder's limits.
	maxLayers = 64
)

// The ICMP types of errors, and of neighbour discovery from router solicitation to redirect.
var (
	icmpErrors   = []uint32{3, 5, 11, 12}
	icmpv6Errors = []uint32{1, 2, 3, 4}
	discovery    = []uint32{133, 134, 135, 136, 137}
)

// Match reports whether f takes an Ethernet frame.
func (f *Filter) Match(frame []byte) bool { return f == nil || f.match(frame) }

func (f *Filter) match(frame []byte) bool {
	return f.RDMA && isBareRoCE(frame) || f.judge(frame) != unwanted
}

// isBareRoCE spares the walk for most frames: RoCEv2 over IPv4, with no options or tunnel and at most one tag.
func isBareRoCE(frame []byte) bool {
	const typeLen, versionAndLength = 2, 0x45
	type headers [typeLen + ipv4Header + udpHeader]byte
	if len(frame) < ethernetHeader+tagLen+ipv4Header+udpHeader {
		return false
	}
	be, h := binary.BigEndian, (*headers)(frame[macAddresses:])
	if be.Uint16(h[:]) == encap.VLAN {
		h = (*headers)(frame[macAddresses+tagLen:])
	}
	ip := h[typeLen:]
	return be.Uint16(h[:]) == encap.IPv4 && ip[0] == versionAndLength && be.Uint16(ip[6:])&fragmentOffset == 0 && ip[9] == protoUDP &&
		be.Uint16(ip[ipv4Header+2:]) == portRoCE
}

type verdict uint8

const (
	unwanted verdict = iota
	wanted
	tooShort
)

func wantedIf(ok bool) verdict {
	if ok {
		return wanted
	}
	return unwanted
}

// walk is a way through a frame's headers. rest starts with a header of the kind that etherType says.
type walk struct {
	*Filter
	etherType uint16
	rest      []byte
	quoted    bool // by an ICMP error
}

func (f *Filter) judge(frame []byte) verdict {
	w := walk{Filter: f, etherType: encap.Ethernet, rest: frame}
	for range maxLayers {
		if v, decided := w.step(); decided {
			return v
		}
	}
	return unwanted
}

// step gives a verdict, or moves on to the next header.
func (w *walk) step() (v verdict, decided bool) {
	switch w.etherType {
	case encap.Ethernet:
		return w.skipTo(ethernetHeader)
	case encap.IPv4, encap.IPv6:
		return w.ip()
	case encap.RoCEv1, encap.MACControl, encap.LLDP:
		return wantedIf(w.RDMA), true
	case encap.ARP:
		return wantedIf(w.RDMA || w.Reachability), true
	case encap.MPLS:
		return w.enter(encap.InMPLS(w.rest), w.rest)
	}
	if n := encap.TagLen(w.etherType, w.rest); n > 0 {
		return w.skipTo(n)
	}
	return unwanted, true
}

// skipTo passes a header of n bytes that ends with an EtherType.
func (w *walk) skipTo(n int) (verdict, bool) {
	if len(w.rest) < n {
		return tooShort, true
	}
	w.etherType, w.rest = binary.BigEndian.Uint16(w.rest[n-2:]), w.rest[n:]
	return unwanted, w.etherType == encap.Ethernet // which only a tunnel may announce
}

func (w *walk) enter(in encap.Inner, header []byte) (verdict, bool) {
	if in.At > len(header) {
		return tooShort, true
	}
	w.etherType, w.rest = in.EtherType, header[in.At:]
	return unwanted, in.EtherType == 0
}

func (w *walk) ip() (verdict, bool) {
	b := w.rest
	if len(b) < ipv4Header {
		return tooShort, true
	}
	if w.etherType == encap.IPv4 {
		if binary.BigEndian.Uint16(b[6:])&fragmentOffset != 0 {
			return unwanted, true
		}
		return w.transport(b[9], skip(b, int(b[0]&0xf)*4))
	}
	proto, b := b[6], skip(b, ipv6Header)
	for (proto == protoHopByHop || proto == protoRouting || proto == protoDestination) && len(b) >= 2 {
		proto, b = b[0], skip(b, 8+int(b[1])*8)
	}
	return w.transport(proto, b)
}

func (w *walk) transport(proto byte, b []byte) (verdict, bool) {
	if len(b) < udpHeader {
		return tooShort, true
	}
	switch from, to := binary.BigEndian.Uint16(b), binary.BigEndian.Uint16(b[2:]); {
	case proto == protoUDP:
		return w.udp(to, b[udpHeader:])
	case proto == protoTCP:
		return wantedIf(slices.ContainsFunc(w.TCPPorts, func(p PortRange) bool { return p.Has(from) || p.Has(to) })), true
	case proto == protoICMP && slices.Contains(icmpErrors, uint32(b[0])):
		w.quoted = true
		return w.enter(encap.Inner{At: icmpHeader, EtherType: encap.IPv4}, b)
	case proto == protoICMPv6 && slices.Contains(icmpv6Errors, uint32(b[0])):
		w.quoted = true
		return w.enter(encap.Inner{At: icmpHeader, EtherType: encap.IPv6}, b)
	case proto == protoICMPv6 && slices.Contains(discovery, uint32(b[0])):
		return wantedIf(w.RDMA || w.Reachability), true
	}
	return w.enter(encap.InIP(proto, b), b)
}

func (w *walk) udp(port uint16, payload []byte) (verdict, bool) {
	if port == portRoCE || slices.Contains(w.UDPPorts, port) {
		return wantedIf(w.RDMA || w.Reachability && w.quoted), true
	}
	if in := encap.InUDP(port, payload); in.Tunnel != encap.None {
		return w.enter(in, payload)
	}
	if !w.RDMA || w.quoted {
		return unwanted, true
	}
	if encap.IsDropReport(payload) {
		return w.enter(encap.Inner{EtherType: encap.Ethernet}, encap.DropReport(payload).Frame())
	}
	return wantedIf(port == encap.PortUltraEthernet || port == encap.PortSFlow), true
}

func skip(b []byte, n int) []byte { return b[min(n, len(b)):] }
