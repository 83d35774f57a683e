package annotate

import (
	"cmp"
	"slices"

	"github.com/rocescope/rocescope/capture"
	"github.com/rocescope/rocescope/decode"
	"github.com/rocescope/rocescope/decode/analyze"
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/finding"
	"github.com/rocescope/rocescope/decode/header"
	"github.com/rocescope/rocescope/decode/internal/recopy"
	"github.com/rocescope/rocescope/decode/report"
)

// tagger ties frames to the report's findings and connections.
type tagger struct {
	analyzer *analyze.Analyzer
	report   *report.Report
	all      []finding.ID
	general  []finding.ID // the findings that name no connection
	pausers  map[pauser][]finding.ID

	citations []citation // those still to come, by frame
	nextCited uint64
	ends      map[recopy.End][]int // connections, in order; made on demand

	cited  []*finding.Finding
	ids    []finding.ID
	recent recentTexts // tags
}

type citation struct {
	frame   uint64
	finding *finding.Finding
}

func newTagger(a *analyze.Analyzer, r *report.Report) *tagger {
	t := &tagger{analyzer: a, report: r, pausers: map[pauser][]finding.ID{}}
	for i := range t.report.Findings {
		f := &t.report.Findings[i]
		for _, frame := range f.Frames {
			t.citations = append(t.citations, citation{frame, f})
		}
		if !slices.Contains(t.all, f.ID) {
			t.all = append(t.all, f.ID)
		}
		if len(f.Connections) == 0 {
			t.general = append(t.general, f.ID)
		}
	}
	slices.SortStableFunc(t.citations, func(a, b citation) int { return cmp.Compare(a.frame, b.frame) })
	t.takeCited(0)
	return t
}

// takeCited returns the findings that cite a frame, the worst first.
func (t *tagger) takeCited(frame uint64) []*finding.Finding {
	t.cited, t.nextCited = t.cited[:0], 0
	for ; len(t.citations) > 0 && t.citations[0].frame <= frame; t.citations = t.citations[1:] {
		if t.citations[0].frame == frame {
			t.cited = append(t.cited, t.citations[0].finding)
		}
	}
	if len(t.citations) > 0 {
		t.nextCited = t.citations[0].frame
	}
	return t.cited
}

func (t *tagger) appendTags(b []byte, f *analyze.Frame, from *capture.Interface, cited []*finding.Finding) []byte {
	n := &f.Note
	if len(cited) > 0 || len(n.Steps) > 0 || f.Packet.Kind != decode.RDMA {
		return t.appendNewTags(b, f, from, cited)
	}
	text, known := t.recent.find(noteKey{flow: n.Flow, events: n.Events, cause: n.Cause})
	if !known {
		*text = t.appendNewTags(*text, f, from, nil)
	}
	return append(b, *text...)
}

func (t *tagger) appendNewTags(b []byte, f *analyze.Frame, from *capture.Interface, cited []*finding.Finding) []byte {
	connection := t.connectionOf(f)
	t.ids = t.ids[:0]
	for _, c := range cited {
		t.add(c.ID)
	}
	placed := f.Packet.Kind == decode.MACControl && t.addPauses(&f.Packet, from)
	if !placed && matters(&f.Note) {
		t.addCauses(&f.Note, connection)
	}
	for _, id := range t.ids {
		b = append(append(append(b, " ["...), id...), ']')
	}
	if connection != 0 {
		b = appendConnectionTag(append(b, ' '), connection)
	}
	for name := range (f.Note.Events &^ routine).Names {
		b = append(append(append(b, " ["...), name...), ']')
	}
	for _, id := range t.ids {
		b = append(append(append(b, " [severity="...), t.severityOf(id, connection, cited)...), ']')
	}
	return b
}

// severityOf chooses among the findings with one ID: the one that cites the frame, or else the worst on its connection.
func (t *tagger) severityOf(id finding.ID, connection int, cited []*finding.Finding) finding.Severity {
	if i := slices.IndexFunc(cited, func(f *finding.Finding) bool { return f.ID == id }); i >= 0 {
		return cited[i].Severity
	}
	worst := finding.Info
	for i := range t.report.Findings {
		if f := &t.report.Findings[i]; f.ID == id && f.Severity.Rank() > worst.Rank() {
			if _, on := slices.BinarySearch(f.Connections, connection); on || connection == 0 || len(f.Connections) == 0 {
				worst = f.Severity
			}
		}
	}
	return worst
}

func appendConnectionTag(b []byte, id int) []byte {
	return append(appendNumber(append(b, "[conn-"...), uint64(id)), ']')
}

func (t *tagger) add(id finding.ID) {
	if !slices.Contains(t.ids, id) {
		t.ids = append(t.ids, id)
	}
}

