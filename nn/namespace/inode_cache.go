package namespace

import (
	"dfs/internal/access"
)

// maxDecoded bounds the inodes that stay decoded from one use of a txn to the next. They
// point to each other, so they are all dropped together.
const maxDecoded = 1024

// inodeCache has the present inodes that a txn has decoded. Each is decoded once, so all
// code sees the same copy. Changes reach the inodes table at flush.
type inodeCache struct {
	*env
	extents *extentStore
	history *history

	decoded   map[uint64]*inode // nil for an id that has no inode
	decodedAt uint64            // for a query: the value of State.edits for which decoded is right
	dirty     []*inode
}

// get returns the txn's copy of a present inode, or nil.
func (ic *inodeCache) get(id uint64) *inode {
	n, ok := ic.decoded[id]
	if !ok {
		n = ic.history.load(id, 0)
		ic.decoded[id] = n
	}
	if n == nil || n.gone {
		return nil
	}
	return n
}

// at returns an inode as it was at a snapshot, or is now for snapshot 0. It returns nil if there is none.
func (ic *inodeCache) at(id uint64, snapshot uint32) *inode {
	if snapshot == 0 {
		return ic.get(id)
	}
	return ic.history.load(id, snapshot)
}

// create makes an inode that has no name yet.
func (ic *inodeCache) create(mode, uid, gid uint32) *inode {
	ic.lastInode++
	n := &inode{id: ic.lastInode, dirty: true, times: times{atime: ic.now, mtime: ic.now, ctime: ic.now}}
	n.File = access.File{Mode: mode, UID: uid, GID: gid}
	if ic.level >= 2 {
		n.birth = ic.now
	}
	if n.isDir() {
		n.directory = &directory{usage: usage{directories: 1, owners: ownerHash(uid)}}
	}
	ic.decoded[n.id] = n
	ic.dirty = append(ic.dirty, n)
	return n
}

// modify must be called before any change to an inode or to what its pieces refer to. It saves
// the old version if a snapshot needs it.
func (ic *inodeCache) modify(n *inode) {
	if n.dirty {
		return
	}
	n.dirty = true
	ic.dirty = append(ic.dirty, n)
	if n.isDir() {
		n.before = appearanceOf(n)
	}
	if n.stamp < ic.lastSnapshot && ic.history.preserve(inodes, idKey(n.id)) {
		ic.extents.retain(n.pieces)
		ic.acls().retain(n.aclID)
	}
}

// touchCtime sets an inode's ctime to now.
func (ic *inodeCache) touchCtime(n *inode) {
	ic.modify(n)
	n.ctime = ic.now
}

// touch sets an inode's mtime and ctime to now.
func (ic *inodeCache) touch(n *inode) {
	ic.touchCtime(n)
	n.mtime = ic.now
}

func (ic *inodeCache) flush() {
	for _, n := range ic.dirty {
		if n.gone {
			ic.tables[inodes].Delete(idKey(n.id))
			ic.acls().release(n.aclID)
			ic.dropLastAccess(n.id)
		} else {
			ic.acls().save(&n.storedFile)
			ic.history.setStamped(inodes, idKey(n.id), n)
		}
		n.dirty, n.stamp = false, ic.lastSnapshot
	}
	clear(ic.dirty)
	ic.dirty = ic.dirty[:0]
}

// trim forgets the decoded inodes if there are too many. None may be dirty.
func (ic *inodeCache) trim() {
	if len(ic.decoded) > maxDecoded {
		clear(ic.decoded)
	}
}

// dropIfOutdated forgets what a query decoded before the last edit.
func (ic *inodeCache) dropIfOutdated() {
	if ic.decodedAt != ic.edits && len(ic.decoded) > 0 {
		ic.decoded = map[uint64]*inode{}
	}
	ic.decodedAt = ic.edits
}
