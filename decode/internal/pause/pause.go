// Package pause follows the timers that Pause and PFC frames set.
package pause

import (
	"slices"
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/linkspeed"
)

// WholeLink stands for a priority in a link-wide Pause.
const WholeLink = 8

// maxPorts bounds the ports followed.
const maxPorts = 1024

// Place is one link that was captured.
type Place uint64

// Ports holds every port that sent pauses. Its zero value is ready.
type Ports struct {
	All        []*Port
	Unfollowed uint64 // frames from ports past maxPorts
	index      map[portKey]*Port
}

type portKey struct {
	mac   decode.MAC
	place Place
}

// Port is a port that asks its neighbour to stop.
type Port struct {
	MAC       decode.MAC
	Place     Place
	Interface *capture.Interface
	Direction capture.Direction
	Speed     uint64 // as stated, or 0
	Holds     []*Hold
}

// Hold is the timer of one priority of one port.
type Hold struct {
	Priority        uint8
	Frames, Resumes uint64
	Quanta          uint64 // summed over the frames
	First, Last     capture.Time
	Examples        []uint64 // frames
	// The data that travels toward the port: of this priority, and of the others.
	Own, Other Traffic

	timer
	heldFrom     capture.Time // when the timer last started from rest
	run, longest Run

	// The rest serves while no speed is stated.
	Expiries  linkspeed.Expiries
	atSpeed   [len(linkspeed.Standard)]timer
	pending   header.Quanta // of the newest frame, until data shows that it has run out
	bracketed time.Duration // from each pause frame to the next frame, where no data came between
	dataAt    capture.Time
}

type timer struct {
	since, until capture.Time
	before       time.Duration // paused time before since
}

func (t *timer) total(now capture.Time) time.Duration {
	return t.before + max(min(now, t.until).Sub(t.since), 0)
}

func (t *timer) replace(now capture.Time, length time.Duration) {
	*t = timer{now, now.Add(length), t.total(now)}
}

// Traffic counts data packets.
type Traffic struct {
	Timed uint64 // those captured on the port's own link
	// Late counts those that passed while the timer ran, later than anything in flight could.
	Late      uint64
	FirstLate uint64 // frame
}

// Run is a stretch that was paused at least nine tenths of the time.
type Run struct {
	Frame      uint64
	Start, End capture.Time
	Bytes      uint64 // of the paused priority, that passed all the same

	paused time.Duration // the hold's total at Start
}

// Length returns how long the run lasted.
func (r Run) Length() time.Duration { return r.End.Sub(r.Start) }

// Find returns the port, which it makes from first if it is new, or nil if there are too many.
func (ps *Ports) Find(first Port) *Port {
	k := portKey{first.MAC, first.Place}
	if p := ps.index[k]; p != nil {
		return p
	}
	if len(ps.All) >= maxPorts {
		ps.Unfollowed++
		return nil
	}
	if ps.index == nil {
		ps.index = map[portKey]*Port{}
	}
	p := new(first)
	ps.index[k], ps.All = p, append(ps.All, p)
	return p
}

// Add follows one frame. It reports whether the frame stops anything, and for how long at most.
func (p *Port) Add(m header.MACControl, frame uint64, now capture.Time) (stops bool, longest time.Duration) {
	set := func(priority uint8, q header.Quanta) {
		p.hold(priority).set(q, p.Speed, frame, now)
		if stops = stops || q > 0; p.Speed > 0 {
			longest = max(longest, q.Duration(p.Speed))
		}
	}
	if !m.IsPFC() {
		set(WholeLink, m.LinkQuanta())
		return stops, longest
	}
	for priority := range uint8(8) {
		if q, enabled := m.Quanta(priority); enabled {
			set(priority, q)
		}
	}
	return stops, longest
}

func (p *Port) hold(priority uint8) *Hold {
	for _, h := range p.Holds {
		if h.Priority == priority {
			return h
		}
	}
	p.Holds = append(p.Holds, &Hold{Priority: priority})
	return p.Holds[len(p.Holds)-1]
}

// slowestLink stands in for an unknown speed. It serves only to find runs of frames that never let go.
const slowestLink = 10e9

