package analyze_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/analyze"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/synth"
	"github.com/rocescope/rocescope/decode/report"
	"github.com/rocescope/rocescope/traffic/scenario"
)

// checkPrediction holds the ways that predict headers, and that share the work among threads, to Add, which does neither.
func checkPrediction(t *testing.T, label string, c *synth.Capture, threads int) {
	t.Helper()
	checkPredictionWith(t, label, c, threads, analyze.Options{})
}

func checkPredictionWith(t *testing.T, label string, c *synth.Capture, threads int, options analyze.Options) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
	general, predicting, sharing := analyze.New(options), analyze.New(options), analyze.New(options)
	frames, packets := make([]analyze.Frame, len(c.Records)), 0
	for i := range c.Records {
		if frames[i] = *general.Add(&c.Records[i]); frames[i].Note.Command != nil {
			frames[i].Note.Command = new(*frames[i].Note.Command)
		}
		if !c.Records[i].NotPacket {
			packets++
		}
	}
	var firstWrong string
	live, events := analyze.New(options), make([]event.Set, len(c.Records))
	for from, size := 0, 1; from < len(c.Records); from, size = from+size, size*3%capture.BatchRecords {
		to := min(from+size, len(c.Records))
		live.AddBatch(c.Records[from:to], events[from:to])
	}
	for i, got := range events {
		if want := frames[i].Note.Events; firstWrong == "" && got != want && (got != 0 || want != event.Ack) {
			firstWrong = fmt.Sprintf("AddBatch gives frame %d the events %b, want %b", i+1, got, want)
		}
	}
	if firstWrong == "" && asJSON(t, live.Report(c.Info)) != asJSON(t, general.Report(c.Info)) {
		firstWrong = "AddBatch leads to another report"
	}
	var shown uint64
	err := predicting.EachHeader(c.Source(), func(rec *capture.Record, f *analyze.Frame) {
		want, from := &frames[f.Number-1], &c.Records[f.Number-1]
		if firstWrong == "" && (!reflect.DeepEqual(f.Note, want.Note) || headersOf(&f.Packet) != headersOf(&want.Packet) ||
			f.Number <= shown || rec.WireLen != from.WireLen || rec.Interface != from.Interface) {
			firstWrong = fmt.Sprintf("after frame %d came %+v, want %+v", shown, *f, *want)
		}
		shown, packets = f.Number, packets-1
	})
	if packets != 0 {
		t.Errorf("%s, on %d threads: EachHeader left out %d frames", label, threads, packets)
	}
	if err := sharing.AddAll(c.Source()); err != nil || asJSON(t, sharing.Report(c.Info)) != asJSON(t, general.Report(c.Info)) {
		t.Errorf("%s, on %d threads: AddAll leads to another report, %v", label, threads, err)
	}
	for i := range frames {
		if f := frames[i].Note.Flow; sharing.ConnectionOf(f) != general.ConnectionOf(f) {
			t.Fatalf("%s, on %d threads: AddAll gives flow %d another number", label, threads, f)
		}
	}
	if got, want := asJSON(t, predicting.Report(c.Info)), asJSON(t, general.Report(c.Info)); err != nil || firstWrong != "" || got != want {
		t.Errorf("%s, on %d threads: %v %s\ngot  %.2000s\nwant %.2000s", label, threads, err, firstWrong, got, want)
	}
}

// headers are the fields of a Packet that every way of adding it keeps.
type headers struct {
	time              capture.Time
	src, dst          decode.Address
	kind              decode.Kind
	opcode            header.Opcode
	qp                header.QPN
	psn               header.PSN
	syndrome          header.Syndrome
	class             header.TrafficClass
	payload, wire     uint32
	id, port, vlan    uint16
	address           uint64
	cut, ackRequested bool
}

func headersOf(p *decode.Packet) headers {
	return headers{
		p.Time, p.Src, p.Dst, p.Kind, p.Opcode, p.DestQP, p.PSN, p.Syndrome, p.Class, p.PayloadLen, p.WireLen,
		p.IPID, p.SrcPort, p.VLAN, p.RemoteAddress, p.Cut, p.AckRequest,
	}
}

// disturb changes one byte of the headers in a few frames, and tags some captures.
func disturb(c *synth.Capture, random *rand.Rand) *synth.Capture {
	tagged := random.IntN(2) == 0
	return c.Map(func(_ int, r capture.Record) []capture.Record {
		if tagged {
			r.Data, r.WireLen = synth.Tunnels["VLAN"](r.Data, 0), r.WireLen+4
		}
		if random.IntN(100) == 0 {
			r.Data[random.IntN(min(len(r.Data), 74))] ^= 1 << random.IntN(8)
		}
		return []capture.Record{r}
	})
}

func TestPredictionChangesNothingOnRecordings(t *testing.T) {
	eachRecording(t, func(t *testing.T, _ recorded, c *synth.Capture, random *rand.Rand) {
		checkPrediction(t, "as recorded", c, 1)
		checkPrediction(t, "disturbed", disturb(c, random), 2)
		checkPrediction(t, "mirrored", mirror(c, 1, 0, func(*capture.Record) {}), 1)
	})
}

