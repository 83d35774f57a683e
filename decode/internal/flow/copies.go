package flow

import (
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/recovery"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// No bit tells a mirror's copy from a retransmission. A different IPv4 ID proves a retransmission, but
// IPv6, RoCEv1 and some adapters have no ID that changes. Then time and cause decide: a copy follows
// at once, and a retransmission follows a NAK or a timeout.
const (
	copyWindow        = 500 * time.Microsecond
	copyWindowSameID  = 10 * time.Millisecond
	copyWindowAnother = 50 * time.Millisecond // at another capture point
	// youngHalf is how many packets it takes to tell whether a half's packets come twice.
	youngHalf = 16
)

// mirrored reports whether a good part of h's packets have come twice.
func (h *half) mirrored() bool { return h.Duplicates > 0 && 4*h.Duplicates >= h.Packets }

// comesTwice reports whether h's packets have long come in exactly two copies, give or take those under way.
func (h *half) comesTwice() bool {
	return (h.Packets >= 4*youngHalf || h.troubled()) && 4*h.Duplicates < 5*h.Packets
}

// isCopy reports whether p is a packet already seen, and not sent again.
func (t *Tracker) isCopy(h *half, p *decode.Packet) bool {
	q := h.spaceOf(p)
	if q == nil {
		return h.isSignal(p) && t.isSignalCopy(h, p)
	}
	s := q.Unwrap(p.PSN)
	return s < q.Next && q.Seen(s) && t.isDataCopy(h, q, s, p)
}

// isSignal reports whether p's PSN does not identify it, as for ACKs and CNPs.
func (h *half) isSignal(p *decode.Packet) bool {
	r := roles[p.Opcode]
	return r == roleCNP || r == roleOpaque || p.Opcode.Operation() == header.Acknowledge
}

// spaceOf returns the sequence in which p has a PSN of its own, or nil.
func (h *half) spaceOf(p *decode.Packet) *sequence {
	switch {
	case h.isSignal(p):
		return nil
	case roles[p.Opcode] == roleResponse && h.answers != nil:
		return &h.answers.sequence
	case roles[p.Opcode] != roleResponse && h.req != nil:
		return &h.req.sequence
	}
	return nil
}

func (t *Tracker) isDataCopy(h *half, q *sequence, s seq, p *decode.Packet) bool {
	elsewhere, e := t.point != h.point, q.At(s)
	settled := roles[p.Opcode] != roleRequest || s < h.req.Acked
	switch {
	case elsewhere && h.path.hosts.twoViews:
		// The first point speaks for the connection, unless this is a packet that it never saw.
		return !h.ids.varies || int16(p.IPID-h.ids.newest) <= 0 || e == nil || e.ID == idOf(p)
	case e == nil:
		hasOldID := h.ids.count() && isOlder(p.IPID, h.ids.newest+1) && !h.recovering(p) // a resend takes a new one
		return s < q.Oldest() && (elsewhere || (h.mirrored() || hasOldID) && settled) && !h.wasAskedFor(s, e, p)
	case idOf(p) != e.ID:
		return h.mirrored() && h.ids.count() && e.Is(scoreboard.Resent) && isOlder(p.IPID, e.ID) && t.now.Time.Sub(e.Last) < copyWindowSameID
	case h.ids.varies && h.mirrored():
		return true
	case h.wasAskedFor(s, e, p), e.Is(scoreboard.Copied) && !elsewhere && h.comesTwice():
		return false
	}
	age := t.now.Time.Sub(e.Last).Abs()
	switch {
	case elsewhere:
		return settled || age < copyWindowAnother
	case h.ids.varies:
		return age < copyWindowSameID
	}
	return age < copyWindow && t.looksCopied(h, q, s, e, p)
}

// looksCopied judges a packet that has come again soon, with the same bytes, and unasked.
func (t *Tracker) looksCopied(h *half, q *sequence, s seq, e *scoreboard.Sent, p *decode.Packet) bool {
	switch {
	case t.mayAnswerOrphanNAK(h) && e.LastFrame.Full(t.now.Frame) != h.Last.Frame:
		return false
	case h.mirrored(), s == q.First && !e.Is(scoreboard.Resent) && !h.recovering(p): // copies that lag start with the first packet
		return true
	case e.Is(scoreboard.Resent), h.recovering(p):
		return false
	case q.copied != 0 && s > q.copied-h.deepestLate() && (h.Duplicates > 1 || q.copied == q.First):
		return true
	case roles[p.Opcode] == roleResponse:
		return h.peer != nil || h.Packets < youngHalf || e.LastFrame.Full(t.now.Frame) == h.Last.Frame
	case !h.req.Answered: // so a NAK would not show
		return h.Packets < youngHalf || e.LastFrame.Full(t.now.Frame) == h.Last.Frame
	case h.Duplicates == 0 && e.LastFrame.Full(t.now.Frame) != h.Last.Frame && recovery.HeldUp(&q.Board, &h.req.Requests, s) > 0:
		return false
	case awaitsAnswer(p.Opcode) && h.peer.answers != nil && h.peer.answers.Seen(h.peer.answers.Unwrap(p.PSN)+1):
		return false // nothing announces that an answer was lost further on
	}
	return t.now.Time.Sub(max(e.Last, h.req.answeredAt)) < recovery.ShortestTimeout(&h.req.Requests, true)
}

// mayAnswerOrphanNAK reports whether h, which has had no copies, may be the unknown sender that a NAK has just asked to resend.
func (t *Tracker) mayAnswerOrphanNAK(h *half) bool {
	at := h.path.reverse.orphanNAKAt
	return h.peer == nil && h.Duplicates == 0 && at != 0 && t.now.Time.Sub(at) < copyWindow
}

// deepestLate returns how many PSNs behind the highest h's packets have come. Their copies are as far out of order.
func (h *half) deepestLate() (deepest seq) {
	if h.answers != nil {
		deepest = h.answers.deepest
	}
	if h.req != nil {
		deepest = max(deepest, h.req.log.Lateness().Deepest)
	}
	return deepest
}

// recovering reports whether p's PSN was in flight during trouble of its requester that is not over.
func (h *half) recovering(p *decode.Packet) bool {
	r := h.req
	if roles[p.Opcode] == roleResponse {
		r = h.requesterOf(p.PSN)
	}
	return r != nil && r.log.Recovering(r.Unwrap(p.PSN))
}

// idOf returns what tells two packets with one PSN apart. UD senders need not count their PSNs,
// so there the start of the payload is part of it.
func idOf(p *decode.Packet) uint16 {
	id := p.IPID
	if p.Opcode.Transport() == header.UD {
		payload := p.Payload()
		for _, b := range payload[:min(len(payload), datagramPrefix)] {
			id = id*251 + uint16(b)
		}
	}
	return id
}

// datagramPrefix reaches through a CM message's communication IDs.
const datagramPrefix = 32

// wasAskedFor reports whether something since s was last sent calls for sending it again.
func (h *half) wasAskedFor(s seq, e *scoreboard.Sent, p *decode.Packet) bool {
	switch roles[p.Opcode] {
	case roleResponse:
		return h.peer != nil && h.peer.req != nil && h.peer.req.log.RewoundSince(e)
	case roleRequest:
		_, missed := h.missedAnswer(p)
		return missed && !e.Is(scoreboard.Resent) || h.req.log.AskedAgain(s, h.req.last, e)
	}
	return false
}

// recent holds a half's newest ACKs, NAKs and CNPs, the newest first.
type recent [4]signal

type signal struct {
	identity uint64
	time     capture.Time
	frame    scoreboard.ShortFrame
	copies   uint8
	marked   bool
}

func signalIdentity(op header.Opcode, syndrome header.Syndrome, msn uint32, ipID uint16, psn header.PSN) uint64 {
	return uint64(op)<<56 | uint64(syndrome)<<48 | uint64(msn&0xff)<<40 | uint64(ipID)<<24 | uint64(psn)
}

func identityOf(p *decode.Packet) uint64 {
	return signalIdentity(p.Opcode, p.Syndrome, p.MSN, p.IPID, p.PSN)
}

// add goes field by field, since copying s whole just after it was made would stall the processor.
func (r *recent) add(s signal) {
	r[3] = r[2]
	r[2] = r[1]
	r[1] = r[0]
	r[0].identity, r[0].time, r[0].frame, r[0].copies, r[0].marked = s.identity, s.time, s.frame, s.copies, s.marked
}

func (r *recent) find(p *decode.Packet) *signal {
	identity := identityOf(p)
	for i := range r {
		if r[i].identity == identity {
			return &r[i]
		}
	}
	return nil
}

func (t *Tracker) isSignalCopy(h *half, p *decode.Packet) bool {
	if h.recent == nil {
		h.recent = &recent{}
	}
	r := h.recent
	if h.Packets > 0 && t.repeatsSignal(h, r.find(p), p) {
		return true
	}
	r.add(signal{identityOf(p), t.now.Time, scoreboard.ShortFrame(t.now.Frame), 0, p.Class.ECN() == header.CE})
	return false
}

func (t *Tracker) repeatsSignal(h *half, e *signal, p *decode.Packet) bool {
	elsewhere := t.point != h.point
	switch {
	case elsewhere && h.path.hosts.twoViews:
		return e != nil || !h.isNews(p)
	case e == nil && !h.ids.varies:
		return t.isStale(h, p)
	case e == nil:
		return (h.mirrored() || h.peer != nil && h.peer.mirrored()) && isOlder(p.IPID, h.ids.newest+1) && t.now.Time.Sub(h.Last.Time) < copyWindowSameID
	case h.ids.varies:
		return true
	case t.now.Time.Sub(e.time).Abs() >= copyWindow:
		return false
	}
	// Equal ACKs and CNPs are normal, so they are copies only as often as the data comes in copies.
	data := h.peer
	if data == nil || data.Packets == 0 {
		return e.copies == 0 && (h.mirrored() || !p.Opcode.IsCNP() && p.Syndrome.IsACK())
	}
	return elsewhere || uint64(e.copies) < (2*data.Duplicates+data.Packets)/(2*data.Packets)
}

// isStale reports whether an ACK or NAK, on a connection whose data comes in copies, says nothing new.
func (t *Tracker) isStale(h *half, p *decode.Packet) bool {
	r := h.requesterOf(p.PSN)
	if r == nil || roles[p.Opcode] != roleResponse || !h.peer.mirrored() || t.now.Time.Sub(h.Last.Time) >= copyWindow {
		return false
	}
	s := r.Unwrap(p.PSN)
	return s < r.Acked-1 || p.Syndrome == header.NAKSequence && r.log.WasNAKed(s)
}

// isNews reports whether an ACK or CNP from a second capture point is one that the first did not see.
func (h *half) isNews(p *decode.Packet) bool {
	if h.ids.varies {
		return int16(p.IPID-h.ids.newest) > 0
	}
	if h.peer == nil || h.peer.req == nil || roles[p.Opcode] != roleResponse {
		return false
	}
	return p.Syndrome.IsACK() && h.peer.req.Unwrap(p.PSN) >= h.peer.req.Acked
}

// copied counts a copy, and whatever happened to the packet between its two sightings.
func (t *Tracker) copied(h *half, p *decode.Packet) {
	h.Duplicates++
	t.duplicates.Add(t.now.Frame)
	t.note.Events |= event.Duplicate
	if t.point != h.point {
		h.path.hosts.twoViews = true
	}
	h.Reclassed = h.Reclassed || h.DSCPs>>p.Class.DSCP()&1 == 0 && !p.Opcode.IsCNP()
	marked := p.Class.ECN() == header.CE
	q := h.spaceOf(p)
	if q == nil {
		if e := h.recent.find(p); e != nil {
			e.copies++
			t.note.Related = e.frame.Full(t.now.Frame)
			if marked && !e.marked {
				e.marked = true
				t.marked(h)
			}
		}
		return
	}
	q.copied = q.Unwrap(p.PSN)
	e := q.At(q.copied)
	if e == nil {
		return
	}
	t.note.Related, e.Flags = e.LastFrame.Full(t.now.Frame), e.Flags|scoreboard.Copied
	if marked && !e.Is(scoreboard.Marked) {
		e.Flags |= scoreboard.Marked
		t.marked(h)
	}
	if p.ICRC == decode.ICRCBad && !e.Is(scoreboard.Corrupt) {
		e.Flags |= scoreboard.Corrupt
		h.BadICRCs++
		t.badICRC(h.path, p)
	}
}
