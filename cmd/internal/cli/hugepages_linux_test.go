package cli

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
)

// advisedHeap returns how many bytes of this process have MADV_HUGEPAGE, and how many of those are resident.
func advisedHeap(t *testing.T) (size, resident int) {
	maps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Skip(err)
	}
	for _, m := range regexp.MustCompile(`(?s)\nSize: +(\d+).*?\nRss: +(\d+).*?\nVmFlags:([^\n]*)`).FindAllSubmatch(maps, -1) {
		if regexp.MustCompile(`\bhg\b`).Match(m[3]) {
			sizeKiB, _ := strconv.Atoi(string(m[1]))
			residentKiB, _ := strconv.Atoi(string(m[2]))
			size, resident = size+sizeKiB<<10, resident+residentKiB<<10
		}
	}
	return size, resident
}

func TestOnlyLargeInputGetsHugePages(t *testing.T) {
	if !hasHugePagesOnRequest() {
		t.Skip("transparent huge pages are not in madvise mode")
	}
	for name, c := range map[string]struct {
		size        int64
		env         string
		isDirectory bool
		want        bool
	}{
		"small":      {size: largeInput - 1},
		"large":      {size: largeInput, want: true},
		"directory":  {size: largeInput, isDirectory: true, want: true},
		"refused":    {size: largeInput, env: "GODEBUG=disablethp=0,disablethp=1"},
		"allowed":    {size: largeInput, env: "GODEBUG=disablethp=1,disablethp=0", want: true},
		"own_memory": {size: largeInput, env: "GOMEMLIMIT=1GiB"},
	} {
		t.Run(name, func(t *testing.T) {
			const inChild = "ROCESCOPE_TEST_FRESH_HEAP=1" // advice lasts as long as the process
			if os.Getenv("ROCESCOPE_TEST_FRESH_HEAP") == "" {
				child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
				child.Env = append(os.Environ(), "GODEBUG=", "GOMEMLIMIT=", inChild, c.env)
				if out, err := child.CombinedOutput(); err != nil {
					t.Errorf("%v\n%s", err, out)
				}
				return
			}
			path := zeros(t, c.size)
			if c.isDirectory {
				path = filepath.Dir(path)
			}
			Run([]string{"rocescope", "analyze", path}, nil, io.Discard, io.Discard)
			if size, resident := advisedHeap(t); size >= hugeHeap != c.want || resident > hugeHeap/4 {
				t.Errorf("%d bytes are advised, and %d of them resident", size, resident)
			}
		})
	}
}
