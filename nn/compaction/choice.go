package compaction

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"dfs/nn/namespace"
)

// effort says how much copying a file is worth.
type effort uint8

const (
	// light is for a file that is being written. It empties only blocks that are over half dead,
	// so it copies less than the writer wrote.
	light effort = iota
	// thorough also joins short extents. That copies at most shortExtent bytes for each extent that it saves.
	thorough
)

const (
	// busyDead is how many dead bytes make a light run worth the conflicts that it causes the writer.
	busyDead = 8 << 20
	// A file that is never idle gets a thorough run after so many times compact_after.
	busyIdleTimes = 60
	// A break is a place where one extent ends and the next begins. A file may have tolerableBreaks,
	// and one more for each TolerableExtent.
	tolerableBreaks = 8
	// shortExtent is twice that length, so that a thorough run removes at least half of the breaks.
	shortExtent = 2 * namespace.TolerableExtent
)

// layout is how a file lies in its blocks.
type layout struct {
	blocks  map[uint64]namespace.BlockUse
	extents iter.Seq[namespace.Extent]
}

func layoutOf(state *namespace.State, file uint64) layout {
	return layout{state.BlocksOf(file), state.ExtentsOf(file, 0)}
}

// blockSet is the blocks that are to be emptied.
type blockSet map[uint64]namespace.BlockUse

func (set blockSet) totals() (live, dead, extents uint64) {
	for _, use := range set {
		live, dead, extents = live+use.Live, dead+deadIn(use), extents+use.Extents
	}
	return live, dead, extents
}

// deadIn allows for a file that has the same bytes twice, as after it was joined to its own clone.
func deadIn(use namespace.BlockUse) uint64 { return use.Length - min(use.Live, use.Length) }

// isMovable says that emptying a block would free it, and would take no more space than that gives.
func isMovable(use namespace.BlockUse) bool {
	return use.Private && use.State != namespace.Open && use.Live <= use.Length
}

func anyBlock(namespace.BlockUse) bool { return true }

// hasOpenBlock says that a writer has yet to close a block, which changes no version.
func (l layout) hasOpenBlock() bool {
	for _, use := range l.blocks {
		if use.State == namespace.Open {
			return true
		}
	}
	return false
}

// choose returns the blocks, among the eligible ones, that are worth emptying.
func (l layout) choose(e effort, eligible func(namespace.BlockUse) bool) blockSet {
	chosen := l.mostlyDead(e, eligible)
	if e == thorough {
		maps.Copy(chosen, l.fragmented(eligible))
	}
	return chosen
}

// mostlyDead returns the blocks that are over half dead, if that is enough bytes.
func (l layout) mostlyDead(e effort, eligible func(namespace.BlockUse) bool) blockSet {
	chosen := blockSet{}
	for id, use := range l.blocks {
		if eligible(use) && deadIn(use) > use.Live {
			chosen[id] = use
		}
	}
	if _, dead, _ := chosen.totals(); dead <= namespace.TolerableDead || e == light && dead < busyDead {
		clear(chosen)
	}
	return chosen
}

// fragmented returns the blocks that have more than one break for each shortExtent, if the file has
// too many breaks. The other blocks touch at most half of those, and the rest will be removed.
// A hole is no break, because no copy could remove it.
//
// Appends leave one extent in each block. Such a file keeps its blocks, which a backup of the namespace may name.
func (l layout) fragmented(eligible func(namespace.BlockUse) bool) blockSet {
	stored, _, extents := blockSet(l.blocks).totals()
	tolerable := tolerableBreaks + stored/namespace.TolerableExtent
	if extents <= tolerable || extents == uint64(len(l.blocks)) {
		return nil
	}
	var breaks uint64
	var previous namespace.Extent
	touching := map[uint64]uint64{}
	for extent := range l.extents {
		if !eligible(l.blocks[extent.Block]) {
			continue
		}
		if previous.Length > 0 && previous.End() == extent.Offset {
			breaks++
			touching[previous.Block]++
			touching[extent.Block]++
		}
		previous = extent
	}
	chosen := blockSet{}
	for id, count := range touching {
		if use := l.blocks[id]; breaks > tolerable && use.Live < count*shortExtent {
			chosen[id] = use
		}
	}
	return chosen
}

// within returns what one run does of a choice, if it may write so many bytes. Joining extents
// pays only if it is done whole. Dead bytes are taken from the emptiest blocks, and only from as
// many as fit in one stage. So the old blocks go as soon as the new ones are in use.
func (l layout) within(e effort, room uint64) blockSet {
	if e == thorough && len(l.fragmented(isMovable)) > 0 {
		chosen := l.choose(e, isMovable)
		if live, _, _ := chosen.totals(); live <= room {
			return chosen
		}
	}
	dead := l.mostlyDead(e, isMovable)
	share := func(id uint64) float64 { return float64(dead[id].Live) / float64(dead[id].Length) }
	chosen := blockSet{}
	var live, extents uint64
	for _, id := range slices.SortedFunc(maps.Keys(dead), func(a, b uint64) int { return cmp.Compare(share(a), share(b)) }) {
		use := dead[id]
		inStage := live+use.Live <= maxStageBytes && extents+use.Extents <= maxStageExtents && len(chosen) < namespace.MaxSources
		if live+use.Live <= room && (inStage || len(chosen) == 0) {
			chosen[id], live, extents = use, live+use.Live, extents+use.Extents
		}
	}
	return chosen
}
