package decode

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"
)

var be, le = binary.BigEndian, binary.LittleEndian

// Address is one end of a packet: an IP address, a GID or an InfiniBand LID. An IPv4 address equals
// the GID that maps it. Unlike netip.Addr it holds no pointer, so tables of them cost the collector nothing.
type Address struct{ high, low uint64 }

const (
	ipv4Prefix = 0xffff << 32
	lidPrefix  = 0x4c4944 << 40 // inside ::/64, where no host has an address
)

// AddressOf returns the Address of an IP address or GID.
func AddressOf(ip netip.Addr) Address {
	b := ip.As16()
	return address16(b[:])
}

// LIDAddress returns the Address of an InfiniBand port.
func LIDAddress(lid uint16) Address { return Address{0, lidPrefix | uint64(lid)} }

func address4(b []byte) Address  { return Address{0, ipv4Prefix | uint64(be.Uint32(b))} }
func address16(b []byte) Address { return Address{be.Uint64(b), be.Uint64(b[8:])} }

// ParseAddress reads what String writes.
func ParseAddress(s string) (Address, error) {
	if number, ok := strings.CutPrefix(strings.ToLower(s), "lid:"); ok {
		if lid, err := strconv.ParseUint(number, 0, 16); err == nil {
			return LIDAddress(uint16(lid)), nil
		}
	} else if ip, err := netip.ParseAddr(s); err == nil {
		return AddressOf(ip), nil
	}
	return Address{}, fmt.Errorf("%q is not an address; write it like 192.0.2.1, 2001:db8::1 or lid:4", s)
}

// IP returns a as an IP address, which is not valid if a is a LID.
func (a Address) IP() netip.Addr {
	if a.isLID() {
		return netip.Addr{}
	}
	var b [16]byte
	be.PutUint64(b[:], a.high)
	be.PutUint64(b[8:], a.low)
	return netip.AddrFrom16(b).Unmap()
}

func (a Address) isLID() bool { return a.high == 0 && a.low&^0xffff == lidPrefix }

// Compare orders addresses.
func (a Address) Compare(b Address) int {
	return cmp.Or(cmp.Compare(a.high, b.high), cmp.Compare(a.low, b.low))
}

// Hash mixes a with a seed, cheaply, for hash tables.
func (a Address) Hash(seed uint64) uint64 {
	high, low := bits.Mul64(a.high^seed, a.low^bits.RotateLeft64(seed, 29)^0xa0761d6478bd642f)
	return high ^ low
}

// Fold returns 64 bits that differ for most addresses. They are not mixed.
func (a Address) Fold() uint64 { return a.high*31 + a.low }

// AppendTo appends a's text to b.
func (a Address) AppendTo(b []byte) []byte {
	if a.isLID() {
		return strconv.AppendUint(append(b, "lid:"...), a.low&0xffff, 10)
	}
	return a.IP().AppendTo(b)
}

// String returns text like "192.0.2.1", "2001:db8::1" or "lid:4".
func (a Address) String() string { return string(a.AppendTo(nil)) }

// MAC is an Ethernet address.
type MAC [6]byte

// String returns text like "02:00:00:00:00:01".
func (m MAC) String() string {
	return fmt.Sprintf("%02x:%02x:%02x:%02x:%02x:%02x", m[0], m[1], m[2], m[3], m[4], m[5])
}
