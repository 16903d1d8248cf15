package byref

import (
	"context"

	"dfs/rpc"
)

// Each change takes the message of its request, which rpc/namespace.proto specifies.

// Changed is the outcome of a change.
type Changed struct {
	// Attr describes the file that was made, linked, removed, moved or changed.
	Attr *rpc.Attr
	// Directories are those whose entries changed, as they are now.
	Directories []*rpc.Attr
}

func (c Calls) change(ctx context.Context, request *rpc.Request) (Changed, error) {
	reply, err := c.sender.Call(ctx, request)
	return Changed{Attr: reply.GetAttr(), Directories: reply.GetDirectories()}, err
}

// Create makes a file of any type, without opening it.
func (c Calls) Create(ctx context.Context, create *rpc.Create) (Changed, error) {
	return c.change(ctx, &rpc.Request{Op: &rpc.Request_Create{Create: create}})
}

// Link gives a file another name.
func (c Calls) Link(ctx context.Context, link *rpc.Link) (Changed, error) {
	return c.change(ctx, &rpc.Request{Op: &rpc.Request_Link{Link: link}})
}

// Clone makes a copy of a file that shares its blocks.
func (c Calls) Clone(ctx context.Context, clone *rpc.Clone) (Changed, error) {
	return c.change(ctx, &rpc.Request{Op: &rpc.Request_Clone{Clone: clone}})
}

// Remove removes a name.
func (c Calls) Remove(ctx context.Context, remove *rpc.Remove) (Changed, error) {
	return c.change(ctx, &rpc.Request{Op: &rpc.Request_Remove{Remove: remove}})
}

// Rename moves a name atomically.
func (c Calls) Rename(ctx context.Context, rename *rpc.Rename) (Changed, error) {
	return c.change(ctx, &rpc.Request{Op: &rpc.Request_Rename{Rename: rename}})
}

// SetAttr sets a file's mode, owners or times.
func (c Calls) SetAttr(ctx context.Context, set *rpc.SetAttr) (Changed, error) {
	return c.change(ctx, &rpc.Request{Op: &rpc.Request_SetAttr{SetAttr: set}})
}

// SetXattr sets or removes an extended attribute.
func (c Calls) SetXattr(ctx context.Context, set *rpc.SetXattr) (Changed, error) {
	return c.change(ctx, &rpc.Request{Op: &rpc.Request_SetXattr{SetXattr: set}})
}

// Concat moves the contents of files to the end of another, and removes them.
func (c Calls) Concat(ctx context.Context, concat *rpc.Concat) (Changed, error) {
	return c.change(ctx, &rpc.Request{Op: &rpc.Request_Concat{Concat: concat}})
}
