package event

import (
	"strconv"

	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/human"
)

// AppendWords appends what n says in words, such as "resend of frame 88, after the NAK in frame 95".
// It leaves out Steps and what the packet's own headers say, and may append nothing.
func (n *Note) AppendWords(b []byte) []byte {
	w := words{b, len(b)}
	if n.Events.Has(Duplicate) {
		w.say("copy")
		w.frame(" of", n.Related)
	}
	if n.Events.Has(Gap) {
		w.say("gap of ")
		w.b = human.AppendCount(w.b, n.Missing, "PSN")
	}
	if n.Events.Has(Late) {
		w.say("late: fills a gap")
	}
	if n.Events.Has(Resent) {
		n.resend(&w)
	}
	switch {
	case n.Events.Has(SequenceNAK | RNRNAK | FatalNAK):
		w.say("NAK")
		if w.frame(" of", n.Related); n.Related == 0 {
			w.b = append(w.b, " of a packet not seen here"...)
		}
	case n.Events.Has(Ack):
		w.say("answers")
		w.frame("", n.Related)
		w.b = human.AppendDuration(append(w.b, " after "...), n.Delay)
	case n.Events.Has(CNP) && n.Related != 0:
		w.say(human.Duration(n.Delay))
		w.frame(" after the mark in", n.Related)
	case n.Events.Has(Pause) && n.Delay > 0:
		w.say("pauses for " + human.Duration(n.Delay))
	}
	if n.Events.Has(Trimmed) {
		w.say("trimmed by a switch")
	}
	if n.Events.Has(BadICRC) {
		w.say("bad ICRC")
	}
	if n.Command != nil {
		n.command(&w)
	}
	return w.b
}

func (n *Note) resend(w *words) {
	w.say("resend")
	if w.frame(" of", n.Related); n.Related == 0 {
		w.b = append(w.b, " of a packet not seen here"...)
	}
	switch {
	case n.Events.Has(Timeout):
		w.b = append(human.AppendDuration(append(w.b, ", after "...), n.Delay), " of silence"...)
	case n.Events.Has(Answer):
		w.frame(", after the retry in", n.Trigger)
	case n.Cause == finding.ReceiverNotReady:
		w.frame(", after the receiver refused in", n.Trigger)
	default:
		w.frame(", after the NAK in", n.Trigger)
	}
}

type words struct {
	b     []byte
	start int
}

func (w *words) say(s string) {
	if len(w.b) > w.start {
		w.b = append(w.b, "; "...)
	}
	w.b = append(w.b, s...)
}

func (w *words) frame(prefix string, number uint64) {
	if number != 0 {
		w.b = strconv.AppendUint(append(append(w.b, prefix...), " frame "...), number, 10)
	}
}
