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

type seq = scoreboard.Seq

// sequence is one PSN space of a half.
type sequence struct {
	scoreboard.Board
	copied seq // the newest of which a mirror's copy was seen
}

// unansweredMemory is how many packets are remembered until an answer shows that they will be asked about.
const unansweredMemory = 256

// requester is one side's requests and what became of them.
type requester struct {
	sequence
	began      seq          // the first request captured
	last       seq          // the previous request
	lastAt     capture.Time // when that was sent
	lastFrame  uint64
	log        *recovery.Log // nil if there has been no trouble
	reads      *reads        // nil until it asks for data
	indexed    seq           // its newest block in unpaired, or 0
	sendFrom   seq           // the First packet of the SEND under way, or 0
	digest     uint32        // of its first packet
	msn        uint32        // in the newest ACK
	listedPort uint16        // its port in unpaired
	clockJumps uint8
	waiting    bool // on its link, to be paired
	repairs    repairs

	messageAt  capture.Time   // when the message now being acknowledged was begun, or 0
	ackedAt    evidence.Stamp // the newest response that acknowledged more
	answeredAt capture.Time   // the newest response; 0 also if the capture has no times
	evidence.Requests
}

func newRequester(psn header.PSN) *requester {
	r := &requester{}
	r.Start(psn)
	r.began = r.First
	return r
}

// requesterFor returns h's requester, which p may be the first packet of.
func (t *Tracker) requesterFor(h *half, p *decode.Packet) *requester {
	if h.req == nil || h.req.Sent == 0 {
		t.startRequests(h, p)
	}
	h.req.Sent++
	h.path.Requests++
	return h.req
}

func (t *Tracker) startRequests(h *half, p *decode.Packet) {
	if h.req == nil {
		h.req = newRequester(p.PSN)
	}
	h.req.digest, h.Requests = digestOf(p), &h.req.Requests
	t.firstRequest(h, p)
	h.req.Shortest = p.PayloadLen
}

// request follows an RC or XRC request.
func (t *Tracker) request(h *half, p *decode.Packet) {
	r := t.requesterFor(h, p)
	s := r.Unwrap(p.PSN)
	if r.reads != nil && r.reads.unsized.valid {
		r.sizeRead(h.PathMTU(), s, p)
	}
	r.expectFrom(s)
	h.checkClock(t.now.Time, r.answeredAt)
	var hole scoreboard.Hole
	switch {
	case s >= r.Next:
		t.lead(h, s, p.IPID, p.Opcode)
		if t.firstSight(h, s, p); awaitsAnswer(p.Opcode) {
			t.newRead(h, s, p)
		}
	case r.Fill(s, spanOf(p, h.PathMTU()), &hole, &t.budget):
		flags := t.filled(h, t.describe(h, s, p), &hole, p.IPID)
		t.firstSight(h, s, p).Flags |= flags
	default:
		t.repeated(h, s, p)
	}
	r.last, r.lastAt, r.lastFrame = s, t.now.Time, t.now.Frame
	if h.peer == nil {
		t.unpaired.update(h)
	}
}

// expectFrom takes back the assumption that everything before the first packet seen had arrived.
func (r *requester) expectFrom(s seq) {
	if s < r.Acked && r.Acked <= r.First {
		r.Acked = s
	}
}

// lead follows a request whose PSN is the highest so far.
func (t *Tracker) lead(h *half, s seq, id uint16, op header.Opcode) {
	r := h.req
	if s > r.Next {
		r.Gaps++
		t.gap(h, &r.sequence, s, id, op)
	}
	if r.Acked == r.Next && r.Answered && !h.TwoClocks {
		r.Idle += max(0, t.now.Time.Sub(r.answeredAt))
	}
	r.Next = s + 1
	h.ids.lead(id)
}

// firstSight counts a request whose PSN has not been seen before.
func (t *Tracker) firstSight(h *half, s seq, p *decode.Packet) *scoreboard.Sent {
	r, op := h.req, p.Opcode
	t.firstCopy = t.now.Frame
	sent := r.Record(s, r.Acked, r.memory(), t.copyOf(p), &t.budget)
	r.Shortest, r.Longest = min(r.Shortest, p.PayloadLen), max(r.Longest, p.PayloadLen)
	if op.Operation() != header.AtomicWrite { // its eight bytes are an operand, like an atomic's
		h.PayloadBytes += uint64(p.PayloadLen)
	}
	if op.IsFirst() || !op.Known() {
		h.Messages++
	}
	switch {
	case op.Extensions()&(header.HasRETH|header.HasAtomicETH) != 0:
		if !p.HeadersCut {
			r.Sizes.Add(p.DMALen)
			t.targets.add(t.now.Frame, evidence.Target{Address: p.RemoteAddress, RKey: p.RKey, Length: p.DMALen})
		}
	case isSend(op):
		t.sendPacket(h, s, p)
	}
	return sent
}

// memory returns how many of r's packets are worth remembering.
func (r *requester) memory() int {
	if r.Answered {
		return scoreboard.MaxRemembered
	}
	return unansweredMemory
}

func (t *Tracker) copyOf(p *decode.Packet) scoreboard.Copy {
	var flags scoreboard.Flags
	if p.Class.ECN() == header.CE {
		flags |= scoreboard.Marked
	}
	if p.ICRC == decode.ICRCBad {
		flags |= scoreboard.Corrupt
	}
	return scoreboard.Copy{Frame: t.now.Frame, Time: t.now.Time, ID: idOf(p), Opcode: p.Opcode, Flags: flags}
}

func isSend(op header.Opcode) bool {
	return op.Operation() <= header.SendOnlyImm || op.Extensions()&header.HasIETH != 0
}

// sendPacket works out the length of a SEND, which no header gives.
func (t *Tracker) sendPacket(h *half, s seq, p *decode.Packet) {
	r := h.req
	switch first, last := p.Opcode.IsFirst(), p.Opcode.IsLast(); {
	case first && last:
		r.Sizes.Add(p.PayloadLen)
		t.controlMessage(h, p)
	case first:
		r.sendFrom = s
	case s != r.last+1: // another message may have begun in between
		r.sendFrom = 0
	case last && r.sendFrom != 0 && r.sendFrom < s:
		r.Sizes.Add(uint32(s-r.sendFrom)*uint32(h.MTU) + p.PayloadLen)
		r.sendFrom = 0
	}
}

// unreliable follows a UC or UD packet. Nothing is acknowledged or resent, so there are only gaps.
func (t *Tracker) unreliable(h *half, p *decode.Packet) {
	r := t.requesterFor(h, p)
	s := r.Unwrap(p.PSN)
	switch {
	case s > r.Next && h.Transport == header.UC:
		t.gap(h, &r.sequence, s, p.IPID, p.Opcode)
	case s > r.Next:
		// One UD queue pair's PSNs run across all its destinations, so this is not yet a gap.
		r.Skip(s, t.holeHere(!h.IsManagement()), &t.budget)
	case s < r.Next:
		var was scoreboard.Hole
		if r.Fill(s, 1, &was, &t.budget) && was.Counted {
			t.note.Events |= event.Late
			h.incident(evidence.Late, false).Note(t.now)
		}
	}
	r.Next = max(r.Next, s+1)
	r.Acked = r.Next
	if h.IsManagement() {
		r.Record(s, r.Acked, 0, t.copyOf(p), &t.budget)
		t.management(h, p)
	} else {
		t.firstSight(h, s, p)
	}
	r.last, r.lastAt = s, t.now.Time
	if h.peer == nil && h.Transport == header.UC {
		t.unpaired.update(h)
	}
}
