// Package blockmap records where the replicas of each block are. It is a plain
// container: it has no lock, and does not know what its contents mean.
//
// A block with up to three replicas of one length takes one 16-byte row that
// holds no pointer, however sparse the ids are. There is no index by datanode,
// which would double the memory, so finding a node's replicas takes a Scan. The counts
// that a Map keeps always agree with its entries.
package blockmap

import (
	"math"
	"slices"
)

// Holder is the id of one stream of one datanode. Zero is not a valid id.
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
	// Unconfirmed is a replica that a commit has named, and its datanode has not yet reported.
	Unconfirmed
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
	Marks    uint8 // the Map stores and counts these, and the caller gives them their meaning
	Replicas []Replica
}

// Count is a number of blocks and of their replicas.
type Count struct{ Blocks, Replicas int }

// Holdings is how many replicas a holder has, and how many of them are Needed.
type Holdings struct{ Replicas, Needed int }

// Map holds an Entry for each block id. The zero Map is empty and ready to use.
type Map struct {
	prefixes []uint64  // the high bits of the ids, in order
	segments []segment // one for each prefix
	packed   []row     // scratch for Store
	latest   position  // lets Store skip the search that Load has just made
	fetched  uint16    // keeps Prefetch's reads from being optimised away

	marked   [math.MaxUint8 + 1]Count
	holdings []Holdings // by Holder
	corrupt  int
}

// position is where a block's rows are, until the Map next changes.
type position struct {
	id      uint64
	segment *segment // nil if there is none for the id
	span
}

func (m *Map) seek(id uint64) position {
	if m.latest.segment == nil || m.latest.id != id {
		m.latest = position{id: id}
		if index, found := m.findSegment(id); found {
			m.latest = position{id, &m.segments[index], m.segments[index].find(uint16(id))}
		}
	}
	return m.latest
}

// Load reads a block's entry, reusing the memory of the one that it is given.
func (m *Map) Load(id uint64, entry *Entry) {
	var rows []row
	if at := m.seek(id); at.segment != nil {
		rows = at.segment.rows(at.span)
	}
	unpack(rows, entry)
}

// Store replaces a block's entry. It may reorder the entry's replicas.
func (m *Map) Store(id uint64, entry Entry) {
	m.packed = pack(m.packed[:0], uint16(id), entry)
	at := m.seek(id)
	if at.segment == nil {
		index, _ := m.findSegment(id)
		m.prefixes = slices.Insert(m.prefixes, index, id>>segmentBits)
		m.segments = slices.Insert(m.segments, index, newSegment())
		at = m.seek(id)
	}
	if old := at.segment.rows(at.span); !slices.Equal(old, m.packed) {
		m.count(old, -1)
		m.count(m.packed, +1)
		at.segment.replace(at.span, m.packed)
	}
	if at.segment.empty() {
		index, _ := m.findSegment(id)
		m.prefixes = slices.Delete(m.prefixes, index, index+1)
		m.segments = slices.Delete(m.segments, index, index+1)
	}
	m.latest = position{}
}

// PrefetchBatch is how many ids are worth prefetching at once.
const PrefetchBatch = 32

// Prefetch brings some blocks' rows into the processor's cache. In a large Map, each
// Load spends most of its time waiting for memory. Here those waits overlap.
func (m *Map) Prefetch(ids *[PrefetchBatch]uint64) {
	var places [PrefetchBatch]position
	for i, id := range ids {
		if index, found := m.findSegment(id); found {
			places[i] = position{id, &m.segments[index], span{page: m.segments[index].pageOf(uint16(id))}}
		}
	}
	var ahead [PrefetchBatch][]row
	for i := range places {
		if at := &places[i]; at.segment != nil {
			ahead[i] = at.segment.pages[at.page][max(at.segment.guess(at.page, uint16(at.id))-2, 0):]
		}
	}
	for _, rows := range &ahead {
		if len(rows) > 0 {
			m.fetched += rows[0].low + rows[min(4, len(rows)-1)].low
		}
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
			if !visit(m.prefixes[index]<<segmentBits|uint64(rows[0].low), &entry) {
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
	return slices.BinarySearch(m.prefixes, id>>segmentBits)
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
