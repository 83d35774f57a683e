//go:build linux

// Command bench builds large captures, runs rocescope and its peers on them in turn, and prints the
// tables of docs/performance.md. Run it from the top of the checkout.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/rocescope/rocescope/decode/internal/synth"
)

var (
	dir      = flag.String("dir", "", "keep the inputs (5 GB) in this `directory` and reuse them")
	rounds   = flag.Int("rounds", 7, "runs of each command")
	before   = flag.String("before", "", "also time this other rocescope `binary`")
	noTshark = flag.Bool("no-tshark", false, "leave out tshark, which takes minutes")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if *dir == "" {
		temp, err := os.MkdirTemp("", "rocescope-bench")
		if err != nil {
			return err
		}
		defer os.RemoveAll(temp)
		*dir = temp
	}
	b := &bench{dir: *dir, binary: filepath.Join(*dir, "rocescope")}
	if out, err := exec.Command("go", "build", "-o", b.binary, "./cmd/rocescope").CombinedOutput(); err != nil {
		return fmt.Errorf("building rocescope: %w\n%s", err, out)
	}
	if b.outputs(); *onlyOutputs {
		return b.err
	}
	b.againstReaders()
	b.others()
	b.adversaries()
	return b.err
}

var (
	cut      = synth.Workload{Packets: 2_000_000, Connections: 1024, SnapLen: 128}
	whole    = synth.Workload{Packets: 500_000, Connections: 1024}
	bursts   = synth.Workload{Packets: cut.Packets, Connections: cut.Connections, SnapLen: cut.SnapLen, Long: true}
	many     = synth.Workload{Packets: cut.Packets, Connections: 100_000, SnapLen: cut.SnapLen}
	troubled = synth.Workload{Packets: cut.Packets, Connections: cut.Connections, SnapLen: cut.SnapLen, Troubled: true}
	sprayed  = synth.Workload{Packets: cut.Packets, Connections: cut.Connections, SnapLen: cut.SnapLen, Sprayed: true}
)

func (b *bench) analyze(path string) []string { return []string{b.binary, "analyze", path} }

func readOnly(path string) []string { return []string{"tcpdump", "-nr", path, "udp port 9"} }

func (b *bench) againstReaders() {
	long := cut
	long.Packets *= 10

	fmt.Println("| Input | `cat` | tcpdump, reading only | `analyze` | Ratio | Million packets/s | Memory |")
	fmt.Println("| --- | --- | --- | --- | --- | --- | --- |")
	for _, in := range []struct {
		title, file string
		load        synth.Workload
	}{
		{"2M cut to 128 bytes, pcap", "cut.pcap", cut},
		{"2M cut to 128 bytes, pcapng", "cut.pcapng", cut},
		{"2M cut, 64 to a message", "bursts.pcap", bursts},
		{"500k whole, pcap", "whole.pcap", whole},
		{"500k whole, pcapng", "whole.pcapng", whole},
		{"2M cut, 100,000 connections", "many.pcap", many},
		{"2M cut, with loss, reordering, CNPs and PFC", "troubled.pcap", troubled},
		{"2M cut, sprayed", "sprayed.pcap", sprayed},
		{"20M cut", "long.pcap", long},
	} {
		path := b.input(in.file, in.load.Records())
		commands := [][]string{{"cat", path}, readOnly(path), b.analyze(path)}
		if *before != "" {
			commands = append(commands, []string{*before, "analyze", path})
		}
		r := b.race(*rounds, commands...)
		fmt.Printf("| %s | %s | %s | %s | %s | %.1f | %s |\n", in.title, r[0], r[1], r[2], r[2].over(r[1]),
			float64(in.load.Packets)/1e6/r[2].median(), r[2].memory())
		if *before != "" {
			log.Printf("  over the other binary: %s; that took %s", r[2].over(r[3]), r[3].memory())
		}
	}
}

func (b *bench) others() {
	path := b.input("cut.pcap", cut.Records())
	packed := path + ".zst"
	b.race(1, []string{"zstd", "-qf", path, "-o", packed})
	fmt.Println("\n| On the first file | rocescope | Peer | Peer's time | Ratio |")
	fmt.Println("| --- | --- | --- | --- | --- |")
	row := func(title, peer string, rounds int, ours, theirs []string) {
		r := b.race(rounds, ours, theirs)
		fmt.Printf("| %s | %s | %s | %s | %s |\n", title, r[0], peer, r[1], r[0].over(r[1]))
	}
	row("`dump`", "`tcpdump -nr`", 3, []string{b.binary, "dump", path}, []string{"tcpdump", "-nr", path})
	row("`analyze`, zstd", "`zstd -t`", *rounds, b.analyze(packed), []string{"zstd", "-qt", packed})
	b.race(1, []string{"pzstd", "-qf", path, "-o", packed})
	row("`analyze`, pzstd", "`zstd -t`", *rounds, b.analyze(packed), []string{"zstd", "-qt", packed})
	onOneCore := func(path string) []string { return append([]string{"taskset", "-c", "0"}, b.analyze(path)...) }
	row("`analyze` on one core", "tcpdump, reading only", *rounds, onOneCore(path), readOnly(path))
	long := b.input("bursts.pcap", bursts.Records())
	row("The same, with 64 packets to a message", "tcpdump, reading only", *rounds, onOneCore(long), readOnly(long))
	incast := filepath.Join(b.dir, "incast.pcapng") // its senders interleave, so there are no bursts
	b.race(1, []string{b.binary, "simulate", "incast-dcqcn", "--duration", "600ms", "--force", "-w", incast})
	row("`analyze` of a simulated incast instead", "tcpdump, reading only", *rounds, b.analyze(incast), readOnly(incast))
	if !*noTshark {
		tshark := []string{"tshark", "-nr", path, "-T", "fields"}
		for _, field := range []string{"ip.src", "ip.dst", "infiniband.bth.opcode", "infiniband.bth.destqp", "infiniband.bth.psn"} {
			tshark = append(tshark, "-e", field)
		}
		row("`analyze`", "tshark, five fields", 1, b.analyze(path), tshark)
	}
}

func (b *bench) adversaries() {
	const packets = 1_000_000
	fmt.Println("\n| Hostile input | 100,000 packets | 1,000,000 packets | Memory |")
	fmt.Println("| --- | --- | --- | --- |")
	for _, name := range slices.Sorted(maps.Keys(synth.Adversaries)) {
		short, long := b.input(name+" short.pcap", synth.Adversary(name, packets/10)), b.input(name+".pcap", synth.Adversary(name, packets))
		r := b.race(3, b.analyze(short), b.analyze(long))
		fmt.Printf("| %s | %s | %s | %s |\n", name, r[0], r[1], r[1].memory())
	}
}
