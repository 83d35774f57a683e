package analyze_test

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/capture/pcapfile"
	"github.com/rocescope/rocescope/decode/analyze"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/synth"
)

func collect(records iter.Seq[*capture.Record]) *synth.Capture {
	c := &synth.Capture{}
	for rec := range records {
		c.Records = append(c.Records, *rec)
		c.Records[len(c.Records)-1].Data = slices.Clone(rec.Data)
	}
	return c
}

// InfiniBand's headers are so short that the tracker's copy of a long SEND ends four bytes into its payload.
func TestALongSendIsNoPerftestMessageOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	c, link := &synth.Capture{}, &capture.Interface{LinkType: capture.LinkInfiniBand}
	for psn, payload := range [][]byte{append([]byte("6.20"), make([]byte, 12)...), make([]byte, 1024)} {
		words := (header.LRHLen + header.BTHLen + len(payload) + header.ICRCLen) / 4
		lrh := []byte{0, 2, 0, 1, byte(words >> 8), byte(words), 0, 2}
		bth := []byte{0x04, 0, 0xff, 0xff, 0, 0, 0, 9, 0, 0, 0, byte(psn)}
		c.Records = append(c.Records, capture.Record{Time: 1, Data: slices.Concat(lrh, bth, payload), WireLen: 4*words + 2, Interface: link})
	}
	for _, threads := range []int{1, 2} {
		runtime.GOMAXPROCS(threads)
		var steps []event.Step
		err := analyze.New(analyze.Options{Describe: true}).EachHeader(c.Source(), func(_ *capture.Record, f *analyze.Frame) { steps = append(steps, f.Note.Steps...) })
		if err != nil || len(steps) != 1 || steps[0].Name != "version" {
			t.Errorf("%d threads: %+v, %v", threads, steps, err)
		}
	}
}

// The benchmarks mean nothing unless their input is understood.
func TestWorkloads(t *testing.T) {
	r := run(t, collect(synth.Workload{Packets: 50_000, Connections: 1024, SnapLen: 128}.Records()))
	if only(t, r); len(r.Connections) != 1024 || r.Totals.Messages != 10_000 {
		t.Errorf("%d connections: %+v", len(r.Connections), r.Totals)
	}
	r = run(t, collect(synth.Workload{Packets: 65 * 100, Connections: 16, SnapLen: 128, Long: true}.Records()))
	if only(t, r); r.Totals.Messages != 100 || r.Totals.PayloadBytes != 100<<16 {
		t.Errorf("%+v", r.Totals)
	}
	r = run(t, collect(synth.Workload{Packets: 50_000, Connections: 64, Troubled: true}.Records()))
	if the(t, r, finding.PacketLoss).Count != r.Totals.SequenceNAKs || r.Totals.CNPs == 0 || the(t, r, finding.Reordering).Count == 0 {
		t.Errorf("%+v", r.Totals)
	}
	for _, name := range slices.Sorted(maps.Keys(synth.Adversaries)) {
		r := runWith(t, collect(synth.Adversary(name, 20_000)), analyze.Options{MaxConnections: 3000})
		if r.Totals.RDMAPackets != 20_000 || len(r.Connections) > 3001 || slices.Contains(ids(r, finding.Info), finding.PacketLoss) {
			t.Errorf("%s: %d connections, %v, %+v", name, len(r.Connections), ids(r, finding.Info), r.Totals)
		}
	}
}

// So many connections are concluded, indexed and summed up in several parts.
func TestManyConnectionsAreListedInOrder(t *testing.T) {
	const connections = 10_000
	r := run(t, collect(synth.Workload{Packets: 10 * connections, Connections: connections, SnapLen: 128, Troubled: true}.Records()))
	var packets, before uint64
	for i, c := range r.Connections {
		if c.ID != i+1 || c.FirstFrame <= before {
			t.Fatalf("connection %d has the ID %d and starts at frame %d, after %d", i+1, c.ID, c.FirstFrame, before)
		}
		packets, before = packets+c.AToB.Packets+c.BToA.Packets, c.FirstFrame
	}
	if lost := the(t, r, finding.PacketLoss).Count; len(r.Connections) <= 4096 || packets != r.Totals.RDMAPackets || lost != r.Totals.SequenceNAKs {
		t.Errorf("%d connections have %d packets and lost %d: %+v", len(r.Connections), packets, lost, r.Totals)
	}
}

