// Package human writes quantities and untrusted text for people, and reads quantities back.
//
// It is for this module only.
package human

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// appendScaled appends v to three digits in the largest unit, each a thousand times the last, that it fills.
func appendScaled(b []byte, v float64, units ...string) []byte {
	if v < 0 {
		b, v = append(b, '-'), -v
	}
	for len(units) > 1 && v >= 999.5 {
		v, units = v/1000, units[1:]
	}
	step := 100.0 // in hundredths
	if v < 9.995 {
		step = 1
	} else if v < 99.95 {
		step = 10
	}
	hundredths := uint64(min(math.Round(v*100/step)*step, 1<<63))
	b = strconv.AppendUint(b, hundredths/100, 10)
	if rest := byte(hundredths % 100); rest%10 != 0 {
		b = append(b, '.', '0'+rest/10, '0'+rest%10)
	} else if rest != 0 {
		b = append(b, '.', '0'+rest/10)
	}
	return append(append(b, ' '), units[0]...)
}

func scale(v float64, units ...string) string { return string(appendScaled(nil, v, units...)) }

// Duration writes d like "335 µs".
func Duration(d time.Duration) string { return string(AppendDuration(nil, d)) }

// AppendDuration appends what Duration writes.
func AppendDuration(b []byte, d time.Duration) []byte {
	if d >= 10*time.Minute {
		return append(b, d.Round(time.Second).String()...)
	}
	return appendScaled(b, float64(d), "ns", "µs", "ms", "s")
}

// Bytes writes n in decimal units, like "4.1 kB".
func Bytes(n uint64) string { return scale(float64(n), "B", "kB", "MB", "GB", "TB", "PB") }

// Rate writes bits per second like "92.6 Gb/s".
func Rate(bitsPerSecond float64) string {
	return scale(bitsPerSecond, "b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s")
}

// Count writes n with its noun, like "1 packet" or "1,024 packets".
func Count[N ~int | ~uint32 | ~uint64](n N, noun string) string {
	return string(AppendCount(nil, n, noun))
}

// AppendCount is Count that appends to b.
func AppendCount[N ~int | ~uint32 | ~uint64](b []byte, n N, noun string) []byte {
	if b = append(append(appendNumber(b, uint64(n)), ' '), noun...); n != 1 {
		b = append(b, 's')
	}
	return b
}

// Number writes n, which is not negative, with thousands separators.
func Number[N ~int | ~uint32 | ~uint64](n N) string { return string(appendNumber(nil, uint64(n))) }

func appendNumber(b []byte, n uint64) []byte {
	if n < 1000 {
		return strconv.AppendUint(b, n, 10)
	}
	return append(appendNumber(b, n/1000), ',', '0'+byte(n/100%10), '0'+byte(n/10%10), '0'+byte(n%10))
}

// ParseRate reads a bit rate such as "100G", "2.5 Gb/s" or "400Gbps".
func ParseRate(s string) (bitsPerSecond uint64, err error) {
	t := strings.ToLower(strings.TrimSpace(s))
	for _, unit := range []string{"bit/s", "b/sec", "b/s", "bps", "bit", "be", "b"} {
		if cut, ok := strings.CutSuffix(t, unit); ok {
			t = cut
			break
		}
	}
	v, ok := parseScaled(t, 1000)
	if !ok || v == 0 {
		return 0, fmt.Errorf("%q is not a rate; write it like 100G or 2.5Gb/s", s)
	}
	return v, nil
}

// ParseBytes reads a size such as "4096", "64K" or "2GiB". K, M, G and T are powers of 1024.
func ParseBytes(s string) (uint64, error) {
	t := strings.ToLower(strings.TrimSpace(s))
	v, ok := parseScaled(strings.TrimSuffix(strings.TrimSuffix(t, "b"), "i"), 1024)
	if !ok {
		return 0, fmt.Errorf("%q is not a size; write it like 4096, 64K or 2G", s)
	}
	return v, nil
}

func parseScaled(s string, step float64) (uint64, bool) {
	factor := 1.0
	if s != "" {
		if i := strings.IndexByte("kmgt", s[len(s)-1]); i >= 0 {
			factor, s = math.Pow(step, float64(i+1)), s[:len(s)-1]
		}
	}
	v, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	v *= factor
	return uint64(math.Round(v)), err == nil && v >= 0 && v < 1<<62
}
