// Package extents keeps what a client knows of where a file's bytes lie, and
// turns writes into the splices of a commit. It does no I/O.
package extents

import (
	"slices"
	"sort"

	"dfs/rpc"
	"dfs/rpc/crc"
)

// maxKnown bounds a Map. Past it, the Map starts again.
const maxKnown = 32 << 10

// fewExtents is enough for a short read or write.
const fewExtents = 3

// Extent is a range of a file that lies in one block, or is a hole.
type Extent struct {
	Offset, Length uint64
	Block          uint64 // 0 for a hole
	BlockOffset    uint64
	CRC            uint32
	Location       *rpc.Location // nil until a namenode has told it
	Data           []byte        // the bytes, while they are in memory
}

// End returns the offset in the file that follows the extent.
func (e Extent) End() uint64 { return e.Offset + e.Length }

// IsHole says whether the range is zeros that take no space.
func (e Extent) IsHole() bool { return e.Block == 0 && e.Data == nil }

// Hole returns the hole from start to end.
func Hole(start, end uint64) Extent { return Extent{Offset: start, Length: end - start} }

// Slice returns the part from start to end, which are offsets in the file. The
// part has a CRC only if the extent has Data.
func (e Extent) Slice(start, end uint64) Extent {
	if start == e.Offset && end == e.End() {
		return e
	}
	skip := start - e.Offset
	e.Offset, e.Length, e.BlockOffset, e.CRC = start, end-start, e.BlockOffset+skip, 0
	if e.Data != nil {
		e.Data = e.Data[skip:][:e.Length]
		e.CRC = crc.Sum(e.Data)
	}
	return e
}

// precedes says whether next goes on where e ends, in the file and in the block.
func (e Extent) precedes(next Extent) bool {
	return e.Block != 0 && e.Block == next.Block && e.End() == next.Offset && e.BlockOffset+e.Length == next.BlockOffset
}

// Map is the known parts of one version of a file: extents and holes, in order.
// What lies between them is not known.
type Map struct {
	known      []Extent
	overflowed bool   // the file has more extents than a Map holds
	learnedEnd uint64 // of the last layout
}

// Wanted returns how many extents to ask for from an offset on, or 0 for many. Once the Map has
// overflowed, most would be dropped before their use, unless the file is being read in order.
func (m *Map) Wanted(offset uint64) uint32 {
	if m.overflowed && offset != m.learnedEnd {
		return fewExtents
	}
	return 0
}

func (m *Map) restartIfFull() {
	if len(m.known) > maxKnown {
		m.known, m.overflowed = nil, true
	}
}

// search returns the index of the first extent that ends after offset.
func (m *Map) search(offset uint64) int {
	return sort.Search(len(m.known), func(i int) bool { return m.known[i].End() > offset })
}

// At returns the extent or the hole that holds an offset, if it is known.
func (m *Map) At(offset uint64) (Extent, bool) {
	if i := m.search(offset); i < len(m.known) && m.known[i].Offset <= offset {
		return m.known[i], true
	}
	return Extent{}, false
}

// replace makes the list all that is known from start to end.
func (m *Map) replace(start, end uint64, list ...Extent) {
	first, last := m.search(start), m.search(end)
	if last < len(m.known) && m.known[last].Offset < end {
		list = append(list, m.known[last].Slice(end, m.known[last].End()))
		last++
	}
	if first < last && m.known[first].Offset < start {
		list = slices.Insert(list, 0, m.known[first].Slice(m.known[first].Offset, start))
	}
	m.known = slices.Replace(m.known, first, last, list...)
}

// Learn takes in a namenode's layout.
func (m *Map) Learn(layout *rpc.Layout) {
	m.restartIfFull()
	if layout != nil {
		m.learnedEnd = layout.End
	}
	m.set(layout.GetStart(), layout.GetEnd(), layout.GetExtents(), layout.GetLocations())
}

// set records the extents of a range, and the holes between them. The first and
// the last may reach out of it.
func (m *Map) set(start, end uint64, extents []*rpc.Extent, locations []*rpc.Location) {
	if len(extents) > 0 {
		start, end = min(start, extents[0].Offset), max(end, extents[len(extents)-1].End())
	}
	if start >= end {
		return
	}
	list, next := make([]Extent, 0, len(extents)+1), start
	for i, e := range extents {
		if next < e.Offset {
			list = append(list, Hole(next, e.Offset))
		}
		extent := Extent{Offset: e.Offset, Length: e.Length, Block: e.Block, BlockOffset: e.BlockOffset, CRC: e.Crc}
		if i < len(locations) {
			extent.Location = locations[i]
		}
		list, next = append(list, extent), e.End()
	}
	if next < end {
		list = append(list, Hole(next, end))
	}
	m.replace(start, end, list...)
}

// Apply follows a commit that took the file from one size to another. What is left of an
// extent keeps its location. Written returns that of another extent, or nil.
func (m *Map) Apply(splices []*rpc.Splice, oldSize, size uint64, written func(*rpc.Extent) *rpc.Location) {
	m.restartIfFull()
	m.set(oldSize, size, nil, nil)
	if len(splices) > 0 {
		// Each splice moves all the extents after it. So the extents wait outside, and join just ahead of it.
		first, last := m.search(splices[0].Start), min(m.search(splices[len(splices)-1].End)+1, len(m.known))
		var changed Map
		rest := m.known[first:last]
		for _, splice := range splices {
			for ; len(rest) > 0 && rest[0].Offset < splice.End; rest = rest[1:] {
				changed.known = append(changed.known, rest[0])
			}
			changed.set(splice.Start, splice.End, splice.Extents, changed.locate(splice.Extents, written))
		}
		m.known = slices.Replace(m.known, first, last-len(rest), changed.known...)
	}
	m.replace(size, rpc.MaxFileSize)
}

func (m *Map) locate(extents []*rpc.Extent, written func(*rpc.Extent) *rpc.Location) []*rpc.Location {
	locations := make([]*rpc.Location, len(extents))
	for i, e := range extents {
		old, _ := m.At(e.Offset)
		if old.Block == e.Block && old.BlockOffset+e.Offset-old.Offset == e.BlockOffset && e.End() <= old.End() {
			locations[i] = old.Location
		} else {
			locations[i] = written(e)
		}
	}
	return locations
}
