package namespace

import (
	"slices"

	"dfs/rpc"
)

// The bits of a mode, as in st_mode.
const (
	typeMask      = 0o170000
	typeSocket    = 0o140000
	typeSymlink   = 0o120000
	typeRegular   = 0o100000
	typeBlock     = 0o060000
	typeDirectory = 0o040000
	typeCharacter = 0o020000
	typeFIFO      = 0o010000

	permissionMask = 0o7777
	setuid         = 0o4000
	setgid         = 0o2000
	sticky         = 0o1000
	groupExecute   = 0o010
)

// inode is a file of any type.
type inode struct {
	id       uint64
	snapshot uint32 // the one that it was read from, or 0 for the present
	stamp    uint32 // see history.go
	dirty    bool
	gone     bool // destroyed by this edit

	mode, uid, gid      uint32
	atime, mtime, ctime int64
	hasXattrs           bool
	// parents are the directories that name it. A directory has one at most. An
	// inode with none is a root, is held, or is being purged.
	parents   []parent
	oneParent [1]parent // spares parents an allocation
	policy              // of regular files and directories

	size, version uint64
	pieces        []piece // a regular file's extents
	target        string  // of a symbolic link
	device        uint32
	*directory    // nil for any other type
}

// parent says that a directory has names for an inode.
type parent struct {
	dir   uint64
	names uint32
}

// directory is what only directories have.
type directory struct {
	name              string
	children, subdirs uint64
	height            uint32 // how many levels of directories lie below it
	usage             usage  // of its tree, with itself
	quota             quota
	trash             trashSetting
	role              role
	standIn           standIn

	up *inode // memo of txn.parent
}

func (n *inode) kind() uint32    { return n.mode & typeMask }
func (n *inode) isDir() bool     { return n.kind() == typeDirectory }
func (n *inode) isRegular() bool { return n.kind() == typeRegular }
func (n *inode) isDevice() bool  { return n.kind() == typeBlock || n.kind() == typeCharacter }

// usualBlockSize takes no room in a record. It is part of the format, whatever
// the default setting becomes.
const usualBlockSize = 128 << 20

func (n *inode) code(c *codec) {
	oneName := len(n.parents) == 1 && n.parents[0].names == 1
	oneExtent := len(n.pieces) == 1 && n.pieces[0].isWhole(n.size)
	usualBlocks, coded := n.blockSize == usualBlockSize, n.coding != coding{}
	c.flags(&oneName, &oneExtent, &usualBlocks, &coded, &n.hasXattrs)
	number(c, &n.mode)
	number(c, &n.uid)
	number(c, &n.gid)
	c.time(&n.ctime)
	c.delta(&n.mtime, n.ctime)
	c.delta(&n.atime, n.mtime)
	n.codeParents(c, oneName)

	switch n.kind() {
	case typeRegular:
		n.policy.code(c, usualBlocks, coded)
		n.codeContents(c, oneExtent)
	case typeDirectory:
		n.policy.code(c, usualBlocks, coded)
		if c.reading {
			n.directory = &directory{}
		}
		n.directory.code(c)
	case typeSymlink:
		c.text(&n.target)
	case typeBlock, typeCharacter:
		number(c, &n.device)
	}
}

func (n *inode) codeParents(c *codec, oneName bool) {
	if oneName {
		if c.reading {
			n.parents = append(n.oneParent[:0], parent{names: 1})
		}
		number(c, &n.parents[0].dir)
		return
	}
	list(c, &n.parents)
	for i := range n.parents {
		number(c, &n.parents[i].dir)
		number(c, &n.parents[i].names)
	}
}

func (n *inode) codeContents(c *codec, oneExtent bool) {
	number(c, &n.size)
	number(c, &n.version)
	if !oneExtent {
		codePieces(c, &n.pieces)
		return
	}
	if c.reading {
		n.pieces = []piece{{length: n.size, stored: n.size}}
	}
	c.fixed64(&n.pieces[0].id)
	c.fixed32(&n.pieces[0].crc)
}

func (d *directory) code(c *codec) {
	standsIn := d.standIn != standIn{}
	c.flags(&d.quota.hasBytes, &d.quota.hasFiles, &standsIn)
	c.text(&d.name)
	number(c, &d.children)
	number(c, &d.subdirs)
	number(c, &d.height)
	number(c, &d.trash)
	number(c, &d.role)
	d.usage.code(c)
	if d.quota.hasBytes {
		number(c, &d.quota.bytes)
	}
	if d.quota.hasFiles {
		number(c, &d.quota.files)
	}
	if standsIn {
		number(c, &d.standIn.original)
		c.time(&d.standIn.mtime)
	}
}

