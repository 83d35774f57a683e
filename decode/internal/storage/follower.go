// Package storage matches storage commands with their results and times them.
//
// A protocol of package upper claims a connection by a client's message. From then on the connection's packets come
// here: SENDs for the protocol's decoder, READs and WRITEs for the time that data is under way, and ACKs and resends
// for the time that the network takes.
package storage

import (
	"slices"

	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/evidence"
	"github.com/rocescope/rocescope/decode/internal/quota"
	"github.com/rocescope/rocescope/decode/internal/upper"
	"github.com/rocescope/rocescope/decode/internal/upper/iser"
	"github.com/rocescope/rocescope/decode/internal/upper/nfs"
	"github.com/rocescope/rocescope/decode/internal/upper/nvme"
	"github.com/rocescope/rocescope/decode/internal/upper/smb"
)

// protocols has the most distinctive first.
var protocols = []*upper.Protocol{nfs.Protocol, smb.Protocol, iser.Protocol, nvme.Protocol}

// maxProbes is how many SENDs of a direction are shown to the protocols before it is left alone.
// In mid-stream the first may be fragments, credits or data.
const maxProbes = 32

// The limits on open commands. Linux and SPDK allow a queue at most 1,024.
const (
	MaxOpenPerConnection = 8192
	MaxOpen              = 1 << 18
)

// Follower follows the commands of one shard's connections. Its zero value is ready once it has been joined.
type Follower struct {
	open    quota.Count
	all     []*Follower      // of the capture
	servers map[service]bool // those with a connection that is certain
	// Reused for each packet:
	pdu   upper.PDU
	noted event.Command
}

type service struct {
	server   decode.Address
	protocol *upper.Protocol
}

// maxServers bounds Follower.servers.
const maxServers = 1 << 12

// Join lets the Followers of one capture ask each other, while none is adding packets, which servers are certain.
func Join(all []*Follower) {
	for _, f := range all {
		f.all = all
	}
}

// Quota returns what f shares with the others.
func (f *Follower) Quota() *quota.Count { return &f.open }

func (f *Follower) isKnown(s service) bool {
	return slices.ContainsFunc(f.all, func(other *Follower) bool { return other.servers[s] })
}

// Direction is the state of one direction of a connection. Its zero value is ready.
type Direction struct {
	session  *session
	probes   uint8
	isClient bool
}

func startsSend(op header.Opcode) bool {
	const starts = 1<<header.SendFirst | 1<<header.SendOnly | 1<<header.SendOnlyImm | 1<<header.SendOnlyInvalidate
	return uint32(starts)>>op&1 != 0 // only RC's opcodes are below 32
}

func startsWrite(op header.Opcode) bool {
	const starts = 1<<header.WriteFirst | 1<<header.WriteOnly | 1<<header.WriteOnlyImm
	return uint32(starts)>>op&1 != 0
}

// Needed returns how much of an RDMA packet's payload Add may read.
func Needed(p *decode.Packet) int {
	switch {
	case startsSend(p.Opcode):
		return upper.HeadLen
	case startsWrite(p.Opcode) && nfs.IsReply(p.Payload()):
		return nfs.WrittenLen
	}
	return 0
}

// WrittenMark is in every payload of a WRITE that Add may read.
const WrittenMark decode.Mark = nfs.AcceptedReply

// Claimed reports whether a protocol has been recognised. Until then Add wants only the starts of SENDs.
func (d *Direction) Claimed() bool { return d.session != nil }

// Wants reports whether Add has to see p. It is all that other traffic pays.
func (d *Direction) Wants(p *decode.Packet) bool {
	return d.session != nil || d.probes < maxProbes && startsSend(p.Opcode)
}

// Packet is a packet that is no mirror's copy, with what the tracker made of it.
type Packet struct {
	*decode.Packet
	At   evidence.Stamp
	Flow *evidence.Flow
	// First says that it is a request whose PSN has not been seen before.
	First bool
	// Note gets the command or result that it holds.
	Note *event.Note
}

func (p *Packet) message(fromClient bool) upper.Message {
	head := p.Payload()
	return upper.Message{Head: head[:min(len(head), upper.HeadLen)], Len: int(p.PayloadLen), FromClient: fromClient}
}

// Add follows a packet that d wants. peer is the other direction, or nil if that is not known yet.
func (f *Follower) Add(d, peer *Direction, p *Packet) {
	if p.Opcode.Transport() != header.RC || d.session == nil && !f.claim(d, peer, p) {
		return
	}
	if s := d.session; s.refuted {
		d.session = nil
	} else {
		s.add(p, d.isClient)
	}
}

// claim starts a session if p is a client's message of some protocol.
func (f *Follower) claim(d, peer *Direction, p *Packet) bool {
	if !p.First {
		return false
	}
	d.probes++
	setup := p.Flow.Setup
	if setup != nil && (!setup.IsClient || setup.Method != evidence.ByRDMACM) {
		d.probes = maxProbes
		return false
	}
	m := p.message(true)
	for _, protocol := range protocols {
		expected := false
		if setup != nil {
			port, isPort := setup.Service.Port()
			expected = isPort && slices.Contains(protocol.Ports, port)
		}
		if protocol.Recognise(m) || expected && len(m.Head) < min(m.Len, recognisableLen) {
			d.session, d.isClient = newSession(f, service{p.Flow.Path.Dst, protocol}), true
			if expected {
				d.session.confirm()
			}
			if peer != nil {
				Pair(d, peer)
			}
			return true
		}
	}
	return false
}

// recognisableLen is as much as any protocol needs of its first message. With less, the port has to do.
const recognisableLen = 48

// Pair says that two directions are one connection.
func Pair(a, b *Direction) {
	if b.session != nil {
		a, b = b, a
	}
	if s := a.session; s != nil && b.session == nil {
		if b.session = s; b.probes > 0 { // it may have sent results
			s.doubtOpen()
		}
	}
}

// Disconnect says that d's connection is being torn down. byReceiver says that d's receiver asked for it.
func (d *Direction) Disconnect(at evidence.Stamp, byReceiver bool) {
	if s := d.session; s != nil && s.Disconnect.Frame == 0 {
		s.Disconnect, s.ServerDisconnected = at, byReceiver == d.isClient
	}
}

// Commands returns what became of the commands that d sent, as if the capture ended now, or nil if it sent none.
// flow is d's own.
func (d *Direction) Commands(flow *evidence.Flow) *evidence.Commands {
	s := d.session
	if s == nil || !d.isClient || s.refuted || !s.certain && !s.follower.isKnown(s.service) {
		return nil
	}
	commands := s.conclude()
	if hasTwoClocks(flow) {
		forgetTimes(commands)
	}
	return commands
}

// Release gives up d's open commands, so that they no longer count toward MaxOpen.
func (d *Direction) Release() {
	if d.session != nil && d.isClient {
		d.session.closeAll()
	}
}
