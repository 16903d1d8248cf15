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

// tree keeps the entries of directories. With each change it updates the counts, the height
// and the usage of every directory above. It checks no permissions, and changes no times.
type tree struct {
	*env
	jobs      *jobQueue
	history   *history
	inodes    *inodeCache
	snapshots *snapshotIndex

	grownTrash []uint64 // the quotas to whose trash this edit has added
}

// child returns what a directory's entry names, or nil.
func (t *tree) child(dir *inode, name string) *inode {
	if dir.snapshot == rpc.SnapshotDirectory {
		if snapshot := t.snapshots.find(dir.id, name); snapshot != 0 {
			return t.history.load(dir.id, snapshot)
		}
		return nil
	}
	var id scalar
	if !t.history.getVersion(entries, entryKey(dir.id, name), dir.snapshot, &id) {
		return nil
	}
	return t.inodes.at(uint64(id), dir.snapshot)
}

// nextChild returns the first entry of a present directory that follows a name.
func (t *tree) nextChild(dir *inode, after string) (name string, n *inode) {
	for found, row := range t.underFrom(entries, idKey(dir.id), key(after+"\x01")) {
		return string(found), t.inodes.get(entryInode(row))
	}
	return "", nil
}

func entryInode(row []byte) (id uint64) {
	_, data := cutStamp(row)
	c := reader(data)
	number(&c, &id)
	return id
}

// checkRoom checks that a directory can take one more entry.
func (n *inode) checkRoom() *rpc.Error {
	if n.children >= maxEntries {
		return rpc.Errorf(rpc.Code_NO_SPACE, "%q has %d entries, the most allowed", n.name, maxEntries)
	}
	return nil
}

// levels returns the depth of the directories in an inode's tree, with itself. It is 0 for a file.
func (n *inode) levels() int {
	if !n.isDir() {
		return 0
	}
	return 1 + int(n.height)
}

// attach gives an inode a name, which must be free.
func (t *tree) attach(dir *inode, name string, n *inode) {
	t.inodes.modify(dir)
	t.inodes.modify(n)
	t.noteName(dir, name, n)
	id := scalar(n.id)
	t.history.setStamped(entries, entryKey(dir.id, name), &id)
	dir.children++
	n.addName(dir.id)
	if n.isDir() {
		n.name = name
		dir.subdirs++
		t.updateHeight(dir, 0, n.height)
	}
	t.charge(dir, n.usagePerName())
}

// attachChain attaches the first inode of a chain to dir, and each other one to the inode before
// it. It works from the bottom up, so that the directories above dir are updated only once.
func (t *tree) attachChain(dir *inode, names []string, chain []*inode) {
	for i := len(chain) - 1; i > 0; i-- {
		t.attach(chain[i-1], names[i], chain[i])
	}
	if len(chain) > 0 {
		t.attach(dir, names[0], chain[0])
	}
}

// detach undoes attach. The caller must then attach the inode again, or pass it to the remover.
func (t *tree) detach(dir *inode, name string, n *inode) {
	if n.isDir() {
		t.endSharesIn(n)
	}
	t.inodes.modify(dir)
	t.inodes.modify(n)
	t.noteName(dir, name, n)
	t.history.preserve(entries, entryKey(dir.id, name))
	t.tables[entries].Delete(entryKey(dir.id, name))
	dir.children--
	n.dropName(dir.id)
	if n.isDir() {
		n.up = nil
		n.trash.detached()
		dir.subdirs--
		t.updateHeight(dir, n.height, 0)
	}
	t.charge(dir, n.usagePerName().negated())
}

// updateHeight records that the height of a subdirectory of dir has changed, and corrects the
// heights above. Heights let a rename check the depth of a whole tree without walking it.
// The heights table counts only subdirectories whose height is not 0.
func (t *tree) updateHeight(dir *inode, from, to uint32) {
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
		t.inodes.modify(dir)
		from, to, dir.height = dir.height, height, height
	}
}

func (t *tree) countHeight(dir *inode, height uint32, change scalar) {
	if height == 0 {
		return
	}
	var count scalar
	k := idKey(dir.id).id(uint64(height))
	t.getRow(heights, k, &count)
	count += change
	if count == 0 {
		t.tables[heights].Delete(k)
	} else {
		t.setRow(heights, k, &count)
	}
}