func TestPredictionChangesNothingOnAnyThreads(t *testing.T) {
	random := rand.New(rand.NewPCG(19, 19))
	threads := []int{1, 2, 7, 32}
	for seed, name := range []scenario.Name{
		scenario.Healthy, scenario.RandomLoss, scenario.SelectiveLoss, scenario.SprayClean, scenario.SprayLoss, scenario.SprayGoBackN,
		scenario.IncastDCQCN, scenario.IncastPFC, scenario.IncastLossy,
	} {
		config := recoveryRun(name, seed+1)
		config.IPID = pick(random, scenario.IDsPerHost, scenario.IDsZero)
		model, err := scenario.New(config)
		if err != nil {
			t.Fatal(err)
		}
		c, err := synth.Load(model)
		if err != nil {
			t.Fatal(err)
		}
		checkPrediction(t, string(name), c, threads[seed%len(threads)])
		checkPrediction(t, string(name)+", disturbed", disturb(c, random), threads[(seed+1)%len(threads)])
	}
	c := collect(synth.Workload{Packets: 20_000, Connections: 500, Troubled: true, SnapLen: 128}.Records())
	for _, n := range threads {
		checkPrediction(t, "many connections", c, n)
	}
}

// Packets that are out of order or marked have a short path too, and pauses and rates are followed a burst at a time.
func TestPredictionChangesNothingAmidTrouble(t *testing.T) {
	for label, w := range map[string]synth.Workload{
		"sprayed":  {Packets: 6000, Connections: 9, Sprayed: true, SnapLen: 128},
		"troubled": {Packets: 6000, Connections: 2, Troubled: true, SnapLen: 128},
		"slow":     {Packets: 9000, Connections: 300, Troubled: true, SnapLen: 128},
	} {
		c, random := collect(w.Records()), rand.New(rand.NewPCG(20, 20))
		checkPrediction(t, label, c, 2)
		checkPredictionWith(t, label+", at a stated speed", c, 1, analyze.Options{LinkSpeed: 1e8, Describe: true})
		checkPrediction(t, label+", disturbed", disturb(c, random), 2)
		checkPrediction(t, label+", mirrored", mirror(c, 1, 0, func(*capture.Record) {}), 1)
		var delay time.Duration
		checkPrediction(t, label+", with silences and drops", c.Map(func(_ int, r capture.Record) []capture.Record {
			if random.IntN(8) == 0 {
				delay += time.Duration(1) << random.IntN(22)
			}
			r.Time = r.Time.Add(delay)
			return slices.Repeat([]capture.Record{r}, min(1, random.IntN(30)))
		}), 2)
		checkPrediction(t, label+", one way", c.Map(func(_ int, r capture.Record) []capture.Record {
			const opcodeAt = 42
			if r.Data[opcodeAt] == byte(header.Acknowledge) {
				return nil
			}
			return []capture.Record{r}
		}), 1)
	}
}

// A host that waits for an ACK is not holding the others up, so the steps need the ACKs too.
func TestPredictionChangesNoSteps(t *testing.T) {
	model, err := scenario.New(scenario.Config{Scenario: scenario.AllToAll, Senders: 4, Seed: 1, SnapLen: 128})
	if err != nil {
		t.Fatal(err)
	}
	c, err := synth.Load(model)
	if err != nil {
		t.Fatal(err)
	}
	checkPrediction(t, "all-to-all", c, 2)
}

// The shards share limits, the fabric and perftest's exchange. Here every recording runs between its own hosts, all at once.
func TestShardsAgreeOnAnyThreads(t *testing.T) {
	captures := []*synth.Capture{collect(synth.Workload{Packets: 40_000, Connections: 700, Troubled: true, SnapLen: 128}.Records())}
	paths, _ := filepath.Glob("../../pcaps/*.pcap*")
	for n, path := range paths {
		// TCP keeps its addresses apart from RDMA's in every other recording, as on a management network.
		captures = append(captures, moveHosts(load(t, path), byte(n), n%2 == 0))
	}
	captures = append(captures, collect(synth.Adversary("a host for each packet", 3000)), collect(synth.Adversary("unanswered CM requests", 500)))
	c := interleave(captures, rand.New(rand.NewPCG(1, 32)))
	if r := run(t, c); !slices.ContainsFunc(r.Connections, func(c report.Connection) bool { return c.PairedBy == "perftest" }) {
		t.Fatal("no exchange was followed")
	}
	for _, threads := range []int{1, 2, 7, 32} {
		checkPrediction(t, "everything", c, threads)
		checkPredictionWith(t, "folding", c, threads, analyze.Options{MaxConnections: 1000, Describe: true})
	}
}

// moveHosts moves a capture's IPv4 hosts to a network of their own, or only those of its TCP. It cuts RDMA's ICRC off, which covers them.
func moveHosts(c *synth.Capture, network byte, onlyTCP bool) *synth.Capture {
	return c.Map(func(_ int, r capture.Record) []capture.Record {
		const protocolAt, srcAt, dstAt, protocolTCP = 23, 26, 30, 6
		if len(r.Data) > 54 && r.Data[12] == 8 && r.Data[13] == 0 && (!onlyTCP || r.Data[protocolAt] == protocolTCP) {
			r.Data[srcAt+1], r.Data[dstAt+1] = 100+network, 100+network
			if r.Data[protocolAt] != protocolTCP {
				r.Data = r.Data[:len(r.Data)-1]
			}
		}
		return []capture.Record{r}
	})
}

// interleave takes a few frames of each capture at a time, so that all end together. Each keeps its own clock.
func interleave(captures []*synth.Capture, random *rand.Rand) *synth.Capture {
	var turns []int
	for n, c := range captures {
		turns = append(turns, slices.Repeat([]int{n}, len(c.Records)/3+1)...)
	}
	random.Shuffle(len(turns), func(i, j int) { turns[i], turns[j] = turns[j], turns[i] })
	all, taken := &synth.Capture{}, make([]int, len(captures))
	for _, n := range turns {
		rest := captures[n].Records[taken[n]:]
		all.Records, taken[n] = append(all.Records, rest[:min(3, len(rest))]...), taken[n]+min(3, len(rest))
	}
	return all
}
