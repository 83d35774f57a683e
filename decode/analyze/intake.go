package analyze

import (
	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/internal/flow"
)

// intake counts the records, and knows which of them to analyse.
type intake struct {
	selection                Selection
	start                    capture.Time // of the first frame that has a time
	number, packets, dropped uint64
}

func (in *intake) count(rec *capture.Record) {
	if in.number++; !rec.NotPacket {
		in.packets, in.dropped = in.packets+1, in.dropped+rec.Dropped
	}
}

// admit counts the next records, and empties b for them.
func (in *intake) admit(b *flow.Batch, records []capture.Record) {
	b.Reset(in.number + 1)
	for i := range records {
		in.count(&records[i])
	}
}

// sort decodes the records that were admitted to b, and adds those that are selected. It changes nothing of in.
func (in *intake) sort(b *flow.Batch, records []capture.Record, d *decode.Decoder, room *decode.Packet) {
	if !in.selection.limitsPackets() {
		b.AddAll(records, d, room)
		return
	}
	for i := range records {
		if rec := &records[i]; !rec.NotPacket {
			if d.Decode(rec, room); in.selection.admits(room, in.start) {
				b.Add(i, rec, room)
			}
		}
	}
}
