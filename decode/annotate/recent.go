package annotate

import (
	"github.com/rocescope/rocescope/decode/event"
	"github.com/rocescope/rocescope/decode/finding"
)

// recentTexts keeps what was written for recent notes. Under loss or spraying most frames have a comment,
// much like the last with those events on their connection.
type recentTexts [1 << recentBits][2]recentText // two, or keys that collide would push each other out for ever

const recentBits = 14

type recentText struct {
	noteKey
	text []byte
}

// noteKey is what a text was made from.
type noteKey struct {
	flow    event.Flow
	events  event.Set
	missing uint32
	cause   finding.ID
}

// find returns the place of k's text. Unless it is known, that is empty, and the caller fills it.
func (r *recentTexts) find(k noteKey) (text *[]byte, known bool) {
	const golden = 0x9e3779b1
	pair := &r[(uint32(k.flow)+(uint32(k.events)+k.missing*golden)*golden)*golden>>(32-recentBits)]
	for i := range pair {
		if pair[i].noteKey == k {
			return &pair[i].text, true
		}
	}
	pair[0], pair[1] = recentText{k, pair[1].text[:0]}, pair[0]
	return &pair[0].text, false
}
