// Package recovery follows how one requester recovers from trouble, and says what the trouble was.
//
// A Log is told what the tracker observes: a hole filled, a packet repeated, a NAK, an ACK. It gives each observation to an
// Episode, which only collects facts. Classify turns those into a cause when the episode closes, or when a report is made.
package recovery

import (
	"time"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// Trigger is the first sign of an episode.
type Trigger uint8

// The triggers.
const (
	SequenceNAK Trigger = iota
	RNRNAK
	FatalNAK
	ReadRetry // a READ or an atomic asks again for answers that the responder has sent
	Silence   // a resend after a wait long enough for a timeout
	Unasked   // a resend with no visible reason
)

// Fate is what the capture point saw of a packet before it was sent again.
type Fate uint8

// The fates.
const (
	Unknown Fate = iota // it may have passed before the capture began
	Passed
	Missed  // later packets passed, and it did not
	Late    // it passed after later ones
	Corrupt // it passed with a bad ICRC
)

// Original is the packet that an episode is about, as the capture point saw it. For a ReadRetry it is the answer.
type Original struct {
	Fate    Fate
	At      evidence.Stamp // when it passed, or else the packet that revealed its absence
	Missing uint64         // the PSNs missing in a row from it on
}

// Order says when a packet left its sender, against the packets that have higher PSNs. Only IP IDs can tell.
type Order uint8

// The orders.
const (
	OrderUnknown Order = iota
	SentEarlier
	SentLater
)

// Count is a number of packets with their payload.
type Count struct{ Packets, Bytes uint64 }

func (c *Count) add(o Count) { c.Packets, c.Bytes = c.Packets+o.Packets, c.Bytes+o.Bytes }

// fills are packets that were first seen in a hole. They are resends if the first copies were lost, and otherwise only late.
type fills struct {
	Count
	noted []event.Revision // how each was noted when it passed, if Config.Revisions
}

func (f *fills) add(o fills) {
	f.Count.add(o.Count)
	f.noted = append(f.noted, o.noted...)
}

// Episode is the facts about one PSN that had to be sent again, and about the NAKs, resends and waiting that followed.
type Episode struct {
	Trigger  Trigger
	Seq      scoreboard.Seq
	Original Original
	Early    bool // within the connection's first few messages

	NAKs    uint64 // of every kind
	Rewinds uint32 // how often the sender went back to it
	Resent  Count  // requests that had been seen before
	Fills   fills
	// sureFills are those whose IP IDs show that they are resends, whatever the episode turns out to be.
	sureFills Count
	Answers   Count         // READ responses that were sent again
	Wait      time.Duration // the longest silence before a resend, or the longest RNR timer
	Retries   evidence.Retries
	Refusal   *evidence.Refusal

	// What tells a late packet from a lost one.
	FillOrder       Order // of the packet that filled its hole
	CameTwice       bool  // it filled its hole, and then came again in answer to the same NAK
	AckedTooSoon    bool  // before any resend could have reached the responder
	NAKPassedItSoon bool  // a NAK for a later PSN came that soon
	DuplicateAck    bool  // the responder acknowledged it twice, and nothing after it
	LateIsHarmless  bool  // the responder had been taking late packets without asking for them again
	FollowsPrevious bool  // it was already in flight when the previous episode began

	// What tells the modes apart.
	SuccessorAcked  bool // the packet after it, or after its hole, has been acknowledged
	SuccessorResent bool // and had been sent again by then

	// What tells a lost packet from a lost or a late ACK.
	AckedBeforeResend bool
	AckWasLate        bool   // that ACK passed in the second half of the wait
	NewAcks           uint32 // after the resend, those that acknowledged more of what was in flight
	ExtraAcks         uint32 // those that repeated an ACK once all of that was acknowledged
	FirstAnswered     bool   // the connection's first answer followed the resend at once
	WaitedRNRTimer    bool   // an RNR NAK may be missing from the capture, and the sender waited as if for one
	PeerHeard         bool   // the capture holds the other direction

	progress
}

// progress is how far an episode has got. It decides which observations belong to it.
type progress struct {
	firstEnd, end      scoreboard.Seq // the requester's next PSN when it began, and at its newest rewind
	retryEnd           scoreboard.Seq // one past the answers that its READs ask for again
	awaitingResend     bool           // a NAK has not been followed by a rewind yet
	filled             bool           // its own PSN has filled a hole
	crossedResend      bool           // its NAK may be about an earlier copy than the newest
	passedBeforeResend bool           // a NAK for a later PSN came before any resend was seen
	repeats            uint32         // of its own PSN
	triesDespiteAck    uint32         // timeouts after its ACK had passed
	naksAtFill         uint64
	// hastyAck and hastyNAK are how soon after the resend those came, if only that speaks for AckedTooSoon or NAKPassedItSoon.
	hastyAck, hastyNAK time.Duration
	// ackFitsResend says that a hasty ACK was for resent packets only, and that no quick NAK followed.
	ackFitsResend bool
	rnrWait       time.Duration // the responder's RNR timer, if a sequence NAK may stand for an RNR NAK
	messages      uint64        // among the resends

	firstNAK, newestNAK evidence.Stamp
	newest              evidence.Stamp // its newest NAK or rewind
	filledAt, resentAt  capture.Time   // the latter is the earliest resend that can have ended it
	recovered           capture.Time   // 0 while the stall lasts
	firstResend, rewind uint64         // frames; the latter is the newest
	ack                 uint64         // the frame of an ACK that the sender overlooked
}

func (e *Episode) noteNAK(at evidence.Stamp) {
	if e.NAKs++; e.NAKs == 1 {
		e.firstNAK = at
	}
	e.awaitingResend, e.newestNAK, e.newest = true, at, at
}

func (e *Episode) noteRewind(at evidence.Stamp, next scoreboard.Seq) {
	if e.Rewinds++; e.Rewinds == 1 {
		e.firstResend = at.Frame
	}
	if e.resentAt == 0 {
		e.resentAt = at.Time
	}
	e.awaitingResend, e.rewind, e.end, e.newest = false, at.Frame, next, at
}

// covers reports whether s was in flight behind e's PSN when the sender went back.
func (e *Episode) covers(s scoreboard.Seq) bool { return s >= e.Seq && s < e.end }

// successor returns the first PSN after e's own that the capture point saw in time.
func (e *Episode) successor() scoreboard.Seq {
	return e.Seq + scoreboard.Seq(max(e.Original.Missing, 1))
}
