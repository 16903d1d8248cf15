package delegation

import (
	"cmp"
	"syscall"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// A program that walks a tree would pay a round trip for each directory. So a query can bring the directories that it will want next.
const (
	// entriesAhead is how many entries of such directories one query brings.
	entriesAhead = 1024
	// enteredBeforeAhead is how many subdirectories of one directory a client looks up before it gets the others.
	enteredBeforeAhead = 3
)

// offerBelow offers the trees under a listing.
func (w wish) offerBelow(listed []*rpc.Entry) {
	var below []uint64
	for _, entry := range listed {
		if entry.Attr.Mode&syscall.S_IFMT == syscall.S_IFDIR {
			below = append(below, entry.Attr.Inode)
		}
	}
	w.offerSmall(below, true)
}

// offerSiblings is told of a subdirectory that the holder has looked up, and did not have. After a few of
// those, it offers the ones that follow by name, and then the ones before.
func (w wish) offerSiblings(entered namespace.Name) {
	h := w.holder
	h.table.mu.Lock()
	parent, enough := h.held(entered.Dir), false
	if parent != nil {
		parent.entered++
		enough = parent.entered >= enteredBeforeAhead
	}
	h.table.mu.Unlock()
	if enough {
		w.offerSmall(w.view.Subdirectories(entered, smallDirectory), true)
	}
}

// offerSmall offers whole directories, until they have entriesAhead entries together. With descend,
// it also offers their subdirectories, and skips each directory that the holder has, with all below it.
func (w wish) offerSmall(dirs []uint64, descend bool) {
	for left := entriesAhead; len(dirs) > 0 && left > 0; dirs = dirs[1:] {
		if left--; descend && w.holds(dirs[0]) {
			continue
		}
		if dir, live := w.view.Directory(dirs[0]); !live || dir.Attr.Children > uint64(min(left, smallDirectory)) {
			continue
		}
		for _, entry := range w.offer(namespace.Name{Dir: dirs[0]}, smallDirectory, nil) {
			left--
			if entry.IsDir && descend {
				dirs = append(dirs, entry.Inode)
			}
		}
	}
}

// nearbyWithoutLayouts is for a directory that the holder got without layouts, as from a listing before its
// first open. It returns the others under the same parent that are in that state, the nearest first.
func (w wish) nearbyWithoutLayouts(id uint64) (found []uint64) {
	h, now := w.holder, time.Now()
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	held := h.held(id)
	if held == nil || held.hasLayouts(now) {
		return nil
	}
	looksLeft := entriesAhead
	for queue := []*directory{cmp.Or(held.dir.parent, held.dir)}; len(queue) > 0; queue = queue[1:] {
		for child := range queue[0].children {
			if looksLeft--; looksLeft < 0 {
				return found
			}
			if other := h.held(child.id); other != nil {
				queue = append(queue, child)
				if other != held && !other.hasLayouts(now) {
					found = append(found, child.id)
				}
			}
		}
	}
	return found
}
