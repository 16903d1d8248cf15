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
	reply, err := c.send(ctx, request)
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

// SetACL sets or removes a file's access ACL, a directory's default ACL, or both.
func (c Calls) SetACL(ctx context.Context, set *rpc.SetACL) (Changed, error) {
	return c.change(ctx, &rpc.Request{Op: &rpc.Request_SetAcl{SetAcl: set}})
}

// SetProtection sets whether a file or directory is append-only, and whether it is immutable.
func (c Calls) SetProtection(ctx context.Context, set *rpc.SetProtection) (Changed, error) {
	return c.change(ctx, &rpc.Request{Op: &rpc.Request_SetProtection{SetProtection: set}})
}

// Concat moves the contents of files to the end of another, and removes them.
func (c Calls) Concat(ctx context.Context, concat *rpc.Concat) (Changed, error) {
	return c.change(ctx, &rpc.Request{Op: &rpc.Request_Concat{Concat: concat}})
}

// CreateSnapshot keeps a directory's tree as it is now.
func (c Calls) CreateSnapshot(ctx context.Context, create *rpc.CreateSnapshot) error {
	return errorOf(c.send(ctx, &rpc.Request{Op: &rpc.Request_CreateSnapshot{CreateSnapshot: create}}))
}

// DeleteSnapshot deletes a snapshot for good.
func (c Calls) DeleteSnapshot(ctx context.Context, remove *rpc.DeleteSnapshot) error {
	return errorOf(c.send(ctx, &rpc.Request{Op: &rpc.Request_DeleteSnapshot{DeleteSnapshot: remove}}))
}

// RenameSnapshot gives a snapshot another name.
func (c Calls) RenameSnapshot(ctx context.Context, rename *rpc.RenameSnapshot) error {
	return errorOf(c.send(ctx, &rpc.Request{Op: &rpc.Request_RenameSnapshot{RenameSnapshot: rename}}))
}

func errorOf(_ *rpc.Reply, err error) error { return err }

// RestoreStep is what one RestoreTrash did.
type RestoreStep struct {
	Count    uint64       // of the names that were put back
	Blocked  [][]byte     // paths that stay in the trash
	Refusals []*rpc.Error // why each does; empty below feature level 2
	// If More is set, repeat the request with Resume.
	More   bool
	Resume []byte
}

// RestoreTrash puts back a bounded number of deleted names.
func (c Calls) RestoreTrash(ctx context.Context, restore *rpc.RestoreTrash) (RestoreStep, error) {
	reply, err := c.send(ctx, &rpc.Request{Op: &rpc.Request_RestoreTrash{RestoreTrash: restore}})
	return RestoreStep{Count: reply.GetCount(), Blocked: reply.GetNames(), Refusals: reply.GetRefusals(), More: reply.GetMore(), Resume: reply.GetValue()}, err
}
