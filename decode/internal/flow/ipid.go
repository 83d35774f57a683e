package flow

import (
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/internal/recovery"
	"github.com/rocescope/rocescope/decode/internal/scoreboard"
)

// maxLateIDs is more than a sender's counter advances while one of its packets is overtaken.
const maxLateIDs = 4096

// maxTrend bounds the credit of a sender whose IDs have counted up, so that a few random ones end it.
const maxTrend = 32

// ipIDs follows a half's IPv4 IDs. Some senders count them for each QP, some for the whole host, and some leave them at 0.
type ipIDs struct {
	newest  uint16
	step    int16  // from the ID before
	leading uint16 // of the packet with the highest PSN
	varies  bool
	// trend rises each time that a higher PSN has a slightly higher ID, and falls faster when it has not. Late packets do not count.
	trend int8
}

// start takes the first ID, which has none before it and so speaks neither for nor against counting.
func (i *ipIDs) start(id uint16) { i.newest, i.leading, i.trend = id, id-1, -1 }

func (i *ipIDs) add(id uint16) {
	d := int16(id - i.newest)
	if i.step = d; d > 0 || d < -maxLateIDs { // no packet is that late: the sender's counter is shared and has run on
		i.newest = id
	}
	if d != 0 {
		i.varies = true
	}
}

// lead notes the ID of a packet whose PSN is the highest so far.
func (i *ipIDs) lead(id uint16) {
	if d := int16(id - i.leading); d > 0 && d < maxLateIDs { // random IDs rise half the time, but seldom by so little
		i.trend = min(i.trend+1, maxTrend)
	} else {
		i.trend = max(i.trend-2, -maxTrend/8)
	}
	i.leading = id
}

// addLeading is lead and add for packets in order.
func (i *ipIDs) addLeading(frames []decode.Plain) {
	n := 0
	if id := i.leading; id == i.newest { // as far as they rise
		for ; n < len(frames) && frames[n].IPID-id-1 < maxLateIDs-1; n++ {
			i.step = int16(frames[n].IPID - id)
			id = frames[n].IPID
		}
		i.leading = id
		i.newest = id
		i.varies = i.varies || n > 0
		i.trend = int8(min(int(i.trend)+n, maxTrend))
	}
	for ; n < len(frames); n++ {
		i.lead(frames[n].IPID)
		i.add(frames[n].IPID)
	}
}

func (i *ipIDs) count() bool { return i.varies && i.trend > 0 }

// isOlder reports whether the packet with id left its sender shortly before the one with than.
func isOlder(id, than uint16) bool {
	d := int16(id - than)
	return d < 0 && d > -maxLateIDs
}

// order says when the packet with id, which fills a hole, was sent. A first copy has an ID between those on either side of the hole.
func (i *ipIDs) order(id uint16, hole scoreboard.Hole) recovery.Order {
	switch {
	case !i.count(), !hole.HasIDs && (hole.Counted || i.step <= 0):
		return recovery.OrderUnknown
	case id-hole.IDBefore < hole.IDAfter-hole.IDBefore && i.step <= 0: // an old hole's IDs may have come round again
		return recovery.SentEarlier
	case isOlder(id, hole.IDAfter) && i.step <= 0:
		return recovery.OrderUnknown
	}
	return recovery.SentLater
}
