package pcapfile

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"

	"github.com/rocescope/rocescope/capture"
)

const (
	// maxOverlapping is how many files may cover one moment. Each takes some 100 kB and two descriptors.
	maxOverlapping = 1024
	// roomyFiles is how many of those get a full reading buffer.
	roomyFiles = 16
	// sharedHistory is the memory that their decompressors share. A zstd stream takes twice its
	// window, which is up to 16 MiB at the usual levels; those that do not fit are repacked.
	sharedHistory = 128 << 20
)

// merger interleaves files by time. A file is held open only while its time has come, so a rotated
// capture of thousands of files needs one or two descriptors.
type merger struct {
	inputs  Inputs
	parts   []*part // in the order named
	waiting []*part // by first frame
	active  partHeap
	taken   bool           // the head of active[0] has been handed out
	slots   map[int][]bool // for each site, which ranges of capture points are in use
	history int            // the memory that the decompressors of the active files take
}

type part struct {
	path   string
	site   Site
	reader *reader
	open   bool
	head   capture.Record
	time   capture.Time // head's, or the last known if it has none
	rank   int          // breaks ties: the file that started first goes first
	slot   int
}

func merge(in Inputs) (capture.Source, error) {
	m := &merger{inputs: in, slots: map[int][]bool{}}
	var unstarted []error
	for _, path := range in.Paths {
		p := &part{path: path, site: in.Sites[path]}
		more, err := p.peek(in)
		if errors.Is(err, errEmpty) || errors.Is(err, errHeaderCut) {
			p.reader = &reader{input: capture.Input{Name: in.Name(path), Format: "empty"}}
			if !in.JustOpened(path, err) {
				p.reader.input.Cut = &capture.Cut{Reason: "it ends before its first frame"}
			}
			unstarted, err = append(unstarted, err), nil
		}
		if m.parts = append(m.parts, p); err != nil {
			m.Close()
			return nil, err
		}
		if more {
			m.waiting = append(m.waiting, p)
		}
	}
	if len(unstarted) == len(in.Paths) {
		return nil, unstarted[0]
	}
	slices.SortStableFunc(m.waiting, func(a, b *part) int { return cmp.Compare(a.time, b.time) })
	for i, p := range m.waiting {
		p.rank = i
	}
	return m, nil
}

// JustOpened reports whether err, from opening one of the files, says only that the newest of a set, by its
// place or by its time, is empty. It is until its writer first flushes; any other empty file has lost its frames.
func (in Inputs) JustOpened(path string, err error) bool {
	own, statErr := os.Stat(path)
	if !errors.Is(err, errEmpty) || statErr != nil || !own.Mode().IsRegular() {
		return false
	}
	return path == in.Paths[len(in.Paths)-1] || !slices.ContainsFunc(in.Paths, func(other string) bool {
		info, err := os.Stat(other)
		return other != path && err == nil && !info.ModTime().Before(own.ModTime())
	})
}

// peek learns the time of the first frame. Only a file that cannot be opened again stays open.
func (p *part) peek(in Inputs) (more bool, err error) {
	if _, reopenable := regularSize(p.path); !reopenable {
		return p.start(in, roomy)
	}
	in.Progress = &Progress{} // this look is no progress
	if more, err = p.start(in, allowance{window: smallBuffer, history: roomy.history}); more {
		err = p.close()
	}
	return more, err
}

func (p *part) start(in Inputs, room allowance) (more bool, err error) {
	r, err := in.open(p.path, room)
	if err != nil {
		return false, err
	}
	p.reader, p.open = r, true
	return p.advance()
}

func (p *part) advance() (more bool, err error) {
	switch err := p.reader.Next(&p.head); {
	case err == io.EOF:
		return false, p.close()
	case err != nil:
		return false, err
	}
	if p.head.Time != 0 {
		if p.time = p.head.Time; p.site.Align != nil {
			p.time = p.site.Align(p.time)
		}
	}
	return true, nil
}

