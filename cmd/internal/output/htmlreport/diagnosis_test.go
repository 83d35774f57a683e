package htmlreport

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/rocescope/rocescope/capture/pcapfile"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/analyze"
	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/report"
	"github.com/rocescope/rocescope/pcaps/testenv"
)

// casePage reports on shared captures as the analyze command does.
func casePage(t testing.TB, names ...string) *Page {
	t.Helper()
	var in pcapfile.Inputs
	for _, name := range names {
		in.Paths = append(in.Paths, testenv.Shared(t, "cases/inputs/"+name+".pcap.zst"))
	}
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	job, err := analyze.Survey(in, analyze.Options{})
	check(err)
	src, err := job.Inputs().Open()
	check(err)
	defer src.Close()
	o := analyze.Options{Job: job}
	recorder := NewRecorder(&o)
	a := analyze.New(o)
	check(recorder.Read(a, src))
	r := a.Report(src.Info())
	check(job.Cite(r))
	return recorder.Page(r)
}

// The simulator that made the capture paused the host for 1.397 ms. The file does not state the link's speed.
func showPausedIntervals(b browser) {
	b.open(save(b, casePage(b, "fabric/victim-tx-a")))
	b.expect(`/Priority \d paused by .*1\.40? ms in all/.test($("#lanes").textContent) && !$(".plain").textContent.includes("unknown")`)
	b.expect(`load("index").then(index => window.timeline = new Timeline(index.timeline))`)
	b.expect(`window.timeline && (([xs, ys]) => Math.abs(total(ys.map((y, i) => y && y * (xs[i + 1] - xs[i]))) - 1397000) < 1000)(
		timeline.paused(running(timeline.data.pauses[0].steps_ns)))`)
	b.expect(`/16 cited frames.*These are a sample of \d+/s.test($("#findings").textContent)`)
	// Only the cited round trips get the tag of queueing-delay.
	b.expect(`$("#findings").textContent.includes('"[pfc-pause]"') && !$("#findings").textContent.includes('"[queueing-delay]"')`)
}

func searchManyConnections(b browser) {
	p := casePage(b, "wire/sparse-random-loss")
	b.open(save(b, p))
	search := func(words string) {
		b.expect(`Object.assign($("#search"), {value: %q}).dispatchEvent(new Event("input"))`, words)
	}
	search("10.1.0.10")
	b.expect(`$("#shown").textContent === "1 to 12 of 24"`)
	listed := p.newPacker().listed
	clean := p.Report.Connection(listed[len(listed)-1]) // the least interesting
	for _, spelling := range []string{"%d", "%08d", "%#x", "0x%06X", "QP %06x", "QP=%#x,", "qpn %d"} {
		search(clean.A.Address + " " + fmt.Sprintf(spelling, uint32(*clean.A.QPN)))
		b.expect(`[...$("#table tbody").rows].some(row => row.cells[0].textContent == %d)`, clean.ID)
	}
	b.expect(`new URLSearchParams(location.hash.slice(1)).get("search") === $("#search").value && addressOf("2001:0db8:0:0::000b") === "2001:db8::b"`)
	b.expect(`location.hash = "connection=%d"`, clean.ID)
	b.expect(`$("#detail").dataset.id == %d && $("p.readout").textContent.includes("frame numbers left out")`, clean.ID)
	b.expect(`$("#hosts").textContent.includes("These are the 16 of")`)
}

func showSeveralHosts(b browser) {
	p := casePage(b, "fabric/straggler-host1-a", "fabric/straggler-host2-a", "fabric/straggler-host3-a", "fabric/straggler-host4-a")
	b.open(save(b, p))
	for _, h := range p.Report.Hosts {
		b.expect(laneTitles+`.includes(%q)`, h.Address)
	}
	cited := p.Report.Findings[0].Cited[0]
	b.expect(`$(".filters span").textContent.includes(%q)`, " in "+cited.File+" "+cited.Filter)
	b.expect(`$(".matrix").rows.length === 5`)
	b.click(".matrix button")
	b.expect(`$("#table tbody").rows.length < %d && $("#table tbody").rows.length > 0 &&
		[...$("#table tbody").rows].every(row => $(".matrix button").dataset.hosts.split(" ").every(host => row.textContent.includes(host)))`, len(p.Report.Connections))
}

// At the receiver the lost packet is missing, and at both ends its NAK is seen twice.
func showLossFromOtherPoints(b browser) {
	b.open(save(b, casePage(b, "fabric/selective-loss-rx-a")))
	b.click(".frames button")
	b.expect(`view.cited[0]?.mark === GAP && episodeOf(view.cited[0], view.cited).length === 3 && episodeOf(view.cited[0], view.cited).every(isInView)`)

	b.open(save(b, casePage(b, "fabric/selective-loss-tx-a", "fabric/selective-loss-rx-a")))
	b.expect(`load("index").then(async index => {
		const cited = index.findings[0].frames.filter(c => c.connection === index.rows[0][0]), {plot} = (await loadItem("details", 0)).sides[0];
		const naks = cited => pointsOf(plot, cited).filter(p => p.mark === SEQUENCE_NAK).length;
		window.drawnOnce = cited.some(c => c.is_repeat && c.mark === SEQUENCE_NAK) && naks(cited) === naks([]);
	})`)
	b.expect(`window.drawnOnce`)
}

