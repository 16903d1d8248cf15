package btree

// cursor is a position among a tree's entries.
type cursor struct {
	root *node
	// path holds the index of the child taken at each inner node.
	path  [64]uint8
	leaf  page
	index int
	key   []byte
}

// seek moves to where key is or would be, which may be just past a leaf's end.
func (c *cursor) seek(root *node, key []byte) (found bool) {
	c.root = root
	n := root
	for depth := 0; !n.isLeaf(); depth++ {
		i := n.page.floor(key)
		c.path[depth], n = uint8(i), &n.children[i]
	}
	c.leaf = n.page
	c.index, found = c.leaf.search(key)
	return found
}

func (c *cursor) seekFloor(root *node, key []byte) bool {
	return c.seek(root, key) || c.step(-1)
}

func (c *cursor) seekCeiling(root *node, key []byte) bool {
	c.seek(root, key)
	c.index--
	return c.step(+1)
}

// step moves one entry in a direction, +1 or -1, if there is one.
func (c *cursor) step(direction int) bool {
	for c.index += direction; c.index < 0 || c.index >= c.leaf.count(); {
		if !c.stepLeaf(c.root, 0, direction) {
			return false
		}
	}
	return true
}

// stepLeaf moves to the near end of the adjacent leaf, if that is under n.
func (c *cursor) stepLeaf(n *node, depth, direction int) bool {
	if n.isLeaf() {
		return false
	}
	i := int(c.path[depth])
	if c.stepLeaf(&n.children[i], depth+1, direction) {
		return true
	}
	i += direction
	if i < 0 || i >= len(n.children) {
		return false
	}
	for ; !n.isLeaf(); depth++ {
		c.path[depth], n = uint8(i), &n.children[i]
		i = 0
		if direction < 0 {
			i = n.page.count() - 1
		}
	}
	c.leaf, c.index = n.page, i
	return true
}

func (c *cursor) entry() (key, value []byte) {
	suffix, value := c.leaf.entry(c.index)
	if c.key == nil {
		c.key = make([]byte, 0, 48)
	}
	c.key = append(append(c.key[:0], c.leaf.prefix()...), suffix...)
	return c.key, value
}
