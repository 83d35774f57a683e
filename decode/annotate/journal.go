package annotate

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/finding"
)

// journal keeps each frame's note in a temporary file until the report is known. That is cheaper than
// analysing twice, and unlike memory has room for any capture.
type journal struct {
	file    *os.File
	chunk   []byte // whole entries; in the file, after its length
	at      int    // in chunk, while reading
	causes  []finding.ID
	command event.Command // of the note last read
	notes   uint64
	err     error // the first in writing, which rewind returns
}

const chunkSize = 64 << 10

func newJournal(dir string) (*journal, error) {
	f, err := os.CreateTemp(dir, ".rocescope-*.tmp")
	if err != nil {
		return nil, journalError(err)
	}
	os.Remove(f.Name()) // where the system allows this, not even a crash leaves it behind
	return &journal{file: f, causes: []finding.ID{""}}, nil
}

func journalError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the annotation's temporary file: %w", err)
}

func (j *journal) close() {
	j.file.Close()
	os.Remove(j.file.Name())
}

// What an entry holds of its note. Most notes have little, and reading zeros would cost as much as wording them.
const (
	onlyFlow   = iota
	withEvents // and Missing and Cause
	whole
	extentBits = 2
)

// add keeps a note, or only its flow and whether it is a repeat.
func (j *journal) add(n *event.Note, wanted bool) {
	j.notes++
	switch {
	case wanted:
		j.appendNote(n)
	case n.Events.Has(event.Repeat):
		j.appendNote(&event.Note{Flow: n.Flow, Events: event.Repeat})
	default:
		j.chunk = binary.AppendUvarint(j.chunk, uint64(n.Flow)<<extentBits+onlyFlow)
	}
	if len(j.chunk) >= chunkSize {
		j.flush()
	}
}

// skipTo adds empty notes until there are that many.
func (j *journal) skipTo(notes uint64) {
	for j.notes < notes {
		j.add(&event.Note{}, false)
	}
}

func (j *journal) appendNote(n *event.Note) {
	cause := slices.Index(j.causes, n.Cause)
	if cause < 0 {
		cause, j.causes = len(j.causes), append(j.causes, n.Cause)
	}
	extent := uint64(whole)
	if isBrief(n) {
		extent = withEvents
	}
	b := binary.AppendUvarint(binary.AppendUvarint(j.chunk, uint64(n.Flow)<<extentBits|extent), uint64(n.Events))
	if b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(n.Missing)), uint64(cause)); extent == withEvents {
		j.chunk = b
		return
	}
	for _, v := range [...]uint64{n.Related, n.Trigger, uint64(n.Delay), uint64(n.InFlight)<<1 | bit(n.IsRoundTrip), uint64(len(n.Steps))} {
		b = binary.AppendUvarint(b, v)
	}
	for _, s := range n.Steps {
		b = binary.AppendUvarint(appendText(appendText(b, s.Protocol), s.Name), uint64(len(s.Fields)))
		for _, f := range s.Fields {
			b = appendText(appendText(b, f.Name), f.Value)
		}
	}
	if c := n.Command; c != nil {
		b = appendText(appendText(appendText(b, c.Protocol), c.Name), c.Status)
		for _, v := range [...]uint64{bit(c.StatusHidden), c.ID, uint64(c.Bytes), c.Frame, uint64(c.Server), uint64(c.Transfer), uint64(c.Network)} {
			b = binary.AppendUvarint(b, v)
		}
	}
	j.chunk = b
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func appendText(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func (j *journal) flush() {
	err := binary.Write(j.file, binary.LittleEndian, uint32(len(j.chunk)))
	_, chunkErr := j.file.Write(j.chunk)
	j.chunk = j.chunk[:0]
	j.err = cmp.Or(j.err, err, chunkErr)
}

// rewind ends the adding.
func (j *journal) rewind() error {
	j.flush()
	_, err := j.file.Seek(0, io.SeekStart)
	return journalError(cmp.Or(j.err, err))
}

// next reads the notes in the order in which they were added.
func (j *journal) next(n *event.Note) error {
	if j.at == len(j.chunk) {
		if err := j.fill(); err != nil {
			return journalError(err)
		}
	}
	first := j.number()
	extent := first & (1<<extentBits - 1)
	if *n = (event.Note{Flow: event.Flow(first >> extentBits)}); extent == onlyFlow {
		return nil
	}
	if n.Events, n.Missing, n.Cause = event.Set(j.number()), uint32(j.number()), j.causes[j.number()]; extent == withEvents {
		return nil
	}
	n.Related, n.Trigger, n.Delay = j.number(), j.number(), time.Duration(j.number())
	flight := j.number()
	n.InFlight, n.IsRoundTrip = uint32(flight>>1), flight&1 != 0
	for range j.number() {
		s := event.Step{Protocol: j.text(), Name: j.text(), Fields: make([]event.Field, j.number())}
		for i := range s.Fields {
			s.Fields[i] = event.Field{Name: j.text(), Value: j.text()}
		}
		n.Steps = append(n.Steps, s)
	}
	if n.Events.Has(event.CommandSent | event.CommandResult) {
		n.Command, j.command = &j.command, event.Command{
			Protocol: j.text(), Name: j.text(), Status: j.text(), StatusHidden: j.number() != 0, ID: j.number(), Bytes: uint32(j.number()),
			Frame: j.number(), Server: time.Duration(j.number()), Transfer: time.Duration(j.number()), Network: time.Duration(j.number()),
		}
	}
	return nil
}

func (j *journal) text() string {
	length := int(j.number())
	j.at += length
	return string(j.chunk[j.at-length : j.at])
}

func (j *journal) fill() error {
	var length uint32
	if err := binary.Read(j.file, binary.LittleEndian, &length); err != nil {
		return err
	}
	j.chunk = slices.Grow(j.chunk[:0], int(length))[:length]
	_, err := io.ReadFull(j.file, j.chunk)
	j.at = 0
	return err
}

func (j *journal) number() uint64 {
	var v uint64
	for shift := 0; ; shift += 7 {
		b := j.chunk[j.at]
		j.at++
		if v |= uint64(b&0x7f) << (shift & 63); b < 0x80 {
			return v
		}
	}
}
