package openfile

import (
	"context"
	"slices"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/pending"
	"dfs/client/internal/session"
	"dfs/internal/access"
	"dfs/rpc"
)

// A chmod, chown or utimes of a file with uncommitted bytes is sent with their commit.
// That saves cp -a and tar three syncs for each file.

// setAttr makes a SetAttr request for an open file. The context names the request's caller.
func (n *inode) setAttr(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	change, caller := request.GetSetAttr().GetChange(), session.CallerOf(ctx)
	n.mu.Lock()
	if n.queueAttrChange(change, caller) {
		defer n.mu.Unlock()
		return &rpc.Reply{Attr: n.currentAttr()}, nil
	}
	// A later commit would overwrite this change, so in that case the commit goes first.
	conflicts := change.GetMtimeNow() || (change != nil && change.Mtime != nil) || n.hasQueuedAttrChange()
	n.mu.Unlock()
	if conflicts && n.flush(ctx) != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return n.table.doCurrent(ctx, request)
}

// hasQueuedAttrChange says whether a chmod, chown or utimes waits for its commit. The caller holds mu.
func (n *inode) hasQueuedAttrChange() bool {
	for b := range n.queue.All() {
		if b.Change != nil {
			return true
		}
	}
	return false
}

// doAfterAttrChanges makes a request once the changes of a file's attributes that were made before it are committed.
func (t *Table) doAfterAttrChanges(ctx context.Context, request *rpc.Request, ref *rpc.Ref) (*rpc.Reply, error) {
	if n := t.findByRef(ctx, ref); n != nil {
		defer n.unref()
		n.mu.Lock()
		queued := n.hasQueuedAttrChange()
		n.mu.Unlock()
		if queued && n.flush(ctx) != nil && ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return t.doCurrent(ctx, request)
}

// queueAttrChange adds a change to the open batch if that is safe, and says whether it did. The caller holds mu.
func (n *inode) queueAttrChange(change *rpc.AttrChange, caller *rpc.Caller) bool {
	batch := n.queue.Open()
	if batch == nil || change == nil || n.attr.Protection != nil {
		return false
	}
	// HoldLease is for a server. Its callers take a reply to mean that the change is committed.
	if slices.ContainsFunc(n.descriptors, func(d *Descriptor) bool { return d.fence.unbroken }) {
		return false
	}
	for b := range n.queue.All() {
		if b.Change != nil && !sameUser(b.Changer, caller) {
			return false
		}
	}
	before := n.currentAttr()
	if !n.table.surelyAllows(caller, before, change) || mayReduceReaders(before, change) || involvesSetID(before, change) {
		return false
	}
	if batch.Change == nil {
		batch.Change, batch.Changer = new(rpc.AttrChange), proto.CloneOf(caller)
	}
	proto.Merge(batch.Change, change)
	now := time.Now().UnixNano()
	if batch.Change.AtimeNow {
		batch.Change.Atime, batch.Change.AtimeNow = &now, false
	}
	if batch.Change.MtimeNow {
		batch.Change.Mtime, batch.Change.MtimeNow = &now, false
	}
	return true
}

func sameUser(a, b *rpc.Caller) bool {
	return (a == nil) == (b == nil) && a.GetUid() == b.GetUid() && a.GetGid() == b.GetGid()
}

// surelyAllows says whether the namenode is certain to allow a change.
func (t *Table) surelyAllows(caller *rpc.Caller, attr *rpc.Attr, change *rpc.AttrChange) bool {
	if caller != nil && caller.Token != nil { // only the namenode knows whose it is
		return false
	}
	uid := caller.GetUid()
	if caller == nil {
		if t.hasCertificate { // the certificate says who the user is
			return false
		}
		uid = uint32(syscall.Geteuid())
	}
	// Root on another machine may be squashed, and then does not own what it made. Only the
	// namenode knows a user's groups, so the user is taken to be in the file's group alone.
	user := access.User{UID: uid, GID: attr.Gid, Privileged: uid == 0 && (!t.hasCertificate || attr.Uid == 0)}
	file := access.FileOf(attr)
	return user.Owns(file) && user.CheckChange(file, change) == access.Allowed
}

// root is a user for whom a change does exactly what it says.
var root = access.User{Privileged: true}

// involvesSetID says whether the namenode might clear a setuid or setgid bit. The result would
// then depend on the user, or on the order of the change and the writes.
func involvesSetID(attr *rpc.Attr, change *rpc.AttrChange) bool {
	before := access.FileOf(attr)
	after := root.AfterChange(before, change)
	return access.WithoutSetID(before.Mode) != before.Mode || access.WithoutSetID(after.Mode) != after.Mode ||
		access.UserOf(nil).AfterChange(before, change) != after
}

// mayReduceReaders says whether a change may take away someone's right to read. Such a
// change must apply before the call returns.
func mayReduceReaders(attr *rpc.Attr, change *rpc.AttrChange) bool {
	const anyone = 0o444
	mode := attr.Mode
	if change.Mode != nil {
		mode = *change.Mode
	}
	switch {
	case attr.Mode&^mode&anyone != 0:
		return true
	case len(attr.Acl) > 0: // an entry may deny what the mode allows
		return mode&0o777 != attr.Mode&0o777 || change.Uid != nil || change.Gid != nil
	case mode&anyone == anyone:
		return false
	case change.Uid != nil && *change.Uid != attr.Uid && (attr.Uid != 0 || mode&0o400 == 0):
		return true
	}
	return change.Gid != nil && *change.Gid != attr.Gid && (mode&0o040 == 0) != (mode&0o004 == 0)
}

// mergeChanges returns the one change that does what the batches' changes do, and who made them.
func mergeChanges(batches []*pending.Batch) (change *rpc.AttrChange, caller *rpc.Caller) {
	for _, b := range batches {
		if change != nil {
			change.Mtime = nil // the batch's bytes came later
		}
		if b.Change == nil {
			continue
		}
		if change == nil {
			change = new(rpc.AttrChange)
		}
		proto.Merge(change, b.Change)
		caller = b.Changer
	}
	return change, caller
}

// applyChange shows a queued change in a file's attributes.
func applyChange(attr *rpc.Attr, change *rpc.AttrChange) {
	file := root.AfterChange(access.FileOf(attr), change)
	attr.Mode, attr.Uid, attr.Gid = file.Mode, file.UID, file.GID
	if change.Atime != nil {
		attr.Atime = *change.Atime
	}
	if change.Mtime != nil {
		attr.Mtime = *change.Mtime
	}
}
