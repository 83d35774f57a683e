package analyze_test

import (
	"testing"
	"time"

	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/pcaps/testenv"
)

// The sender's window waits a millisecond in a queue, so an ACK that follows a resend at once seems too soon for it.
func TestAQuickACKAfterSlowRoundTrips(t *testing.T) {
	const window, refused, end = 8, 40, 48
	writeAll := func(q *qp, from, to int) {
		for n := from; n < to; n++ {
			q.write(n)
		}
	}
	queued := func(q *qp, from, to int) {
		for n := from; n < to; n += window {
			writeAll(q, n, n+window)
			q.wait(time.Millisecond)
			q.ack(n + window - 1)
		}
	}
	for name, c := range map[string]struct {
		goOn func(q *qp)
		want finding.ID
	}{
		"go-back-N goes on with no second NAK": {func(q *qp) {
			q.ack(refused)
			writeAll(q, refused+1, end)
			q.ack(end - 1)
			queued(q, end, end+4*window)
		}, finding.PacketLoss},
		"later round trips are as short": {func(q *qp) {
			q.ack(end - 1)
			q.healthy(end, end+20)
		}, finding.PacketLoss},
		"later round trips are as long": {func(q *qp) {
			q.ack(end - 1)
			queued(q, end, end+4*window)
		}, finding.Reordering},
		"a surplus ACK shows that a packet arrived twice": {func(q *qp) {
			q.ack(refused)
			writeAll(q, refused+1, end)
			q.ack(end - 1)
			q.healthy(end, end+20)
			q.ack(end + 19)
		}, finding.Reordering},
		"the packet that overtook it is asked for": {func(q *qp) {
			q.ack(refused)
			q.nak(header.NAKSequence, refused+1)
			writeAll(q, refused+1, end)
			q.wait(time.Millisecond)
			q.ack(end - 1)
		}, finding.Reordering},
	} {
		t.Run(name, func(t *testing.T) {
			q := wireBetween("192.0.2.2", "192.0.2.1").qp(0x11, 0x21, 0x123456)
			queued(q, 0, refused)
			writeAll(q, refused, end)
			q.wait(time.Millisecond)
			q.nak(header.NAKSequence, refused)
			q.write(refused)
			c.goOn(q)
			only(t, run(t, &q.Capture), c.want)
		})
	}
}

func TestLossIsNotRuledOutWhileNAKsAreInDoubt(t *testing.T) {
	r := run(t, load(t, testenv.Shared(t, "cases/inputs/fabric/spray-gbn-tx-b.pcap.zst")))
	the(t, r, finding.Reordering)
	if c := r.Checks[0]; c.Name != "loss" || c.Outcome != finding.NotObservable {
		t.Errorf("the check is %+v", c)
	}
}