// addName counts one more name in a directory.
func (n *inode) addName(dir uint64) {
	if i := n.parentIndex(dir); i >= 0 {
		n.parents[i].names++
		return
	}
	if n.parents == nil {
		n.parents = n.oneParent[:0]
	}
	n.parents = append(n.parents, parent{dir, 1})
}

// dropName undoes addName.
func (n *inode) dropName(dir uint64) {
	i := n.parentIndex(dir)
	if n.parents[i].names--; n.parents[i].names == 0 {
		n.parents = slices.Delete(n.parents, i, i+1)
	}
}

func (n *inode) parentIndex(dir uint64) int {
	return slices.IndexFunc(n.parents, func(p parent) bool { return p.dir == dir })
}

// inode returns the txn's copy of a present inode, or nil.
func (t *txn) inode(id uint64) *inode {
	n, ok := t.inodes[id]
	if !ok {
		n = t.load(id, 0)
		t.inodes[id] = n
	}
	if n == nil || n.gone {
		return nil
	}
	return n
}

// view returns an inode as it was at a snapshot, or is now, or nil.
func (t *txn) view(id uint64, snapshot uint32) *inode {
	if snapshot == 0 {
		return t.inode(id)
	}
	return t.load(id, snapshot)
}

// load decodes a copy of an inode that the txn does not track.
func (t *txn) load(id uint64, snapshot uint32) *inode {
	stamp, data, ok := t.version(inodes, idKey(id), snapshot)
	if !ok {
		return nil
	}
	n := &inode{id: id, snapshot: snapshot, stamp: stamp}
	t.decode(data, n)
	return n
}

// newInode makes an inode that has no name yet.
func (t *txn) newInode(mode, uid, gid uint32) *inode {
	t.lastInode++
	n := &inode{id: t.lastInode, dirty: true, mode: mode, uid: uid, gid: gid, atime: t.now, mtime: t.now, ctime: t.now}
	if n.isDir() {
		n.directory = &directory{usage: usage{directories: 1, owners: ownerHash(uid)}}
	}
	t.inodes[n.id] = n
	t.dirtyInodes = append(t.dirtyInodes, n)
	return n
}

// modify must come before any change to an inode or to what its pieces refer to.
func (t *txn) modify(n *inode) {
	if n.dirty {
		return
	}
	n.dirty = true
	t.dirtyInodes = append(t.dirtyInodes, n)
	if n.stamp < t.lastSnapshot && t.preserve(inodes, idKey(n.id)) {
		t.retain(n.pieces)
	}
}

// changed moves an inode's ctime.
func (t *txn) changed(n *inode) {
	t.modify(n)
	n.ctime = t.now
}

// touch moves an inode's mtime and ctime.
func (t *txn) touch(n *inode) {
	t.changed(n)
	n.mtime = t.now
}

// collect destroys an inode that nothing names or holds any more.
func (t *txn) collect(n *inode) {
	if n.gone || len(n.parents) > 0 {
		return
	}
	if n.isDir() && n.children > 0 {
		t.startJob(purgeJob, n.id, 0)
		return
	}
	if t.isHeld(n.id) {
		return
	}
	t.storeXattrs(n, nil)
	t.modify(n)
	n.gone = true
	t.release(n.pieces)
	t.endLease(n.id)
}

func (t *txn) flushInodes() {
	for _, n := range t.dirtyInodes {
		if n.gone {
			t.tables[inodes].Delete(idKey(n.id))
		} else {
			t.setStamped(inodes, idKey(n.id), n)
		}
		n.dirty, n.stamp = false, t.lastSnapshot
	}
	clear(t.dirtyInodes)
	t.dirtyInodes = t.dirtyInodes[:0]
}

// mustBeRegular refuses what has no contents.
func (n *inode) mustBeRegular() *rpc.Error {
	switch {
	case n.isDir():
		return rpc.Errorf(rpc.Code_IS_DIRECTORY, "%q is a directory", n.name)
	case !n.isRegular():
		return rpc.Errorf(rpc.Code_INVALID, "inode %d is not a regular file", n.id)
	}
	return nil
}
