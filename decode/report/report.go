// Package report is the result of analysing a capture. Its JSON form is what `rocescope analyze
// --format json` writes: fields are added over time, and never removed or changed in meaning.
package report

import (
	"github.com/rocescope/rocescope/decode/finding"
)

// Schema is the version of the JSON form.
const Schema = 1

// Report is everything that was made of one capture.
type Report struct {
	Schema int `json:"schema"`
	// Simulated says that the capture was made by a model, so that no figure in it is a measurement.
	Simulated bool              `json:"simulated"`
	Verdict   finding.Verdict   `json:"verdict"`
	Capture   Capture           `json:"capture"`
	Totals    Totals            `json:"totals"`
	Findings  []finding.Finding `json:"findings"` // root causes first
	Checks    []Check           `json:"checks"`
	Fabric    Fabric            `json:"fabric"`
	Storage   []Storage         `json:"storage"`
	Hosts     []Host            `json:"hosts"`
	// HostPairs holds the troubled and then the busiest of the HostPairCount that there are.
	HostPairs     []HostPair   `json:"host_pairs"`
	HostPairCount int          `json:"host_pair_count"`
	Points        []Point      `json:"points,omitempty"` // if there are several
	Connections   []Connection `json:"connections"`      // Connections[i].ID is i+1

	// OnDemand stands in for Connections in a report that makes them one at a time to save memory.
	// Len and Connection read either kind of report.
	OnDemand *OnDemand `json:"-"`
}

// OnDemand makes a report's connections.
type OnDemand struct {
	Len          int
	Connection   func(id int) *Connection
	PayloadBytes func(id int) uint64
}

// Len returns the number of connections.
func (r *Report) Len() int {
	if r.OnDemand != nil {
		return r.OnDemand.Len
	}
	return len(r.Connections)
}

// Connection returns the connection with an ID from 1 to Len. It may be valid only until the next call.
func (r *Report) Connection(id int) *Connection {
	if r.OnDemand != nil {
		return r.OnDemand.Connection(id)
	}
	return &r.Connections[id-1]
}

// PayloadBytes returns the payload of both directions of a connection, which is quicker than making it.
func (r *Report) PayloadBytes(id int) uint64 {
	if r.OnDemand != nil {
		return r.OnDemand.PayloadBytes(id)
	}
	return r.Connections[id-1].AToB.PayloadBytes + r.Connections[id-1].BToA.PayloadBytes
}

// Check says whether the capture shows something, shows its absence, or could not have shown it.
type Check struct {
	Name    string          `json:"name"`
	Outcome finding.Outcome `json:"outcome"`
	Detail  string          `json:"detail,omitempty"`
}

// Capture describes the input.
type Capture struct {
	Inputs []Input `json:"inputs"`
	// StartUnixNS is the time of the first frame, from which every other time in the report counts.
	StartUnixNS  int64    `json:"start_unix_ns"`
	DurationNS   int64    `json:"duration_ns"`
	LinkSpeedBPS uint64   `json:"link_speed_bps,omitempty"`
	Selection    string   `json:"selection,omitempty"` // the part that was analysed, if not all
	Tunnels      []string `json:"tunnels"`
	// DroppedFrames is the capture's own count, or nil if it kept none.
	DroppedFrames *uint64 `json:"dropped_frames"`
	// Others counts the frames that are not RDMA, the commonest first.
	Others []Share `json:"other_frames"`
}

// Input is one file or live session.
type Input struct {
	Name        string `json:"name"`
	Format      string `json:"format"`
	Application string `json:"application,omitempty"`
	Truncated   bool   `json:"truncated"`
}

// Share is a number of packets of one kind.
type Share struct {
	Name    string `json:"name"`
	Packets uint64 `json:"packets"`
}

// Totals are the counts over the whole capture. docs/output.md defines each.
type Totals struct {
	Frames               uint64 `json:"frames"`
	RDMAPackets          uint64 `json:"rdma_packets"`
	Messages             uint64 `json:"messages"`
	PayloadBytes         uint64 `json:"payload_bytes"`
	RetransmittedPackets uint64 `json:"retransmitted_packets"`
	SequenceNAKs         uint64 `json:"sequence_naks"`
	RNRNAKs              uint64 `json:"rnr_naks"`
	FatalNAKs            uint64 `json:"fatal_naks"`
	CEPackets            uint64 `json:"ce_packets"`
	CNPs                 uint64 `json:"cnps"`
	PauseFrames          uint64 `json:"pause_frames"`
	PFCFrames            uint64 `json:"pfc_frames"`
	ICRCErrors           uint64 `json:"icrc_errors"`

	Commands           uint64 `json:"commands"`
	FailedCommands     uint64 `json:"failed_commands"`
	UnansweredCommands uint64 `json:"unanswered_commands"`

	RetransmittedBytes uint64 `json:"retransmitted_bytes"`
	ICRCChecked        uint64 `json:"icrc_checked"`
	DuplicateFrames    uint64 `json:"duplicate_frames"`
	TruncatedPackets   uint64 `json:"truncated_packets"`
	MalformedPackets   uint64 `json:"malformed_packets"`
	FoldedDirections   uint64 `json:"folded_directions"`
	TCPSegments        uint64 `json:"tcp_segments"`
	TCPCE              uint64 `json:"tcp_ce"`
	TCPECE             uint64 `json:"tcp_ece"`
	TCPCWR             uint64 `json:"tcp_cwr"`
}
