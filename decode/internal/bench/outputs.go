//go:build linux

package main

import (
	"flag"
	"fmt"
	"path/filepath"
	"slices"
)

var onlyOutputs = flag.Bool("outputs", false, "time only --annotate and --format html")

// outputs times the outputs that need every frame against a plain analysis, and copying the file beside them.
func (b *bench) outputs() {
	out := filepath.Join(b.dir, "out")
	remove := []string{"rm", "-f", out}

	fmt.Println("\n| Input | `analyze` | Copying the file | `--annotate` | `--format html` |")
	fmt.Println("| --- | --- | --- | --- | --- |")
	row := func(title string, paths ...string) {
		analyze := func(flags ...string) []string { return slices.Concat([]string{b.binary, "analyze"}, paths, flags) }
		r := b.race(*rounds,
			analyze(), analyze("--format", "html"),
			append([]string{"sh", "-c", `for f; do dd bs=256K if="$f"; done > "$0"`, out}, paths...), remove,
			analyze("--annotate", out), remove)
		plain, html, copied, annotated := r[0], r[1], r[2], r[4]
		fmt.Printf("| %s | %s | %s | %s | %s |\n", title, plain, copied.over(plain), annotated.over(plain), html.over(plain))
	}
	row("2M cut", b.input("cut.pcap", cut.Records()))
	row("500k whole", b.input("whole.pcap", whole.Records()))
	row("100,000 connections", b.input("many.pcap", many.Records()))
	row("Loss, reordering, CNPs and PFC", b.input("troubled.pcap", troubled.Records()))
	row("Sprayed", b.input("sprayed.pcap", sprayed.Records()))
	row("Two capture points", b.simulatedAt("sender"), b.simulatedAt("receiver"))
}

// simulatedAt returns the capture of a healthy connection at one of its ends.
func (b *bench) simulatedAt(point string) string {
	path := filepath.Join(b.dir, point+".pcapng")
	b.race(1, []string{b.binary, "simulate", "healthy", "--senders", "1", "--duration", "500ms", "--capture-point", point, "--force", "-w", path})
	return path
}
