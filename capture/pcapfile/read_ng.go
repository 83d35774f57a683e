package pcapfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/rocescope/rocescope/capture"
)

// minBlock is a block's type and its two lengths.
const minBlock = 12

type ngState struct {
	section []ngInterface
	options []byte // storage for Record.Options
	kept    int    // bytes in Input.Blocks
}

type ngInterface struct {
	*capture.Interface
	tick   uint64 // nanoseconds in a tick, or 0 if that is no whole number
	offset capture.Time
	fcsLen uint8
}

// time converts a timestamp. One that lies beyond the year 2116 or so is clamped, so that
// differences cannot overflow.
func (i *ngInterface) time(high, low uint32) capture.Time {
	const latest = math.MaxInt64 / 2
	ticks := uint64(high)<<32 | uint64(low)
	over, ns := bits.Mul64(ticks, i.tick)
	if i.tick == 0 {
		if over, ns = bits.Mul64(ticks, 1e9); over < i.Resolution {
			ns, _ = bits.Div64(over, ns, i.Resolution)
			over = 0
		}
	}
	if over != 0 || ns > latest {
		return latest
	}
	return min(max(capture.Time(ns)+i.offset, 0), latest)
}

func (r *reader) startNG() error {
	r.ng = &ngState{}
	h := r.in.peek(28)
	switch {
	case h == nil:
		return fmt.Errorf("it ends inside the pcapng section header, %w", errHeaderCut)
	case !hasByteOrderMagic(h):
		return errors.New("it starts like pcapng but has no byte-order mark at byte 8; copy it again in binary mode")
	}
	return nil
}

func hasByteOrderMagic(block []byte) bool {
	return binary.LittleEndian.Uint32(block[8:]) == byteOrderMagic || binary.BigEndian.Uint32(block[8:]) == byteOrderMagic
}

func (r *reader) nextNG(rec *capture.Record) error {
	for {
		h := r.in.peek(minBlock)
		if h == nil {
			return r.ranOut("a block header")
		}
		kind := r.order.uint32(h)
		if kind == blockSection {
			if !hasByteOrderMagic(h) {
				return r.damaged("a section header has no byte-order mark")
			}
			r.order = binary.BigEndian.Uint32(h[8:]) == byteOrderMagic
		}
		length := r.order.uint32(h[4:])
		if length < minBlock || length > maxRecord || length%4 != 0 {
			return r.damaged("a block claims %d bytes, but must have a multiple of 4 from %d to %d", length, minBlock, maxRecord)
		}
		block := r.in.peek(int(length))
		if block == nil {
			return r.ranOut("a block")
		}
		if trailer := r.order.uint32(block[length-4:]); trailer != length {
			return r.damaged("a block's two lengths differ (%d and %d)", length, trailer)
		}
		body := block[8 : length-4]

		var err error
		isFrame := true
		switch kind {
		case blockPacket, blockOldPacket:
			err = r.packetBlock(kind, body, rec)
		case blockSimplePacket:
			err = r.simpleBlock(body, rec)
		case blockCustom, blockCustomNoCopy, blockJournal:
			*rec = capture.Record{Data: block, WireLen: len(block), Interface: &noInterface, NotPacket: true}
		default:
			isFrame, err = false, r.describingBlock(kind, body)
		}
		if err != nil {
			return err
		}
		r.in.skip(len(block))
		if isFrame {
			r.frames++
			return nil
		}
	}
}

// noInterface stands in for the interface of a block that has none.
var noInterface = capture.Interface{LinkType: capture.LinkEthernet, Resolution: 1e9}