func TestNoAllocationPerPacket(t *testing.T) {
	const warm, measured = 60_000, 20_000
	c := collect(synth.Workload{Packets: warm + 2*measured, Connections: 16, SnapLen: 128}.Records())
	a, next := analyze.New(analyze.Options{}), 0
	add := func(n int) {
		for ; n > 0; n, next = n-1, next+1 {
			a.Add(&c.Records[next])
		}
	}
	add(warm)
	// A rate series grows by doubling, a few times in a capture's life.
	if n := testing.AllocsPerRun(1, func() { add(measured) }); n > 8 {
		t.Errorf("%d packets took %v allocations", measured, n)
	}
}

// singly yields batches of one record, as a file does that has another block after each frame.
type singly struct{ capture.Source }

func (s singly) NextBatch(b *capture.Batch) error {
	room := b.Room()
	err := s.Next(&room[0])
	if err == nil {
		b.Records = room[:1]
	}
	return err
}

func TestShortBatchesTakeLittleMemory(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	c := collect(synth.Workload{Packets: 15_000, Connections: 16, SnapLen: 128}.Records())
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	shown := 0
	err := analyze.New(analyze.Options{}).EachHeader(singly{c.Source()}, func(*capture.Record, *analyze.Frame) { shown++ })
	runtime.ReadMemStats(&after)
	if megabytes := (after.TotalAlloc - before.TotalAlloc) >> 20; err != nil || shown != len(c.Records) || megabytes > 64 {
		t.Errorf("%d frames took %d MiB, %v", shown, megabytes, err)
	}
}

func TestWildTimestamps(t *testing.T) {
	c := load(t, softRoCE(t, "write-tcp.client")).Map(func(i int, r capture.Record) []capture.Record {
		r.Time = r.Time.Add(time.Duration(i%3-1) * 30 * 365 * 24 * time.Hour)
		return []capture.Record{r}
	})
	r := run(t, c)
	the(t, r, finding.UnfitTimestamps)
	if only(t, r); r.Totals.Messages != 200 {
		t.Errorf("%+v", r.Totals)
	}
}

// FuzzTracker plays any order of packets on a few queue pairs.
func FuzzTracker(f *testing.F) {
	f.Add([]byte{0x0a, 0, 0, 0, 0x0a, 2, 0, 0, 0x11, 1, 0x60, 1, 0x0a, 1, 0, 0, 0x0c, 3, 9, 0, 0x0d, 3, 0, 1, 0x81, 0, 0, 1, 0x0a, 1, 0, 0x70})
	f.Fuzz(play)
}

// Coverage takes long to find packets that belong together, so these scripts are drawn to be near sense.
func TestRandomConversations(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	opcodes := []byte{0x0a, 0x0a, 0x04, 0x06, 0x07, 0x08, 0x0c, 0x0c, 0x0d, 0x0e, 0x0f, 0x10, 0x11, 0x11, 0x11, 0x11, 0x12, 0x13, 0x18, 0x81, 0x2a, 0x64}
	for range 50 * *seeds {
		var script []byte
		kinds, mask, psn := 1+random.IntN(len(opcodes)), byte(random.Uint32()), 0
		for range random.IntN(120) {
			op, syndrome := opcodes[(kinds*7+random.IntN(kinds))%len(opcodes)], []byte{0, 0, 0x60, 0x60, 0x21, 3, 0x62}[random.IntN(6+kinds%2)]
			how := byte(random.Uint32()) & mask
			if random.IntN(8) > 0 {
				if how &^= 1; header.Opcode(op).IsResponse() || op == 0x81 {
					how |= 1
				}
			}
			psn += random.IntN(7) - 2
			script = append(script, op, byte(psn-random.IntN(4)), syndrome, how)
		}
		play(t, script)
	}
}

