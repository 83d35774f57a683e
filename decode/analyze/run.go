package analyze

import (
	"io"
	"sync/atomic"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/internal/flow"
	"github.com/rocescope/rocescope/decode/report"
)

// Run analyses all that src yields. It does not close src.
func Run(src capture.Source, options Options) (*report.Report, error) {
	a := New(options)
	if err := a.AddAll(src); err != nil {
		return nil, err
	}
	return a.Report(src.Info()), nil
}

// Each adds every record that src yields and shows it to visit, whose error ends the run.
func (a *Analyzer) Each(src capture.Source, visit func(*capture.Record, *Frame) error) error {
	var rec capture.Record
	for {
		if err := src.Next(&rec); err != nil {
			return unlessEOF(err)
		}
		if err := visit(&rec, a.Add(&rec)); err != nil {
			return err
		}
	}
}

// AddAll adds every record that src yields, with the same result as Add. It uses all cores, up to 16, on goroutines that have ended when it returns.
func (a *Analyzer) AddAll(src capture.Source) error { return a.addAll(src, audience{}) }

// EachHeader is AddAll that also shows visit the frames that are analysed. They come in order, while later ones are being tracked,
// so visit must use nothing of a but Start. Of a record there may be only the interface and the length on
// the wire, and of a Packet only what the analysis reads. It is for this module only.
func (a *Analyzer) EachHeader(src capture.Source, visit func(*capture.Record, *Frame)) error {
	return a.addAll(src, audience{visit, true})
}

// EachNote is a quicker EachHeader that may show neither the record nor the Packet. It is for this module only.
func (a *Analyzer) EachNote(src capture.Source, visit func(*capture.Record, *Frame)) error {
	return a.addAll(src, audience{visit, false})
}

// An audience is shown the frames, unless it is zero.
type audience struct {
	visit        func(*capture.Record, *Frame)
	wantsHeaders bool
}

func (a *Analyzer) addAll(src capture.Source, to audience) error {
	show := func(rec *capture.Record, f *Frame) {
		if to.visit != nil && !rec.NotPacket && a.selection.admits(&f.Packet, a.start) {
			to.visit(rec, f)
		}
	}
	if a.router != nil && a.workers > 1 {
		return unlessEOF(a.router.addInLanes(src, min(a.workers, flow.ShardCount), show))
	}
	var rec capture.Record
	for a.router != nil || a.start == 0 { // a selection's times count from the start
		if err := src.Next(&rec); err != nil {
			return unlessEOF(err)
		}
		show(&rec, a.Add(&rec))
	}
	return unlessEOF(a.addInRounds(src, to))
}

// AddBatch is a quicker Add for up to capture.BatchRecords records. It sets the events of each, but may
// leave out a lone event.Ack. It is for this module only.
func (a *Analyzer) AddBatch(records []capture.Record, events []event.Set) {
	for ; len(records) > 0 && (a.router != nil || a.start == 0); records, events = records[1:], events[1:] {
		events[0] = a.Add(&records[0]).Note.Events
	}
	if len(records) == 0 {
		return
	}
	clear(events)
	if a.batch == nil {
		a.batch = &flow.Batch{}
	}
	a.admit(a.batch, records)
	a.sort(a.batch, records, &a.decoder, &a.frame.Packet)
	a.shards.Track([]*flow.Batch{a.batch}, true, flow.InTurn)
	a.observe(a.batch, &flow.Watcher{OnlyEvents: true, Note: &a.frame.Note, Visit: func(offset int) { events[offset] = a.frame.Note.Events }})
}

func unlessEOF(err error) error {
	if err == io.EOF {
		return nil
	}
	return err
}

// addInRounds keeps three rounds under way: the first worker shows one to the fabric, all track their own shards in the
// next, and then they read and decode a third. One that is left with nothing to do takes the shards that others have not begun.
func (a *Analyzer) addInRounds(src capture.Source, to audience) error {
	workers := min(a.workers, flow.ShardCount)
	crew, readers := newCrew(workers), make([]reader, workers)
	defer crew.dismiss()
	for i := range readers {
		readers[i].decoder.UDPPorts = a.options.UDPPorts
	}
	feed := &feed{src: src, roundFrames: roundFrames(workers), intake: &a.intake, keepsRecords: to.wantsHeaders}
	tracked, decoded, next := &round{}, &round{}, &round{}
	for feed.err == nil || len(tracked.batches)+len(decoded.batches) > 0 {
		isFirstPass := true // a round that ends an epoch takes several
		pass := func(track func(shard int)) {
			var begun [flow.ShardCount]atomic.Bool
			crew.run(func(worker int) {
				if worker == 0 && isFirstPass {
					a.observeRound(tracked, to)
				}
				for shard := worker; shard < len(begun) && !begun[shard].Swap(true); shard += workers {
					track(shard)
				}
				feed.fill(next, &readers[worker])
				for shard := len(begun) - 1; shard >= 0; shard-- {
					if !begun[shard].Swap(true) {
						track(shard)
					}
				}
			})
			isFirstPass = false
		}
		a.shards.Track(decoded.batches, to.visit != nil, pass)
		if isFirstPass { // there was too little to track to need the crew
			pass(func(int) {})
		}
		tracked, decoded, next = decoded, next, tracked
		next.reset()
	}
	return feed.err
}

func (a *Analyzer) observeRound(r *round, to audience) {
	var (
		rec capture.Record
		f   Frame
	)
	for i, b := range r.batches {
		if a.workers > 1 {
			b.Warm()
		}
		switch {
		case to.wantsHeaders:
			kept := r.kept[i]
			a.observe(b, &flow.Watcher{Packet: &f.Packet, Note: &f.Note, Visit: func(offset int) {
				f.Number, rec.Interface, rec.WireLen = b.First()+uint64(offset), kept[offset].from, kept[offset].wireLen
				to.visit(&rec, &f)
			}})
		case to.visit != nil:
			a.observe(b, &flow.Watcher{Note: &f.Note, Visit: func(offset int) {
				f.Number = b.First() + uint64(offset)
				to.visit(nil, &f)
			}})
		default:
			a.observe(b, nil)
		}
	}
}

// observe does the work that needs the frames in order.
func (a *Analyzer) observe(b *flow.Batch, w *flow.Watcher) {
	a.shards.Observe(b, w)
	if a.steps.FullAt == 0 {
		for number, p := range b.Edges {
			a.steps.Add(number, p)
		}
	}
}