func (r *reader) packetBlock(kind uint32, body []byte, rec *capture.Record) error {
	const fixed = 20
	if len(body) < fixed {
		return r.damaged("a packet block is too short for its header")
	}
	id, dropped := r.order.uint32(body), uint64(0)
	if kind == blockOldPacket {
		id = uint32(r.order.uint16(body))
		if n := r.order.uint16(body[2:]); n != math.MaxUint16 {
			dropped = uint64(n)
		}
	}
	if id >= uint32(len(r.ng.section)) {
		return r.damaged("a packet names interface %d, which its section does not describe", id)
	}
	high, low, captured, wire := r.order.four((*[16]byte)(body[4:]))
	if captured > uint32(len(body)-fixed) {
		return r.damaged("a packet claims %d bytes in a block that holds %d", captured, len(body)-fixed)
	}
	i := &r.ng.section[id]
	i.fill(rec, i.time(high, low), body[fixed:fixed+captured], wire)
	rec.Dropped = dropped
	switch options := body[fixed+pad4(int(captured)):]; {
	case len(options) == 0:
	case !bool(r.order) && holdsOnlyFlags(options):
		setFlags(rec, binary.LittleEndian.Uint32(options[4:]))
	default:
		r.packetOptions(options, rec)
	}
	return nil
}

func (i *ngInterface) fill(rec *capture.Record, at capture.Time, data []byte, wire uint32) {
	rec.Time, rec.Data, rec.WireLen = at, data, max(int(wire), len(data))
	rec.Interface, rec.FCSLen = i.Interface, i.fcsLen
	rec.Dropped, rec.Options, rec.Direction, rec.NotPacket = 0, nil, capture.DirectionUnknown, false
}

// holdsOnlyFlags reports whether little-endian options are what most packets of a live capture have.
func holdsOnlyFlags(options []byte) bool {
	return len(options) == 12 && binary.LittleEndian.Uint32(options) == 4<<16|optPacketFlags && binary.LittleEndian.Uint32(options[8:]) == optEnd
}

func setFlags(rec *capture.Record, flags uint32) {
	rec.Direction = capture.Direction(flags & 3 % 3)
	if n := uint8(flags >> 5 & 0xf); n != 0 {
		rec.FCSLen = n
	}
}

func (r *reader) packetOptions(options []byte, rec *capture.Record) {
	kept := r.ng.options[:0]
	for code, value := range r.order.options(options) {
		switch {
		case code == optPacketFlags && len(value) == 4:
			setFlags(rec, r.order.uint32(value))
		case code == optPacketDropCount && len(value) == 8:
			rec.Dropped = r.order.uint64(value)
		default:
			kept = binary.LittleEndian.AppendUint32(kept, uint32(len(value))<<16|uint32(code))
			at := len(kept)
			kept = append(append(kept, value...), make([]byte, pad4(len(value))-len(value))...)
			if r.order {
				slices.Reverse(kept[at : at+leadingNumber(code, len(value))])
			}
		}
	}
	r.ng.options = kept
	if len(kept) > 0 {
		rec.Options = kept
	}
}

// leadingNumber returns the length of the integer with which a packet option's value starts.
func leadingNumber(code uint16, length int) int {
	switch code {
	case optPacketID, optPacketQueue:
		return length
	case 2988, 2989, 19372, 19373: // custom options, which start with an enterprise number
		return min(4, length)
	}
	return 0
}

func (r *reader) simpleBlock(body []byte, rec *capture.Record) error {
	if len(body) < 4 || len(r.ng.section) == 0 {
		return r.damaged("a simple packet block has no length or no interface")
	}
	iface, wire := &r.ng.section[0], r.order.uint32(body)
	captured := min(wire, uint32(len(body)-4))
	if iface.SnapLen != 0 {
		captured = min(captured, iface.SnapLen)
	}
	*rec = capture.Record{Data: body[4 : 4+captured], WireLen: int(wire), Interface: iface.Interface, FCSLen: iface.fcsLen}
	return nil
}

// options iterates over an option list, up to its end marker or the first option that overruns it.
func (big order) options(b []byte) func(yield func(code uint16, value []byte) bool) {
	return func(yield func(uint16, []byte) bool) {
		for len(b) >= 4 {
			code, n := big.uint16(b), int(big.uint16(b[2:]))
			if code == optEnd || 4+pad4(n) > len(b) || !yield(code, b[4:4+n]) {
				return
			}
			b = b[4+pad4(n):]
		}
	}
}
