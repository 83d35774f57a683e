// Package analyze runs a capture through the decoder, the connection tracker and the diagnoses.
//
// It takes time from the packets and never from the clock, so the same input gives the same report.
package analyze

import (
	"runtime"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/fabric"
	"github.com/rocescope/rocescope/decode/internal/flow"
	"github.com/rocescope/rocescope/decode/internal/qos"
	"github.com/rocescope/rocescope/decode/internal/recovery"
	"github.com/rocescope/rocescope/decode/internal/steps"
	"github.com/rocescope/rocescope/decode/report"
)

// DefaultMaxConnections is the default of Options.MaxConnections.
const DefaultMaxConnections = 110_000

// Options adjust an analysis. The zero value analyses everything.
type Options struct {
	// UDPPorts are destination ports that carry RoCEv2 beside 4791.
	UDPPorts []uint16
	// LinkSpeed, in bit/s, overrides the speed stored in the capture.
	LinkSpeed uint64
	// LosslessPriorities are those meant to have PFC. If empty, LLDP in the capture may tell.
	LosslessPriorities []uint8
	// DSCPMap gives the priority of a DSCP. Others come from LLDP or the VLAN tag, or are assumed.
	DSCPMap map[header.DSCP]uint8
	// Recovery and OutOfOrder say how the adapters behave. If empty, that is inferred for each connection.
	Recovery   report.Recovery
	OutOfOrder report.OutOfOrder
	// Select limits the report to a part of the capture.
	Select Selection
	// MaxConnections bounds memory: past it, finished and idle connections are folded into the totals.
	MaxConnections int
	// OnDemand gives reports a report.OnDemand instead of a list of connections, which nearly halves
	// the memory. Such a report is valid only until more frames are added.
	OnDemand bool
	// Describe puts each set-up message, in words, into its frame's note.
	Describe bool
	// Job must be set to analyse its Inputs, so that each capture point is followed apart.
	Job *Job
	// Revise makes Analyzer.Revisions work, at the cost of memory that grows with the number of late and lost packets.
	Revise bool
}

// Frame is one record with what was made of it.
type Frame struct {
	Number uint64 // from 1, as in Wireshark
	Packet decode.Packet
	Note   event.Note
	// Point names where it was captured, in a Job with several. Packet.Time is then on the aligned clock,
	// and Repeat says that another point speaks for its connection's packets in this direction.
	Point  string
	Repeat bool
}

// Analyzer analyses one capture, a frame at a time. It is for use by one goroutine.
type Analyzer struct {
	options Options
	workers int // for AddAll
	intake
	decoder  decode.Decoder
	shards   *flow.Shards
	steps    *steps.Log
	frame    Frame
	batch    *flow.Batch        // for AddBatch
	reported *evidence.Set      // of the newest report
	ids      map[event.Flow]int // of its connections, made on demand
	router   *router            // stands in for the shards in a Job with several points
}

// New returns an Analyzer that has seen nothing.
func New(options Options) *Analyzer {
	if options.MaxConnections <= 0 {
		options.MaxConnections = DefaultMaxConnections
	}
	if options.Job.HasSeveralPoints() {
		return &Analyzer{
			router: newRouter(options), workers: runtime.GOMAXPROCS(0),
			intake: intake{selection: options.Select, start: options.Job.layout.Start()},
		}
	}
	shards := flow.New(flow.Config{
		Describe: options.Describe, MaxConnections: options.MaxConnections,
		Recovery: recovery.Config{Stated: options.statedRecovery(), Revisions: options.Revise},
		Fabric:   fabric.Config{LinkSpeed: options.LinkSpeed, UDPPorts: options.UDPPorts, Design: qos.New(options.LosslessPriorities, options.DSCPMap)},
	})
	return &Analyzer{
		options: options, workers: runtime.GOMAXPROCS(0), intake: intake{selection: options.Select},
		decoder: decode.Decoder{UDPPorts: options.UDPPorts}, shards: shards, steps: newStepLog(1),
	}
}

// Add analyses the next record. The Frame is valid until the next call, and only as long as rec.Data.
func (a *Analyzer) Add(rec *capture.Record) *Frame {
	if a.router != nil {
		a.router.add(rec, &a.frame)
	} else {
		a.track(rec, &a.frame)
	}
	return &a.frame
}

// track is Add for one capture point.
func (a *Analyzer) track(rec *capture.Record, f *Frame) {
	p := &f.Packet
	a.count(rec)
	f.Number = a.number
	if a.decoder.Decode(rec, p); a.start == 0 && !rec.NotPacket {
		a.start = p.Time
	}
	if rec.NotPacket || a.selection.limitsPackets() && !a.selection.admits(p, a.start) {
		f.Note = event.Note{}
		return
	}
	a.steps.Add(f.Number, p)
	a.shards.Add(f.Number, rec, p, &f.Note)
}

// Start returns the time of the first frame, from which the report's times count.
func (a *Analyzer) Start() capture.Time { return a.start }
