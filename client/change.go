package client

import (
	"context"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/pending"
	"dfs/rpc"
)

// A chmod, chown or utimes of a file with uncommitted bytes rides on their commit,
// which saves cp -a and tar three syncs a file.

// changeAttr makes a SetAttr of an open file.
func (n *inode) changeAttr(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	change, caller := request.GetSetAttr().GetChange(), withCaller(ctx, request).Caller
	n.mu.Lock()
	if n.ride(change, caller) {
		defer n.mu.Unlock()
		return &rpc.Reply{Attr: n.currentAttr()}, nil
	}
	// The commit would undo this change if it came second.
	undone := change.GetMtimeNow() || (change != nil && change.Mtime != nil)
	for b := range n.queue.All() {
		undone = undone || b.Change != nil
	}
	n.mu.Unlock()
	if undone && n.flush(ctx) != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return n.client.doCurrent(ctx, request)
}

// ride adds a change to the open batch, if that is safe. It needs mu.
func (n *inode) ride(change *rpc.AttrChange, caller *rpc.Caller) bool {
	batch := n.queue.Open()
	if batch == nil || change == nil || n.writer.lease.rewrite {
		return false
	}
	for b := range n.queue.All() {
		if b.Change != nil && !sameUser(b.Changer, caller) {
			return false
		}
	}
	before := n.currentAttr()
	if !n.client.surelyMay(caller, before, change) || narrows(before, change) {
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

// surelyMay says whether the namenode is bound to allow a change.
func (c *Client) surelyMay(caller *rpc.Caller, attr *rpc.Attr, change *rpc.AttrChange) bool {
	if caller != nil && caller.Token != nil { // only the namenode knows whose it is
		return false
	}
	uid := caller.GetUid()
	if caller == nil {
		if c.config.Keys != nil { // the certificate says who the user is
			return false
		}
		uid = uint32(syscall.Geteuid())
	}
	if uid == 0 && c.config.Keys == nil {
		return true
	}
	// Root on another machine may be squashed, and then does not own what it made.
	chown := (change.Uid != nil && *change.Uid != attr.Uid) || (change.Gid != nil && *change.Gid != attr.Gid)
	return uid == attr.Uid && (uid == 0 || !chown)
}

// narrows says whether a change may take away someone's right to read, or
// touches the bits that a chown clears.
func narrows(attr *rpc.Attr, change *rpc.AttrChange) bool {
	const anyone, special = 0o444, syscall.S_ISUID | syscall.S_ISGID
	mode := attr.Mode
	if change.Mode != nil {
		mode = *change.Mode
	}
	switch {
	case (attr.Mode|mode)&special != 0, attr.Mode&^mode&anyone != 0:
		return true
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

func applyChange(attr *rpc.Attr, change *rpc.AttrChange) {
	if change.Mode != nil {
		attr.Mode = attr.Mode&syscall.S_IFMT | *change.Mode&^syscall.S_IFMT
	}
	set(&attr.Uid, change.Uid)
	set(&attr.Gid, change.Gid)
	set(&attr.Atime, change.Atime)
	set(&attr.Mtime, change.Mtime)
}

func set[T uint32 | int64](field, value *T) {
	if value != nil {
		*field = *value
	}
}
