// Package nfs decodes NFS versions 3 and 4 over RPC-over-RDMA version 1 (RFC 8166).
// An NFSv4 compound counts as its main operation. Callbacks are passed over.
package nfs

import (
	"encoding/binary"

	"github.com/rocescope/rocescope/decode/internal/upper"
)

// Protocol is NFS over RDMA.
var Protocol = &upper.Protocol{
	Name: "NFS", Ports: []uint16{20049, 2049},
	Recognise: recognise, NewDecoder: func() upper.Decoder { return &decoder{} }, Explain: explain, WrittenStatus: writtenStatus,
}

const (
	transportVersion = 1
	rpcVersion       = 2
	programNFS       = 100003

	// What follows the transport header.
	inlineMessage  = 0
	chunkedMessage = 1
	transportError = 4

	rpcCall  = 0
	rpcReply = 1

	flavourGSS = 6
)

func recognise(m upper.Message) bool {
	r := reader{b: m.Head}
	xid := r.word()
	if r.word() != transportVersion {
		return false
	}
	r.word() // the credits
	return r.word() == inlineMessage && r.chunkLists(&chunks{}) &&
		r.word() == xid && r.word() == rpcCall && r.word() == rpcVersion && r.ok()
}

type decoder struct {
	// wrapped says that Kerberos signs or encrypts the arguments and results, which moves or hides the status.
	wrapped bool
}

func (d *decoder) Decode(m upper.Message, pdu *upper.PDU) {
	r := reader{b: m.Head}
	xid, version, _, kind := r.word(), r.word(), r.word(), r.word()
	if !r.ok() {
		pdu.Role = m.Short(r.at)
		return
	}
	pdu.ID = uint64(xid)
	var c chunks
	switch {
	case kind == transportError && !m.FromClient:
		pdu.Role, pdu.Status, pdu.HeaderLen = upper.Result, transportFailed|upper.Status(r.word()), r.at
		return
	case version != transportVersion || kind > chunkedMessage || !r.chunkLists(&c):
		pdu.Role = upper.Malformed
		return
	}
	pdu.HeaderLen = r.at
	if kind == inlineMessage {
		again, direction := r.word(), r.word()
		switch {
		case r.at > m.Len || r.ok() && (again != xid || direction > rpcReply):
			pdu.Role, pdu.HeaderLen = upper.Malformed, 0
			return
		case r.ok() && (direction == rpcCall) != m.FromClient: // a callback
			pdu.HeaderLen = r.at
			return
		}
		pdu.HeaderLen = r.at
	}
	readable := kind == inlineMessage && r.ok()
	if m.FromClient {
		if pdu.Role, pdu.Op, pdu.Bytes, pdu.Buffer = upper.Command, unnamed, c.fetched+c.delivered, c.first; readable {
			d.call(&r, pdu)
		}
		// The chunks come first, and tell most I/O apart where the rest is cut off.
		if pdu.Op.Is(upper.Unnamed) && c.delivered > 0 {
			pdu.Op = read
		} else if pdu.Op.Is(upper.Unnamed) && c.fetched > 0 && kind == inlineMessage {
			pdu.Op = write
		}
		return
	}
	if pdu.Role, pdu.StatusHidden = upper.Result, true; readable {
		d.reply(&r, m.Len, pdu)
	}
}

// call reads an RPC call from its RPC version on.
func (d *decoder) call(r *reader, pdu *upper.PDU) {
	_, program, version, procedure := r.word(), r.word(), r.word(), r.word()
	if !r.ok() {
		return
	}
	pdu.HeaderLen = r.at
	if credential := *r; credential.word() == flavourGSS {
		const serviceNone = 1
		credential.skip(4 * 4) // its length, version, procedure and sequence number
		d.wrapped = d.wrapped || credential.word() > serviceNone
	}
	r.skipAuth()
	r.skipAuth()
	switch {
	case program != programNFS:
		pdu.Op = otherProgram
	case procedure == 0:
		pdu.Op = null
	case version == 3 && procedure < uint32(len(procedures)):
		if pdu.Op = procedures[procedure]; (pdu.Op == read || pdu.Op == write) && !d.wrapped {
			r.skipOpaque() // the file handle
			r.skip(8)      // the offset
			readCount(r, pdu)
		}
	case version == 4:
		if pdu.Op = compound; !d.wrapped {
			mainOperation(r, pdu)
		}
	}
}

func readCount(r *reader, pdu *upper.PDU) {
	if count := r.word(); count > 0 {
		pdu.Bytes = count
	}
}

// mainOperation finds the first operation of a compound that does more than choose a file or ask for its attributes.
func mainOperation(r *reader, pdu *upper.PDU) {
	const sequenceLen, stateIDLen, offsetLen, stableLen = 32, 16, 8, 4
	r.skipOpaque() // the tag
	r.word()       // the minor version
	var main uint32
	for n := r.word(); n > 0; n-- {
		code := r.word()
		if !r.ok() {
			return
		}
		switch code {
		case opSequence:
			r.skip(sequenceLen)
			main = code
		case opPutFH:
			r.skipOpaque()
		case opGetFH, opSaveFH, opRestoreFH:
		case opPutRootFH:
			main = code
		case opGetAttr:
			if r.skip(4 * r.word()); main != opPutRootFH {
				main = code
			}
		case opRead, opReadPlus:
			r.skip(stateIDLen + offsetLen)
			readCount(r, pdu)
			main, n = code, 1
		case opWrite:
			r.skip(stateIDLen + offsetLen + stableLen)
			readCount(r, pdu)
			main, n = code, 1
		default:
			main, n = code, 1
		}
	}
	if main < uint32(len(operations)) && operations[main] != nil {
		pdu.Op = operations[main]
	}
}

// reply reads an RPC reply of a given length, from the word that says whether the call was accepted.
func (d *decoder) reply(r *reader, length int, pdu *upper.PDU) {
	status, refused := rpcStatus(r)
	if pdu.HeaderLen = r.at; !refused && r.at < length { // the null procedure has no result
		if d.wrapped {
			return
		}
		status = upper.Status(r.word())
	}
	if r.ok() {
		pdu.Status, pdu.StatusHidden, pdu.HeaderLen = status, false, r.at
	}
}

// rpcStatus reads a reply up to the procedure's result, and reports whether RPC itself refused the call.
func rpcStatus(r *reader) (status upper.Status, refused bool) {
	if r.word() != 0 {
		return rpcDenied | upper.Status(r.word()), true
	}
	r.skipAuth()
	if accepted := r.word(); accepted != 0 {
		return rpcFailed | upper.Status(accepted), true
	}
	return 0, false
}

// WrittenLen is the length of a reply up to the end of its status, if it has no verifier.
const WrittenLen = 28

// AcceptedReply is the two words that follow the XID of an accepted RPC reply.
const AcceptedReply = 1 << 32

// IsReply reports whether the payload of an RDMA WRITE starts as an accepted RPC reply with no verifier does.
func IsReply(head []byte) bool {
	return len(head) >= WrittenLen && binary.BigEndian.Uint64(head[4:]) == AcceptedReply && binary.BigEndian.Uint64(head[12:]) == 0
}

func writtenStatus(head []byte) (id uint64, status upper.Status, ok bool) {
	if !IsReply(head) {
		return 0, 0, false
	}
	r := reader{b: head}
	id = uint64(r.word())
	r.word()
	status, refused := rpcStatus(&r)
	if !refused {
		status = upper.Status(r.word())
	}
	return id, status, true
}
