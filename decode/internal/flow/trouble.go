package flow

import (
	"slices"

	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/recovery"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// This file tells a requester's recovery.Log of the packets that are not simply next in order.

// earlyMessages is how many messages count as a connection's start.
const earlyMessages = 16

// logOf returns h's log, which most connections never need.
func (t *Tracker) logOf(h *half) *recovery.Log {
	r := h.req
	if r.log == nil {
		r.log = recovery.New(&t.config.Recovery, &r.Board, &r.Requests)
	}
	return r.log
}

// observe describes a request below the highest seen that awaits no answer. The result is valid until the next call.
func (t *Tracker) observe(h *half, s seq, op header.Opcode, payload, wireLen uint32) *recovery.Request {
	r, o := h.req, &t.observed
	o.At, o.Seq, o.End, o.Previous, o.Idle = t.now, s, s+1, r.last, t.now.Time.Sub(r.lastAt)
	o.Opcode, o.Payload, o.WireLen, o.NewestAck = op, payload, wireLen, r.ackedAt
	o.Early, o.PeerHeard = h.Messages <= earlyMessages, h.path.reverse.Packets > 0
	o.AwaitsAnswer, o.Answer = false, recovery.Original{}
	return o
}

// describe is observe for any request.
func (t *Tracker) describe(h *half, s seq, p *decode.Packet) *recovery.Request {
	o := t.observe(h, s, p.Opcode, p.PayloadLen, p.WireLen)
	if awaitsAnswer(p.Opcode) {
		o.End, o.AwaitsAnswer, o.Answer = s+seq(spanOf(p, h.readMTU())), true, t.answerTo(h, p)
	}
	return o
}

// filled follows a request that is seen for the first time although later ones came before it. It returns its flags.
func (t *Tracker) filled(h *half, request *recovery.Request, hole *scoreboard.Hole, id uint16) scoreboard.Flags {
	h.req.repairs.add(t.now.Time)
	note := t.logOf(h).Fill(request, hole, h.ids.order(id, *hole))
	t.annotate(note)
	return flagsOf(note, hole)
}

// repeated follows a request that was seen before, and is not a mirror's copy.
func (t *Tracker) repeated(h *half, s seq, p *decode.Packet) {
	r := h.req
	if isRead(p.Opcode) && r.passedForAnswer(s) && r.log.WasNAKed(s) {
		h.Messages++
	}
	request := t.describe(h, s, p)
	h.req.repairs.add(t.now.Time)
	t.annotate(t.logOf(h).Repeat(request, t.original(&r.Board, h.path, s)))
	t.note.Related = r.Repeat(s, t.copyOf(p), &t.budget)
}

// passedForAnswer reports whether s was never sent, but taken for part of the READ before it while the path MTU was unknown.
func (r *requester) passedForAnswer(s seq) bool {
	return r.reads != nil && r.At(s) == nil && s >= r.Oldest() && r.Seen(s)
}

// flagsOf returns the flags of a packet that has filled a hole. One from before the capture began may be late or resent.
func flagsOf(note recovery.Note, hole *scoreboard.Hole) scoreboard.Flags {
	switch {
	case note.Events.Has(event.Resent):
		return scoreboard.Resent
	case note.Events.Has(event.Late) && hole.Counted:
		return scoreboard.Late
	}
	return 0
}

func (t *Tracker) annotate(note recovery.Note) {
	if t.note.Events |= note.Events; note.Events.Has(event.Resent) {
		t.note.Cause, t.note.Trigger, t.note.Delay = note.Cause.Finding(), note.Trigger, note.Silence
	}
}

// original says what the capture point has seen of s, a PSN of b, whose packets take the path p.
func (t *Tracker) original(b *scoreboard.Board, p *path, s seq) recovery.Original {
	sent := b.At(s)
	if sent == nil {
		if hole, inHole := b.HoleAt(s); inHole {
			return missed(hole, s)
		}
		if b.Seen(s) {
			return recovery.Original{Fate: recovery.Passed}
		}
		return recovery.Original{}
	}
	o := recovery.Original{Fate: recovery.Passed, At: evidence.Stamp{Frame: sent.LastFrame.Full(t.now.Frame), Time: sent.Last}}
	switch {
	case sent.Is(scoreboard.Late):
		o.Fate = recovery.Late
	case sent.Is(scoreboard.Corrupt) && p.Sporadic():
		o.Fate = recovery.Corrupt
	}
	return o
}

func missed(hole scoreboard.Hole, from seq) recovery.Original {
	o := recovery.Original{Fate: recovery.Missed, At: evidence.Stamp{Frame: hole.Frame, Time: hole.Time}, Missing: uint64(hole.To - max(from, hole.From))}
	switch {
	case !hole.Counted:
		return recovery.Original{}
	case hole.Garbled:
		o.Fate = recovery.Corrupt
	}
	return o
}

// refusedOriginal says what the capture point has seen of the request s, which the responder has just refused.
func (t *Tracker) refusedOriginal(h *half, s seq) recovery.Original {
	r := h.req
	o := t.original(&r.Board, h.path, s)
	sent, before := r.At(s), r.At(s-1)
	switch {
	case o.At.Frame == t.now.Frame: // only the NAK itself shows the hole
		return recovery.Original{}
	case o.Fate != recovery.Passed:
	case r.passedForAnswer(s), sent != nil && r.last > s && before.Is(scoreboard.Resent) && sent.LastFrame.Before(uint64(before.LastFrame)):
		o.Fate = recovery.Missed // the newest rewind passed it over
	}
	return o
}

// answerTo says what the capture point has seen of the answer to the READ or atomic p, which h is sending again.
func (t *Tracker) answerTo(h *half, p *decode.Packet) recovery.Original {
	if h.peer == nil || h.peer.answers == nil {
		return recovery.Original{}
	}
	answers := &h.peer.answers.Board
	if hole, found := h.missedAnswer(p); found {
		return missed(hole, hole.From)
	}
	return t.original(answers, h.peer.path, answers.Unwrap(p.PSN))
}

// troubled reports whether h may have incidents.
func (h *half) troubled() bool { return h.unlogged != nil || h.req != nil && h.req.log != nil }

// incident returns h's entry for trouble that no log follows: late datagrams and answers, and NAKs whose requests are not captured.
func (h *half) incident(c evidence.Cause, orphan bool) *evidence.Incident {
	if h.unlogged == nil {
		h.unlogged = new([]evidence.Incident)
	}
	all := *h.unlogged
	i := slices.IndexFunc(all, func(in evidence.Incident) bool { return in.Cause == c && in.Orphan == orphan })
	if i < 0 {
		i, all = len(all), append(all, evidence.Incident{Cause: c, Orphan: orphan, Early: true})
		*h.unlogged = all
	}
	return &all[i]
}

// concludeTrouble fills in h's incidents and resends as if the capture ended now.
func (h *half) concludeTrouble(stated evidence.Recovery) []event.Revision {
	result := recovery.Result{Recovery: stated}
	if h.req != nil && h.req.log != nil {
		result = h.req.log.Result(h.firstPSNDiffersFromSetup())
	}
	if h.Incidents, h.Recovery = result.Incidents, result.Recovery; h.unlogged != nil {
		h.Incidents = append(h.Incidents, *h.unlogged...)
	}
	if h.MRC == nil { // whose packets say themselves that they are resent
		h.Resent, h.ResentBytes = result.Resent.Packets, result.Resent.Bytes
	}
	if h.answers != nil && h.MRC == nil {
		h.Resent, h.ResentBytes = h.Resent+h.answers.resent.Packets, h.ResentBytes+h.answers.resent.Bytes
	}
	return result.Revisions
}