func showStorageCommands(b browser) {
	p := casePage(b, "storage/nvme-io-error-a")
	b.open(save(b, p))
	b.expect(`/NVMe-oF read/.test($("#storage").textContent) && /Failed commands.*internal error/s.test(document.body.innerText)`)
	b.expect(`Math.abs(total([...$(".shares svg").children].map(r => r.width.baseVal.value)) - 100) < 0.01`)
	b.click("#storage a")
	b.expect(`$("#detail").dataset.id == %d`, commandTableOf(p.Report).Rows[0].Connection)
}

// The switch between the two capture points marks 33 packets.
func TestMarksMadeBetweenCapturePointsAreDrawn(t *testing.T) {
	index := casePage(t, "fabric/slow-nic-upstream-a", "fabric/slow-nic-slowhost-a").newPacker().index
	if l := index.Timeline.Events[0]; sum(l.Values) != 33 || !strings.HasPrefix(l.Name, "CE marks") || slices.Contains(index.Timeline.Absent, "CE marks") {
		t.Errorf("the first lane has %d %s, and %v are absent", sum(l.Values), l.Name, index.Timeline.Absent)
	}
}

// The receiver's capture speaks for the ACKs, but the sender's times the round trips.
func TestRoundTripsOfSeveralPointsAreTheReports(t *testing.T) {
	p := casePage(t, "fabric/selective-loss-tx-a", "fabric/selective-loss-rx-a")
	var samples uint64
	var slowest int64
	for i := range p.Report.Connections {
		c := &p.Report.Connections[i]
		want, got := c.AToB.RoundTrip, p.detailOf(c, 100, nil).Sides[0].Latency
		if first := int(4 * math.Log2(float64(want.MinNS))); sum(got.Counts) != want.Samples || got.First < first || got.First > first+1 {
			t.Errorf("connection %d has the histogram %v, and the report says %+v", c.ID, got, want)
		}
		samples, slowest = samples+want.Samples, max(slowest, want.MaxNS)
	}
	if l := p.newPacker().index.Timeline.Delay; sum(l.Counts) != samples || slices.Max(l.SlowestNS) != rounded(slowest) {
		t.Errorf("the lane has %d round trips of up to %d ns, and the report %d of up to %d", sum(l.Counts), slices.Max(l.SlowestNS), samples, slowest)
	}
}

func TestCulpritAmongManyHostsHasALane(t *testing.T) {
	timeline, r := timeline{limit: 8, hosts: hostTraffic{}}, &report.Report{Verdict: finding.Verdict{Culprit: new("node39")}}
	address := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(i % 40)}) }
	for i := range 40 {
		r.Hosts = append(r.Hosts, report.Host{Address: address(i).String(), Name: fmt.Sprint("node", i)})
		r.HostPairs = append(r.HostPairs, report.HostPair{From: address(i).String(), To: address(i + 1).String()})
	}
	for i := range 400 {
		timeline.add(&sighting{
			ns: int64(i * 100), src: decode.AddressOf(address(i)), dst: decode.AddressOf(address(i + 1)),
			kind: decode.RDMA, opcode: header.Opcode(header.WriteOnly), destQP: 9, payloadLen: 100, hasPoint: true,
		}, false)
	}
	d := timeline.data()
	d.addHosts(&timeline, r)
	if l := d.Hosts[len(d.Hosts)-1]; len(d.Hosts) != maxHostLanes || l.Name != "node39 (192.0.2.39)" || sum(l.Sent) != 1000 || sum(l.Received) != 1000 || len(d.Notes) != 1 {
		t.Errorf("the last of %d lanes is %v, and the notes are %q", len(d.Hosts), l, d.Notes)
	}
}

func TestConnectionsInTroubleComeBeforeThoseThatAreOnlyCited(t *testing.T) {
	p := Page{ranks: []rank{{id: 1, payload: 9}, {id: 2}, {id: 3, interest: hasFinding}, {id: 4, interest: hasFinding}}}
	if got := p.ranked([]span{{Connection: 2}, {Connection: 4}}, map[int]bool{2: true, 4: true}); !slices.Equal(got, []int{4, 3, 2, 1}) {
		t.Errorf("the order is %v", got)
	}
}

func TestAConnectionOfAStragglerRanksAboveABusierOne(t *testing.T) {
	r := &report.Report{Connections: make([]report.Connection, 3), Findings: []finding.Finding{{ID: finding.Straggler, Connections: []int{2}}}}
	r.Connections[2].BToA.PayloadBytes = 9
	p := Page{ranks: ranksOf(r)}
	if got := p.ranked(nil, nil); !slices.Equal(got, []int{2, 3, 1}) {
		t.Errorf("the order is %v", got)
	}
}

func TestFailedSetupNamesNoDirectory(t *testing.T) {
	var page strings.Builder
	if err := pageOf(t, sample(t, "cm-no-listener.client")).Write(&page); err != nil || strings.Contains(page.String(), "pcaps/") {
		t.Errorf("the page names the capture's directory, or failed: %v", err)
	}
}

func TestCauseChains(t *testing.T) {
	got := causeChains([]finding.Finding{
		{ID: finding.Incast}, {ID: finding.PacketLoss, Cause: finding.Incast}, {ID: finding.SlowCommand, Cause: finding.PacketLoss},
		{ID: finding.QueueingDelay, Cause: finding.Incast}, {ID: finding.CaptureLoss},
	})
	if want := "[[{incast 1} {packet-loss 2} {slow-command 3}] [{incast 1} {queueing-delay 4}]]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
