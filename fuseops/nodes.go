package fuseops

import (
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"dfs/rpc"
)

// name is a name in a directory, which is given by its node id.
type name struct {
	parent uint64
	base   string
}

// node is an inode that the kernel knows. There may be millions, so it is small.
// Its first three fields never change; the table's lock guards the rest.
type node struct {
	id       uint64
	inode    uint64
	snapshot uint32

	handles uint32 // how often it is open
	lookups uint64 // the kernel's references
	// name is the last by which the kernel reached it. It is zero once removed.
	name name
	// Until aliased, the kernel may also trust another name for it.
	aliased instant

	told // see cache.go
}

// instant is a time in 8 bytes, on the monotonic clock.
type instant time.Duration

var processStart = time.Now()

func after(wait time.Duration) instant { return instant(time.Since(processStart) + wait) }

func (i instant) passed() bool { return after(0) >= i }

// nodeTable holds the nodes from the kernel's first lookup until it forgets them.
type nodeTable struct {
	mu     sync.Mutex
	byID   map[uint64]*node
	peak   int            // the most that byID has held
	opened map[name]*node // the open nodes that have a name
}

func newNodeTable() *nodeTable {
	root := &node{id: rpc.RootInode, inode: rpc.RootInode, lookups: 1}
	return &nodeTable{byID: map[uint64]*node{root.id: root}, opened: map[name]*node{}}
}

// inodeNumber returns st_ino. A file of the present has its inode, which is small.
// In a snapshot it needs another, or tools would take the two for one file.
func inodeNumber(attr *rpc.Attr) uint64 {
	if attr.Snapshot == 0 {
		return attr.Inode
	}
	const inodeBits = 40
	return 1<<63 | uint64(attr.Snapshot)<<inodeBits ^ attr.Inode
}

// get returns a node that the kernel has named in a request, and so still knows.
func (t *nodeTable) get(id uint64) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id]
}

// find returns the node of a file, or nil and the id for one. The id is the
// inode number unless another file has that.
func (t *nodeTable) find(attr *rpc.Attr) (*node, uint64) {
	for id := inodeNumber(attr); ; id++ {
		if n := t.byID[id]; n == nil || n.inode == attr.Inode && n.snapshot == attr.Snapshot {
			return n, id
		}
	}
}

// lookUp counts a reference that the kernel is about to get under a name.
func (t *nodeTable) lookUp(as name, attr *rpc.Attr) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, id := t.find(attr)
	if n == nil {
		n = &node{id: id, inode: attr.Inode, snapshot: attr.Snapshot, name: as}
		n.size = attr.Size
		t.byID[id] = n
		t.peak = max(t.peak, len(t.byID))
	}
	n.lookups++
	if n.name != as {
		n.aliased = after(2 * cacheTime)
		t.setName(n, as)
	}
	return n
}

func (t *nodeTable) forget(id, lookups uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byID[id]
	if n == nil || id == rpc.RootInode {
		return
	}
	if n.lookups -= min(lookups, n.lookups); n.lookups > 0 {
		return
	}
	delete(t.byID, id)
	// A Go map never shrinks by itself.
	if t.peak > 4096 && len(t.byID) < t.peak/8 {
		t.byID, t.peak = maps.Collect(maps.All(t.byID)), len(t.byID)
	}
}

func (t *nodeTable) setName(n *node, to name) {
	if t.opened[n.name] == n {
		delete(t.opened, n.name)
	}
	n.name = to
	if n.handles > 0 && to != (name{}) {
		t.opened[to] = n
	}
}

// moved notes that this mount has renamed a file or, if to is zero, removed a name of it.
func (t *nodeTable) moved(attr *rpc.Attr, from, to name) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n, _ := t.find(attr); n != nil && n.name == from {
		t.setName(n, to)
	}
}

// held returns the Hold for a request that removes a name. Where that means no
// open file it is the root, which saves the client a look-up.
func (t *nodeTable) held(removed name) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.opened[removed]; n != nil {
		return n.inode
	}
	return rpc.RootInode
}

// addHandle counts an open of a node, and says whether fcntl locks may be held on it.
func (t *nodeTable) addHandle(n *node) (locked bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.handles++
	t.setName(n, n.name)
	return n.locked
}

func (t *nodeTable) removeHandle(n *node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.handles--; n.handles == 0 {
		n.locked = false
		t.setName(n, n.name)
	}
}

// state returns a copy of a node's fields.
func (t *nodeTable) state(n *node) node {
	t.mu.Lock()
	defer t.mu.Unlock()
	return *n
}

// update changes a node's fields.
func (t *nodeTable) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

func (n *node) ref() *rpc.Ref { return &rpc.Ref{Inode: n.inode, Snapshot: n.snapshot} }

// ref returns how the namenode knows a name, or nil if the kernel has forgotten its directory.
func (t *nodeTable) ref(of name) *rpc.Ref {
	parent := t.get(of.parent)
	if parent == nil {
		return nil
	}
	ref := parent.ref()
	ref.Path = []byte(of.base)
	return ref
}

// path returns where a node was last seen, for the log.
func (t *nodeTable) path(id uint64) string {
	const maxDepth = 1000 // renames by other clients can make our names a cycle
	t.mu.Lock()
	defer t.mu.Unlock()
	var names []string
	for n := t.byID[id]; n != nil && len(names) < maxDepth; n = t.byID[n.name.parent] {
		if n.id == rpc.RootInode {
			names = append(names, "/")
			break
		}
		names = append(names, n.name.base)
	}
	slices.Reverse(names)
	return path.Join(names...)
}

// Forget drops references of the kernel.
func (fs *FS) Forget(id, lookups uint64) { fs.nodes.forget(id, lookups) }
