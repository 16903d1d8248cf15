package editlog

import (
	"errors"
	"slices"
	"testing"
)

func TestEachPayloadComesBackOnceAndInOrder(t *testing.T) {
	var p proposals[int]
	if p.add(0, nil, -1) || p.add(1, nil, -1) {
		t.Fatal("a proposal was accepted before a term was opened")
	}
	p.open(1)
	for i := range 5 { // two fit in an entry
		p.add(1, make([]byte, entrySize/2-10), i)
	}
	var counts []int
	refused := errors.New("refused")
	err := p.submit(func(data []byte) error {
		edits, _ := splitEdits(nil, data)
		counts = append(counts, len(edits))
		if len(counts) == 2 {
			return refused
		}
		return nil
	})
	if !errors.Is(err, refused) || !slices.Equal(counts, []int{2, 2}) {
		t.Errorf("entries of %v edits were submitted, with the error %v", counts, err)
	}
	p.add(1, nil, 5)
	applied, abandoned := p.takeApplied(), p.close()
	if !slices.Equal(applied, []int{0, 1}) || !slices.Equal(abandoned, []int{2, 3, 4, 5}) {
		t.Errorf("%v were applied, and %v abandoned", applied, abandoned)
	}
	if p.add(1, nil, 6) || p.backlog.Load() != 0 {
		t.Errorf("after close it accepts proposals, or has a backlog of %d", p.backlog.Load())
	}
}

func TestAnEntryThatIsCutShortIsMalformed(t *testing.T) {
	data := appendEdit(nil, make([]byte, 200))
	for length := 1; length <= len(data); length++ {
		if _, ok := splitEdits(nil, data[:length]); ok != (length == len(data)) {
			t.Errorf("%d of %d bytes are well formed: %v", length, len(data), ok)
		}
	}
}
