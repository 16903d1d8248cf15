// Package blockmap records where the replicas of each block are. It is a plain
// container: it has no lock, and does not know what its contents mean.
//
// A block with up to three replicas of one length takes one 16-byte row that
// holds no pointer, however sparse the ids are. There is no index by datanode,
// which would double that: finding a node's replicas takes a Scan. The counts
// that a Map keeps always agree with its entries.
package blockmap

import (
	"cmp"
	"math"
	"slices"
)

// Holder stands for one stream of one datanode. Zero is nobody.
type Holder uint16

// The largest values that a Map can store.
const (
	MaxHolder = math.MaxUint16
	MaxShard  = 1<<shardBits - 1
)

// Flags qualify a replica.
type Flags uint8

// The flags. They share a byte with the shard's number.
const (
	// Corrupt is a replica that its datanode found damaged.
	Corrupt Flags = 1 << (shardBits + iota)
	// Claimed is a replica that a commit named, and its datanode has not yet.
	Claimed
	// Needed is a replica that keeps its datanode from being switched off.
	Needed

	shardBits = 5
)

// Replica is one copy of a block, or of a shard of it.
type Replica struct {
	Length uint32
	Holder Holder
	Shard  uint8
	Flags  Flags
}

// Entry is all that is recorded of a block. The zero Entry takes no room.
type Entry struct {
	Marks    uint8 // the caller's own
	Replicas []Replica
}

// Count is a number of blocks and of their replicas.
type Count struct{ Blocks, Replicas int }

// Holdings is how many replicas a holder has, and how many of them are Needed.
type Holdings struct{ Replicas, Needed int }

// Map holds an Entry for each block id. The zero Map is empty and ready to use.
type Map struct {
	segments []segment // by prefix
	packed   []row     // scratch for Store

	marked   [math.MaxUint8 + 1]Count
	holdings []Holdings // by Holder
	corrupt  int
}

// Load reads a block's entry, reusing the memory of the one that it is given.
func (m *Map) Load(id uint64, entry *Entry) {
	var rows []row
	if index, found := m.findSegment(id); found {
		segment := &m.segments[index]
		rows = segment.rows(segment.find(uint16(id)))
	}
	unpack(rows, entry)
}

// Store replaces a block's entry. It may reorder the entry's replicas.
func (m *Map) Store(id uint64, entry Entry) {
	m.packed = pack(m.packed[:0], uint16(id), entry)
	index, found := m.findSegment(id)
	if !found {
		if len(m.packed) == 0 {
			return
		}
		m.segments = slices.Insert(m.segments, index, newSegment(id>>segmentBits))
	}
	segment := &m.segments[index]
	at := segment.find(uint16(id))
	old := segment.rows(at)
	if slices.Equal(old, m.packed) {
		return
	}
	m.count(old, -1)
	m.count(m.packed, +1)
	segment.replace(at, m.packed)
	if segment.empty() {
		m.segments = slices.Delete(m.segments, index, index+1)
	}
}

// Scan visits entries in order of id, starting at from, until visit returns
// false. Visit may neither keep the entry nor change the Map.
func (m *Map) Scan(from uint64, visit func(id uint64, entry *Entry) bool) {
	var entry Entry
	first, found := m.findSegment(from)
	for index := first; index < len(m.segments); index++ {
		segment := &m.segments[index]
		var start span
		if found && index == first {
			start = segment.find(uint16(from))
		}
		for rows := range segment.blocks(start) {
			unpack(rows, &entry)
			if !visit(segment.prefix<<segmentBits|uint64(rows[0].low), &entry) {
				return
			}
		}
	}
}

// Marked counts the entries that have exactly these marks.
func (m *Map) Marked(marks uint8) Count { return m.marked[marks] }

// Holdings counts a holder's replicas.
func (m *Map) Holdings(holder Holder) Holdings {
	if int(holder) >= len(m.holdings) {
		return Holdings{}
	}
	return m.holdings[holder]
}

// Corrupt counts the corrupt replicas.
func (m *Map) Corrupt() int { return m.corrupt }

func (m *Map) findSegment(id uint64) (int, bool) {
	return slices.BinarySearchFunc(m.segments, id>>segmentBits, func(s segment, prefix uint64) int {
		return cmp.Compare(s.prefix, prefix)
	})
}

// count adds one block's rows to the counts, or with a sign of -1 takes them away.
func (m *Map) count(rows []row, sign int) {
	if len(rows) == 0 {
		return
	}
	marked := &m.marked[rows[0].marks]
	marked.Blocks += sign
	for i := range rows {
		for slot, holder := range rows[i].holders {
			if holder == 0 {
				break
			}
			if lacking := int(holder) + 1 - len(m.holdings); lacking > 0 {
				m.holdings = append(m.holdings, make([]Holdings, lacking)...)
			}
			marked.Replicas += sign
			m.holdings[holder].Replicas += sign
			flags := Flags(rows[i].tags[slot])
			if flags&Needed != 0 {
				m.holdings[holder].Needed += sign
			}
			if flags&Corrupt != 0 {
				m.corrupt += sign
			}
		}
	}
}
