// Package btree is an ordered map of byte strings, packed in copy-on-write pages
// that hold no pointers.
//
// An entry costs three bytes more than its key and value, less the prefix that
// all keys of its page share. A page is allocated for what it holds, so memory
// does not depend on the order of inserts.
//
// A tree has one writer, or any number of readers. A clone is independent: it
// may be used by another goroutine while the original is written.
package btree

import (
	"iter"
	"sync/atomic"
)

// Set panics on a key or a value longer than these.
const (
	MaxKey   = 1 << 10
	MaxValue = 1 << 20
)

// Tree is a B+ tree. All its leaves are at one depth.
type Tree struct {
	root   node
	length int
	// owner marks the nodes that no other tree can reach, which are changed in place.
	owner uint64
	// entry and unpacked are the writer's scratch space.
	entry    []byte
	unpacked entryList
}

var lastOwner atomic.Uint64

// New returns an empty tree.
func New() *Tree {
	return &Tree{root: node{page: make(page, headerSize)}, owner: lastOwner.Add(1)}
}

// Clone returns a copy in constant time. It may run beside readers of t, but
// not beside a change or another Clone.
func (t *Tree) Clone() *Tree {
	t.owner = lastOwner.Add(1)
	return &Tree{root: t.root, length: t.length, owner: lastOwner.Add(1)}
}

// Len returns the number of entries.
func (t *Tree) Len() int { return t.length }

// Bytes returns the memory that the tree holds, counting what it shares with
// clones. It takes a few nanoseconds for each page.
func (t *Tree) Bytes() int64 { return t.root.memoryUsed() }

// Get returns a key's value, which is valid until the next change and must not
// be modified.
func (t *Tree) Get(key []byte) (value []byte, ok bool) {
	n := &t.root
	for !n.isLeaf() {
		n = &n.children[n.page.floor(key)]
	}
	i, ok := n.page.search(key)
	if ok {
		_, value = n.page.entry(i)
	}
	return value, ok
}

// Set stores copies of key and value, which may come from Get.
func (t *Tree) Set(key, value []byte) {
	if len(key) > MaxKey || len(value) > MaxValue {
		panic("btree: key or value is too long")
	}
	t.entry = append(append(t.entry[:0], key...), value...)
	overflow := t.set(&t.root, t.entry[:len(key)], t.entry[len(key):])
	if len(overflow) > 0 {
		t.buildLevels(append([]branch{{node: t.root}}, overflow...))
	}
	t.dropLevels()
}

// Delete removes a key, and reports whether it was there.
func (t *Tree) Delete(key []byte) bool {
	if !t.delete(&t.root, key) {
		return false
	}
	t.length--
	t.dropLevels()
	return true
}

// Ascend yields the entries whose keys are at least from, in order. A key is
// valid only until the next is yielded; a value, until the next change. The tree
// must not be changed during the loop.
func (t *Tree) Ascend(from []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var c cursor
		for ok := c.seekCeiling(&t.root, from); ok && yield(c.entry()); {
			ok = c.step(+1)
		}
	}
}

// Descend is Ascend for the keys that are at most from, in reverse order.
func (t *Tree) Descend(from []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var c cursor
		for ok := c.seekFloor(&t.root, from); ok && yield(c.entry()); {
			ok = c.step(-1)
		}
	}
}
