package annotate

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/analyze"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/human"
	"github.com/rocescope/rocescope/decode/internal/recopy"
	"github.com/rocescope/rocescope/decode/report"
)

// routine holds the events that are worth neither a comment nor a tag by themselves.
const routine = event.Ack | event.Answer

// commenter words the comments of one capture's frames, which it must be shown in order.
type commenter struct {
	*tagger
	explain bool
	pauses  pauseTimer
	decoder decode.Decoder
	buf     []byte
	brief   recentTexts // whole comments
}

func newCommenter(j *job, r *report.Report) *commenter {
	o := &j.options.Analysis
	return &commenter{
		tagger: newTagger(j.analyzer, r), explain: j.options.Explain,
		pauses:  pauseTimer{given: o.LinkSpeed, inferred: r.Fabric.InferredSpeedBPS, running: map[pauser]heldPause{}},
		decoder: decode.Decoder{UDPPorts: o.UDPPorts},
	}
}

func matters(n *event.Note) bool { return n.Events&^(routine|event.Repeat) != 0 || n.Cause != "" }

// hasComment needs only f's number and note.
func (c *commenter) hasComment(f *analyze.Frame) bool {
	return matters(&f.Note) || f.Number == c.nextCited || c.explain
}

// comment returns text that is valid until the next call. It decodes r into f if the words need that.
func (c *commenter) comment(f *analyze.Frame, r *capture.Record) []byte {
	const toldByNote = event.Resent | event.Timeout | event.Gap | event.Late | event.Duplicate | event.Marked | event.BadICRC | event.Trimmed | event.Repeat | routine
	n := &f.Note
	if f.Packet.Kind = decode.RDMA; c.explain || n.Flow == 0 || n.Events&^toldByNote != 0 {
		c.decoder.Decode(r, &f.Packet)
	} else if isBrief(n) && f.Number != c.nextCited {
		text, known := c.brief.find(noteKey{n.Flow, n.Events, n.Missing, n.Cause})
		if !known {
			*text = append(*text, c.word(f, r.Interface)...)
		}
		return *text
	}
	return c.word(f, r.Interface)
}

// isBrief reports whether n has nothing but what a noteKey holds.
func isBrief(n *event.Note) bool {
	return n.Related|n.Trigger|uint64(n.Delay)|uint64(n.InFlight) == 0 && !n.IsRoundTrip && n.Steps == nil && n.Command == nil
}

func (c *commenter) word(f *analyze.Frame, from *capture.Interface) []byte {
	b := append(c.buf[:0], recopy.PacketMark...)
	if c.explain {
		b = appendExplanation(b, &f.Packet)
	}
	b = c.appendNote(b, f, from)
	cited := c.takeCited(f.Number)
	if len(cited) > 0 && (f.Note.Events&^(routine|event.Repeat) == 0 || cited[0].Frames[0] == f.Number) {
		b = append(append(clause(b), "evidence that: "...), human.Text(cited[0].Summary)...)
	}
	unbracket(b)
	c.buf = c.appendValues(c.appendTags(b, f, from, cited), f, from)
	return c.buf
}

// unbracket keeps words, which can hold a capture's text, from passing for tags.
func unbracket(words []byte) {
	if bytes.IndexByte(words, '[') < 0 {
		return
	}
	for i, c := range words {
		switch c {
		case '[':
			words[i] = '('
		case ']':
			words[i] = ')'
		}
	}
}

// clause parts what comes next from what b holds already.
func clause(b []byte) []byte {
	if len(b) > len(recopy.PacketMark) {
		return append(b, "; "...)
	}
	return b
}

// appendNote says what Wireshark cannot.
func (c *commenter) appendNote(b []byte, f *analyze.Frame, from *capture.Interface) []byte {
	p, n := &f.Packet, &f.Note
	bare := len(b)
	switch b = clause(b); {
	case p.Kind == decode.MACControl:
		return appendPause(b, header.MACControl(p.Payload()), c.pauses.speedAt(from))
	case n.Events.Has(event.CNP):
		b = appendHex(append(b, "CNP for QP "...), uint64(p.DestQP))
		bare, b = len(b), append(b, ", "...)
	case n.Events.Has(event.SequenceNAK | event.RNRNAK | event.FatalNAK):
		b = append(b, strings.TrimSuffix(p.Syndrome.String(), "NAK")...)
	}
	before := len(b)
	if b = n.AppendWords(b); len(b) == before {
		b = b[:bare]
	}
	if n.Events.Has(event.RNRNAK) {
		b = human.AppendDuration(append(b, ", asking for a wait of "...), p.Syndrome.RNRWait())
	}
	if n.Events.Has(event.Marked) {
		b = append(clause(b), "marked CE by a congested queue"...)
	}
	for _, s := range n.Steps {
		b = append(append(append(clause(b), s.Protocol...), ' '), s.Name...)
		for _, field := range s.Fields {
			b = append(append(append(append(b, ' '), field.Name...), '='), human.Text(field.Value)...)
		}
	}
	return b
}

func appendPause(b []byte, m header.MACControl, speed uint64) []byte {
	if !m.IsPFC() {
		return appendQuanta(append(b, "whole link"...), m.LinkQuanta(), speed)
	}
	start := len(b)
	for priority := range uint8(8) {
		if q, enabled := m.Quanta(priority); enabled {
			if len(b) > start {
				b = append(b, ", "...)
			}
			b = appendQuanta(append(append(b, "priority "...), '0'+priority), q, speed)
		}
	}
	if len(b) == start {
		b = append(b, "PFC for no priority"...)
	}
	return b
}

func appendQuanta(b []byte, q header.Quanta, speed uint64) []byte {
	if q == 0 {
		return append(b, " resumed"...)
	}
	if b = append(b, " paused for "...); speed == 0 {
		return append(appendNumber(b, uint64(q)), " quanta (give --link-speed for the time)"...)
	}
	return human.AppendDuration(b, q.Duration(speed))
}

func appendNumber(b []byte, n uint64) []byte { return strconv.AppendUint(b, n, 10) }
func appendHex(b []byte, n uint64) []byte    { return strconv.AppendUint(append(b, "0x"...), n, 16) }
