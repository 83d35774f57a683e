package pcapfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"

	"github.com/klauspost/compress/zstd"

	"github.com/rocescope/rocescope/capture"
)

// The limits on one input. Real files stay far below them.
const (
	maxRecord     = 16 << 20
	maxInterfaces = 1 << 16
	maxText       = 16 << 20 // names and comments, in all
)

// reader reads one pcap or pcapng stream.
type reader struct {
	in         window
	input      capture.Input
	interfaces []*capture.Interface
	frames     uint64
	text       int
	order      order
	firstPoint int
	closers    []io.Closer
	history    int       // the memory that its decompressors take
	inflater   *inflater // the innermost layer of compression, if any
	ended      error
	batchBytes int // what NextBatch reads at a time, once it knows the length of the frames

	severalHosts bool

	classic classicState
	ng      *ngState // nil for classic pcap
}

// NewReader returns the frames of a pcap or pcapng stream, which may be compressed with gzip or zstd.
// name stands for it in errors. Closing the source does not close in.
func NewReader(name string, in io.Reader) (capture.Source, error) {
	r, err := newReader(name, in, roomy)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// allowance is the memory that a reader may take.
type allowance struct {
	window  int // for reading
	history int // for a decompressor
	workers int // that decompress a regular file, each with memory of its own
}

// roomy is the allowance of a file that is read alone.
var roomy = allowance{window: windowSize, history: math.MaxInt}

func newReader(name string, in io.Reader, room allowance) (*reader, error) {
	r := &reader{in: window{src: in, size: room.window}, input: capture.Input{Name: name}}
	if err := r.start(room); err != nil {
		r.Close()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if r.inflater != nil {
		r.in.guard = func() error { return r.inflater.checkFrames(r.frames) }
	}
	return r, nil
}

func (r *reader) start(room allowance) error {
	suffix := ""
	for layers := 0; ; layers++ {
		head := r.in.peek(4)
		if head == nil {
			break
		}
		switch magic := binary.LittleEndian.Uint32(head); {
		case magic == blockSection:
			r.input.Format = "pcapng" + suffix
			return r.startNG()
		case isClassic(magic) || isClassic(bits.ReverseBytes32(magic)):
			r.input.Format = "pcap" + suffix
			return r.startClassic()
		}
		kind := compressionOf(head)
		if kind == "" || layers == 2 { // browsers sometimes gzip a download twice
			break
		}
		suffix = " (" + kind + ")"
		history := historyOf(r.in.peek(zstd.HeaderMaxSize))
		plain, err := decompress(kind, r.in.rest(), r.inflater, room.workers)
		room.workers = 0 // for one layer only
		if err != nil {
			return fmt.Errorf("its %s header is damaged (%w); copy the file again", kind, err)
		}
		var src io.ReadCloser = plain
		if r.history+history <= room.history {
			r.history += history
		} else if src, err = repack(plain); err != nil {
			return err
		}
		r.closers = append(r.closers, src)
		r.in, r.inflater = window{src: src, size: room.window}, plain
	}
	r.in.peek(sniffLen)
	if len(r.in.buffered()) < 4 && r.in.err != io.EOF {
		return r.in.err
	}
	return foreignFormat(r.in.buffered())
}

// readAhead is for regular files only.
func (r *reader) readAhead() {
	if r.in.err == nil {
		r.in.ahead = readAhead(r.in.src)
		r.closers = append(r.closers, r.in.ahead)
	}
}

func (r *reader) Next(rec *capture.Record) error {
	if r.ended != nil {
		return r.ended
	}
	if r.ng == nil {
		return r.nextClassic(rec)
	}
	if !r.order {
		if length := r.ng.readUsualPacket(rec, r.in.buffered()); length > 0 {
			r.in.skip(length)
			r.frames++
			return nil
		}
	}
	return r.nextNG(rec)
}

func (r *reader) Info() capture.Info {
	return capture.NewInfo([]capture.Input{r.input}, r.interfaces)
}

func (r *reader) Close() error {
	var err error
	for i := len(r.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, r.closers[i].Close())
	}
	r.closers, r.in, r.inflater = nil, window{err: io.EOF}, nil
	return err
}

// ranOut ends the input when the window cannot supply the next piece of it.
func (r *reader) ranOut(piece string) error {
	var bad *decompressError
	switch err := r.in.err; {
	case err == io.EOF && len(r.in.buffered()) == 0:
		r.ended = io.EOF
		return r.ended
	case err == io.EOF:
		return r.stop("it ends inside "+piece, false)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return r.stop("its compressed stream ends too soon", false)
	case errors.As(err, &bad):
		return r.stop(bad.Error(), true)
	default:
		return r.refuse("%w", err)
	}
}

func (r *reader) damaged(format string, args ...any) error {
	return r.stop(fmt.Sprintf(format, args...), true)
}

func (r *reader) stop(reason string, damaged bool) error {
	r.input.Cut = &capture.Cut{Offset: r.in.offset(), Frames: r.frames, Reason: reason, Damaged: damaged}
	r.ended = io.EOF
	return r.ended
}

func (r *reader) refuse(format string, args ...any) error {
	r.ended = fmt.Errorf("%s: at byte %d, after frame %d: %w", r.input.Name, r.in.offset(), r.frames,
		fmt.Errorf(format, args...))
	return r.ended
}

// order is a file's byte order: true for big-endian. Unlike binary.ByteOrder its methods inline.
type order bool

func (big order) uint16(b []byte) uint16 {
	if big {
		return binary.BigEndian.Uint16(b)
	}
	return binary.LittleEndian.Uint16(b)
}

func (big order) uint32(b []byte) uint32 {
	if big {
		return binary.BigEndian.Uint32(b)
	}
	return binary.LittleEndian.Uint32(b)
}

// four reads the four words that start a record.
func (big order) four(b *[16]byte) (w, x, y, z uint32) {
	if big {
		first, second := binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint64(b[8:])
		return uint32(first >> 32), uint32(first), uint32(second >> 32), uint32(second)
	}
	first, second := binary.LittleEndian.Uint64(b[:]), binary.LittleEndian.Uint64(b[8:])
	return uint32(first), uint32(first >> 32), uint32(second), uint32(second >> 32)
}

func (big order) uint64(b []byte) uint64 {
	if big {
		return binary.BigEndian.Uint64(b)
	}
	return binary.LittleEndian.Uint64(b)
}
