package decode

import (
	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/capture/encap"
	"github.com/rocescope/rocescope/decode/header"
)

// Plain frames make up nearly all of a large capture: RC's WRITEs, ACKs and the middles of its SENDs, over IPv4 on Ethernet
// with at most one tag. They come in bursts to one queue pair, so what those share is decoded and looked up once.

// Burst is what consecutive plain frames to one queue pair have in common. It is for this module only.
type Burst struct {
	src, dst uint32
	DestQP   header.QPN
	tag      uint16
	Class    header.TrafficClass
	TTL      uint8
	AnyPath  bool
}

// Plain is the rest of what tracking needs of a plain frame. Its fields mean what they do in a Packet. It is for this module only.
type Plain struct {
	Time                capture.Time
	PSN                 header.PSN
	IPID, SrcPort       uint16
	PayloadLen, WireLen uint16
	Opcode              header.Opcode
	AckRequest          bool
	Cut                 bool // else its ICRC is good
	Place               Place
	extension           [16]byte
}

// Place is where a frame stands in a burst. It is for this module only.
type Place uint8

// The places.
const (
	NotPlain Place = iota // it is of another kind, or something is wrong with it: Decode must be used
	StartsBurst
	InBurst // if the frame before is plain
)

// plainOverheads holds, for each opcode of a Plain, the bytes of its IP packet that are not payload or pad. The rest have more than any packet.
var plainOverheads = func() (overheads [256]int32) {
	for op := range overheads {
		overheads[op] = 1 << 16
	}
	for _, operation := range []header.Operation{
		header.SendMiddle, header.WriteFirst, header.WriteMiddle, header.WriteLast, header.WriteLastImm, header.WriteOnly, header.WriteOnlyImm, header.Acknowledge,
	} {
		overheads[operation] = int32(ipv4Len + udpLen + header.BTHLen + header.Opcode(operation).ExtensionLen() + header.ICRCLen)
	}
	return overheads
}()

// Where the headers of a plain frame start, counted from its EtherType.
const (
	plainIPAt     = 2
	plainUDPAt    = plainIPAt + ipv4Len
	plainBTHAt    = plainUDPAt + udpLen
	plainAfterBTH = plainBTHAt + header.BTHLen
)

// plainHeaders runs from the EtherType through an AETH.
type plainHeaders [plainAfterBTH + 4]byte

// maxPlainPayload is above any path MTU, and keeps the lengths to 16 bits.
const maxPlainPayload = 1 << 15

const etherTypeAt, tagLen = 12, 4

// shortestPlain is the length of an ACK.
const shortestPlain = etherTypeAt + len(plainHeaders{}) + header.ICRCLen

// Mark is bytes 4 to 11 of a payload, read as big-endian. It is for this module only.
type Mark uint64

const markAt, markLen = 4, 8

// DecodePlains fills one of frames for each record. The start of a WRITE with the wanted Mark is not plain, since a Plain has no payload.
func (d *Decoder) DecodePlains(records []capture.Record, frames []Plain, wanted Mark) {
	frames = frames[:len(records)]
	var before *capture.Record
	for i := range records {
		rec, p := &records[i], &frames[i]
		if p.read(rec, before, wanted) && (p.Cut || d.checkICRC(rec.Data)) {
			before = rec
		} else {
			p.Place, before = NotPlain, nil
		}
	}
	if d.acks.AllRight() {
		return
	}
	for i := range frames { // Decode will tell which are wrong
		if frames[i].Place != NotPlain && frames[i].Opcode == ack {
			frames[i].Place = NotPlain
		}
	}
}

// checkICRC reports false if the ICRC of a whole plain frame is wrong. It leaves an ACK's to d.acks.
func (d *Decoder) checkICRC(frame []byte) bool {
	const bthAt = ipv4Len + udpLen
	packet := frame[ethernetLen+tagLenOf(frame):]
	length := int(be.Uint16(packet[2:4]))
	if length == header.ACKLen && header.Opcode(packet[bthAt]) == ack {
		d.acks.Add((*[header.ACKLen]byte)(packet))
		return true
	}
	sum, _ := d.icrc.Sum(header.RoCEv2IPv4, packet[:length-header.ICRCLen], bthAt)
	return sum == le.Uint32(packet[length-header.ICRCLen:])
}

