package decode_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/synth"
)

const wanted = 0x01234567_89abcdef

// checkPlains holds DecodePlains to Decode, and returns the places of frames. Each is cut to snapLen.
func checkPlains(t *testing.T, snapLen int, frames ...[]byte) (places []decode.Place) {
	t.Helper()
	link, records := &capture.Interface{LinkType: capture.LinkEthernet}, make([]capture.Record, len(frames))
	for i, frame := range frames {
		records[i] = capture.Record{Time: capture.Time(1 + i), Data: slices.Clip(frame[:min(len(frame), snapLen)]), WireLen: len(frame), Interface: link}
	}
	var (
		d         decode.Decoder
		got, want decode.Packet
		plains    = make([]decode.Plain, len(frames))
	)
	d.DecodePlains(records, plains, wanted)
	for i, p := range plains {
		if places = append(places, p.Place); p.Place == decode.NotPlain {
			continue
		}
		if p.Place == decode.StartsBurst || places[i-1] == decode.NotPlain {
			var burst decode.Burst
			burst.Read(records[i].Data)
			burst.Expand(frames[i][:12], &got)
		}
		p.Expand(&got)
		d.Decode(&records[i], &want)
		if want.Opcode.Extensions()&header.HasRETH != 0 && len(want.Payload()) >= 12 && binary.BigEndian.Uint64(want.Payload()[4:]) == wanted {
			t.Errorf("frame %d is plain although its payload is wanted", i)
		}
		if src, dst := decode.PlainHosts(records[i].Data); src != want.Src || dst != want.Dst {
			t.Errorf("frame %d goes from %v to %v, want %v to %v", i, src, dst, want.Src, want.Dst)
		}
		// A burst leaves out where the headers are, and what is the same in all plain frames.
		want.Data, want.LinkAt, want.NetworkAt, want.TransportAt, want.PayloadAt = want.Data[:12], 0, 0, 0, 12
		want.LinkType, want.EtherType, want.Tagged, want.Protocol, want.DstPort = 0, 0, false, 0, 0
		if !reflect.DeepEqual(got, want) {
			t.Errorf("frame %d, %x:\ngot  %+v\nwant %+v", i, records[i].Data, got, want)
		}
	}
	return places
}

var plainOpcodes = []header.Opcode{0x01, 0x06, 0x07, 0x08, 0x09, 0x0a, 0x0b, 0x11}

func plainFrame(op header.Opcode, tagged bool) []byte {
	p := synth.Packet{Src: netip.MustParseAddr("192.0.2.1"), Dst: netip.MustParseAddr("192.0.2.2"), Class: 106, ID: uint16(op), SrcPort: 0xc001, Opcode: op, DestQP: 0x123, PSN: 0xfffff0 + header.PSN(op&0xf),
		Syndrome: header.SyndromeACK, MSN: 7, Address: 0x7f0000001000, RKey: 9, DMALen: 301}
	if op.HasPayload() {
		p.Payload = bytes.Repeat([]byte{byte(op)}, 301)
	}
	if tagged {
		return synth.Tunnels["VLAN"](p.Append(nil), 0)
	}
	return p.Append(nil)
}

func TestABurstIsDecodedAsItsFramesAre(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, tagged := range []bool{false, true} {
		var frames [][]byte
		for _, op := range plainOpcodes {
			frames = append(frames, plainFrame(op, tagged))
		}
		for _, snapLen := range []int{78, 128, 9000} {
			want := append([]decode.Place{decode.StartsBurst}, slices.Repeat([]decode.Place{decode.InBurst}, len(frames)-1)...)
			if places := checkPlains(t, snapLen, frames...); !slices.Equal(places, want) {
				t.Errorf("tagged %t, cut to %d: the places are %v, want one burst", tagged, snapLen, places)
			}
		}
		for range 20_000 {
			first, second := slices.Clone(frames[random.IntN(len(frames))]), slices.Clone(frames[random.IntN(len(frames))])
			changed := [][]byte{first, second}[random.IntN(2)]
			changed[random.IntN(min(len(changed), 80))] ^= 1 << random.IntN(8)
			checkPlains(t, []int{50 + random.IntN(40), 9000}[random.IntN(2)], first, second)
		}
	}
}

func TestAWantedPayloadIsLeftToDecode(t *testing.T) {
	for _, tagged := range []bool{false, true} {
		for _, op := range []header.Opcode{0x06, 0x0a, 0x0b} {
			frame := plainFrame(op, tagged)
			at := bytes.Index(frame, bytes.Repeat([]byte{byte(op)}, 301)) + 4
			binary.BigEndian.PutUint64(frame[at:], wanted)
			if checkPlains(t, at+7, frame)[0] != decode.StartsBurst || checkPlains(t, at+8, frame)[0] != decode.NotPlain {
				t.Errorf("%v, tagged %t: it must be plain exactly until the whole mark is captured", op, tagged)
			}
		}
	}
}

func TestNoWrongICRCHidesAmongOtherACKs(t *testing.T) {
	random, right := rand.New(rand.NewPCG(1, 2)), plainFrame(0x11, false)
	for range 2000 {
		// The same damage to several ACKs, or all, is what a rewriting switch does.
		wrong := slices.Clone(right)
		wrong[len(wrong)-1-random.IntN(12)] ^= 1 << random.IntN(8)
		frames := slices.Repeat([][]byte{right}, 1+random.IntN(40))
		for range 1 + random.IntN(2*len(frames)) {
			frames[random.IntN(len(frames))] = wrong
		}
		for i, place := range checkPlains(t, 128, frames...) {
			if place != decode.NotPlain && &frames[i][0] == &wrong[0] {
				t.Fatalf("ACK %d of %d passes: %x", i, len(frames), wrong)
			}
		}
	}
}

func FuzzDecodePlains(f *testing.F) {
	for i, op := range plainOpcodes {
		f.Add(uint16(64+i*64), plainFrame(0x06, i%2 == 0), plainFrame(op, i%2 == 0))
	}
	f.Fuzz(func(t *testing.T, snapLen uint16, first, second []byte) { checkPlains(t, int(snapLen), first, second) })
}
