package btree

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	// pageSize bounds a page of several entries. A lone entry may be larger.
	pageSize   = 4096
	headerSize = 4
	offsetSize = 2
)

// page holds entries in key order, without gaps. Images hold pages as they are,
// so this is an on-disk format. Integers are little-endian.
//
//	count          uint16
//	prefix length  uint16
//	prefix         bytes that every key starts with
//	offsets        count uint16s: where each entry starts, relative to the first
//	entries        each: the whole key's length as a uvarint, the key after the
//	               prefix, and the value, which ends with the entry or the page
type page []byte

func (p page) uint16(at int) int   { return int(binary.LittleEndian.Uint16(p[at:])) }
func (p page) putUint16(at, n int) { binary.LittleEndian.PutUint16(p[at:], uint16(n)) }

func (p page) count() int     { return p.uint16(0) }
func (p page) prefix() []byte { return p[headerSize : headerSize+p.uint16(2)] }

// slot returns where entry i's offset is kept. The entries begin at slot(count).
func (p page) slot(i int) int { return headerSize + p.uint16(2) + i*offsetSize }

// start returns where entry i starts, or for i = count, the page's end.
func (p page) start(i int) int {
	if i == p.count() {
		return len(p)
	}
	return p.slot(p.count()) + p.uint16(p.slot(i))
}

// keyLength decodes the uvarint at the start of an entry, which is 1 or 2 bytes.
func (p page) keyLength(at int) (length, next int) {
	if p[at] < 0x80 {
		return int(p[at]), at + 1
	}
	return int(p[at]&0x7f) | int(p[at+1])<<7, at + 2
}

// entrySize is the room that an entry takes in a page with no prefix, less its offset.
func entrySize(key, value []byte) int {
	if len(key) < 0x80 {
		return 1 + len(key) + len(value)
	}
	return 2 + len(key) + len(value)
}

func appendEntry(p page, prefixLength int, key, value []byte) page {
	p = binary.AppendUvarint(p, uint64(len(key)))
	return append(append(p, key[prefixLength:]...), value...)
}

func (p page) entry(i int) (suffix, value []byte) {
	length, at := p.keyLength(p.start(i))
	middle, end := at+length-p.uint16(2), p.start(i+1)
	return p[at:middle], p[middle:end:end]
}

// search returns the index of the first key that is at least key.
func (p page) search(key []byte) (index int, found bool) {
	prefix, low, high := p.prefix(), 0, p.count()
	if order := bytes.Compare(key[:min(len(key), len(prefix))], prefix); order < 0 {
		return low, false
	} else if order > 0 {
		return high, false
	}
	key = key[len(prefix):]
	slots, entries := p.slot(0), p.slot(high)
	for low < high {
		middle := (low + high) >> 1
		length, at := p.keyLength(entries + p.uint16(slots+middle*offsetSize))
		switch order := compare(p[at:at+length-len(prefix)], key); {
		case order < 0:
			low = middle + 1
		case order > 0:
			high = middle
		default:
			return middle, true
		}
	}
	return low, false
}

// compare is bytes.Compare in a form that is inlined. That is faster here, as suffixes are short or differ early.
func compare(a, b []byte) int {
	if n := commonPrefix(a, b); n < len(a) && n < len(b) {
		return int(a[n]) - int(b[n])
	}
	return len(a) - len(b)
}

// floor returns the index of the last key that is at most key.
func (p page) floor(key []byte) int {
	i, found := p.search(key)
	if found {
		return i
	}
	return i - 1
}

// put inserts an entry at i, or replaces the one there. It refuses, changing
// nothing, if the key lacks the prefix or the page would be too large.
func (p page) put(i int, replace bool, key, value []byte) (_ page, ok bool) {
	prefixLength := len(p.prefix())
	size := entrySize(key, value) - prefixLength
	growth := size + offsetSize
	if replace {
		growth = size - (p.start(i+1) - p.start(i))
	}
	if len(p)+growth > pageSize || !replace && !bytes.HasPrefix(key, p.prefix()) {
		return p, false
	}
	if len(p)+growth > cap(p) {
		p = p.clone(len(p) + growth)
	}
	if !replace {
		offset := p.start(i) - p.slot(p.count())
		p = p.splice(p.slot(i), 0, offsetSize)
		p.putUint16(p.slot(i), offset)
		p.putUint16(0, p.count()+1)
	}
	p = p.resize(i, size)
	appendEntry(p[:p.start(i)], prefixLength, key, value)
	return p, true
}

func (p page) remove(i int) page {
	p = p.resize(i, 0).splice(p.slot(i), offsetSize, 0)
	p.putUint16(0, p.count()-1)
	return p
}

// resize makes entry i's room size bytes, and moves the entries after it.
func (p page) resize(i, size int) page {
	start := p.start(i)
	old := p.start(i+1) - start
	if old == size {
		return p
	}
	for at, end := p.slot(i+1), p.slot(p.count()); at < end; at += offsetSize {
		p.putUint16(at, p.uint16(at)+size-old)
	}
	return p.splice(start, old, size)
}

// splice resizes the old bytes at a position to size bytes. The capacity must be enough.
func (p page) splice(at, old, size int) page {
	tail := p[at+old:]
	p = p[:len(p)+size-old]
	copy(p[at+size:], tail)
	return p
}

// allocate returns an empty page with room for size bytes, rounded up to the allocator's size class.
func allocate(size int) page { return slices.Grow(page(nil), size) }

func (p page) clone(size int) page { return append(allocate(size), p...) }

// trim returns a smaller copy if over a quarter of the capacity is unused.
func (p page) trim() page {
	if cap(p)-len(p) > max(cap(p)/4, 256) {
		return p.clone(len(p))
	}
	return p
}

func commonPrefix(a, b []byte) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func (p page) appendKey(buffer []byte, i int) []byte {
	suffix, _ := p.entry(i)
	return append(append(buffer, p.prefix()...), suffix...)
}