// set replaces the timer.
func (h *Hold) set(q header.Quanta, speed, frame uint64, now capture.Time) {
	const examples = 16
	if h.Frames == 0 {
		h.First = now
	}
	now = max(now, h.Last)
	h.Frames, h.Quanta, h.Last = h.Frames+1, h.Quanta+uint64(q), now
	if q == 0 {
		h.Resumes++
	} else if len(h.Examples) < examples {
		h.Examples = append(h.Examples, frame)
	}
	h.longest = h.LongestRun(now)
	paused := h.total(now)
	// Nine times the span would overflow when a clock is stepped by decades.
	if span := now.Sub(h.run.Start); q > 0 && (h.run.Frame == 0 || paused-h.run.paused < span-span/10) {
		h.run = Run{Frame: frame, Start: now, paused: paused}
	}
	if now >= h.until {
		h.heldFrom = now
	}
	if speed == 0 {
		speed = slowestLink
		h.bracketed, h.pending = h.bracketedUpTo(now), q
		for i, standard := range linkspeed.Standard {
			h.atSpeed[i].replace(now, q.Duration(standard))
		}
	}
	h.replace(now, q.Duration(speed))
}

func (h *Hold) bracketedUpTo(now capture.Time) time.Duration {
	if h.pending == 0 {
		return h.bracketed
	}
	return h.bracketed + h.total(now) - h.before
}

// Paused returns how long h, which is one of p's, has held data back up to now. If p has no stated speed it goes
// by the inferred one, and failing that by resume frames. With none of these the time is not known.
func (p *Port) Paused(h *Hold, inferredSpeed uint64, now capture.Time) (paused time.Duration, known bool) {
	if p.Speed > 0 {
		return h.total(now), true
	}
	if i := slices.Index(linkspeed.Standard[:], inferredSpeed); i >= 0 {
		return h.atSpeed[i].total(now), true
	}
	if h.Resumes == 0 || h.bracketed == 0 {
		return 0, false
	}
	return h.bracketed, true
}

// noticeExpiry follows data packets. Those in flight when a pause comes follow each other closely, so one that
// ends a silence almost as old as the pause shows that it has run out.
func (h *Hold) noticeExpiry(timed []decode.Plain) {
	const minSilence = 4 * time.Microsecond
	previous := h.dataAt
	for i := range timed {
		now := timed[i].Time
		if silence := now.Sub(previous); silence >= minSilence-minSilence/4 && h.pending > 0 {
			if lasted := now.Sub(h.since); lasted >= minSilence && silence >= lasted-lasted/4 {
				h.Expiries.Add(uint64(h.pending)*512, lasted)
				h.pending = 0
			}
		}
		previous = now
	}
	h.dataAt = previous
}

// LongestRun returns the longest run up to now.
func (h *Hold) LongestRun(now capture.Time) Run {
	r := h.run
	if r.End = min(now, h.until); r.Frame != 0 && r.Length() > h.longest.Length() {
		return r
	}
	return h.longest
}

// Data counts data packets that travel toward p, with that many bytes in all. timed gives their times, from frame first on.
// It is empty if they were captured on another link, and so cannot be late.
func (p *Port) Data(priority uint8, bytes, first uint64, timed []decode.Plain) {
	for _, h := range p.Holds {
		t := &h.Other
		if h.Priority == priority || h.Priority == WholeLink {
			t = &h.Own
			h.run.Bytes += bytes
			h.noticeExpiry(timed)
		}
		if t.Timed += uint64(len(timed)); p.Speed > 0 {
			p.countLate(h, t, first, timed)
		}
	}
}

func (p *Port) countLate(h *Hold, t *Traffic, first uint64, timed []decode.Plain) {
	for i := range timed {
		if now := timed[i].Time; now < h.until && now.Sub(h.heldFrom) > p.Allowance() {
			if t.Late++; t.FirstLate == 0 {
				t.FirstLate = first + uint64(i)
			}
		}
	}
}

// Allowance is how long data may go on after a pause: a few hundred metres of cable both ways, the
// neighbour's reaction, and two jumbo frames. The speed must be known.
func (p *Port) Allowance() time.Duration {
	const twoJumboFrames = 2 * 9216 / 64
	return 10*time.Microsecond + header.Quanta(twoJumboFrames).Duration(p.Speed)
}

// PausedFor returns how long a priority has been held up to now, as far as that is known yet.
func (p *Port) PausedFor(priority uint8, now capture.Time) (paused time.Duration) {
	for _, h := range p.Holds {
		switch {
		case h.Priority != priority && h.Priority != WholeLink:
		case p.Speed > 0:
			paused = max(paused, h.total(now))
		default:
			paused = max(paused, h.bracketedUpTo(now))
		}
	}
	return paused
}
