package fuseops

import (
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/rpc"
)

// traversalIdleTime is how long a traversal lasts while it has no listing open and removes nothing.
const traversalIdleTime = time.Second

// rmdirTime is how long after its end a traversal still includes the rmdir of a directory that it has listed.
// A program closes the top of a tree before it removes that, and may be held up in between.
const rmdirTime = time.Minute

// minBatch is the fewest removals after which a program lists the same directory again.
const minBatch = 100

// traversal stands for a process of an unseen caller that lists directories, and may remove what it finds.
type traversal struct {
	process  uint64
	busy     int // its open listings, and its removals that are being served
	removals int
	idle     instant // when it ends, unless it is busy
}

// traversalTable decides which removals of unseen callers form one deletion in the trash. That is normally
// what one process removed, but these callers have no pid.
//
// To remove a tree, or what a pattern matches, a program must list directories first. So a listing begins
// a traversal, which includes the listings of subdirectories, and the removals in all of those.
// Any other removal is a deletion of its own.
type traversalTable struct {
	mu        sync.Mutex // guards the table and its traversals
	processes uint64
	listed    *expiringCache[userDirectory, listedBy]
}

// userDirectory is a directory, as one user lists it. The root has the zero name.
type userDirectory struct {
	uid  uint32
	name name
}

type listedBy struct {
	*traversal
	fromParent bool // the traversal has listed the directory above too
}

func newTraversalTable() *traversalTable {
	return &traversalTable{listed: newExpiringCache[userDirectory, listedBy](24 * time.Hour)}
}

// newProcess returns an rpc.Caller's Process that has not been used, and that no real process has.
func (t *traversalTable) newProcess() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.begin().process
}

// begin returns a new traversal. The caller holds t.mu.
func (t *traversalTable) begin() *traversal {
	t.processes++
	return &traversal{process: 1<<63 | t.processes}
}

// find returns the traversal that has listed a directory, unless it has ended. The caller holds t.mu.
func (t *traversalTable) find(dir userDirectory) (found listedBy, ok bool) {
	found, left := t.listed.get(dir)
	return found, left > 0 && (found.busy > 0 || !found.idle.passed())
}

// openListing returns the traversal that a listing belongs to. Release it when the listing is closed.
func (t *traversalTable) openListing(dir, parent userDirectory) *traversal {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Programs list a large directory again after each batch of removals. Any other repeat is another program's.
	by, ok := t.find(dir)
	if !ok || by.removals < minBatch {
		above, ok := t.find(parent)
		by = listedBy{above.traversal, ok && dir != parent}
		if !by.fromParent {
			by.traversal = t.begin()
		}
		t.listed.put(dir, by)
	}
	by.busy++
	return by.traversal
}

func (t *traversalTable) release(of *traversal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	of.busy--
	of.idle = after(traversalIdleTime)
}

// beginRemoval returns the traversal that removes a name from a directory. Release it after the removal.
func (t *traversalTable) beginRemoval(removed, dir userDirectory) *traversal {
	t.mu.Lock()
	defer t.mu.Unlock()
	by, left := t.listed.get(removed)
	ok := left > 0 && (by.busy > 0 || !(by.idle + instant(rmdirTime)).passed())
	t.listed.remove(removed)
	above, known := t.find(dir)
	switch {
	case !ok && known:
		by = above
	case !ok:
		by.traversal = t.begin()
	case by.fromParent && !known: // other listings have pushed the directory out of the cache
		t.listed.put(dir, listedBy{by.traversal, false})
	}
	by.busy++
	by.removals++
	return by.traversal
}

// userDirectory returns a node's key in the table.
func (fs *FS) userDirectory(uid uint32, id uint64) userDirectory {
	n := fs.nodes.get(id)
	if n == nil {
		return userDirectory{uid: uid}
	}
	return userDirectory{uid, fs.nodes.state(n).name}
}

// noteListing has an unseen caller's listing join a traversal. The caller holds open.mu.
func (fs *FS) noteListing(in *fuse.InHeader, open *listing) {
	if isUnseen(in.Caller) && open.traversal == nil {
		dir := fs.userDirectory(in.Uid, in.NodeId)
		open.traversal = fs.callers.traversals.openListing(dir, fs.userDirectory(in.Uid, dir.name.parent))
	}
}

// remover returns the caller of an unlink or an rmdir, and a function to call when that is over.
func (fs *FS) remover(in *fuse.InHeader, removed name) (caller *rpc.Caller, done func()) {
	caller = fs.callers.deleting(in.Caller)
	if !isUnseen(in.Caller) {
		return caller, func() {}
	}
	by := fs.callers.traversals.beginRemoval(userDirectory{in.Uid, removed}, fs.userDirectory(in.Uid, removed.parent))
	caller.Process = by.process
	return caller, func() { fs.callers.traversals.release(by) }
}
