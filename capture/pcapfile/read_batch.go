package pcapfile

import (
	"cmp"
	"encoding/binary"

	"github.com/rocescope/rocescope/capture"
)

// NextBatch reads into b's own buffer, so that the frames are in the cache of the core that decodes them.
func (r *reader) NextBatch(b *capture.Batch) error {
	if r.in.ahead != nil {
		return capture.CopyBatch(r, b)
	}
	room := b.Room()
	r.in.moveTo(b.Buffer, cmp.Or(r.batchBytes, capture.BatchBytes))
	from := r.in.offset()
	// Only the first record may make the window move on, which overwrites what it has shown.
	err := r.Next(&room[0])
	if b.Buffer = r.in.buf; err != nil {
		return err
	}
	n := 1
	for {
		if r.ng == nil {
			n += r.classicInWindow(room[n:])
		} else {
			n += r.packetBlocksInWindow(room[n:])
		}
		if n == len(room) || !r.recordIsInWindow() {
			break
		}
		if err = r.Next(&room[n]); err != nil {
			break
		}
		n++
	}
	// The next call copies what this one has read and had no room for, so short frames are read in smaller pieces.
	const least, margin = 32 << 10, capture.BatchRecords / 32
	b.Records, r.batchBytes = room[:n], int(min(max((r.in.offset()-from)/int64(n)*(capture.BatchRecords-margin), least), capture.BatchBytes))
	return err
}

// recordIsInWindow reports whether the next thing is a frame that can be read without moving the window.
func (r *reader) recordIsInWindow() bool {
	b := r.in.buffered()
	switch {
	case len(b) < minBlock:
		return false
	case r.ng != nil:
		return r.order.uint32(b) == blockPacket && int64(r.order.uint32(b[4:])) <= int64(len(b))
	}
	captured := int64(r.order.uint32(b[8:]))
	return captured > 0 && int64(r.classic.recordHeader)+captured <= int64(min(len(b), maxRecord))
}

// classicInWindow reads the records that the window holds whole, as long as they are of the usual
// little-endian kind, and returns their number. It is nextClassic without a call for each.
func (r *reader) classicInWindow(room []capture.Record) int {
	const header = 16
	c, b := &r.classic, r.in.buffered()
	if r.order || c.recordHeader != header {
		return 0
	}
	n, at := 0, 0
	for ; n < len(room) && at+header < len(b); n++ {
		seconds, fraction, captured, wire := order(false).four((*[header]byte)(b[at : at+header]))
		end := at + header + int(captured)
		if end <= at+header || end > len(b) || captured > maxRecord {
			break
		}
		c.fill(&room[n], b[at+header:end:end], seconds, fraction, wire)
		at = end
	}
	r.in.skip(at)
	r.frames += uint64(n)
	return n
}

// packetBlocksInWindow does the same for little-endian packet blocks that have no option but their flags.
func (r *reader) packetBlocksInWindow(room []capture.Record) int {
	if r.order {
		return 0
	}
	n, b := 0, r.in.buffered()
	for ; n < len(room); n++ {
		length := r.ng.readUsualPacket(&room[n], b)
		if length == 0 {
			break
		}
		b = b[length:]
	}
	r.in.skip(len(r.in.buffered()) - len(b))
	r.frames += uint64(n)
	return n
}

// readUsualPacket fills rec and returns the block's length if b starts with such a block, and returns 0 otherwise.
func (s *ngState) readUsualPacket(rec *capture.Record, b []byte) int {
	const header, flagsLen, trailer = 28, 12, 4
	if len(b) < header {
		return 0
	}
	le, h := binary.LittleEndian, (*[header]byte)(b)
	length, id, captured := uint64(le.Uint32(h[4:])), le.Uint32(h[8:]), uint64(le.Uint32(h[20:]))
	optionsLen := length - header - (captured+3)&^3 - trailer
	if le.Uint32(h[:]) != blockPacket || optionsLen != 0 && optionsLen != flagsLen || length > uint64(min(len(b), maxRecord)) || id >= uint32(len(s.section)) {
		return 0
	}
	end := (*[flagsLen + trailer]byte)(b[length-flagsLen-trailer : length])
	if le.Uint32(end[flagsLen:]) != uint32(length) || optionsLen != 0 && !holdsOnlyFlags(end[:flagsLen]) {
		return 0
	}
	i := &s.section[id]
	if i.fill(rec, i.time(le.Uint32(h[12:]), le.Uint32(h[16:])), b[header:header+captured], le.Uint32(h[24:])); optionsLen != 0 {
		setFlags(rec, le.Uint32(end[4:]))
	}
	return int(length)
}
