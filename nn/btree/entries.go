package btree

import (
	"encoding/binary"
	"slices"
)

// entryList holds the entries of pages that are being split or merged, unpacked and in key order.
type entryList struct {
	data    []byte
	entries []span
}

// span locates a key, and the value after it, in an entryList's data.
type span struct{ key, value, end int }

func (r *entryList) key(i int) []byte   { return r.data[r.entries[i].key:r.entries[i].value] }
func (r *entryList) value(i int) []byte { return r.data[r.entries[i].value:r.entries[i].end] }

// load replaces the list with the entries of some pages.
func (r *entryList) load(pages ...page) {
	r.data, r.entries = r.data[:0], r.entries[:0]
	for _, p := range pages {
		for i := range p.count() {
			suffix, value := p.entry(i)
			r.entries = append(r.entries, r.store(p.prefix(), suffix, value))
		}
	}
}

func (r *entryList) store(prefix, suffix, value []byte) span {
	start := len(r.data)
	r.data = append(append(append(r.data, prefix...), suffix...), value...)
	return span{key: start, value: len(r.data) - len(value), end: len(r.data)}
}

// put inserts an entry at i, or replaces the one there.
func (r *entryList) put(i int, replace bool, key, value []byte) {
	if !replace {
		r.entries = slices.Insert(r.entries, i, span{})
	}
	r.entries[i] = r.store(nil, key, value)
}

// prefix returns what the keys from low up to high start with.
func (r *entryList) prefix(low, high int) []byte {
	if low == high {
		return nil
	}
	return r.key(low)[:commonPrefix(r.key(low), r.key(high-1))]
}

// size returns the length of the page that pack would make.
func (r *entryList) size(low, high int) int {
	prefixLength := len(r.prefix(low, high))
	size := headerSize + prefixLength
	for i := low; i < high; i++ {
		size += offsetSize + entrySize(r.key(i), r.value(i)) - prefixLength
	}
	return size
}

func (r *entryList) fits(low, high int) bool { return high-low <= 1 || r.size(low, high) <= pageSize }

// pack makes a page of the entries from low up to high.
func (r *entryList) pack(low, high int) page {
	prefix := r.prefix(low, high)
	p := allocate(r.size(low, high))
	p = binary.LittleEndian.AppendUint16(p, uint16(high-low))
	p = binary.LittleEndian.AppendUint16(p, uint16(len(prefix)))
	p = append(p, prefix...)
	first := p.slot(high - low)
	p = p[:first]
	for i := low; i < high; i++ {
		p.putUint16(p.slot(i-low), len(p)-first)
		p = appendEntry(p, len(prefix), r.key(i), r.value(i))
	}
	return p
}

// separator returns the shortest key that is above one key and not above the next.
func separator(below, above []byte) []byte { return above[:commonPrefix(below, above)+1] }
