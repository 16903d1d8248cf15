package namespace

import (
	"cmp"
	"slices"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() {
	handle((*txn).setAttr)
	handle((*txn).stat)
}

func (t *txn) stat(request *rpc.Stat) *rpc.Error {
	n, err := t.paths.resolve(request.GetRef())
	if err == nil {
		t.reply.Attr = t.attrAt(request.GetRef(), n)
	}
	return err
}

// attrAt is attr for an inode that was found through a ref.
func (t *txn) attrAt(ref *rpc.Ref, n *inode) *rpc.Attr {
	if len(ref.GetPath()) == 0 {
		return t.attr(n)
	}
	return t.namedAttr(n)
}

// namedAttr is attr for an inode that was found by a name. It reports at least one link, even in
// the trash, because programs treat a file without links as deleted.
func (t *txn) namedAttr(n *inode) *rpc.Attr {
	attr := t.attr(n)
	attr.Links = max(attr.Links, 1)
	return attr
}

// replyDirectories adds to the reply the live directories whose entries changed.
func (t *txn) replyDirectories(dirs ...*inode) {
	for _, dir := range slices.Compact(dirs) {
		if t.tree.isLive(dir) {
			t.reply.Directories = append(t.reply.Directories, t.attr(dir))
		}
	}
}

func (t *txn) attr(n *inode) *rpc.Attr {
	t.footprint.noteRead(n.id)
	if n.snapshot == rpc.SnapshotDirectory {
		n.children = t.snapshots.count(n.id)
		n.subdirs = n.children
	}
	attr := &rpc.Attr{
		Inode: n.id, Snapshot: n.snapshot, Mode: n.Mode, Uid: n.UID, Gid: n.GID, Links: t.tree.links(n),
		Size: n.size, Stored: storedBytes(n.pieces), Version: t.versionOf(n), Moves: n.moves, Recoveries: n.recoveries,
		Atime: n.atime, Mtime: n.mtime, Ctime: n.ctime, Device: n.device, HasXattrs: n.hasXattrs,
		Birth: n.birth, Protection: n.exportProtection(), HasCapability: n.hasCapability,
	}
	if n.HasACL() {
		attr.Acl, attr.DefaultAcl = []byte(n.ACL), []byte(n.DefaultACL)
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

func (t *txn) setAttr(request *rpc.SetAttr) *rpc.Error {
	n, err := t.paths.resolvePresent(request.GetRef())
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
	if err := cmp.Or(n.mustNotBeTrashFolder(), n.mustAllowAttrChange(change)); err != nil {
		return err
	}
	if change.Mode != nil && n.kind() == typeSymlink {
		return rpc.Errorf(rpc.Code_UNSUPPORTED, "a symbolic link has no mode of its own")
	}
	switch t.caller.CheckChange(n.File, change) {
	case access.NeedsOwner:
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only the owner of %s may change its attributes", n.label())
	case access.NeedsPrivilege:
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only an admin may give a file away")
	case access.NeedsGroup:
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "uid %d is not in group %d", t.caller.UID, *change.Gid)
	case access.NeedsWrite:
		return t.caller.require(n, access.Write)
	}
	return nil
}

// changeAttr makes a checked change, as a chown, then a chmod, then a utimes.
func (t *txn) changeAttr(n *inode, change *rpc.AttrChange) {
	if change == nil {
		return
	}
	t.inodes.touchCtime(n)
	after := t.caller.AfterChange(n.File, change)
	t.tree.setOwner(n, after.UID)
	n.File = after
	if change.Uid != nil || change.Gid != nil {
		t.xattrs.dropCapability(n)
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
