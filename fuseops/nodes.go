package fuseops

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"dfs/rpc"
)

// name is a name in a directory. The parent is the directory's node id.
type name struct {
	parent uint64
	base   string
}

// node is an inode that the kernel knows. There may be millions, so it is small.
// Its first three fields never change; nodeTable.mu guards the rest.
type node struct {
	id       uint64
	inode    uint64
	snapshot uint32

	handles uint32 // how many open file descriptions it has
	lookups uint64 // the kernel's references
	// name is the last one by which the kernel reached the node. It is zero once that is removed.
	name name
	// Until this time, the kernel may still have another name for the node in its cache. It may be neverNamed.
	otherNameUntil instant

	kernelView // see cache.go
}

// instant is a time in 8 bytes, on the monotonic clock.
type instant time.Duration

// neverNamed marks a node that the kernel knows only by a file handle. A field for that would make every node larger.
const neverNamed instant = -1

var processStart = time.Now()

func after(wait time.Duration) instant { return instant(time.Since(processStart) + wait) }

func (i instant) passed() bool { return after(0) >= i }

// nodeTable holds the nodes from the kernel's first lookup until it forgets them.
type nodeTable struct {
	mu     sync.Mutex // guards the table, and the fields of its nodes
	byID   map[uint64]*node
	peak   int               // the most that byID has held
	opened map[name]*node    // the open nodes that have a name
	acls   map[*node]aclPair // of the nodes that have any; see acl.go
}

func newNodeTable() *nodeTable {
	root := &node{id: rpc.RootInode, inode: rpc.RootInode, lookups: 1}
	return &nodeTable{byID: map[uint64]*node{root.id: root}, opened: map[name]*node{}, acls: map[*node]aclPair{}}
}

// setRoot has the root's id stand for a directory.
func (t *nodeTable) setRoot(attr *rpc.Attr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.byID[rpc.RootInode].is(attr) {
		t.byID[rpc.RootInode] = &node{id: rpc.RootInode, inode: attr.Inode, snapshot: attr.Snapshot, lookups: 1}
	}
}

func (n *node) is(attr *rpc.Attr) bool { return n.inode == attr.Inode && n.snapshot == attr.Snapshot }

// The number of a file in a snapshot has snapshotBit, the snapshot, and the inode in its lowest bits.
const (
	snapshotBit = 1 << 63
	inodeBits   = 40
)

// inodeNumber returns st_ino. For a live file that is its inode. The same file in a
// snapshot gets another number, or tools would take the two for one file.
func inodeNumber(attr *rpc.Attr) uint64 {
	if attr.Snapshot == 0 {
		return attr.Inode
	}
	return snapshotBit | uint64(attr.Snapshot)<<inodeBits ^ attr.Inode
}

// get returns a node that the kernel has named in a request, and so still knows.
func (t *nodeTable) get(id uint64) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id]
}

// find returns the node of a file and its id, or nil and a free id. The id is the
// inode number, unless the file is the root, or another node has that id. The caller holds t.mu.
func (t *nodeTable) find(attr *rpc.Attr) (*node, uint64) {
	if root := t.byID[rpc.RootInode]; root.is(attr) {
		return root, root.id
	}
	for id := inodeNumber(attr); ; id++ {
		if n := t.byID[id]; n == nil || n.is(attr) {
			return n, id
		}
	}
}

// idOf returns the id that a file's node has, or would get.
func (t *nodeTable) idOf(attr *rpc.Attr) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, id := t.find(attr)
	return id
}

// numberOf returns a node's st_ino or, if the kernel has forgotten the node, the root's.
func (t *nodeTable) numberOf(id uint64) uint64 {
	n := cmp.Or(t.get(id), t.get(rpc.RootInode))
	return inodeNumber(&rpc.Attr{Inode: n.inode, Snapshot: n.snapshot})
}

// lookUp counts a reference that the kernel is about to get under a name.
func (t *nodeTable) lookUp(as name, attr *rpc.Attr) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.reference(as, attr)
	if n.name != as {
		n.otherNameUntil = after(2 * cacheTime)
		t.setName(n, as)
	}
	return n
}

// lookUpUnnamed counts a reference that the kernel is about to get for a file handle.
func (t *nodeTable) lookUpUnnamed(attr *rpc.Attr) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.reference(name{}, attr)
	if n.lookups == 1 {
		n.otherNameUntil = neverNamed
	}
	return n
}

// reference counts a reference to a file's node. If the node is new, it gets the name. The caller holds t.mu.
func (t *nodeTable) reference(as name, attr *rpc.Attr) *node {
	n, id := t.find(attr)
	if n == nil {
		n = &node{id: id, inode: attr.Inode, snapshot: attr.Snapshot, name: as}
		n.size = attr.Size
		t.byID[id] = n
		t.peak = max(t.peak, len(t.byID))
	}
	n.lookups++
	return n
}

func (t *nodeTable) forget(id, lookups uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byID[id]
	if n == nil || id == rpc.RootInode {
		return
	}
	n.lookups -= min(lookups, n.lookups)
	if n.lookups > 0 {
		return
	}
	delete(t.byID, id)
	delete(t.acls, n)
	// A Go map never shrinks by itself.
	if t.peak > 4096 && len(t.byID) < t.peak/8 {
		t.byID, t.peak = maps.Collect(maps.All(t.byID)), len(t.byID)
	}
}

// setName sets a node's name, and keeps t.opened up to date. The caller holds t.mu.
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

// inodeToHold returns the Hold for a request that removes a name: the inode of the open file
// that has the name. If there is none it returns the root, as 0 would make the client look the name up.
func (t *nodeTable) inodeToHold(removed name) uint64 {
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
	n.handles--
	if n.handles == 0 {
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

// setLocked notes that a fcntl lock is about to be requested on a node.
func (t *nodeTable) setLocked(n *node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.locked = true
}

func (n *node) ref() *rpc.Ref { return &rpc.Ref{Inode: n.inode, Snapshot: n.snapshot} }

// ref returns the reference to a name, or nil if the kernel has forgotten its directory.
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
	const maxDepth = 1000 // renames by other clients can make the remembered names form a cycle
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
