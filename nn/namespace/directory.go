package namespace

import (
	"math"

	"dfs/rpc"
)

const (
	maxDepth   = 1000 // levels of directories below the root
	maxEntries = 10_000_000
)

func entryKey(dir uint64, name string) key { return idKey(dir).text(name) }

// child returns what a directory's entry names, or nil.
func (t *txn) child(dir *inode, name string) *inode {
	if dir.snapshot == rpc.SnapshotDirectory {
		if snapshot := t.findSnapshot(dir.id, name); snapshot != 0 {
			return t.load(dir.id, snapshot)
		}
		return nil
	}
	var id scalar
	if !t.getVersion(entries, entryKey(dir.id, name), dir.snapshot, &id) {
		return nil
	}
	return t.view(uint64(id), dir.snapshot)
}

// nextChild returns the first entry of a present directory that follows a name.
func (t *txn) nextChild(dir *inode, after string) (name string, n *inode) {
	for found, row := range t.underFrom(entries, idKey(dir.id), key(after+"\x01")) {
		return string(found), t.inode(entryInode(row))
	}
	return "", nil
}

func entryInode(row []byte) (id uint64) {
	_, data := cutStamp(row)
	c := reader(data)
	number(&c, &id)
	return id
}

// checkAdd checks that the caller may put a name at a place, for something that
// brings so many levels of directories.
func (t *txn) checkAdd(p place, levels int) *rpc.Error {
	if p.dir.snapshot != 0 {
		return errReadOnly()
	}
	if err := t.mustBeLive(p.dir); err != nil {
		return err
	}
	if err := t.caller.require(p.dir, mayWrite|maySearch); err != nil {
		return err
	}
	if p.slash && levels == 0 {
		return errNotDirectory(p.name)
	}
	if _, depth := t.top(p.dir); depth+len(p.missing)+levels > maxDepth {
		return rpc.Errorf(rpc.Code_NAME_TOO_LONG, "%q would make more than %d levels of directories", p.name, maxDepth)
	}
	return nil
}

// checkRoom checks that a directory can take one more entry.
func (n *inode) checkRoom() *rpc.Error {
	if n.children >= maxEntries {
		return rpc.Errorf(rpc.Code_NO_SPACE, "%q has %d entries, the most allowed", n.name, maxEntries)
	}
	return nil
}

// levels returns how many levels of directories an inode is and has.
func (n *inode) levels() int {
	if !n.isDir() {
		return 0
	}
	return 1 + int(n.height)
}

// attach gives an inode a name that is free. It moves no times.
func (t *txn) attach(dir *inode, name string, n *inode) {
	t.modify(dir)
	t.modify(n)
	id := scalar(n.id)
	t.setStamped(entries, entryKey(dir.id, name), &id)
	dir.children++
	n.addName(dir.id)
	if n.isDir() {
		n.name = name
		dir.subdirs++
		t.regrade(dir, 0, n.height)
	}
	t.charge(dir, n.weight())
}

// attachChain gives each of some inodes its name in the one before it, and the first
// its name in dir. It works from the bottom up, so that usage climbs only once.
func (t *txn) attachChain(dir *inode, names []string, chain []*inode) {
	for i := len(chain) - 1; i > 0; i-- {
		t.attach(chain[i-1], names[i], chain[i])
	}
	if len(chain) > 0 {
		t.attach(dir, names[0], chain[0])
	}
}

// detach undoes attach. The caller must attach or collect the inode.
func (t *txn) detach(dir *inode, name string, n *inode) {
	t.modify(dir)
	t.modify(n)
	t.preserve(entries, entryKey(dir.id, name))
	t.tables[entries].Delete(entryKey(dir.id, name))
	dir.children--
	n.dropName(dir.id)
	if n.isDir() {
		n.up, n.role = nil, ordinary
		dir.subdirs--
		t.regrade(dir, n.height, 0)
	}
	t.charge(dir, n.weight().negated())
}

// regrade notes that the height of a subdirectory went from one value to another,
// and corrects the heights above. They let a rename check the depth of a whole tree.
// The heights table counts only subdirectories whose height is not 0.
func (t *txn) regrade(dir *inode, from, to uint32) {
	for ; dir != nil; dir = t.parent(dir) {
		t.countHeight(dir, from, math.MaxUint64)
		t.countHeight(dir, to, 1)
		var height uint32
		if dir.subdirs > 0 {
			height = 1 + uint32(t.greatest(heights, dir.id, math.MaxUint32))
		}
		if height == dir.height {
			return
		}
		t.modify(dir)
		from, to, dir.height = dir.height, height, height
	}
}

func (t *txn) countHeight(dir *inode, height uint32, change scalar) {
	if height == 0 {
		return
	}
	var count scalar
	k := idKey(dir.id).id(uint64(height))
	t.get(heights, k, &count)
	if count += change; count == 0 {
		t.tables[heights].Delete(k)
	} else {
		t.set(heights, k, &count)
	}
}