// play reads a script in which four bytes make a packet.
func play(t *testing.T, script []byte) {
	w := newWire()
	for ; len(script) >= 4; script = script[4:] {
		op, how := header.Opcode(script[0]), script[3]
		p := synth.Packet{Src: w.client, Dst: w.server, Opcode: op, PSN: header.PSN(0).Add(int(int8(script[1])) << (how >> 3 & 1 * 17)),
			DestQP: header.QPN(2 + how>>1&1), Syndrome: header.Syndrome(script[2]), MSN: uint32(script[1] & 7), DMALen: uint32(script[2]) * 300,
			Class: header.TrafficClass(script[2] & 3), SrcPort: uint16(how & 4)}
		if how&1 != 0 {
			p.Src, p.Dst = p.Dst, p.Src
		}
		if op.HasPayload() {
			p.Payload = make([]byte, 256)
		}
		w.wait([...]time.Duration{0, 30 * time.Microsecond, time.Millisecond, 30 * time.Second}[how>>4&3])
		switch how >> 6 {
		case 1:
			w.frame(p.Append(nil)) // with no IP ID
		case 2:
			w.send(p)
			w.Records[len(w.Records)-1].Data[18]++
		case 3:
			w.frame(synth.PFC(synth.MAC(p.Src), script[1]&7, header.Quanta(script[2])<<8))
		default:
			w.send(p)
		}
	}
	for _, limit := range []int{0, 2} {
		a := analyze.New(analyze.Options{MaxConnections: limit, LinkSpeed: 10e9})
		for i := range w.Records {
			a.Add(&w.Records[i])
		}
		r := a.Report(w.Info)
		if s := r.Totals; s.RDMAPackets+s.PFCFrames != s.Frames || s.RetransmittedPackets > s.RDMAPackets || s.Messages > s.RDMAPackets {
			t.Fatalf("%+v", s)
		}
		for _, f := range r.Findings {
			if f.Summary == "" || f.Advice == "" || len(f.Frames) > 0 && f.Frames[len(f.Frames)-1] > r.Totals.Frames {
				t.Fatalf("%+v", f)
			}
		}
	}
}

// FuzzFabric gives any bytes to the readers of LLDP and sFlow.
func FuzzFabric(f *testing.F) {
	w := newWire()
	w.qp(2, 3, 0).write(0)
	f.Add(sflowDatagram(1, 100, w.Records[0].Data)[42:])
	f.Add(lldp([]byte{0x0b, 8, 8}, []byte{0x0c, 0, 0x63, 0x12, 0xb7})[14:])
	f.Fuzz(func(t *testing.T, payload []byte) {
		w := newWire()
		w.frame(append(lldp()[:14], payload...))
		w.frame(synth.UDP(w.client, w.server, 6343, payload))
		a := analyze.New(analyze.Options{})
		a.Add(&w.Records[0])
		a.Add(&w.Records[1])
		if r := a.Report(w.Info); r.Totals.RDMAPackets != 0 || len(r.Connections) != 0 {
			t.Errorf("samples were counted as packets: %+v", r.Totals)
		}
	})
}

func ExampleRun() {
	src, err := pcapfile.Open("../../pcaps/rnr.client.pcap")
	if err != nil {
		panic(err)
	}
	defer src.Close()
	r, err := analyze.Run(src, analyze.Options{})
	if err != nil {
		panic(err)
	}
	for _, f := range r.Findings {
		fmt.Println(f.ID, f.Count, f.Fault)
	}
	// Output: receiver-not-ready 131 application
}
