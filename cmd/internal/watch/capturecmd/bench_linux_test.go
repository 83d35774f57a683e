package capturecmd_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/capture/pcapfile"
	"github.com/rocescope/rocescope/cmd/internal/watch/testlink"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/pcaps/testenv"
)

const benchFrames = 1 << 20

// A setting is a way to feed the workload.
type setting struct {
	snapLen, ringKiB int
	// backlog has the program stopped until the ring holds all frames. It then never waits, as on a link that keeps it busy.
	backlog bool
}

var paced = setting{ringKiB: 8 << 10}

// workload writes healthy traffic of 16 connections from 4 hosts: WRITEs of 1024 bytes, with an ACK for every seventh.
func (r *rig) workload() string {
	file, err := os.Create(r.path("workload.pcap"))
	r.must(err)
	w, link := pcapfile.NewWriter(file, pcapfile.WriterOptions{Classic: true}), &capture.Interface{LinkType: capture.LinkEthernet}
	for n := range benchFrames {
		burst, position := n/8, header.PSN(n%8)
		qp := header.QPN(burst % 16)
		c := testlink.Conn{Client: 2 + byte(qp%4), Server: 1, ClientQP: 0x100 + qp, ServerQP: 0x200 + qp}
		psn := header.PSN(qp)<<19 + header.PSN(burst/16*7) + position
		frame := c.Write(psn, 1024)
		if position == 7 {
			frame = c.Answer(psn-1, header.SyndromeACK)
		}
		r.must(w.Write(&capture.Record{Time: capture.Time(n), Data: frame, Interface: link}))
	}
	r.must(errors.Join(w.Flush(), file.Sync(), file.Close()))
	return file.Name()
}

// outcome is what one program made of the workload.
type outcome struct {
	sent, dropped, perSecond float64
	cpu                      time.Duration
	peakKiB                  float64
}

func (o outcome) cpuPerPacket() float64 { return float64(o.cpu) / (o.sent - o.dropped) }

func number(t testing.TB, text, pattern string) float64 {
	t.Helper()
	m := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if m == nil {
		t.Fatalf("no %q in:\n%s", pattern, text)
	}
	v, err := strconv.ParseFloat(strings.ReplaceAll(m[1], ",", ""), 64)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// cpuSoFar adds up the threads' running time.
func (p *process) cpuSoFar() (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Process.Pid))
	for _, path := range threads {
		if text, err := os.ReadFile(path); err == nil {
			total += time.Duration(number(p.t, string(text), `^(\d+)`))
		}
	}
	return total
}

// received returns the bytes that have arrived at rx0.
func (p *process) received() float64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/dev", p.Process.Pid))
	return number(p.t, string(text), `rx0: *(\d+)`)
}

// feed plays the workload at a capturing program, as fast as tcpreplay can. Its CPU time counts from the
// last look before the first frame until all are written: not start-up, tcpreplay's loading, or exit.
func (r *rig) feed(workload string, loops int, s setting, command, flags string) (o outcome) {
	argv := strings.Fields(fmt.Sprintf("%s -i rx0 -B %d -s %d %s", command, s.ringKiB, s.snapLen, flags))
	p := r.launch(nil, argv...).await("ing on rx0", 1)
	time.Sleep(200 * time.Millisecond)
	if s.backlog {
		p.freeze()
	}
	startUp, before := p.cpuSoFar(), p.received()
	replay := r.launch(nil, testenv.Tool(r.t, "tcpreplay"), "-i", "tx0", "--topspeed", "--preload-pcap", "--loop", strconv.Itoa(loops), workload)
	eventually(r.t, "tcpreplay sends", func() bool {
		cpu := p.cpuSoFar()
		if p.received() != before {
			return true
		}
		startUp = cpu
		return false
	})
	if <-replay.exited; s.backlog {
		p.signal(syscall.SIGCONT)
	}
	time.Sleep(1200 * time.Millisecond) // tcpdump waits a second for its last block
	o.cpu = p.cpuSoFar() - startUp
	o.peakKiB = number(r.t, p.status("VmHWM"), `(\d+)`)
	p.signal(syscall.SIGINT).ends(0)

	o.sent = number(r.t, replay.ends(0).stdout.String(), `Successful packets: +(\d+)`)
	o.perSecond = number(r.t, replay.stdout.String(), `([\d.]+) pps`)
	o.dropped = number(r.t, p.stderr.String(), `([\d,]+) (?:packets? )?dropped by (?:kernel|the capture)`)
	if captured := number(r.t, p.stderr.String(), `([\d,]+) (?:packets|frames) captured`); captured+o.dropped != o.sent {
		r.t.Errorf("%s: %v captured and %v dropped of %v", argv[0], captured, o.dropped, o.sent)
	}
	return o
}

// BenchmarkCapture runs tcpdump and rocescope in turns, with the same buffer and snap length, each writing its usual
// format. It logs the median of the rounds, and the range of their middle half.
func BenchmarkCapture(b *testing.B) {
	r := newRig(b)
	workload := r.workload()
	programs := []struct{ name, command, flags string }{
		{"tcpdump", testenv.Tool(b, "tcpdump"), "-w out -Z root udp port 4791"},
		{"capture --no-analysis", program + " capture", "-w out --no-analysis"},
		{"capture", program + " capture", "-w out"},
		{"capture --rings 2", program + " capture", "-w out --rings 2"},
		{"capture -w /dev/null", program + " capture", "-w " + os.DevNull},
	}
	for _, s := range []setting{{128, 1 << 20, true}, {128, paced.ringKiB, false}, paced} {
		b.Run(fmt.Sprintf("snap=%d,backlog=%t", s.snapLen, s.backlog), func(b *testing.B) {
			rounds := make([][]outcome, len(programs))
			for b.Loop() {
				for i, p := range programs {
					rounds[i] = append(rounds[i], r.feed(workload, 1, s, p.command, p.flags))
					r.must(os.RemoveAll(r.path("out")))
				}
			}
			b.ReportMetric(0, "ns/op")
			for i, p := range programs {
				var cost, ratio, dropped, offered []float64
				for n, o := range rounds[i] {
					cost, ratio = append(cost, o.cpuPerPacket()), append(ratio, o.cpuPerPacket()/rounds[0][n].cpuPerPacket())
					dropped, offered = append(dropped, 100*o.dropped/o.sent), append(offered, o.perSecond/1000)
				}
				b.Logf("%-22s CPU ns/packet %s; over tcpdump %s; %% dropped %s; thousands offered/s %s",
					p.name, spread(cost), spread(ratio), spread(dropped), spread(offered))
			}
		})
	}
}

func spread(values []float64) string {
	slices.Sort(values)
	quartile := func(n int) float64 { return values[(len(values)-1)*n/4] }
	return fmt.Sprintf("%.3g (%.3g to %.3g)", quartile(2), quartile(1), quartile(3))
}

// BenchmarkCaptureMemory shows the peak memory of a run, with analysis, and of one ten times as long.
func BenchmarkCaptureMemory(b *testing.B) {
	r := newRig(b)
	workload := r.workload()
	for _, loops := range []int{1, 10} {
		b.Run(fmt.Sprintf("packets=%dM", loops), func(b *testing.B) {
			for b.Loop() {
				o := r.feed(workload, loops, paced, program+" capture", "-w "+os.DevNull)
				b.ReportMetric(o.peakKiB/1024, "peak-MiB")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