const ack = header.Opcode(header.Acknowledge)

func tagLenOf(frame []byte) int {
	if be.Uint16(frame[etherTypeAt:]) == encap.VLAN {
		return tagLen
	}
	return 0
}

// read reports whether rec is plain but for its ICRC. before is the record before, if that is plain.
// It calls nothing, so that its values stay in registers, and assigns one field at a time, for which the compiler makes shorter code.
func (p *Plain) read(rec, before *capture.Record, wanted Mark) bool {
	if len(rec.Data) < shortestPlain || rec.NotPacket || rec.FCSLen != 0 {
		return false
	}
	frame, tagged := (*[shortestPlain]byte)(rec.Data), tagLenOf(rec.Data)&tagLen
	h := (*plainHeaders)(frame[etherTypeAt+tagged:])
	if p.Place = StartsBurst; before != nil {
		// A burst shares its place of capture, its Ethernet addresses, and all that a Burst reads.
		const qpAt, qpAndAnyPath = plainBTHAt + 5, 0x40_ffffff
		earlier := (*[shortestPlain]byte)(before.Data)
		g := (*plainHeaders)(earlier[etherTypeAt+tagged:])
		if (le.Uint32(g[qpAt:])^le.Uint32(h[qpAt:]))&qpAndAnyPath == 0 && le.Uint64(g[plainIPAt+12:]) == le.Uint64(h[plainIPAt+12:]) &&
			le.Uint32(g[:]) == le.Uint32(h[:]) && le.Uint32(g[plainIPAt+6:]) == le.Uint32(h[plainIPAt+6:]) &&
			le.Uint64(earlier[:]) == le.Uint64(frame[:]) && le.Uint64(earlier[8:]) == le.Uint64(frame[8:]) &&
			rec.Interface == before.Interface && rec.Direction == before.Direction {
			p.Place = InBurst
		}
	}
	if p.Place == StartsBurst && (rec.Interface.LinkType != capture.LinkEthernet || !h.isUDP()) {
		return false
	}
	bth, total := header.BTH(h[plainBTHAt:]), int(be.Uint16(h[plainIPAt+2:]))
	if be.Uint32(h[plainUDPAt+2:]) != header.UDPPort<<16+uint32(total-ipv4Len) || bth[1]&0xf != 0 {
		return false
	}
	p.Time = rec.Time
	p.PSN = bth.PSN()
	p.IPID = be.Uint16(h[plainIPAt+4:])
	p.SrcPort = be.Uint16(h[plainUDPAt:])
	p.AckRequest = bth.AckRequest()
	p.Opcode = bth.Opcode()
	overhead := int(plainOverheads[p.Opcode])
	payloadLen, end := total-overhead-bth.PadCount(), ethernetLen+tagged+total
	headersEnd := ethernetLen - header.ICRCLen + tagged + overhead
	if uint(payloadLen) > maxPlainPayload || headersEnd > len(rec.Data) || end > rec.WireLen {
		return false
	}
	p.PayloadLen = uint16(payloadLen)
	p.WireLen = uint16(onWire(end - ethernetLen))
	p.Cut = end > len(rec.Data)
	if overhead < ipv4Len+udpLen+header.BTHLen+len(p.extension) {
		*(*[4]byte)(p.extension[:]) = [4]byte(h[plainAfterBTH:])
		return true
	}
	rethAt, at := etherTypeAt+tagged+plainAfterBTH, headersEnd+markAt
	p.extension = [len(p.extension)]byte(rec.Data[rethAt : rethAt+len(p.extension)])
	return at+markLen > len(rec.Data) || Mark(be.Uint64(rec.Data[at:at+markLen])) != wanted
}

