package decode

import (
	"math"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/capture/encap"
	"github.com/rocescope/rocescope/decode/header"
)

// Decoder decodes frames without allocating. The zero value is ready for use by one goroutine.
type Decoder struct {
	// UDPPorts are destination ports that carry RoCEv2 beside 4791.
	UDPPorts []uint16

	icrc     header.ICRC
	acks     header.ACKs
	depth    int  // tunnels entered in this frame
	inMirror bool // the tunnel just decoded is a mirror's, or holds one
	cutEnd   int  // where the last RDMA packet that was cut should have ended
}

const (
	ethernetLen = 14
	sllLen      = 16
	sll2Len     = 20
)

// Decode fills p from rec. It never fails: what went wrong is in p.Kind. p refers to rec.Data.
func (d *Decoder) Decode(rec *capture.Record, p *Packet) {
	data := rec.Data
	if rec.FCSLen != 0 {
		data = data[:max(0, min(len(data), rec.WireLen-int(rec.FCSLen)))]
	}
	*p = Packet{}
	p.Time, p.Data, p.LinkType, p.LinkAt = rec.Time, data, rec.Interface.LinkType, -1
	p.WireLen = onWire(rec.WireLen - ethernetLen)
	d.depth = 0
	if rec.NotPacket {
		return
	}
	switch p.LinkType {
	case capture.LinkEthernet:
		if !d.plainRoCE(p) {
			d.ethernet(p, 0)
		}
	case capture.LinkSLL:
		if p.has(sllLen) {
			d.etherType(p, be.Uint16(data[14:]), sllLen)
		}
	case capture.LinkSLL2:
		if p.has(sll2Len) {
			p.IfIndex = be.Uint32(data[4:])
			d.etherType(p, be.Uint16(data), sll2Len)
		}
	case capture.LinkRaw, capture.LinkIPv4, capture.LinkIPv6, 12, 14: // the last two are raw IP on the BSDs
		d.rawIP(p, 0)
	case capture.LinkNull, capture.LinkLoop:
		d.rawIP(p, 4)
	case capture.LinkIPoIB:
		if p.has(44) {
			d.etherType(p, be.Uint16(data[40:]), 44)
		}
	case capture.LinkERF:
		d.erf(p)
	case capture.LinkInfiniBand:
		d.infiniBand(p, 0)
	}
	if p.Cut && p.Kind == RDMA && d.cutEnd > rec.WireLen {
		p.Shortened = !p.Trimmed && p.Protocol == protocolUDP && p.couldBeTrimmed(d.cutEnd, rec.WireLen)
	}
}

// has reports whether the first n bytes were captured, and marks p if not.
func (p *Packet) has(n int) bool {
	if len(p.Data) < n {
		p.Kind, p.Cut = TooShort, true
		return false
	}
	return true
}

// onWire returns the link time, in bytes, of an Ethernet frame with that much after its addresses and type.
func onWire(payload int) uint32 {
	const minPayload, fcs, preambleAndGap = 46, 4, 20
	return uint32(ethernetLen + max(payload, minPayload) + fcs + preambleAndGap)
}

func (d *Decoder) ethernet(p *Packet, at int) {
	p.LinkAt = int32(at)
	if p.has(at + ethernetLen) {
		d.etherType(p, be.Uint16(p.Data[at+12:]), at+ethernetLen)
	}
}

// etherType decodes what starts at offset at and has the type given.
func (d *Decoder) etherType(p *Packet, etherType uint16, at int) {
	for range encap.MaxTags {
		p.EtherType = etherType
		switch etherType {
		case encap.IPv4:
			d.ipv4(p, at)
		case encap.IPv6:
			d.ipv6(p, at)
		case header.EtherTypeRoCEv1:
			d.rocev1(p, at)
		case header.EtherTypeMACControl:
			p.macControl(at)
		case encap.ARP:
			p.rest(ARP, at)
		case encap.LLDP:
			p.rest(LLDP, at)
		case encap.MPLS:
			in := encap.InMPLS(p.Data[at:])
			d.tunnel(p, &in, at, math.MaxInt)
		default:
			n := encap.TagLen(etherType, p.Data[at:])
			if n == 0 || !p.has(at+n) {
				return
			}
			if encap.IsVLAN(etherType) {
				p.vlan(at)
			}
			etherType, at = be.Uint16(p.Data[at+n-2:]), at+n
			continue
		}
		return
	}
	p.Kind = Malformed
}

func (p *Packet) vlan(at int) {
	if !p.Tagged {
		p.Tagged, p.Priority = true, p.Data[at]>>5
	}
	p.VLAN = be.Uint16(p.Data[at:]) & 0xfff
}

// rest makes everything from at on the payload.
func (p *Packet) rest(kind Kind, at int) {
	p.Kind, p.PayloadAt, p.PayloadLen = kind, int32(at), uint32(len(p.Data)-at)
}

func (p *Packet) macControl(at int) {
	if !p.has(at + header.PauseLen) {
		return
	}
	switch be.Uint16(p.Data[at:]) {
	case header.OpcodePause:
		p.rest(MACControl, at)
	case header.OpcodePFC:
		if p.has(at + header.PFCLen) {
			p.rest(MACControl, at)
		}
	}
}

func (d *Decoder) rawIP(p *Packet, at int) {
	if !p.has(at + 1) {
		return
	}
	switch p.Data[at] >> 4 {
	case 4:
		d.etherType(p, encap.IPv4, at)
	case 6:
		d.etherType(p, encap.IPv6, at)
	}
}

// erf decodes an Endace record, which ibdump puts inside each pcap record.
func (d *Decoder) erf(p *Packet) {
	const headerLen, extensionLen = 16, 8
	if !p.has(headerLen) {
		return
	}
	p.IfIndex = uint32(p.Data[9] & 3)
	at := headerLen
	for more := p.Data[8]&0x80 != 0; more; at += extensionLen {
		if !p.has(at + extensionLen) {
			return
		}
		more = p.Data[at]&0x80 != 0
	}
	switch p.Data[8] & 0x7f {
	case 2, 11, 16, 20: // Ethernet, behind two pad bytes
		d.ethernet(p, at+2)
	case 21:
		d.infiniBand(p, at)
	case 22, 23:
		d.rawIP(p, at)
	}
}
