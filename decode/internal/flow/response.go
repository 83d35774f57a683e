package flow

import (
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/recovery"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// farPSNs is more than any requester has in flight.
const farPSNs = 1 << 16

// response follows an ACK, a NAK, a READ response or an atomic ACK that h carries.
func (t *Tracker) response(h *half, p *decode.Packet) {
	h.path.Responses = true
	if h.peer == nil {
		t.pairByPSN(h, p)
	}
	r := h.requesterOf(p.PSN)
	var s seq
	if r != nil {
		if h.peer.checkClock(t.now.Time, r.lastAt); h.peer.TwoClocks {
			t.now.Time = r.lastAt // so that stalls are timed by the requests' clock alone
		}
		if s = r.Unwrap(p.PSN); r.reads != nil && r.reads.unsized.valid {
			r.sizeRead(h.PathMTU(), s, p)
		}
	}
	isAck := p.Opcode.Operation() == header.Acknowledge
	switch {
	case !isAck:
		t.answer(h, r, p)
		h.path.Delivered = max(h.path.Delivered, p.PayloadLen)
	case p.HeadersCut:
		return // it may be a NAK
	case r != nil && r.reads != nil && r.reads.waiting.len() > 0:
		t.passReads(h, r, h.answerSpace(r, p.PSN).Unwrap(p.PSN), p)
	}
	if isAck && !p.Syndrome.IsACK() {
		t.refusal(h, r, s, p)
	} else if r != nil {
		t.acknowledgement(h.peer, s, p.Opcode, p.MSN)
	}
	if r != nil {
		r.Answered, r.answeredAt = true, t.now.Time
	}
}

// requesterOf returns the requests that a response of h with that PSN can belong to, or nil.
func (h *half) requesterOf(psn header.PSN) *requester {
	if h.peer == nil || h.peer.req == nil || h.peer.req.Sent == 0 {
		return nil
	}
	r := h.peer.req
	s := r.Unwrap(psn)
	if ahead := s - r.Next; s < r.Acked-farPSNs || ahead > farPSNs && !(r.reads != nil && r.reads.unsized.valid) {
		return nil
	}
	return r
}

// acknowledgement follows a response that accepts everything of h's through s.
func (t *Tracker) acknowledgement(h *half, s seq, op header.Opcode, msn uint32) {
	r := h.req
	heldBack := r.log.HoldsBack(s)
	if r.log != nil && !t.restarted(h, s, op, msn) {
		r.log.Ack(recovery.Ack{At: t.now, Seq: s, Opcode: op, SameMSN: msn == r.msn && h.Duplicates == 0})
	}
	if op.Extensions()&header.HasAETH != 0 {
		r.msn = msn
	}
	if s < r.Acked {
		if e := r.At(s); e != nil && r.reads == nil && !h.TwoClocks {
			t.timeSurplusACK(h, e.Last)
		}
		return
	}
	r.ackedAt = t.now
	if s >= r.Next {
		// The capture has missed requests. A READ's later responses show no further request.
		if op.HasPayload() && !op.IsFirst() && s == r.Next {
			r.Next++
		} else {
			r.Skip(s+1, t.holeHere(true), &t.budget)
		}
	}
	if e := r.At(s); e != nil {
		if window := uint32(r.Next - r.Acked); window > r.Window {
			r.Window, r.AtWindow = window, 1
		} else if window == r.Window {
			r.AtWindow++
		}
		t.note.Events |= event.Ack
		t.note.Related, t.note.Delay = e.LastFrame.Full(t.now.Frame), t.now.Time.Sub(e.Last)
		if !e.Is(scoreboard.Resent) && !heldBack && !h.TwoClocks {
			r.RoundTrip.Add(t.note.Delay)
			t.note.IsRoundTrip = true
			if r.reads == nil { // an answer waits behind the data of earlier READs
				t.timeACK(h, uint64(s+1-r.Acked), e.Last)
			}
		}
	}
	t.advance(h, s+1)
}

// advance notes that everything of h's below to has reached the responder.
func (t *Tracker) advance(h *half, to seq) {
	r := h.req
	if to <= r.Acked {
		return
	}
	from := max(r.Acked, r.Oldest())
	if from > r.Acked {
		r.messageAt = 0
	}
	filledMTU := false
	for s := from; s < to; s++ {
		e := r.At(s)
		if e == nil {
			r.messageAt = 0
			if hole, inHole := r.HoleAt(s); inHole {
				s = hole.To - 1
			}
			continue
		}
		op := e.Opcode
		if op.IsFirst() {
			r.messageAt = e.First
		}
		if !op.IsLast() {
			filledMTU = true
			s = r.SkipMiddles(s+1, to) - 1
		} else if r.messageAt != 0 && !isRead(op) && !h.TwoClocks {
			r.Completion.Add(t.now.Time.Sub(r.messageAt))
		}
		if e.Is(scoreboard.Corrupt) && !e.Is(scoreboard.Resent) && h.path.Bad != nil {
			h.path.Bad.Accepted++
		}
	}
	if filledMTU {
		h.path.Delivered = max(h.path.Delivered, uint32(h.MTU))
	}
	if r.Acked = to; to == r.Next {
		h.path.Delivered = max(h.path.Delivered, r.Longest)
	}
}

// refusal follows a NAK of any kind that h carries. r is nil if the requests are not known.
func (t *Tracker) refusal(h *half, r *requester, s seq, p *decode.Packet) {
	var cause evidence.Cause
	switch syndrome := p.Syndrome; {
	case syndrome == header.NAKSequence:
		h.SequenceNAKs++
		t.note.Events |= event.SequenceNAK
		cause = evidence.LostRequest
	case syndrome.IsRNR():
		h.RNRNAKs, h.rnr = h.RNRNAKs+1, syndrome
		t.note.Events |= event.RNRNAK
		t.note.Delay = syndrome.RNRWait()
		cause = evidence.NotReady
	case syndrome.IsFatal():
		h.FatalNAKs++
		t.note.Events |= event.FatalNAK
		cause = evidence.Refused
	default:
		return
	}
	if r == nil {
		t.orphanRefusal(h, cause, p)
		return
	}
	r.expectFrom(s)
	if e := r.At(s); e != nil {
		t.note.Related = e.LastFrame.Full(t.now.Frame)
	}
	if s >= r.Next && cause != evidence.Refused {
		// Every packet after the refused one passed by unseen too, or went another way.
		r.Skip(s+1, t.holeHere(true), &t.budget)
	}
	t.note.Cause = t.refused(h.peer, cause, s, p).Cause.Finding()
	t.advance(h.peer, r.log.Unrepaired(min(s, r.Next)))
}

// refused tells h's log of a NAK for its request s.
func (t *Tracker) refused(h *half, cause evidence.Cause, s seq, p *decode.Packet) recovery.Note {
	log, sent, responder := t.logOf(h), h.req.At(s), h.peer
	nak := recovery.NAK{At: t.now, Seq: s, Previous: h.req.last, Original: t.refusedOriginal(h, s), Early: h.Messages <= earlyMessages}
	switch cause {
	case evidence.NotReady:
		nak.RNRWait = p.Syndrome.RNRWait()
		return log.NotReady(nak)
	case evidence.Refused:
		refusal := &evidence.Refusal{Syndrome: p.Syndrome, PSN: p.PSN, At: t.now}
		if sent != nil && responder.FatalNAKs == 1 {
			refusal.Request, refusal.Opcode = sent.FirstFrame.Full(t.now.Frame), sent.Opcode
			refusal.Target = t.targets.find(refusal.Request)
		}
		return log.Refused(nak, refusal)
	}
	// A step in the responder's IP IDs shows a packet that the capture missed, which may be another RNR NAK.
	if responder.RNRNAKs > 0 && responder.ids.varies && responder.ids.step != 1 && sent != nil && takesReceive(sent.Opcode) {
		nak.RNRWait = responder.rnr.RNRWait()
	}
	return log.SequenceNAK(nak)
}

// takesReceive reports whether a packet uses up one of the responder's receive buffers.
func takesReceive(op header.Opcode) bool {
	ext := op.Extensions()
	return ext&header.HasImmediate != 0 || op.IsFirst() && ext&(header.HasRETH|header.HasAtomicETH) == 0
}

// orphanRefusal records a NAK whose requests are not in the capture, on the half that carries it.
func (t *Tracker) orphanRefusal(h *half, cause evidence.Cause, p *decode.Packet) {
	if cause == evidence.LostRequest && h.RNRNAKs > 0 {
		cause = evidence.NotReady // a sequence NAK follows each RNR NAK when more was in flight
	}
	h.path.orphanNAKAt = t.now.Time
	in := h.incident(cause, true)
	in.Note(t.now)
	in.NAKs++
	switch {
	case p.Syndrome.IsRNR():
		in.Wait = p.Syndrome.RNRWait()
	case cause == evidence.Refused && in.Refusal == nil:
		in.Refusal = &evidence.Refusal{Syndrome: p.Syndrome, PSN: p.PSN, At: t.now}
	}
	t.note.Cause = cause.Finding()
}
