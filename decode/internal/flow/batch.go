package flow

import (
	"slices"

	"golang.org/x/sys/cpu"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/fabric"
	"github.com/rocescope/rocescope/decode/internal/keys"
	"github.com/rocescope/rocescope/decode/internal/storage"
)

// Batch is the frames of one capture.Batch, decoded and sorted by shard. Filling it needs nothing of the connections, so any goroutine
// can. What goes from one core to another is kept small, and each reader's part lies together. Call Reset first.
type Batch struct {
	first   uint64 // the number from which the frames' offsets count
	len     uint16 // of frames
	entries uint16
	order   [capture.BatchRecords]uint8 // the shard of each entry
	plains  []decode.Plain              // one for each record
	shares  [ShardCount]share
	// addresses holds the Ethernet addresses of each burst, by its index. Only a path's first packet needs them.
	addresses [capture.BatchRecords][12]byte

	origin    fabric.Origin // the last of origins
	origins   []fabric.Origin
	packets   []decode.Packet // of the frames that are not plain
	bytes     []byte          // what will be read of their data
	exchanges []exchangeHint

	prefetchSink uint64 // keeps the compiler from dropping the reads in Warm
}

// share is one tracker's frames, and what it made of them.
type share struct {
	entries []entry

	outcomes []outcome    // in order of frames
	notes    []event.Note // of the first frame of each outcome, if they are kept
	_        cpu.CacheLinePad
}

// entry is a burst, or one frame that is not plain.
type entry struct {
	decode.Burst // unless it has a packet
	offset       uint16
	index        uint16 // of its first frame, among those of the batch
	len          uint16
	origin       uint16
	packet       uint16 // in packets, from 1
}

// outcome is what a tracker made of one frame, or of several of a burst alike.
type outcome struct {
	fabric.Sighting
	frames int
}

// Reset empties b, for frames from that number on.
func (b *Batch) Reset(first uint64) {
	b.first, b.len, b.entries, b.origin, b.origins = first, 0, 0, fabric.Origin{}, b.origins[:0]
	b.packets, b.bytes, b.exchanges = b.packets[:0], b.bytes[:0], b.exchanges[:0]
	for i := range b.shares {
		own := &b.shares[i]
		clear(own.entries) // takes their cache lines back from other cores all at once, and not one at each write
		own.entries, own.outcomes, own.notes = own.entries[:0], own.outcomes[:0], own.notes[:0]
	}
}

// First returns the number that Reset was given.
func (b *Batch) First() uint64 { return b.first }

// Len returns the number of frames.
func (b *Batch) Len() int { return int(b.len) }

// Bytes returns how much of the frames' data b holds.
func (b *Batch) Bytes() int { return len(b.bytes) }

// AddAll decodes and adds the records, whose first has the number that Reset was given.
func (b *Batch) AddAll(records []capture.Record, d *decode.Decoder, room *decode.Packet) {
	plains := slices.Grow(b.plains[:0], len(records))[:len(records)]
	clear(plains) // see Reset
	d.DecodePlains(records, plains, storage.WrittenMark)
	b.plains = plains
	for next := 0; next < len(records); {
		offset, rec := next, &records[next]
		if next++; plains[offset].Place == decode.NotPlain {
			if !rec.NotPacket {
				d.Decode(rec, room)
				b.Add(offset, rec, room)
			}
			continue
		}
		for next < len(plains) && plains[next].Place == decode.InBurst {
			next++
		}
		b.addresses[b.len%capture.BatchRecords] = [12]byte(rec.Data)
		b.newEntry(shardOf(decode.PlainHosts(rec.Data)), offset, next-offset, rec).Read(rec.Data)
	}
}

// Add adds a frame that was decoded from rec. Neither needs to outlast the call.
func (b *Batch) Add(offset int, rec *capture.Record, p *decode.Packet) {
	start := len(b.bytes)
	b.bytes, b.packets = append(b.bytes, p.Data[:min(neededOf(p), len(p.Data))]...), append(b.packets, *p)
	b.packets[len(b.packets)-1].Data = b.bytes[start:]
	shard := shardOfPacket(p)
	if kind := exchangeKindOf(p); kind != noExchange {
		b.exchanges = append(b.exchanges, exchangeHint{b.len, uint16(len(b.packets)), shard, kind})
	}
	b.newEntry(shard, offset, 1, rec).packet = uint16(len(b.packets))
}

// newEntry adds an entry for so many frames, of which rec is the first.
func (b *Batch) newEntry(shard uint8, offset, frames int, rec *capture.Record) *entry {
	own := &b.shares[shard%ShardCount]
	n := len(own.entries)
	if n == cap(own.entries) || rec.Interface != b.origin.Interface || rec.Direction != b.origin.Direction {
		return b.newEntrySlowly(shard, offset, frames, rec)
	}
	own.entries = own.entries[:n+1]
	e := &own.entries[n]
	e.offset, e.index, e.len, e.origin, e.packet = uint16(offset), b.len, uint16(frames), uint16(len(b.origins)-1), 0
	b.order[b.entries%capture.BatchRecords] = shard
	b.len, b.entries = b.len+e.len, b.entries+1
	return e
}

// newEntrySlowly is apart so that newEntry need not save its registers.
func (b *Batch) newEntrySlowly(shard uint8, offset, frames int, rec *capture.Record) *entry {
	own := &b.shares[shard]
	own.entries = slices.Grow(own.entries, 16)
	if from := (fabric.Origin{Interface: rec.Interface, Direction: rec.Direction}); from != b.origin {
		b.origin, b.origins = from, append(b.origins, from)
	}
	return b.newEntry(shard, offset, frames, rec)
}

// neededOf returns how much of p's data will be read. Of most packets that is only the link's addresses.
func neededOf(p *decode.Packet) int {
	const cookedHeader, longestControlMessage = 20, 320
	switch {
	case p.Kind == decode.TCP:
		return int(p.PayloadAt) + keys.MaxSegment
	case p.Kind != decode.RDMA, p.ICRC == decode.ICRCBad:
		return len(p.Data)
	case isUnusual(p):
		return int(p.PayloadAt) + max(unusualLen, storage.Needed(p))
	case p.DestQP.IsManagement(), isSend(p.Opcode) && p.PayloadLen <= longestControlMessage:
		return len(p.Data)
	case p.Opcode.Transport() == header.UD:
		return int(p.PayloadAt) + datagramPrefix
	}
	if n := storage.Needed(p); n > 0 {
		return int(p.PayloadAt) + n
	}
	return max(int(p.LinkAt), 0) + cookedHeader
}

func (b *Batch) expand(e *entry, room *decode.Packet) {
	e.Expand(b.addresses[e.index%capture.BatchRecords][:], room)
}

func (b *Batch) plainsOf(e *entry) []decode.Plain { return b.plains[e.offset:][:e.len] }
