package flow

import (
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// gap notes that the PSNs from q.Next up to s were passed over, by a packet with that IP ID and opcode.
func (t *Tracker) gap(h *half, q *sequence, s seq, id uint16, op header.Opcode) {
	t.note.Events |= event.Gap
	t.note.Missing += uint32(s - q.Next)
	before, garbled := h.ids.leading, h.path.garbled > 0
	if q.Next == q.First {
		before = id - maxLateIDs
	}
	if garbled {
		h.path.garbled--
	}
	if hole, isNew := q.Skip(s, t.holeHere(true), &t.budget); hole != nil {
		// An ACK says nothing of the IDs of the packets that it shows to be missing.
		hole.IDBefore, hole.IDAfter, hole.HasIDs = before, id, op.Operation() != header.Acknowledge
		if isNew && garbled {
			hole.Garbled = true
		}
	}
}

func (t *Tracker) holeHere(counted bool) scoreboard.Gap {
	return scoreboard.Gap{Frame: t.now.Frame, Time: t.now.Time, Counted: counted}
}

// holes returns the PSNs of h's own that never showed up, or nil.
func (h *half) holes() *evidence.Holes {
	var holes evidence.Holes
	if r := h.req; r != nil && r.HadHoles() {
		delivered := r.Acked
		if !h.Transport.Reliable() {
			delivered = 0
		}
		addHoles(&holes, &r.Board, delivered, h.isEdgeOfCapture)
	}
	if h.answers != nil && h.answers.HadHoles() {
		addHoles(&holes, &h.answers.Board, h.answersDelivered(), func(hole scoreboard.Hole) bool {
			return h.unlogged != nil && isNearEdge(hole, &h.answers.Board, h.answers.deepest)
		})
	}
	if holes.Delivered.Gaps+holes.Unknown.Gaps == 0 {
		return nil
	}
	return new(holes)
}

// addHoles adds b's holes, of which those below delivered have arrived.
func addHoles(holes *evidence.Holes, b *scoreboard.Board, delivered seq, ignore func(scoreboard.Hole) bool) {
	kind := func(end seq) *evidence.Missing {
		if end <= delivered {
			return &holes.Delivered
		}
		return &holes.Unknown
	}
	open, forgotten := b.Holes()
	kind(forgotten.End).Add(evidence.Missing{Gaps: forgotten.Holes, PSNs: forgotten.PSNs, Frames: forgotten.Frames})
	for _, hole := range open {
		if hole.Counted && !ignore(hole) {
			m := kind(hole.To)
			m.Gaps, m.PSNs = m.Gaps+1, m.PSNs+hole.Len()
			m.Frames.Add(hole.Frame)
		}
	}
}

// maxAckedAhead is how many requests a mirror can pass on after their ACK.
const maxAckedAhead = 16

// isEdgeOfCapture reports whether a hole in h's requests shows only that the capture began or ended.
func (h *half) isEdgeOfCapture(hole scoreboard.Hole) bool {
	r := h.req
	// A resend from before the capture began moves the board's first PSN back, so the start is judged by the first request and by time too.
	late := r.log.Lateness()
	if isNearEdge(hole, &r.Board, late.Deepest) || hole.To <= r.began+2*late.Deepest || late.Deepest > 0 && hole.Time.Sub(h.First.Time).Abs() <= late.Longest {
		return true
	}
	if r.log != nil && hole.From == r.First+1 { // amid trouble, the first packet captured may be a lone resend
		return true
	}
	return h.peer != nil && hole.Frame == h.peer.Last.Frame && hole.To == r.Next && hole.To <= r.Acked && hole.Len() <= maxAckedAhead
}

// answersDelivered returns the PSN below which h's answers have arrived. A requester that
// misses an answer asks again, so one that went on to new requests got it.
func (h *half) answersDelivered() (limit seq) {
	if h.peer == nil || h.peer.req == nil {
		return 0
	}
	open, _ := h.answers.Holes()
	for _, hole := range open {
		r := h.peer.req
		if r.log.Recovering(r.Unwrap(hole.From.PSN())) { // its newer requests may be that retry
			break
		}
		if r.lastFrame > hole.Frame {
			limit = hole.To
		}
	}
	return limit
}

// isNearEdge reports whether a hole is so near either end of a board whose packets come up to
// deepest PSNs late that its packets may have passed before the capture began, or after it ended.
func isNearEdge(hole scoreboard.Hole, b *scoreboard.Board, deepest seq) bool {
	reach := 2 * deepest
	return hole.To <= b.First+reach || hole.From >= b.Next-reach && hole.To > b.Acked
}
