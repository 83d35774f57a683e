package pcapfile

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/rocescope/rocescope/capture"
)

const classicFileHeader = 24

type classicState struct {
	iface        *capture.Interface
	recordHeader int
	tick         capture.Time
	fcsLen       uint8
}

func isClassic(magic uint32) bool {
	return magic == magicMicros || magic == magicNanos || magic == magicModified
}

func (r *reader) startClassic() error {
	h := r.in.peek(classicFileHeader)
	if h == nil {
		return fmt.Errorf("it ends inside the pcap file header, %w", errHeaderCut)
	}
	r.order = order(!isClassic(binary.LittleEndian.Uint32(h)))
	c := classicState{recordHeader: 16, tick: 1000}
	switch r.order.uint32(h) {
	case magicNanos:
		c.tick = 1
	case magicModified:
		c.recordHeader = 24
	}
	link := r.order.uint32(h[20:])
	if link&(1<<26) != 0 {
		c.fcsLen = uint8(link>>28) * 2
	}
	c.iface = &capture.Interface{
		LinkType: capture.LinkType(link), SnapLen: r.order.uint32(h[16:]), Resolution: uint64(1e9 / c.tick),
		Point: r.firstPoint,
	}
	r.classic, r.interfaces = c, append(r.interfaces, c.iface)
	r.in.skip(classicFileHeader)
	return nil
}

// nextClassic never goes on after a call, so that its values stay in registers.
func (r *reader) nextClassic(rec *capture.Record) error {
	c, b := &r.classic, r.in.buffered()
	if len(b) < c.recordHeader {
		return r.readOn(rec, c.recordHeader, "a record header")
	}
	seconds, fraction, captured, wire := r.order.four((*[16]byte)(b))
	if captured == 0 || captured > maxRecord {
		switch {
		case isClassic(seconds) || isClassic(bits.ReverseBytes32(seconds)):
			return r.nextConcatenated(rec)
		case captured > 0:
			return r.damaged("a record claims %d bytes, and the limit is %d", captured, maxRecord)
		case wire == 0 && seconds == 0:
			return r.damaged("it goes on with zeros, as after a crash or a full disk")
		}
	}
	end := c.recordHeader + int(captured)
	if end > len(b) {
		return r.readOn(rec, end, "a frame")
	}
	r.in.skip(end)
	r.frames++
	c.fill(rec, b[c.recordHeader:end], seconds, fraction, wire)
	return nil
}

func (c *classicState) fill(rec *capture.Record, data []byte, seconds, fraction, wire uint32) {
	rec.Time, rec.WireLen = capture.Time(seconds)*1e9+capture.Time(fraction)*c.tick, max(int(wire), len(data))
	rec.Dropped, rec.Direction, rec.FCSLen, rec.NotPacket = 0, capture.DirectionUnknown, c.fcsLen, false
	rec.Data, rec.Interface, rec.Options = data, c.iface, nil
}

// readOn tries nextClassic again once the window holds n bytes.
func (r *reader) readOn(rec *capture.Record, n int, piece string) error {
	if r.in.fill(n) == nil {
		return r.ranOut(piece)
	}
	return r.nextClassic(rec)
}

// nextConcatenated goes on where `cat a.pcap b.pcap` put a second file header.
func (r *reader) nextConcatenated(rec *capture.Record) error {
	if len(r.interfaces) >= maxInterfaces {
		return r.refuse("it joins more than %d files; analyse them in parts", maxInterfaces)
	}
	if r.startClassic() != nil {
		return r.ranOut("a file header")
	}
	return r.nextClassic(rec)
}
