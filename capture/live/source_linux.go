package live

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rocescope/rocescope/capture"
)

// drainPatience is how long a stopped source waits for the kernel to hand over a last block.
const drainPatience = 4 * time.Second

// packetSource yields the frames of one interface's rings in order of time.
type packetSource struct {
	iface  *capture.Interface
	index  int
	filter *Filter
	links  *netlink.Handle
	missed missedCount
	wait   time.Duration

	rings []*ring // nil once closed
	// filled lists the rings that hold frames, as long as no other can have an earlier one. Otherwise it is empty.
	filled  []*ring
	awaited []unix.PollFd
	busy    bool // the last wait ended with a block

	down    bool
	failure error
	stopped atomic.Bool
	mu      sync.Mutex // keeps Stop from using descriptors that Close has freed
}

func (s *packetSource) SetWait(d time.Duration) { s.wait = d }

func (s *packetSource) Next(rec *capture.Record) error {
	// Once it has passed over a frame it waits no more, or a trickle of such frames would hold it for good.
	for wait := s.wait; ; wait = 0 {
		if len(s.filled) == 0 {
			if err := s.await(wait); err != nil {
				return err
			}
		}
		var one [1]capture.Record
		if s.takeRun(s.earliest(), one[:]) == 1 {
			*rec = one[0]
			return nil
		}
	}
}

// nextBatch ends with the first block that does, so that the frames can stay in the ring.
func (s *packetSource) nextBatch(room []capture.Record) (n int, err error) {
	if err := s.Next(&room[0]); err != nil {
		return 0, err
	}
	if len(s.filled) == 1 {
		return 1 + s.takeRun(s.filled[0], room[1:]), nil
	}
	for n = 1; n < len(room) && len(s.filled) > 0; {
		n += s.takeRun(s.earliest(), room[n:n+1])
	}
	return n, nil
}

// earliest returns the filled ring whose next frame comes first.
func (s *packetSource) earliest() *ring {
	r := s.filled[0]
	for _, other := range s.filled[1:] {
		if other.nextTime() < r.nextTime() {
			r = other
		}
	}
	return r
}

// takeRun reads as many frames of r's block as there is room for, and returns how many the filter wants, which come first in room.
func (s *packetSource) takeRun(r *ring, room []capture.Record) (n int) {
	blank, snapLen := capture.Record{Interface: s.iface}, int(s.iface.SnapLen)
	for range min(len(room), int(r.frames.left)) {
		rec := &room[n]
		*rec = blank
		if r.frames.next(rec); !s.filter.Match(rec.Data) {
			s.iface.Stats.Received--
			continue
		}
		if n++; len(rec.Data) > snapLen {
			rec.Data = rec.Data[:snapLen]
		}
	}
	if n > 0 {
		room[0].Dropped, r.lost = r.lost, 0
	}
	if r.frames.left == 0 {
		s.filled = s.filled[:0]
	}
	return n
}

func (s *packetSource) pending() bool { return slices.ContainsFunc(s.rings, (*ring).pending) }

// await returns nil once filled has a ring.
func (s *packetSource) await(wait time.Duration) error {
	if s.rings == nil {
		return os.ErrClosed
	}
	if s.fill((*ring).pending) {
		return nil
	}
	for wait > 0 && !s.stopped.Load() {
		start := time.Now()
		s.poll(wait)
		if s.busy = s.fill((*ring).pending); s.busy {
			return nil
		}
		wait -= time.Since(start)
	}
	if s.stopped.Load() {
		return s.awaitLast()
	}
	return os.ErrDeadlineExceeded
}

