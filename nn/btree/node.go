package btree

import (
	"slices"
	"unsafe"
)

// maxChildren bounds what the first change after a Clone copies at each level.
const maxChildren = 128

// node is a leaf or an inner node. A leaf's page holds the tree's entries. An inner node's page
// has no values: for each child it holds the least key that the child may have. Its first key
// equals the key that its parent has for it.
type node struct {
	page     page
	children []node
	// owner is the Tree.owner of the only tree that may change page and children in place.
	owner uint64
	// next is the index after the latest insert, where the next key goes if keys come in order.
	next int
}

// branch is a node that has no parent yet, with the least key that the node may have.
type branch struct {
	key  []byte
	node node
}

func (n *node) isLeaf() bool { return n.children == nil }

func (n *node) memoryUsed() int64 {
	size := int64(cap(n.page)) + int64(cap(n.children))*int64(unsafe.Sizeof(*n))
	for i := range n.children {
		size += n.children[i].memoryUsed()
	}
	return size
}

// makeWritable copies n if another tree shares it. Its parent must already be writable.
func (t *Tree) makeWritable(n *node) {
	if n.owner != t.owner {
		n.page, n.children, n.owner = n.page.clone(len(n.page)), slices.Clone(n.children), t.owner
	}
}

// set stores an entry under n, and returns the nodes that must follow n if it split.
func (t *Tree) set(n *node, key, value []byte) (overflow []branch) {
	t.makeWritable(n)
	if n.isLeaf() {
		return t.setInLeaf(n, key, value)
	}
	i := n.page.floor(key)
	before := len(n.children[i].page)
	overflow = t.set(&n.children[i], key, value)
	if len(overflow) > 0 {
		return t.insertChildren(n, i+1, overflow)
	}
	if len(n.children[i].page) < before {
		t.compact(n, i)
	}
	return nil
}

func (t *Tree) setInLeaf(n *node, key, value []byte) (overflow []branch) {
	i, found := n.page.search(key)
	ascending := !found && i == n.next
	if !found {
		t.length++
		n.next = i + 1
	}
	var ok bool
	n.page, ok = n.page.put(i, found, key, value)
	if ok {
		return nil
	}
	t.unpacked.load(n.page)
	t.unpacked.put(i, found, key, value)
	count := len(t.unpacked.entries)
	if !ascending || t.unpacked.fits(0, count) {
		return n.replaceWithFirst(t.divide(nil, nil, 0, count))
	}
	// Keys that come in order should leave full pages behind. So the first split moves the
	// greater keys to other pages, and each later split starts a new page with just the new key.
	if i+1 < count {
		return n.replaceWithFirst(t.divide(t.divide(nil, nil, 0, i+1), nil, i+1, count))
	}
	fresh := t.divide(nil, nil, i, count)
	if p := fresh[0].node.page; len(p) < pageSize/4 {
		fresh[0].node.page = p.clone(pageSize)
	}
	if cap(n.page)-len(n.page) > pageSize/16 || len(t.unpacked.prefix(0, i)) > len(n.page.prefix()) {
		n.page = t.unpacked.pack(0, i)
	}
	return fresh
}

// insertChildren inserts children into n at i, and returns the nodes that must follow n if it split.
func (t *Tree) insertChildren(n *node, i int, branches []branch) (overflow []branch) {
	if len(branches) == 1 && len(n.children) < maxChildren {
		var ok bool
		n.page, ok = n.page.put(i, false, branches[0].key, nil)
		if ok {
			n.children = slices.Insert(n.children, i, branches[0].node)
			return nil
		}
	}
	t.unpacked.load(n.page)
	for j, b := range branches {
		t.unpacked.put(i+j, false, b.key, nil)
		n.children = slices.Insert(n.children, i+j, b.node)
	}
	return n.replaceWithFirst(t.divide(nil, n.children, 0, len(n.children)))
}

// replaceWithFirst makes n the first of some branches, and returns the rest.
func (n *node) replaceWithFirst(branches []branch) []branch {
	if len(branches) == 1 {
		branches[0].node.next = n.next
	}
	*n = branches[0].node
	return branches[1:]
}

// divide appends nodes for the unpacked entries from low up to high, halving the range until
// each part fits. The nodes are leaves if children is nil.
func (t *Tree) divide(branches []branch, children []node, low, high int) []branch {
	if children != nil && high-low > maxChildren || !t.unpacked.fits(low, high) {
		middle := (low + high) / 2
		return t.divide(t.divide(branches, children, low, middle), children, middle, high)
	}
	n := node{page: t.unpacked.pack(low, high), owner: t.owner, next: high - low}
	key := t.unpacked.key(low)
	if children != nil {
		n.children = slices.Clone(children[low:high])
	} else if low > 0 {
		key = separator(t.unpacked.key(low-1), key)
	}
	return append(branches, branch{key: slices.Clone(key), node: n})
}

// buildLevels builds levels over the nodes of one level until there is a single root.
func (t *Tree) buildLevels(level []branch) {
	for len(level) > 1 {
		children := make([]node, len(level))
		t.unpacked.load()
		for i, b := range level {
			t.unpacked.put(i, false, b.key, nil)
			children[i] = b.node
		}
		level = t.divide(nil, children, 0, len(children))
	}
	t.root = level[0].node
}

// dropLevels drops roots that have a single child.
func (t *Tree) dropLevels() {
	for len(t.root.children) == 1 {
		t.root = t.root.children[0]
	}
}

func (t *Tree) delete(n *node, key []byte) bool {
	t.makeWritable(n)
	if n.isLeaf() {
		i, found := n.page.search(key)
		if found {
			n.page = n.page.remove(i)
		}
		return found
	}
	i := n.page.floor(key)
	if !t.delete(&n.children[i], key) {
		return false
	}
	t.compact(n, i)
	return true
}

// compact gives back the memory of a child that has shrunk, and merges it with a
// neighbour if it is underfull.
func (t *Tree) compact(n *node, i int) {
	child := &n.children[i]
	if len(child.page) < pageSize/4 && len(child.children) < maxChildren/4 {
		if i > 0 && t.merge(n, i-1) || i+1 < len(n.children) && t.merge(n, i) {
			return
		}
	}
	child.page = child.page.trim()
}

// merge joins n's children i and i+1, if they fit in one node.
func (t *Tree) merge(n *node, i int) bool {
	left, right := &n.children[i], &n.children[i+1]
	if len(left.children)+len(right.children) > maxChildren || !joinable(left.page, right.page) {
		return false
	}
	t.unpacked.load(left.page, right.page)
	*left = node{
		page:     t.unpacked.pack(0, len(t.unpacked.entries)),
		children: slices.Concat(left.children, right.children),
		owner:    t.owner,
	}
	n.page, n.children = n.page.remove(i+1), slices.Delete(n.children, i+1, i+2)
	return true
}

// joinable reports whether two pages surely fit in one, without unpacking them.
func joinable(a, b page) bool {
	if a.count() == 0 || b.count() == 0 {
		return true
	}
	shared := commonPrefix(a.prefix(), b.prefix())
	size := func(p page) int { return len(p) - p.slot(0) + p.count()*(len(p.prefix())-shared) }
	return headerSize+shared+size(a)+size(b) <= pageSize
}
