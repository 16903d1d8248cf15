package btree

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A tree is written as its leaves' pages (see page), in key order. Integers are
// little-endian. There is no checksum: that is the container's job.
//
//	magic    "dfsB"
//	version  uint32
//	pages    each: its length as a uint32, then the page, which has an entry or more
//	end      a uint32 zero
const (
	magic      = "dfsB"
	version    = 1
	lengthSize = 4
	maxPage    = headerSize + offsetSize + 2 + MaxKey + MaxValue
)

// ErrCorrupt is what Read's error wraps if the input is not a tree.
var ErrCorrupt = errors.New("the stored tree is corrupt")

// WriteTo writes the tree for Read, in large writes.
func (t *Tree) WriteTo(w io.Writer) (written int64, err error) {
	buffer := binary.LittleEndian.AppendUint32([]byte(magic), version)
	flush := func() bool {
		var n int
		n, err = w.Write(buffer)
		written, buffer = written+int64(n), buffer[:0]
		return err == nil
	}
	var c cursor
	for ok := c.seekCeiling(&t.root, nil); ok; ok = c.step(+1) {
		buffer = append(binary.LittleEndian.AppendUint32(buffer, uint32(len(c.leaf))), c.leaf...)
		if len(buffer) >= 256<<10 && !flush() {
			return written, err
		}
		c.index = c.leaf.count() - 1
	}
	buffer = binary.LittleEndian.AppendUint32(buffer, 0)
	flush()
	return written, err
}

// Read reads exactly what WriteTo wrote. It reads a page at a time, so r should be buffered.
func Read(r io.Reader) (*Tree, error) {
	if err := readHeader(r); err != nil {
		return nil, err
	}
	t := New()
	var leaves []branch
	var first, last []byte
	length := make([]byte, lengthSize)
	for {
		p, err := readPage(r, length)
		if err != nil {
			return nil, fmt.Errorf("page %d: %w", len(leaves), err)
		}
		if p == nil {
			break
		}
		leaf := branch{node: node{page: p, owner: t.owner, next: p.count()}}
		first = p.appendKey(first[:0], 0)
		if len(leaves) > 0 {
			if bytes.Compare(last, first) >= 0 {
				return nil, fmt.Errorf("page %d is out of order: %w", len(leaves), ErrCorrupt)
			}
			leaf.key = slices.Clone(separator(last, first))
		}
		last = p.appendKey(last[:0], p.count()-1)
		leaves = append(leaves, leaf)
		t.length += p.count()
	}
	if len(leaves) > 0 {
		t.buildLevels(leaves)
		t.unpacked = entryList{} // frees its memory: it has held a key for every leaf
	}
	return t, nil
}

func readHeader(r io.Reader) error {
	header := make([]byte, len(magic)+4)
	if err := readFull(r, header); err != nil {
		return err
	}
	stored := binary.LittleEndian.Uint32(header[len(magic):])
	if string(header[:len(magic)]) != magic || stored == 0 {
		return fmt.Errorf("bad header: %w", ErrCorrupt)
	}
	if stored > version {
		return fmt.Errorf("the stored tree has format %d and this dfs reads up to %d: run a newer dfs", stored, version)
	}
	return nil
}

// readPage returns the next page, or nil at the end. length is scratch space.
func readPage(r io.Reader, length []byte) (page, error) {
	if err := readFull(r, length); err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(length)
	if size == 0 {
		return nil, nil
	}
	if size < headerSize || size > maxPage {
		return nil, ErrCorrupt
	}
	p := allocate(int(size))[:size]
	if err := readFull(r, p); err != nil {
		return nil, err
	}
	if !p.valid() {
		return nil, ErrCorrupt
	}
	return p, nil
}

func readFull(r io.Reader, buffer []byte) error {
	_, err := io.ReadFull(r, buffer)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// valid reports whether p is a page that a tree could have written.
func (p page) valid() bool {
	count, prefixLength := p.count(), p.uint16(2)
	if count == 0 || count > 1 && len(p) > pageSize || p.slot(count) > len(p) || p.start(0) != p.slot(count) {
		return false
	}
	var previous []byte
	for i, start := 0, p.start(0); i < count; i++ {
		end := p.start(i + 1)
		if end <= start || end > len(p) || p[start] >= 0x80 && (end-start < 2 || p[start+1] == 0) {
			return false
		}
		length, at := p.keyLength(start)
		middle := at + length - prefixLength
		if length < prefixLength || length > MaxKey || middle > end || end-middle > MaxValue {
			return false
		}
		if i > 0 && bytes.Compare(previous, p[at:middle]) >= 0 {
			return false
		}
		previous, start = p[at:middle], end
	}
	return true
}