// fill takes the blocks that are ready, and reports whether it has set filled. If a ring is behind, with frames
// that the kernel still holds, those may be the earliest, and it is awaited. If all are empty, all are.
func (s *packetSource) fill(behind func(*ring) bool) bool {
	for _, r := range s.rings {
		r.refill()
	}
	// Only now: what comes to a ring after it was seen empty is later than all in the blocks just taken.
	s.awaited = s.awaited[:0]
	for _, r := range s.rings {
		switch fd := (unix.PollFd{Fd: int32(r.fd), Events: unix.POLLIN}); {
		case r.holding:
			s.filled = append(s.filled, r)
		case len(s.rings) > 1 && behind(r):
			s.filled, s.awaited = s.filled[:0], append(s.awaited[:0], fd)
			return false
		default:
			s.awaited = append(s.awaited, fd)
		}
	}
	return len(s.filled) > 0
}

// awaitLast waits for the frames that the kernel has counted and not handed over.
func (s *packetSource) awaitLast() error {
	for start := time.Now(); !s.fill((*ring).owes); s.poll(defaultWait) {
		switch {
		case !slices.ContainsFunc(s.rings, func(r *ring) bool { return r.holding || r.owes() }):
			return cmp.Or(s.failure, io.EOF)
		case time.Since(start) > drainPatience:
			for _, r := range s.rings {
				if !r.holding && r.owes() {
					r.writeOff()
				}
			}
		}
	}
	return nil
}

// poll waits for a block of the awaited rings, or a signal.
//
// While blocks are coming it keeps its place in Go's scheduler: giving that up wakes the runtime's
// monitor dozens of times for each block, which costs as much as writing the frames. The runtime can
// still end the call with a signal.
func (s *packetSource) poll(d time.Duration) {
	fds, count, timeout := &s.awaited[0], uintptr(len(s.awaited)), unix.NsecToTimespec(int64(d))
	var errno unix.Errno
	if s.busy && d <= defaultWait {
		_, _, errno = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(fds)), count, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
	} else {
		_, _, errno = unix.Syscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(fds)), count, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
	}
	if errno != 0 && errno != unix.EINTR {
		s.fail(os.NewSyscallError("poll", errno))
	}
	if s.down || slices.ContainsFunc(s.awaited, func(fd unix.PollFd) bool { return fd.Revents&unix.POLLERR != 0 }) {
		s.checkLink()
	}
}

// checkLink ends the capture if the interface is gone. One that is only down may come up again, and
// the kernel then resumes by itself; it gives no second sign if that one is removed later.
func (s *packetSource) checkLink() {
	for _, r := range s.rings {
		if pending, _ := unix.GetsockoptInt(r.fd, unix.SOL_SOCKET, unix.SO_ERROR); pending != 0 {
			s.down = true
		}
	}
	bound, _ := unix.Getsockname(s.rings[0].fd)
	if a, ok := bound.(*unix.SockaddrLinklayer); ok && a.Ifindex != s.index {
		s.fail(fmt.Errorf("the interface %s has disappeared", s.iface.Name))
	}
}

func (s *packetSource) fail(err error) {
	s.failure = cmp.Or(s.failure, err)
	s.Stop()
}

func (s *packetSource) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopped.Load() {
		for _, r := range s.rings {
			_ = r.setFilter(takeNothing) // if this fails, Next still ends as soon as it has caught up
		}
	}
	s.stopped.Store(true)
}

func (s *packetSource) Info() capture.Info {
	if s.rings != nil {
		for _, r := range s.rings {
			r.readStatistics()
		}
		s.checkLink()
		if link, err := s.links.LinkByIndex(s.index); err == nil {
			n := s.missed.since(link.Attrs())
			s.iface.Stats.InterfaceDropped += n
			s.iface.Stats.Received += n
		}
	}
	return capture.Info{
		Inputs:     []capture.Input{{Name: s.iface.Name, Format: "live"}},
		Interfaces: []*capture.Interface{s.iface},
	}
}

func (s *packetSource) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.missed.close()
	if s.links != nil {
		s.links.Close()
	}
	s.links = nil
	return s.closeRings()
}

func (s *packetSource) closeRings() (err error) {
	for _, r := range s.rings {
		err = errors.Join(err, r.close())
	}
	s.rings, s.filled = nil, nil
	return err
}