// explanations lists the findings of which one accounts for each event of a kind.
var explanations = [...]struct {
	events event.Set
	ids    []finding.ID
}{
	{event.Resent | event.SequenceNAK | event.RNRNAK | event.FatalNAK | event.Late, []finding.ID{
		finding.PacketLoss, finding.RetransmitTimeout, finding.UnexplainedResend, finding.NoResponse, finding.ReceiverNotReady,
		finding.RemoteError, finding.ICRCError, finding.Reordering, finding.ParameterMismatch,
	}},
	{event.CommandFailed, []finding.ID{finding.CommandFailed}},
	{event.CommandSlow, []finding.ID{finding.SlowCommand}},
	{event.Trimmed, []finding.ID{finding.PacketTrimmed}},
	{event.BadICRC, []finding.ID{finding.ICRCError, finding.HeadersRewritten}},
	{event.Gap, []finding.ID{finding.CaptureLoss, finding.SequenceGap, finding.PacketLoss, finding.Reordering, finding.ICRCError}},
}

// aboutMarks lists the findings that are about all of a connection's marks and CNPs.
var aboutMarks = []finding.ID{finding.Congestion, finding.ECNWithoutCNP, finding.CNPIgnored, finding.CNPWithoutECN}

// otherCauses lists the other findings that a note names, or that are about all of a port's pauses.
var otherCauses = []finding.ID{
	finding.DuplicateFrames, finding.CMRetry, finding.CMRejected, finding.LinkPause, finding.PFCPause, finding.PFCStorm, finding.PFCWrongPriority,
}

// TagsUncited reports whether a finding's tag also goes on the frames of it that the report does not cite.
func TagsUncited(id finding.ID) bool {
	for _, e := range explanations {
		if slices.Contains(e.ids, id) {
			return true
		}
	}
	return slices.Contains(aboutMarks, id) || slices.Contains(otherCauses, id)
}

// addCauses adds the findings that the frame belongs to without being cited, since citations are a
// sample. Later frames can overturn a note's cause, as when timeouts end in no-response; an event then
// goes to the one finding on its connection that can account for it, or to none if several can.
func (t *tagger) addCauses(n *event.Note, connection int) {
	var found []finding.ID
	if connection != 0 {
		found = t.report.Connections[connection-1].Findings
	} else if n.Flow == 0 {
		found = t.all
	}
	cause := n.Cause
	if !slices.Contains(found, cause) && !slices.Contains(t.general, cause) {
		cause = ""
	}
	for _, e := range explanations {
		if !n.Events.Has(e.events) {
			continue
		}
		explains := func(id finding.ID) bool { return slices.Contains(e.ids, id) }
		switch i := slices.IndexFunc(found, explains); {
		case slices.ContainsFunc(t.ids, explains):
			if explains(cause) {
				cause = "" // the report has placed this frame, and knows better
			}
		case !explains(cause) && i >= 0 && !slices.ContainsFunc(found[i+1:], explains):
			t.add(found[i])
		}
	}
	if cause != "" {
		t.add(cause)
	}
	for _, id := range found {
		if n.Events.Has(event.Marked|event.CNP) && slices.Contains(aboutMarks, id) {
			t.add(id)
		}
	}
}

// pauser is a port that sends pauses, and what it pauses.
type pauser struct {
	from       *capture.Interface
	mac        decode.MAC
	priorities byte // none for the whole link
}

// addPauses gives a pause the findings that cited earlier ones of its port, and reports whether there
// are any. Pauses belong to no connection, and one port's storm is not another's.
func (t *tagger) addPauses(p *decode.Packet, from *capture.Interface) bool {
	port := pauser{from: from}
	if port.mac, _ = p.MACs(); header.MACControl(p.Payload()).IsPFC() {
		port.priorities = p.Payload()[3]
	}
	known := t.pausers[port]
	for _, id := range known {
		t.add(id)
	}
	if len(t.ids) > len(known) {
		t.pausers[port] = slices.Clone(t.ids)
	}
	return len(t.ids) > 0
}

// connectionOf returns the connection that the frame announces or else belongs to, or 0.
func (t *tagger) connectionOf(f *analyze.Frame) int {
	for _, step := range f.Note.Steps {
		if id := t.announced(step, f.Packet.Src, f.Packet.Time); id != 0 {
			return id
		}
	}
	if f.Note.Flow == 0 {
		return 0
	}
	return t.analyzer.ConnectionOf(f.Note.Flow)
}

// announced returns the connection of the queue pair that a step names. Numbers are reused, so that is
// the first which is not over by then.
func (t *tagger) announced(step event.Step, sender decode.Address, at capture.Time) int {
	e, names := recopy.Announced(step, sender)
	if !names {
		return 0
	}
	if t.ends == nil {
		t.indexEnds()
	}
	ids, since := t.ends[e], int64(at.Sub(t.analyzer.Start()))
	for len(ids) > 1 && t.report.Connections[ids[0]-1].EndNS < since {
		ids = ids[1:]
	}
	if len(ids) == 0 {
		return 0
	}
	t.ends[e] = ids
	return ids[0]
}

func (t *tagger) indexEnds() {
	t.ends = map[recopy.End][]int{}
	for i := range t.report.Connections {
		c := &t.report.Connections[i]
		for _, e := range [...]report.Endpoint{c.A, c.B} {
			if c.Setup != "" {
				k := recopy.EndOf(e)
				t.ends[k] = append(t.ends[k], c.ID)
			}
		}
	}
}
