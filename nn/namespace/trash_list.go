package namespace

import (
	"cmp"
	"math"
	"slices"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() { handle((*txn).listTrash) }

// beginTrashRequest reads the original path and the cursor of a request.
func (t *txn) beginTrashRequest(path, resume []byte) (names []string, from cursor, err *rpc.Error) {
	t.footprint.ReadAll = true
	if from, err = t.readCursor(resume); err != nil {
		return nil, from, err
	}
	names, err = t.realPath(path)
	if above := t.caller.stoppedAt; above != nil && t.tree.isLive(above) { // it holds only the confined caller's tree
		t.caller.stoppedAt = nil
		return t.caller.names, from, nil
	}
	return names, from, err
}

// deletedPath is an original path within one deletion, as the caller may see it. The user who
// deleted, and admins, see what they may list. Anyone sees the files that they own.
type deletedPath struct {
	*txn
	row   deletion
	path  []string
	nodes []*inode // the DELETION directory, and then one for each name of path
}

// deletedAt returns nil if a deletion lacks a path, or can hold nothing for the caller.
func (t *txn) deletedAt(id uint64, path []string) *deletedPath {
	d := &deletedPath{txn: t, row: t.trash.deletions.row(id), path: path}
	if !t.caller.admin && d.row.uid != t.caller.UID && !d.row.holdsOthers {
		return nil
	}
	at := t.trash.deletions.dir(id)
	for i := 0; at != nil; i++ {
		d.nodes = append(d.nodes, at)
		if i == len(path) && (at.isDir() || i > len(t.caller.names)) {
			return d
		}
		if !at.isDir() {
			break
		}
		t.budget--
		at = t.tree.child(at, path[i])
	}
	return nil
}

func (d *deletedPath) node() *inode { return d.nodes[len(d.nodes)-1] }

// parent returns the directory that has the path's last name, and that name.
func (d *deletedPath) parent() (dir *inode, name string) {
	if len(d.path) == 0 {
		return d.tree.parent(d.node()), d.node().name
	}
	return d.nodes[len(d.nodes)-2], d.path[len(d.path)-1]
}

// isOwnDeletion also holds for an admin.
func (d *deletedPath) isOwnDeletion() bool { return d.caller.isOwnerOrAdmin(d.nodes[0]) }

func (d *deletedPath) mayList(n *inode) bool {
	return !n.isDir() || d.caller.OwnsOrMay(n.File, access.Read|access.Search)
}

// isOpen says that the caller may reach the path, and list what it names.
func (d *deletedPath) isOpen() bool {
	closed := func(dir *inode) bool { return !d.caller.OwnsOrMay(dir.File, access.Search) }
	return d.isOwnDeletion() && !slices.ContainsFunc(d.nodes[:len(d.nodes)-1], closed) && d.mayList(d.node())
}

// describe returns an inode that has a name in dir. dir may be nil for the DELETION directory.
func (d *deletedPath) describe(dir *inode, path []string, n *inode) *rpc.DeletedEntry {
	entry := &rpc.DeletedEntry{
		Path: joinPath(path), Directory: n.isDir(), Container: n.isOnlyContainer(), Size: n.size, Birth: n.birth, Removed: n.ctime,
	}
	// What was in a tree that was removed at once has no time of its own. Level 1 does not mark such trees.
	for ; dir != nil && dir.trash.role == ordinary; dir = d.tree.parent(dir) {
		if dir.trash.removedWhole || !d.row.sinceLevel2 && !dir.isOnlyContainer() {
			entry.Container, entry.Removed = false, dir.ctime
		}
	}
	// A file's ctime moves on while it has other names or is open, so the deletion's last addition bounds it.
	entry.Removed = min(entry.Removed, d.nodes[0].mtime)
	d.budget -= len(entry.Path) / 256
	return entry
}

// summarize returns the lowest entry that holds everything at the path, and whether that is an empty container.
func (d *deletedPath) summarize() (top *rpc.DeletedEntry, vacant bool) {
	dir, _ := d.parent()
	n, path := d.node(), slices.Clone(d.path)
	for {
		top = d.describe(dir, path, n)
		if !top.Container || n.children != 1 || !d.mayList(n) {
			return top, top.Container && n.children == 0
		}
		name, only := d.tree.nextChild(n, "")
		dir, path, n = n, append(path, name), only
		d.budget--
	}
}

// entries returns what the caller may see, from a path below this one on, and where to go on.
func (d *deletedPath) entries(from []string) (found []*rpc.DeletedEntry, next []string) {
	open := map[*inode]bool{d.node(): d.isOpen()}
	add := func(dir *inode, below []string, n *inode, listed bool) {
		if listed || !n.isDir() && n.UID == d.caller.UID {
			found = append(found, d.describe(dir, slices.Concat(d.path, below), n))
		}
	}
	if len(from) == 0 {
		dir, _ := d.parent()
		add(dir, nil, d.node(), open[d.node()])
	}
	if !d.node().isDir() {
		return found, nil
	}
	next = treeWalk{
		tree:  &d.tree,
		visit: func(dir *inode, below []string, n *inode) { add(dir, below, n, open[dir]) },
		enter: func(dir *inode) bool {
			open[dir] = open[d.tree.parent(dir)] && d.mayList(dir)
			return open[dir] || d.row.holdsOthers
		},
	}.run(d.node(), from)
	return found, next
}

// list adds the deletion to the reply, if the caller sees anything in it.
func (d *deletedPath) list(withEntries bool, from []string) (next []string) {
	root := d.nodes[0]
	dir, _ := d.tree.pathTo(root, nil)
	found := &rpc.Deletion{Id: root.id, Dir: []byte(dir), Uid: d.row.uid, Time: root.mtime, Replaced: d.row.why == replaced, Partial: !d.isOpen()}
	if !found.Partial {
		used := d.node().usagePerName()
		found.Top, found.Vacant = d.summarize()
		found.Amount = &rpc.Amount{Files: used.files, Bytes: used.bytes}
	}
	if found.Partial && d.row.holdsOthers || !found.Partial && withEntries {
		found.Entries, next = d.entries(from)
	}
	if !found.Partial || len(found.Entries) > 0 {
		d.reply.Deletions = append(d.reply.Deletions, found)
	}
	return next
}

func (t *txn) listTrash(request *rpc.ListTrash) *rpc.Error {
	path, from, err := t.beginTrashRequest(request.GetPath(), request.GetResume())
	if err != nil {
		return err
	}
	t.reply.Names = [][]byte{joinPath(path)}
	for k := range t.tables[deletions].Descend(idKey(cmp.Or(from.id, request.GetDeletion(), math.MaxUint64))) {
		id, _ := key(k).cutID()
		if request.GetDeletion() != 0 && id != request.GetDeletion() {
			break
		}
		if id != from.id {
			from.names = nil
		}
		if !t.spend() {
			t.replyMore(cursor{id: id})
			break
		}
		d := t.deletedAt(id, path)
		if d == nil {
			continue
		}
		t.budget = max(t.budget, 1) // a long path must not keep the walk from advancing
		if next := d.list(request.GetEntries(), from.names); next != nil {
			t.replyMore(cursor{id: id, names: next})
			break
		}
	}
	return nil
}
