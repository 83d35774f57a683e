package header

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// Framing says which headers come before the BTH.
type Framing uint8

// The framings, with the header at which the ICRC's input starts.
const (
	RoCEv2IPv4 Framing = iota + 1 // the IPv4 header
	RoCEv2IPv6                    // the IPv6 header
	RoCEv1                        // the GRH
	InfiniBand                    // the LRH, or the GRH if there is one
)

// String returns "RoCEv2", "RoCEv1" or "InfiniBand".
func (f Framing) String() string {
	return [...]string{"", "RoCEv2", "RoCEv2", "RoCEv1", "InfiniBand"}[f]
}

// The lengths of the InfiniBand routing headers and of the ICRC.
const (
	LRHLen  = 8
	GRHLen  = 40
	ICRCLen = 4
)

// ICRC computes invariant CRCs without allocating. The zero value is ready for use by one goroutine.
type ICRC struct{ scratch [128]byte }

// Sum returns the ICRC of packet, which runs from the header named at f through the pad bytes and has
// its BTH at bthOffset. It reports false if packet is too short, or has over 72 bytes before the BTH.
func (c *ICRC) Sum(f Framing, packet []byte, bthOffset int) (sum uint32, ok bool) {
	headers := bthOffset + BTHLen
	if bthOffset < [...]int{0, 28, 48, GRHLen, LRHLen}[f] || bthOffset > 72 || len(packet) < headers {
		return 0, false
	}
	// hash/crc32 is fast only on whole 16-byte blocks, at least four at a time. The ICRC's eight
	// leading 0xff bytes, on a register of ones, equal four of them on a register of zeros, and that
	// ignores leading zeros: so the masked headers are copied behind enough zeros to fill blocks.
	rest := (len(packet) - headers) &^ 15
	if rest < 64 && len(packet)+4 <= len(c.scratch) {
		rest = 0
	}
	copied := len(packet) - rest
	block := c.scratch[:max(64, (copied+4+15)&^15)]
	start := len(block) - copied
	clear(block[:start])
	h := block[start:]
	copy(h, packet)

	h[bthOffset+4] = 0xff
	switch {
	case f == InfiniBand && bthOffset == LRHLen:
		// There is no prefix, so the register of ones folds into the first four bytes.
		h[0] |= 0xf0
		be.PutUint32(h, ^be.Uint32(h))
	case f == RoCEv2IPv4:
		be.PutUint32(block[start-4:], 0xffffffff)
		h[1], h[8], h[10], h[11] = 0xff, 0xff, 0xff, 0xff
	default:
		be.PutUint32(block[start-4:], 0xffffffff)
		be.PutUint32(h, be.Uint32(h)|0x0fffffff)
		h[7] = 0xff
	}
	if f == RoCEv2IPv4 || f == RoCEv2IPv6 {
		h[bthOffset-2], h[bthOffset-1] = 0xff, 0xff
	}
	sum = crc32.Update(0xffffffff, crc32.IEEETable, block)
	if rest > 0 {
		sum = crc32.Update(sum, crc32.IEEETable, packet[copied:])
	}
	return sum, true
}

// ACKLen is the length of an ACK's IPv4 packet without options.
const ACKLen = 48

// ACKs checks the ICRCs of many ACKs at once. They are whole in the shortest capture, and one CRC for each costs several times as much.
// The zero value is ready. It is for this module only.
type ACKs struct{ masked []byte }

// Add takes an ACK from its IPv4 header on.
func (a *ACKs) Add(packet *[ACKLen]byte) {
	// A right packet with its ICRC inverted takes the register from zero back to zero, so the next can follow directly.
	const afterPrefix = 0xdebb20e3 // the register after the eight bytes of 0xff
	a.masked = slices.Grow(a.masked, ACKLen)[:len(a.masked)+ACKLen]
	m, le := (*[ACKLen]byte)(a.masked[len(a.masked)-ACKLen:]), binary.LittleEndian
	le.PutUint64(m[0:], (le.Uint64(packet[0:])|0xff00)^afterPrefix) // TOS
	le.PutUint64(m[8:], le.Uint64(packet[8:])|0xffff00ff)           // TTL, checksum
	le.PutUint64(m[16:], le.Uint64(packet[16:]))
	le.PutUint64(m[24:], le.Uint64(packet[24:])|0xffff0000) // UDP's checksum
	le.PutUint64(m[32:], le.Uint64(packet[32:])|0xff)       // FECN, BECN
	le.PutUint64(m[40:], le.Uint64(packet[40:])^0xffffffff<<32)
}

// AllRight reports whether those added since the last call have right ICRCs. Several wrong ones pass as seldom as one damaged packet does.
func (a *ACKs) AllRight() bool {
	sum := crc32.Update(0xffffffff, crc32.IEEETable, a.masked)
	a.masked = a.masked[:0]
	return sum == 0xffffffff
}

// AppendICRC appends sum to b as it goes on the wire, which unlike every other field is little-endian.
func AppendICRC(b []byte, sum uint32) []byte { return binary.LittleEndian.AppendUint32(b, sum) }
