package extents

import (
	"testing"

	"dfs/rpc"
)

func TestAMapThatHasOverflowedWantsFewExtentsUnlessItIsReadInOrder(t *testing.T) {
	var m Map
	learn := func(offset uint64) {
		m.Learn(&rpc.Layout{Start: offset, End: offset + 1, Extents: []*rpc.Extent{{Offset: offset, Length: 1, Block: 1}}})
	}
	for offset := range uint64(maxKnown + 1) {
		learn(offset)
	}
	if wanted := m.Wanted(1 << 30); wanted != 0 {
		t.Errorf("a Map that has dropped nothing wants %d extents", wanted)
	}
	learn(1 << 20)
	if elsewhere, next := m.Wanted(5), m.Wanted(1<<20+1); elsewhere != fewExtents || next != 0 {
		t.Errorf("it wants %d extents elsewhere, and %d after the last layout", elsewhere, next)
	}
}
