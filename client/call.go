package client

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// Call is Do, made coherent with this client's open files. The attrs of the reply
// (its entries' too) show uncommitted sizes and attributes, and a SetAttr of a file
// with uncommitted bytes may ride on its commit. Set the Hold of a Remove or a
// Rename to the inode that the name is thought to mean, open or not: Call keeps
// it only if the file is open, and lets go at its last close. With no Hold, Call
// looks the name up first if any file is open.
func (c *Client) Call(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	ctx = callerContext(ctx, request)
	switch op := request.Op.(type) {
	case *rpc.Request_Stat:
		if attr := c.justHeard(op.Stat.GetRef()); attr != nil {
			return &rpc.Reply{Attr: attr}, nil
		}
	case *rpc.Request_SetAttr:
		if n := c.findOpen(ctx, op.SetAttr.GetRef()); n != nil {
			defer n.drop()
			return n.changeAttr(ctx, request)
		}
	case *rpc.Request_Remove:
		return c.doHolding(ctx, request, op.Remove.GetRef(), &op.Remove.Hold)
	case *rpc.Request_Rename:
		return c.doHolding(ctx, request, op.Rename.GetTo(), &op.Rename.Hold)
	case *rpc.Request_GetXattr:
		if rpc.IsControlXattr(op.GetXattr.GetName()) {
			return c.doDrained(ctx, request, op.GetXattr.Ref)
		}
	case *rpc.Request_SetXattr:
		if rpc.IsControlXattr(op.SetXattr.GetName()) {
			return c.doDrained(ctx, request, op.SetXattr.Ref)
		}
	}
	if request.Is(rpc.UsesCommittedBytes) {
		return c.doDrained(ctx, request, request.Describe().Subject)
	}
	return c.doCurrent(ctx, request)
}

func callerContext(ctx context.Context, request *rpc.Request) context.Context {
	if request.Caller == nil || request.Caller == CallerOf(ctx) {
		return ctx
	}
	return WithCaller(ctx, request.Caller)
}

// findOpen returns the open file that a ref names, which the caller must drop,
// or nil. If the ref is bad, the request that it is for will say so.
func (c *Client) findOpen(ctx context.Context, ref *rpc.Ref) *inode {
	if len(ref.GetPath()) == 0 {
		return c.files.find(inodeKey{ref.GetInode(), ref.GetSnapshot()})
	}
	if c.files.isEmpty() {
		return nil
	}
	reply, err := c.Do(ctx, statRequest(ref))
	if err != nil {
		return nil
	}
	return c.files.find(keyOf(reply.Attr))
}

// justHeard returns the attributes of a file that is being written, if the
// namenode told them a moment ago. Most programs stat a file that they have just made.
func (c *Client) justHeard(ref *rpc.Ref) *rpc.Attr {
	const moment = 20 * time.Millisecond
	n := c.files.find(inodeKey{ref.GetInode(), ref.GetSnapshot()})
	if n == nil {
		return nil
	}
	defer n.drop()
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(ref.Path) > 0 || n.writer == nil || n.held.Load() || time.Since(n.checked) > moment {
		return nil
	}
	return n.currentAttr()
}

func statRequest(ref *rpc.Ref) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_Stat{Stat: &rpc.Stat{Ref: ref}}}
}

// doCurrent is Do, with the attributes of open files brought up to date, both ways.
func (c *Client) doCurrent(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	closes := c.files.closes.Load()
	reply, err := c.doOverlaid(ctx, request)
	// The reply may be older than a commit whose file is no longer here to correct
	// it. A second one is not: whatever was written before this call is committed.
	if err == nil && !request.IsChange() && c.files.overtaken(reply, closes) {
		return c.doOverlaid(ctx, proto.CloneOf(request))
	}
	return reply, err
}

func (c *Client) doOverlaid(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	reply, err := c.Do(ctx, request)
	if err != nil || c.files.isEmpty() {
		return reply, err
	}
	reply.Attr = c.current(reply.Attr)
	for _, entry := range reply.Entries {
		entry.Attr = c.current(entry.Attr)
	}
	return reply, nil
}

func (c *Client) current(attr *rpc.Attr) *rpc.Attr {
	if attr == nil {
		return nil
	}
	n := c.files.find(keyOf(attr))
	if n == nil {
		return attr
	}
	defer n.drop()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.learn(attr, nil)
	return n.currentAttr()
}

// doHolding makes a request that may take away the last name of an open file.
func (c *Client) doHolding(ctx context.Context, request *rpc.Request, name *rpc.Ref, hold *uint64) (*rpc.Reply, error) {
	if *hold != 0 {
		name = &rpc.Ref{Inode: *hold}
	}
	*hold = 0
	if n := c.findOpen(ctx, name); n != nil {
		defer n.drop()
		n.held.Store(true)
		*hold = n.key.inode
	}
	return c.doCurrent(ctx, request)
}

// doDrained makes a request that is about a file's blocks, once it has none open.
func (c *Client) doDrained(ctx context.Context, request *rpc.Request, ref *rpc.Ref) (*rpc.Reply, error) {
	if n := c.findOpen(ctx, ref); n != nil {
		defer n.drop()
		if err := n.takeTurn(ctx); err != nil {
			return nil, err
		}
		defer n.endTurn()
		if err := n.drain(ctx); err != nil {
			return nil, err
		}
	}
	return c.doCurrent(ctx, request)
}
