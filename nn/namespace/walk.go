package namespace

import (
	"slices"
)

// treeWalk visits a present tree in name order, a directory before its entries, as far as the budget
// allows. The functions may remove what they are given. A path is relative to the top, and valid during the call.
type treeWalk struct {
	*tree
	visit func(dir *inode, path []string, n *inode)
	// enter says whether to go into a directory. It is asked again when a walk goes on inside one.
	enter func(dir *inode) bool
	// leave, unless it is nil, is told of a directory whose entries have all been visited.
	leave func(dir *inode)
}

// run walks what lies under top, beginning at the path from. It returns where to go on, or nil at the end.
func (w treeWalk) run(top *inode, from []string) (next []string) { return w.runIn(top, nil, from) }

func (w treeWalk) runIn(dir *inode, path, from []string) (next []string) {
	var name string
	var n *inode
	if len(from) > 0 {
		name, n, from = from[0], w.child(dir, from[0]), from[1:]
	}
	if n == nil {
		name, n = w.nextChild(dir, name)
		from = nil
	}
	for ; n != nil; name, n = w.nextChild(dir, name) {
		below := append(path, name) //nolint:gocritic // each level reuses the array
		if len(from) == 0 {
			if !w.spend() {
				return slices.Clone(below)
			}
			w.visit(dir, below, n)
		}
		if n.isDir() && w.enter(n) {
			if next := w.runIn(n, below, from); next != nil {
				return next
			}
			if w.leave != nil {
				w.leave(n)
			}
		}
		from = nil
	}
	return nil
}