func (p *part) close() error {
	if !p.open {
		return nil
	}
	p.open, p.head = false, capture.Record{}
	return p.reader.Close()
}

func (m *merger) Next(rec *capture.Record) error {
	if m.taken {
		m.taken = false
		p := m.active[0]
		more, err := p.advance()
		if err != nil {
			return err
		}
		if !more {
			m.slots[p.site.Number][p.slot], m.history = false, m.history-p.reader.history
			heap.Pop(&m.active)
		} else {
			m.active.sink()
		}
	}
	for len(m.waiting) > 0 && (len(m.active) == 0 || m.waiting[0].time < m.active[0].time) {
		if err := m.activate(); err != nil {
			return err
		}
	}
	if len(m.active) == 0 {
		return io.EOF
	}
	*rec, m.taken = m.active[0].head, true
	return nil
}

func (m *merger) activate() error {
	p := m.waiting[0]
	m.waiting = m.waiting[1:]
	if len(m.active) >= maxOverlapping {
		return fmt.Errorf("%s: more than %d of the files overlap in time, which is the limit; "+
			"analyse fewer at once, or join some first with `mergecap`", p.path, maxOverlapping)
	}
	if !p.open {
		if more, err := p.start(m.inputs, m.room()); !more {
			return err
		}
		m.decompressAhead(p)
	}
	m.history += p.reader.history
	slots := m.slots[p.site.Number]
	if p.slot = slices.Index(slots, false); p.slot < 0 {
		p.slot, slots = len(slots), append(slots, false)
	}
	slots[p.slot], m.slots[p.site.Number] = true, slots
	p.reader.firstPoint = (p.site.Number*maxOverlapping + p.slot) * maxInterfaces
	for _, i := range p.reader.interfaces {
		i.Point += p.reader.firstPoint
	}
	heap.Push(&m.active, p)
	return nil
}

// decompressAhead gives a compressed regular file a goroutine, as long as there is a core and memory for it.
func (m *merger) decompressAhead(p *part) {
	const buffers = chunks * (headroom + chunkSize)
	size, _ := regularSize(p.path)
	if r := p.reader; r.inflater != nil && size > chunkSize && len(m.active)+1 < runtime.GOMAXPROCS(0) && m.history+r.history+buffers <= sharedHistory {
		r.history += buffers
		r.readAhead()
	}
}

// room returns the allowance of one more file.
func (m *merger) room() allowance {
	room := roomy
	if len(m.active) > 0 {
		room.history = max(sharedHistory-m.history, 0)
	}
	if len(m.active) >= roomyFiles {
		room.window = smallBuffer
	}
	return room
}

func (m *merger) Info() capture.Info {
	var inputs []capture.Input
	var interfaces []*capture.Interface
	for _, p := range m.parts {
		inputs, interfaces = append(inputs, p.reader.input), append(interfaces, p.reader.interfaces...)
	}
	return capture.NewInfo(inputs, interfaces)
}

func (m *merger) Close() error {
	var err error
	for _, p := range m.parts {
		err = errors.Join(err, p.close())
	}
	return err
}

type partHeap []*part

func (h partHeap) Len() int      { return len(h) }
func (h partHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *partHeap) Push(p any)   { *h = append(*h, p.(*part)) }

func (h partHeap) Less(i, j int) bool {
	return h[i].time < h[j].time || h[i].time == h[j].time && h[i].rank < h[j].rank
}

// sink is heap.Fix for the first part. It runs for every frame, where the calls through an interface cost as much as reading one.
func (h partHeap) sink() {
	for at, child := 0, 1; child < len(h); at, child = child, 2*child+1 {
		if child+1 < len(h) && h.Less(child+1, child) {
			child++
		}
		if !h.Less(child, at) {
			return
		}
		h.Swap(at, child)
	}
}

func (h *partHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
