package namespace

import (
	"slices"

	"dfs/rpc"
)

func init() {
	handle((*txn).setAttr)
	handle((*txn).stat)
}

func (t *txn) stat(request *rpc.Stat) *rpc.Error {
	n, err := t.resolve(request.GetRef())
	if err == nil {
		t.reply.Attr = t.attrAt(request.GetRef(), n)
	}
	return err
}

// attrAt is attr for an inode that a ref led to.
func (t *txn) attrAt(ref *rpc.Ref, n *inode) *rpc.Attr {
	if len(ref.GetPath()) == 0 {
		return t.attr(n)
	}
	return t.namedAttr(n)
}

// namedAttr is attr for an inode that was found by a name, perhaps in the trash.
// Programs take a file without links for one that is gone.
func (t *txn) namedAttr(n *inode) *rpc.Attr {
	attr := t.attr(n)
	attr.Links = max(attr.Links, 1)
	return attr
}

// replyDirectories adds to the reply the live directories whose entries changed.
func (t *txn) replyDirectories(dirs ...*inode) {
	for _, dir := range slices.Compact(dirs) {
		if t.isInTree(dir) {
			t.reply.Directories = append(t.reply.Directories, t.attr(dir))
		}
	}
}

func (t *txn) attr(n *inode) *rpc.Attr {
	if n.snapshot == rpc.SnapshotDirectory {
		n.children = t.countSnapshots(n.id)
		n.subdirs = n.children
	}
	attr := &rpc.Attr{
		Inode: n.id, Snapshot: n.snapshot, Mode: n.mode, Uid: n.uid, Gid: n.gid, Links: t.links(n),
		Size: n.size, Stored: storedBytes(n.pieces), Version: t.versionOf(n),
		Atime: n.atime, Mtime: n.mtime, Ctime: n.ctime, Device: n.device, HasXattrs: n.hasXattrs,
	}
	switch n.kind() {
	case typeSymlink:
		attr.Target, attr.Size = []byte(n.target), uint64(len(n.target))
	case typeDirectory:
		attr.Children = n.children
		fallthrough
	case typeRegular:
		p := t.effectivePolicy(n)
		attr.Replication, attr.BlockSize, attr.Coding = p.replication, p.blockSize, p.coding.export()
	}
	return attr
}

// links returns st_nlink. A file's names count only in the live tree or, in a
// snapshot, only within it.
func (t *txn) links(n *inode) (links uint32) {
	if n.isDir() {
		if n.snapshot == 0 && len(n.parents) == 0 && n.id > trashInode {
			return 0
		}
		return 2 + uint32(n.subdirs)
	}
	if n.snapshot != 0 && len(n.parents) == 1 {
		return n.parents[0].names
	}
	for _, p := range n.parents {
		dir := t.view(p.dir, n.snapshot)
		if n.snapshot == 0 && t.isInTree(dir) {
			links += p.names
		} else if n.snapshot != 0 {
			if rooted, _ := t.climb(dir, false); rooted {
				links += p.names
			}
		}
	}
	return links
}

func (t *txn) setAttr(request *rpc.SetAttr) *rpc.Error {
	n, err := t.resolvePresent(request.GetRef())
	if err != nil {
		return err
	}
	if err := t.checkAttrChange(n, request.GetChange()); err != nil {
		return err
	}
	t.changeAttr(n, request.GetChange())
	t.reply.Attr = t.attr(n)
	return nil
}

func (t *txn) checkAttrChange(n *inode, change *rpc.AttrChange) *rpc.Error {
	if change == nil {
		return nil
	}
	if err := n.mustNotFrameTrash(); err != nil {
		return err
	}
	c := &t.caller
	chown := change.Uid != nil || change.Gid != nil
	setsTimes := change.Atime != nil || change.Mtime != nil || change.AtimeNow != change.MtimeNow
	switch {
	case change.Mode != nil && n.kind() == typeSymlink:
		return rpc.Errorf(rpc.Code_UNSUPPORTED, "a symbolic link has no mode of its own")
	case c.trusted():
		return nil
	case !c.owns(n) && (chown || setsTimes || change.Mode != nil):
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only the owner of inode %d may change its attributes", n.id)
	case change.Uid != nil && *change.Uid != n.uid:
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only an admin may give a file away")
	case change.Gid != nil && *change.Gid != n.gid && !c.inGroup(*change.Gid):
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "uid %d is not in group %d", c.uid, *change.Gid)
	case change.MtimeNow:
		return c.requireUnlessOwner(n, mayWrite)
	}
	return nil
}

// changeAttr makes a checked change, as a chown, then a chmod, then a utimes.
func (t *txn) changeAttr(n *inode, change *rpc.AttrChange) {
	if change == nil {
		return
	}
	t.changed(n)
	if change.Uid != nil {
		t.setOwner(n, *change.Uid)
	}
	if change.Gid != nil {
		n.gid = *change.Gid
	}
	if (change.Uid != nil || change.Gid != nil) && !n.isDir() {
		n.dropPrivileges()
	}
	if change.Mode != nil {
		n.mode = n.kind() | *change.Mode&permissionMask
		if !t.caller.trusted() && !t.caller.inGroup(n.gid) {
			n.mode &^= setgid
		}
	}
	t.changeTime(&n.atime, change.Atime, change.AtimeNow)
	t.changeTime(&n.mtime, change.Mtime, change.MtimeNow)
}

func (t *txn) changeTime(time, to *int64, now bool) {
	if now {
		*time = t.now
	} else if to != nil {
		*time = *to
	}
}

func (t *txn) setOwner(n *inode, uid uint32) {
	t.modify(n)
	if n.isDir() && uid != n.uid {
		t.charge(n, usage{owners: ownerHash(uid) - ownerHash(n.uid)})
	}
	n.uid = uid
}