// isUDP compares the fields that must have one value together, under a mask.
func (h *plainHeaders) isUDP() bool {
	const (
		versionMask, version   = 0xffff_ff00, encap.IPv4<<16 | 0x45<<8 // EtherType; version and header length; TOS
		protocolMask, protocol = 0x3fff_00ff, protocolUDP              // fragment; TTL; protocol
	)
	return be.Uint32(h[:])&versionMask == version && be.Uint32(h[plainIPAt+6:])&protocolMask == protocol
}

// PlainHosts returns the addresses of a plain frame.
func PlainHosts(frame []byte) (src, dst Address) {
	both := be.Uint64((*[shortestPlain]byte)(frame)[ethernetLen+tagLenOf(frame)&tagLen+12:])
	return Address{0, ipv4Prefix | both>>32}, Address{0, ipv4Prefix | both&0xffffffff}
}

// Read fills b from a frame that starts a burst.
func (b *Burst) Read(frame []byte) {
	start := (*[shortestPlain]byte)(frame)
	h := (*plainHeaders)(start[etherTypeAt:])
	if b.tag = 0; be.Uint16(h[:]) == encap.VLAN {
		b.tag, h = be.Uint16(h[2:]), (*plainHeaders)(start[etherTypeAt+tagLen:])
	}
	bth := header.BTH(h[plainBTHAt:])
	b.src, b.dst, b.DestQP = be.Uint32(h[plainIPAt+12:]), be.Uint32(h[plainIPAt+16:]), bth.DestQP()
	b.Class, b.TTL, b.AnyPath = header.TrafficClass(h[plainIPAt+1]), h[plainIPAt+8], bth.AnyPath()
}

// Expand fills those fields of full that a Burst has, as Decode would have. full must be zero, or have been filled only by
// this and Plain.Expand. Of its Data there are only the Ethernet addresses.
func (b *Burst) Expand(addresses []byte, full *Packet) {
	full.Data, full.PayloadAt, full.Src, full.Dst, full.DestQP = addresses, int32(len(addresses)), b.Src(), b.Dst(), b.DestQP
	full.Kind, full.Framing = RDMA, header.RoCEv2IPv4
	full.VLAN, full.Priority, full.Class, full.TTL, full.AnyPath = b.VLAN(), b.Priority(), b.Class, b.TTL, b.AnyPath
}

// Expand fills those fields of full that a Plain has.
func (p *Plain) Expand(full *Packet) {
	full.Time, full.PayloadLen, full.WireLen, full.IPID, full.SrcPort = p.Time, uint32(p.PayloadLen), uint32(p.WireLen), p.IPID, p.SrcPort
	full.Opcode, full.AckRequest, full.PSN = p.Opcode, p.AckRequest, p.PSN
	if full.Cut, full.ICRC = p.Cut, ICRCGood; p.Cut {
		full.ICRC = ICRCUnchecked
	}
	full.Syndrome, full.MSN, full.RemoteAddress, full.RKey, full.DMALen = 0, 0, 0, 0, 0
	switch ext := p.Opcode.Extensions(); {
	case ext&header.HasAETH != 0:
		full.Syndrome, full.MSN = p.AETH().Syndrome(), p.AETH().MSN()
	case ext&header.HasRETH != 0:
		full.RemoteAddress, full.RKey, full.DMALen = p.RETH().Address(), p.RETH().RKey(), p.RETH().Length()
	}
}

// Src returns the sender's address.
func (b *Burst) Src() Address { return Address{0, ipv4Prefix | uint64(b.src)} }

// Dst returns the receiver's address.
func (b *Burst) Dst() Address { return Address{0, ipv4Prefix | uint64(b.dst)} }

// VLAN returns the tag's VLAN, or 0.
func (b *Burst) VLAN() uint16 { return b.tag & 0xfff }

// Priority returns the tag's priority, or 0.
func (b *Burst) Priority() uint8 { return uint8(b.tag >> 13) }

// RETH is valid if the opcode has one.
func (p *Plain) RETH() header.RETH { return p.extension[:] }

// AETH is valid if the opcode has one.
func (p *Plain) AETH() header.AETH { return p.extension[:] }
