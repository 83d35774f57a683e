// Package flow follows queue pairs through a capture and records what happened to them.
// What it means is for package diagnose to say.
//
// It makes one pass and keeps state for each connection, not for each packet. Reading its results
// changes nothing, so they can be read while a capture goes on.
package flow

import (
	"golang.org/x/sys/cpu"

	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/fabric"
	"github.com/rocescope/rocescope/decode/internal/quota"
	"github.com/rocescope/rocescope/decode/internal/recovery"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
	"github.com/rocescope/rocescope/decode/internal/storage"
)

// pointOf tells apart the places at which frames were captured, as far as their records do.
func pointOf(o fabric.Origin) uint64 { return uint64(o.Interface.Point)<<34 ^ uint64(o.Direction)<<32 }

// Tracker follows the connections of one shard.
type Tracker struct {
	shards       *Shards
	config       Config
	table        table
	unpaired     unpaired
	setups       setups
	targets      targets
	storage      storage.Follower
	budget       scoreboard.Budget
	births       []birth
	runs         []run              // room for addStretches
	guesses      [warmEntries]*half // room for warm
	firstCopy    uint64             // the newest frame that was a request's first copy
	prefetchSink uint64             // keeps the compiler from dropping the reads in warm

	duplicates  evidence.Tally
	twins       twins
	garbled     uint64      // packets too corrupt to belong to a connection
	cutOnTheWay quota.Count // packets that a mirror or the like had cut before they were captured
	restores    quota.Count // see restoreTriesInAll
	quotas      []*quota.Count

	// The frame in hand.
	now      evidence.Stamp
	point    uint64
	from     fabric.Origin
	note     *event.Note
	sighting fabric.Sighting

	observed recovery.Request // room for observe
	noted    event.Note       // for the frames of batches
	expanded decode.Packet    // for plain frames that turn out not to be as expected
	_        cpu.CacheLinePad
}

func newTracker(s *Shards) *Tracker {
	t := &Tracker{shards: s, config: s.config, table: newTable(), unpaired: unpaired{}, setups: newSetups()}
	t.quotas = append(t.budget.Quotas(), t.config.Recovery.Quota(), t.storage.Quota(), &t.setups.listedInAll, &t.cutOnTheWay, &t.restores)
	return t
}

// add takes the shard's next frame, and says in note what it made of it.
func (t *Tracker) add(number uint64, from fabric.Origin, p *decode.Packet, note *event.Note) fabric.Sighting {
	t.begin(number, from, p, note)
	switch p.Kind {
	case decode.RDMA:
		t.rdma(t.table.halves.find(p.Src, p.Dst, t.table.qpsOf(p)), p)
	case decode.TCP:
		t.tcp(p)
	case decode.ICMP:
		t.icmp(p)
	}
	return t.sighting
}

// begin takes a frame in hand.
func (t *Tracker) begin(number uint64, from fabric.Origin, p *decode.Packet, note *event.Note) {
	*note = event.Note{}
	t.now, t.note, t.from, t.sighting = evidence.Stamp{Frame: number, Time: p.Time}, note, from, fabric.Sighting{}
	t.point = pointOf(from) ^ uint64(p.MirrorID) ^ uint64(p.IfIndex)<<8 ^ uint64(p.Tunnel)<<60
}

// rdma follows a packet with a BTH. h has its key, or is nil.
func (t *Tracker) rdma(h *half, p *decode.Packet) {
	if p.ICRC == decode.ICRCBad && t.isGarbled(h, p) || isUnusual(p) && t.unusual(h, p) {
		return
	}
	known := h != nil && h.domain == domainOf(p)
	if known && roles[p.Opcode] == roleRequest && h.awaits(p) { // most packets, and none of them a copy
		t.note.Flow = h.ID
		t.count(h, p)
		t.request(h, p)
	} else {
		if !known || !h.expects(p) {
			h = t.resolve(h, p)
		}
		t.note.Flow = h.ID
		isCopy := t.isCopy(h, p)
		if roles[p.Opcode] == roleResponse && t.twins.samples(p.PSN) {
			t.sampleAnswer(h, p, isCopy)
		}
		if isCopy {
			t.copied(h, p)
		} else {
			t.count(h, p)
			t.follow(h, p)
		}
	}
	if h.upper.Wants(p) && !t.note.Events.Has(event.Duplicate) {
		t.upperLayer(h, p)
	}
	if roles[p.Opcode] == roleRequest && h.req != nil {
		t.noteInFlight(h.req)
	}
	t.note.SourceQP, t.note.HasSourceQP = h.SourceQP, h.HasSourceQP
}

func (t *Tracker) noteInFlight(r *requester) {
	if t.config.Describe {
		t.note.InFlight = uint32(max(r.Next-r.Acked, 0))
	}
}

func (t *Tracker) follow(h *half, p *decode.Packet) {
	switch roles[p.Opcode] {
	case roleRequest:
		t.request(h, p)
	case roleResponse:
		t.response(h, p)
	case roleUnreliable:
		t.unreliable(h, p)
	case roleCNP:
		t.cnp(h, p)
	case roleOpaque:
		if p.Opcode.IsFirst() && !p.Opcode.IsResponse() {
			h.Messages++
		}
	}
}

// role is the part that a packet plays in sequence tracking.
type role uint8

const (
	roleOpaque     role = iota // DC and vendors' transports, whose PSNs follow rules that are not published
	roleRequest                // on RC and XRC an unknown opcode is one too: it takes a PSN
	roleResponse               // carries the requester's PSN
	roleUnreliable             // UC and UD
	roleCNP
)

var roles = func() (roles [256]role) {
	for i := range roles {
		switch op := header.Opcode(i); {
		case op.IsCNP():
			roles[i] = roleCNP
		case op.Transport() == header.RC || op.Transport() == header.XRC:
			if roles[i] = roleRequest; op.IsResponse() {
				roles[i] = roleResponse
			}
		case op.Known():
			roles[i] = roleUnreliable
		}
	}
	return roles
}()
