// Package points surveys the files of a job before they are analysed: which of them are one capture
// point, which host each point is at, how their clocks relate, and in which order each path passes them.
package points

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/capture/pcapfile"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/internal/clock"
	"github.com/rocescope/rocescope/decode/internal/parallel"
)

const (
	// maxFiles is a day of one host's files rotated every few seconds, or a thousand hosts with a few each.
	maxFiles = 1 << 14
	// maxWorkers bounds the files that are read at once, and so the memory.
	maxWorkers = 8
)

// Layout is the outcome of a survey. It does not depend on the order in which the files were named.
type Layout struct {
	Points []*Point
	Unused []Unused

	routes map[Path][]int
	links  map[filePair]*Link
}

// Unused is a file that could not be read as a capture.
type Unused struct {
	File
	Err error
	// JustOpened says that it is empty and the newest, as the last file of a rotated set may well be.
	JustOpened bool
}

// File is one input.
type File struct {
	Path, Name string
	Frames     uint64
}

// Point is one place of capture.
type Point struct {
	Name      string
	Files     []File // by their first frames
	Host      string // the stored name of the host that has Addresses
	Addresses []decode.Address
	Clock     clock.Clock
	HasRDMA   bool
	// FramesBefore counts those of the points before it.
	FramesBefore uint64
	// First and Last are its frames, and Start the first frame of any point with its reference, on its own clock.
	First, Last, Start capture.Time

	interleaved bool // its files overlap in time
	keptBytes   int
	views       map[Path]*view
}

// Survey reads each of the files once. It fails if one is missing, or if none can be read.
func Survey(in pcapfile.Inputs, udpPorts []uint16) (*Layout, error) {
	if len(in.Paths) > maxFiles {
		return nil, fmt.Errorf("%d files are over the limit of %d; name fewer, or join those of one host with `mergecap`", len(in.Paths), maxFiles)
	}
	var all []*sketch
	for _, path := range slices.Compact(slices.Sorted(slices.Values(in.Paths))) {
		all = append(all, newSketch(File{Path: path, Name: in.Name(path)}, len(in.Paths)))
	}
	slices.SortStableFunc(all, func(a, b *sketch) int { return cmp.Compare(a.Name, b.Name) })
	errs := make([]error, len(all))
	InParallel(len(all), func(i int) {
		errs[i] = all[i].read(func() (capture.Source, error) { return Open(in, all[i].Path) }, udpPorts)
	})
	l := &Layout{}
	var files []*sketch
	for i, s := range all {
		if _, err := os.Stat(s.Path); errs[i] != nil && errors.Is(err, fs.ErrNotExist) {
			return nil, errs[i]
		} else if errs[i] == nil {
			files = append(files, s)
		} else {
			l.Unused = append(l.Unused, Unused{s.File, errs[i], in.JustOpened(s.Path, errs[i])})
		}
	}
	if len(files) == 0 {
		return nil, errs[0]
	}
	l.arrange(files)
	return l, nil
}

// Open opens some of in's files.
func Open(in pcapfile.Inputs, paths ...string) (capture.Source, error) {
	return pcapfile.Inputs{Paths: paths, Names: in.Names, OneOfMany: true}.Open()
}

// InParallel calls do with each number below n, on several cores.
func InParallel(n int, do func(int)) { parallel.Each(n, maxWorkers, do) }

func (l *Layout) arrange(files []*sketch) {
	overlaps, pointOf := findOverlaps(files), make([]int, len(files))
	var frames uint64
	for n, group := range groupFiles(files, overlaps) {
		var members []*sketch
		for _, i := range group {
			members, pointOf[i] = append(members, files[i]), n
		}
		l.Points = append(l.Points, newPoint(members))
		l.Points[n].FramesBefore = frames
		for _, f := range members {
			frames += f.Frames
		}
	}
	l.align(overlaps, pointOf)
	l.route()
	for i := range l.Points {
		l.site(i)
	}
	l.name()
	l.findStarts()
}

func newPoint(files []*sketch) *Point {
	p := &Point{views: map[Path]*view{}}
	slices.SortStableFunc(files, func(a, b *sketch) int { return cmp.Compare(a.first, b.first) })
	for _, f := range files {
		p.Files, p.Host, p.HasRDMA = append(p.Files, f.File), cmp.Or(p.Host, f.host), p.HasRDMA || f.rdma > 0
		p.interleaved, p.keptBytes = p.interleaved || f.first < p.Last, leastKept(p.keptBytes, f.keptBytes)
		p.First, p.Last = cmp.Or(p.First, f.first), max(p.Last, f.last)
		for _, v := range f.views {
			sum := p.views[v.Path]
			if sum == nil {
				sum = &view{Path: v.Path}
				p.views[v.Path] = sum
			}
			sum.packets, sum.ttl = sum.packets+v.packets, max(sum.ttl, v.ttl)
			sum.first, sum.last = cmp.Or(sum.first, v.first), max(sum.last, v.last)
			sum.inbound, sum.outbound = sum.inbound || v.inbound, sum.outbound || v.outbound
		}
	}
	return p
}

// name calls each point by its host, its first file or that file's path: the first of those that no other has.
func (l *Layout) name() {
	uses := map[string]int{"": 2}
	for _, p := range l.Points {
		uses[p.Host]++
		uses[filepath.Base(p.Files[0].Name)]++
	}
	for _, p := range l.Points {
		if uses[p.Host] > 1 {
			p.Host = ""
		}
		if p.Name = cmp.Or(p.Host, filepath.Base(p.Files[0].Name)); uses[p.Name] > 1 {
			p.Name = p.Files[0].Name
		}
	}
}

func (l *Layout) findStarts() {
	earliest := map[int]capture.Time{}
	for _, p := range l.Points {
		first := p.Clock.Inverse().Apply(p.First)
		if t, known := earliest[p.Clock.Reference]; !known || first < t {
			earliest[p.Clock.Reference] = first
		}
	}
	for _, p := range l.Points {
		p.Start = p.First - (p.Clock.Inverse().Apply(p.First) - earliest[p.Clock.Reference])
	}
}

// Start returns the time from which the report counts: the first frame, on the clock of the first point.
func (l *Layout) Start() capture.Time { return l.Points[0].Start }

// Aligner returns what puts a point's times on the first point's clock. Points that share nothing with
// that one are made to start with it.
func (l *Layout) Aligner(point int) func(capture.Time) capture.Time {
	p := l.Points[point]
	line := p.Clock.Inverse()
	line.Offset += l.Start().Sub(l.Points[p.Clock.Reference].Start)
	return line.Apply
}

// Paths returns those of the point's files.
func (p *Point) Paths() (paths []string) {
	for _, f := range p.Files {
		paths = append(paths, f.Path)
	}
	return paths
}

// Locate returns the file of a frame that is numbered through the points one after another, and its number there.
// That is 0 if the point's files overlap in time.
func (l *Layout) Locate(frame uint64) (file string, number uint64) {
	for _, p := range l.Points {
		before := p.FramesBefore
		for _, f := range p.Files {
			if frame > before && frame <= before+f.Frames && !p.interleaved {
				return f.Name, frame - before
			}
			before += f.Frames
		}
	}
	return "", 0
}
