package flow

import (
	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/recovery"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// maxReads bounds the unanswered READs and atomics remembered. Adapters allow at most 255.
const maxReads = 512

// reads are a requester's requests that need an answer of their own, which an ACK cannot stand for.
type reads struct {
	waiting queue[read]
	broken  queue[read] // answered with holes, so complete only after a retry
	// unsized is the newest READ while the path MTU, and so the number of PSNs that it takes, is unknown.
	unsized struct {
		valid, cut bool
		seq        seq
		length     uint32
		end        uint64 // the address after its last byte
	}
}

// answers are a responder's READ responses and atomic ACKs.
type answers struct {
	sequence
	resent  recovery.Count
	deepest seq // how far behind the highest one has filled a hole
}

// answerMemory is how many answers are remembered. They are never acknowledged, so it is fixed.
const answerMemory = 32

type read struct {
	psn    header.PSN
	span   int32
	sent   capture.Time
	isRead bool
}

func awaitsAnswer(op header.Opcode) bool {
	const mask = 1<<header.ReadRequest | 1<<header.CompareSwap | 1<<header.FetchAdd | 1<<header.Flush | 1<<header.AtomicWrite
	return uint32(mask)>>op.Operation()&1 != 0
}

func isRead(op header.Opcode) bool { return op.Operation() == header.ReadRequest }

// spanOf returns how many PSNs a request takes, or the fewest that it can if mtu is 0.
func spanOf(p *decode.Packet, mtu header.MTU) int {
	if !isRead(p.Opcode) {
		return 1
	}
	if mtu == 0 {
		mtu = 4096
	}
	return min(mtu.Packets(p.DMALen), 1<<23-1)
}

// readMTU returns the MTU by which h's READs are answered.
func (h *half) readMTU() header.MTU {
	if h.peer != nil && h.peer.MTU != 0 {
		return h.peer.MTU
	}
	return h.PathMTU()
}

func (t *Tracker) newRead(h *half, s seq, p *decode.Packet) {
	r, mtu := h.req, h.readMTU()
	if r.reads == nil {
		r.reads = &reads{}
	}
	span := spanOf(p, mtu)
	r.Next = s + seq(span)
	r.reads.waiting.push(read{p.PSN, int32(span), t.now.Time, isRead(p.Opcode)}, maxReads)
	if u := &r.reads.unsized; isRead(p.Opcode) && (p.HeadersCut || mtu == 0 && p.DMALen > 256) {
		u.valid, u.cut, u.seq, u.length, u.end = true, p.HeadersCut, s, p.DMALen, p.RemoteAddress+uint64(p.DMALen)
	}
}

// sizeRead settles how many PSNs the unsized READ took, given that p, with PSN s, came after it.
func (r *requester) sizeRead(mtu header.MTU, s seq, p *decode.Packet) {
	u := &r.reads.unsized
	end := r.Next
	switch isRequest := !p.Opcode.IsResponse(); {
	case u.cut && isRequest && s > u.seq:
		end = s
	case u.cut:
		if s >= u.seq && p.Opcode.HasPayload() {
			r.stretchRead(s + 1)
			u.valid = !p.Opcode.IsLast()
		}
		return
	case mtu != 0:
		end = u.seq + seq(mtu.Packets(u.length))
	case !isRequest || s <= u.seq:
		return
	case isRead(p.Opcode) && p.DMALen < u.length && p.RemoteAddress+uint64(p.DMALen) == u.end:
		end = s + seq(spanOf(p, 0)) // a retry of its tail
	default:
		for code := uint8(1); code <= 5; code++ {
			if e := u.seq + seq(header.MTUFromCode(code).Packets(u.length)); e <= s {
				end = max(end, e)
			}
		}
	}
	r.stretchRead(end)
	u.valid = false
}

func (r *requester) stretchRead(end seq) {
	r.Next = max(r.Next, end)
	if w, from := &r.reads.waiting, r.reads.unsized.seq; w.len() > 0 && w.back().psn == from.PSN() {
		w.back().span = int32(r.Next - from)
	}
}

// answer follows a READ response or an atomic ACK that h carries. r is nil if its requests are not known.
func (t *Tracker) answer(h *half, r *requester, p *decode.Packet) {
	q := h.answerSpace(r, p.PSN)
	s := q.Unwrap(p.PSN)
	if s < q.Next {
		t.oldAnswer(h, r, s, p)
		return
	}
	t.passReads(h, r, s, p)
	if s > q.Next {
		if before := q.At(q.Next - 1); before != nil && !before.Opcode.IsLast() && !p.Opcode.IsFirst() {
			t.gap(h, q, s, p.IPID, p.Opcode)
		} else if r == nil || r.reads == nil { // the PSNs between may be SENDs and WRITEs, or lost answers
			q.Skip(s, t.holeHere(false), &t.budget)
		}
	}
	q.Next = s + 1
	h.ids.lead(p.IPID)
	t.firstAnswer(h, s, p)
	if r != nil && r.reads != nil && r.reads.waiting.len() > 0 && p.Opcode.IsLast() {
		if rd := *r.reads.waiting.front(); rd.psn.Add(int(rd.span)-1) == p.PSN && !(r.reads.unsized.valid && r.reads.waiting.len() == 1 && r.reads.unsized.cut) {
			r.reads.waiting.pop()
			_, hasHoles := q.HoleIn(s+1-seq(rd.span), s)
			t.finishRead(r, rd, hasHoles)
		}
	}
}

func (h *half) answerSpace(r *requester, psn header.PSN) *sequence {
	if h.answers == nil {
		if r != nil && r.reads != nil && r.reads.waiting.len() > 0 && r.reads.waiting.front().psn.Sub(psn) < 0 {
			psn = r.reads.waiting.front().psn
		}
		h.answers = &answers{}
		h.answers.Start(psn)
	}
	return &h.answers.sequence
}

func (t *Tracker) firstAnswer(h *half, s seq, p *decode.Packet) *scoreboard.Sent {
	h.PayloadBytes += uint64(p.PayloadLen)
	return h.answers.Record(s, s-answerMemory, answerMemory, t.copyOf(p), &t.budget)
}

func (t *Tracker) finishRead(r *requester, rd read, hasHoles bool) {
	switch {
	case !rd.isRead, r.clockJumps >= minClockJumps:
	case hasHoles:
		r.reads.broken.push(rd, maxReads)
	default:
		r.Completion.Add(t.now.Time.Sub(rd.sent))
	}
}

// passReads notes that the responder has got as far as s, so that any answer due before s is missing.
func (t *Tracker) passReads(h *half, r *requester, s seq, p *decode.Packet) {
	if r == nil || r.reads == nil {
		return
	}
	q := &h.answers.sequence
	for w := &r.reads.waiting; w.len() > 0; w.pop() {
		rd := *w.front()
		from := q.Unwrap(rd.psn)
		if from > s {
			return
		}
		to := from + seq(rd.span)
		if q.Next = max(q.Next, from); q.Next < min(to, s) {
			t.gap(h, q, min(to, s), p.IPID, p.Opcode)
		}
		if to > s {
			return
		}
		t.finishRead(r, rd, true)
	}
}

// oldAnswer follows an answer whose PSN is below the highest seen.
func (t *Tracker) oldAnswer(h *half, r *requester, s seq, p *decode.Packet) {
	answer := recovery.Answer{At: t.now}
	if p.Opcode.HasPayload() {
		answer.Count = recovery.Count{Packets: 1, Bytes: uint64(p.PayloadLen)}
	}
	var log *recovery.Log
	if r != nil {
		log, answer.Seq = r.log, r.Unwrap(p.PSN)
	}
	var note recovery.Note
	var hole scoreboard.Hole
	if !h.answers.Fill(s, 1, &hole, &t.budget) {
		note = log.AnswerRepeat(answer)
		t.note.Related = h.answers.Repeat(s, t.copyOf(p), &t.budget)
	} else {
		note = log.AnswerFill(answer, hole, h.ids.order(p.IPID, hole))
		t.firstAnswer(h, s, p).Flags |= flagsOf(note, &hole)
		if h.answers.deepest = max(h.answers.deepest, h.answers.Next-s); note.Events.Has(event.Late) && hole.Counted {
			t.note.Events |= event.Late
			h.incident(evidence.Late, false).Note(t.now)
		}
	}
	if note.Events.Has(event.Resent) && p.Opcode.HasPayload() {
		h.answers.resent.Packets++
		h.answers.resent.Bytes += uint64(p.PayloadLen)
		t.note.Events |= event.Answer
		t.annotate(note)
	}
	if r != nil && r.reads != nil && p.Opcode.IsLast() {
		t.finishBrokenRead(r, p.PSN)
	}
}

// finishBrokenRead completes the READ whose last answer has come late, or again.
func (t *Tracker) finishBrokenRead(r *requester, last header.PSN) {
	for b := &r.reads.broken; b.len() > 0 && b.front().psn.Sub(last) <= 0; b.pop() {
		if rd := *b.front(); rd.psn.Add(int(rd.span)-1) == last {
			t.finishRead(r, rd, false)
		}
	}
}

// missedAnswer returns the hole in the answers to the READ or atomic p that h is sending again.
func (h *half) missedAnswer(p *decode.Packet) (scoreboard.Hole, bool) {
	if !awaitsAnswer(p.Opcode) || h.peer == nil || h.peer.answers == nil {
		return scoreboard.Hole{}, false
	}
	q := h.peer.answers
	s := q.Unwrap(p.PSN)
	hole, found := q.HoleIn(s, s+seq(spanOf(p, h.readMTU())))
	return hole, found && hole.Counted
}
