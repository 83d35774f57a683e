package evidence

import "github.com/rocescope/rocescope/decode/header"

// Index lists the flows that each kind of rule is about. With many connections, a pass over all of
// them for each rule would take as long as reading the capture.
type Index struct {
	Carriers  []*Flow // of data
	Congested []*Flow // with marks or CNPs either way
	Troubled  []*Flow // with incidents
	Losing    []*Flow // that lost data
	Gapped    []*Flow // with PSNs that never showed up
	Unmatched []*Flow // whose other direction may be missing
	Reclassed []*Flow // whose copies or other direction have a DSCP that they lack
	NotRC     []*Flow
	SetUp     []*Flow
	Trimming  []*Flow // with trimmed packets, or of MRC

	StorageClients []*Flow // with Commands
}

// Reindex makes s.Index from s.Connections, and gives each flow its connection's ID.
func (s *Set) Reindex() {
	s.Index = Index{Carriers: make([]*Flow, 0, len(s.Connections))}
	for _, c := range s.Connections {
		for _, f := range c.Flows {
			if f != nil {
				f.Connection = c.ID
				s.Index.add(f)
			}
		}
	}
}

// Append adds the total and the indexed flows of part, whose connections get the next IDs.
func (s *Set) Append(part *Set) {
	s.Total.Add(&part.Total)
	for _, c := range part.Connections {
		c.ID = len(s.Connections) + 1
		s.Connections = append(s.Connections, c)
		for _, f := range c.Flows {
			if f != nil {
				f.Connection = c.ID
			}
		}
	}
	s.Management, s.Announced = append(s.Management, part.Management...), append(s.Announced, part.Announced...)
	for i, list := range s.lists() {
		*list = append(*list, *part.lists()[i]...)
	}
}

func (x *Index) lists() []*[]*Flow {
	return []*[]*Flow{
		&x.Carriers, &x.Congested, &x.Troubled, &x.Losing, &x.Gapped, &x.Unmatched, &x.Reclassed, &x.NotRC, &x.SetUp, &x.Trimming, &x.StorageClients,
	}
}

func (x *Index) add(f *Flow) {
	addIf := func(is bool, list *[]*Flow) {
		if is {
			*list = append(*list, f)
		}
	}
	addIf(f.DataPackets > 0, &x.Carriers)
	addIf(f.Reaction != nil || f.CNPs+f.CNPsReceived() > 0, &x.Congested)
	addIf(len(f.Incidents) > 0, &x.Troubled)
	addIf(f.LostData(), &x.Losing)
	addIf(f.Holes != nil, &x.Gapped)
	addIf(f.Peer == nil || f.Requests != nil && !f.Requests.Answered || f.Peer.Requests == nil && f.Responses() > 0, &x.Unmatched)
	addIf(f.Reclassed || f.DiffersFromPeer(), &x.Reclassed)
	addIf(f.Transport != header.RC, &x.NotRC)
	addIf(f.Trims != nil || f.MRC != nil, &x.Trimming)
	addIf(f.Setup != nil, &x.SetUp)
	addIf(f.Commands != nil, &x.StorageClients)
}
