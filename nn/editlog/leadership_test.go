package editlog

import (
	"slices"
	"testing"

	"dfs/nn/editlog/store"
)

func TestTheMachineLeadsEachTermAtMostOnce(t *testing.T) {
	var told []uint64 // the term that began, or 0 for an end
	state := &store.State{Member: 1, Term: 2}
	l := &leadership{state: state, began: func(term uint64) { told = append(told, term) }, ended: func() { told = append(told, 0) }}

	l.leader = 7
	l.firstEntryApplied(2) // another's
	l.leader, state.Term = 1, 3
	l.firstEntryApplied(2) // of an earlier term
	l.firstEntryApplied(3)
	l.resignIfDeposed()
	if !l.leads(3) || l.isSteppingDown() {
		t.Error("it does not lead term 3")
	}
	l.resign()
	l.resign()
	l.firstEntryApplied(3)
	if l.active() || !l.isSteppingDown() {
		t.Error("it is not stepping down")
	}
	state.Term = 4
	l.firstEntryApplied(4)
	state.Term = 6 // it was deposed and elected again within one Ready
	l.resignIfDeposed()
	if want := []uint64{3, 0, 4, 0}; !slices.Equal(told, want) {
		t.Errorf("the machine was told %v, want %v", told, want)
	}
}
