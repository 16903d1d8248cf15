package openfile

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/session"
	"dfs/rpc"
)

// Call makes any request, and keeps it coherent with the open files. See client.Client.Call.
func (t *Table) Call(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	if request.Caller != nil && request.Caller != session.CallerOf(ctx) {
		ctx = session.WithCaller(ctx, request.Caller)
	}
	switch op := request.Op.(type) {
	case *rpc.Request_Stat:
		if attr := t.recentAttr(session.CallerOf(ctx), op.Stat.GetRef()); attr != nil {
			return &rpc.Reply{Attr: attr}, nil
		}
	case *rpc.Request_SetAttr:
		if n := t.findByRef(ctx, op.SetAttr.GetRef()); n != nil {
			defer n.unref()
			return n.setAttr(ctx, request)
		}
	case *rpc.Request_SetAcl:
		return t.doAfterAttrChanges(ctx, request, op.SetAcl.GetRef())
	case *rpc.Request_Create:
		request = t.createRequest(ctx, op.Create)
	case *rpc.Request_Remove:
		return t.doHolding(ctx, request, op.Remove.GetRef(), &op.Remove.Hold)
	case *rpc.Request_Rename:
		return t.doHolding(ctx, request, op.Rename.GetTo(), &op.Rename.Hold)
	case *rpc.Request_GetXattr:
		if dependsOnWrites(op.GetXattr.GetName()) {
			return t.doAfterWriter(ctx, request, op.GetXattr.Ref)
		}
	case *rpc.Request_SetXattr:
		if dependsOnWrites(op.SetXattr.GetName()) {
			return t.doAfterWriter(ctx, request, op.SetXattr.Ref)
		}
	}
	if request.Is(rpc.UsesCommittedBytes) {
		return t.doAfterWriter(ctx, request, request.Describe().Subject)
	}
	return t.doCurrent(ctx, request)
}

// dependsOnWrites says whether a request about an extended attribute must come after the file's uncommitted writes.
func dependsOnWrites(attribute []byte) bool {
	return rpc.IsControlXattr(attribute) || string(attribute) == rpc.CapabilityXattr
}

// findByRef is find for a ref. If the ref is bad it returns nil, and the caller's own request will report that.
func (t *Table) findByRef(ctx context.Context, ref *rpc.Ref) *inode {
	if len(ref.GetPath()) == 0 {
		return t.find(inodeKey{ref.GetInode(), ref.GetSnapshot()})
	}
	if t.IsEmpty() {
		return nil
	}
	reply, err := t.doCached(ctx, statRequest(ref))
	if err != nil {
		return nil
	}
	return t.find(keyOf(reply.Attr))
}

// recentAttr returns the attributes of a file that is being written, if the namenode sent
// them a moment ago, and otherwise nil. Most programs stat a file that they have just made.
// Only the lease's user gets them, because another may be unable to reach the file.
func (t *Table) recentAttr(caller *rpc.Caller, ref *rpc.Ref) *rpc.Attr {
	const moment = 20 * time.Millisecond
	n := t.find(inodeKey{ref.GetInode(), ref.GetSnapshot()})
	if n == nil {
		return nil
	}
	defer n.unref()
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(ref.Path) > 0 || n.writer == nil || n.held.Load() || time.Since(n.checked) > moment {
		return nil
	}
	if !sameUser(caller, session.CallerOf(n.writer.lease.ctx)) || caller.GetToken() != "" {
		return nil
	}
	return n.currentAttr()
}

func statRequest(ref *rpc.Ref) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_Stat{Stat: &rpc.Stat{Ref: ref}}}
}

// doCurrent makes a request. The open files learn from the attributes in the reply, and
// those attributes are changed to show what is not yet committed.
func (t *Table) doCurrent(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	closes := t.closes.count.Load()
	reply, err := t.doAndMerge(ctx, request)
	// If a file was committed and closed meanwhile, the reply may be older than the commit,
	// and no inode is left to correct it. A second reply has all that was written before this call.
	if err == nil && !request.IsChange() && t.closedSince(closes, reply) {
		return t.doAndMerge(ctx, proto.CloneOf(request))
	}
	return reply, err
}

func (t *Table) doAndMerge(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	do := t.doCached
	if request.GetOpen() != nil { // the caller wants to know where the blocks are now
		do = t.do
	}
	reply, err := do(ctx, request)
	if err != nil || t.IsEmpty() {
		return reply, err
	}
	reply.Attr = t.mergeAttr(reply.Attr)
	for _, entry := range reply.Entries {
		entry.Attr = t.mergeAttr(entry.Attr)
	}
	return reply, nil
}

func (t *Table) mergeAttr(attr *rpc.Attr) *rpc.Attr {
	if attr == nil {
		return nil
	}
	n := t.find(keyOf(attr))
	if n == nil {
		return attr
	}
	defer n.unref()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.update(attr, nil)
	return n.currentAttr()
}

// doHolding makes a request that may remove the last name of a file. If the file is
// open, the request asks the namenode to hold it for this session.
func (t *Table) doHolding(ctx context.Context, request *rpc.Request, name *rpc.Ref, hold *uint64) (*rpc.Reply, error) {
	if *hold != 0 {
		name = &rpc.Ref{Inode: *hold}
	}
	*hold = 0
	if n := t.findByRef(ctx, name); n != nil {
		defer n.unref()
		n.held.Store(true)
		*hold = n.key.inode
	}
	return t.doCurrent(ctx, request)
}

// doAfterWriter makes a request about a file's blocks, once this client has none of them open.
func (t *Table) doAfterWriter(ctx context.Context, request *rpc.Request, ref *rpc.Ref) (*rpc.Reply, error) {
	if n := t.findByRef(ctx, ref); n != nil {
		defer n.unref()
		if err := n.lockChanges(ctx); err != nil {
			return nil, err
		}
		defer n.unlockChanges()
		if err := n.stopWriter(ctx); err != nil {
			return nil, err
		}
	}
	return t.doCurrent(ctx, request)
}

// closedSince says whether a reply may describe a file that was written and closed
// after closes.count had the given value.
func (t *Table) closedSince(count uint64, reply *rpc.Reply) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.closes.includeAnyOf(reply, count)
}

// recentCloses remembers the latest files that left the table after being written.
// Table.mu guards it, but count may be read without the lock.
type recentCloses struct {
	count atomic.Uint64 // of all such files
	ring  [256]inodeKey
}

func (r *recentCloses) add(key inodeKey) { r.ring[(r.count.Add(1)-1)%uint64(len(r.ring))] = key }

// includeAnyOf looks for the reply's files among the closes after the first `since`.
// It says true if the ring no longer holds all of those.
func (r *recentCloses) includeAnyOf(reply *rpc.Reply, since uint64) bool {
	count := r.count.Load()
	if count-since > uint64(len(r.ring)) {
		return true
	}
	for i := since; i < count; i++ {
		key := r.ring[i%uint64(len(r.ring))]
		listed := slices.ContainsFunc(reply.Entries, func(entry *rpc.Entry) bool { return keyOf(entry.Attr) == key })
		if listed || reply.Attr != nil && keyOf(reply.Attr) == key {
			return true
		}
	}
	return false
}
