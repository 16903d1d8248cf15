package client

import (
	"context"
	"time"

	"dfs/rpc"
)

// HoldLease takes the file's lease before the first write, for a descriptor that was opened with
// OpenOptions.KeepLease. It waits about as long as patience for another writer, and 10 s at most. If the
// lease ever ends before the close, later writes fail. It returns Attr.Recoveries as of the lease.
func (f *File) HoldLease(ctx context.Context, patience time.Duration) (recoveries uint32, err error) {
	return f.descriptor.HoldLease(ctx, patience)
}

// AttrAtRelease returns the attributes that a closed file had when its lease ended. Its Links are 0 if it had been
// deleted or replaced by then, which Attr may not show. Call it after Client.Settle, or it waits for a few milliseconds.
func (f *File) AttrAtRelease(ctx context.Context) *rpc.Attr { return f.descriptor.AttrAtRelease(ctx) }

// RecoverLease takes a file away from its writers, on whichever clients they are. The file stays as of
// their last commit, and every descriptor that has written to it fails from then on. It needs the right
// to write the file, and feature level 2.
func (c *Client) RecoverLease(ctx context.Context, ref *rpc.Ref) (*rpc.Attr, error) {
	reply, err := c.Call(ctx, &rpc.Request{Op: &rpc.Request_RecoverLease{RecoverLease: &rpc.RecoverLease{Ref: ref}}})
	return reply.GetAttr(), err
}

// IsLeased says whether any client is writing a file, and returns the file's attributes.
func (c *Client) IsLeased(ctx context.Context, ref *rpc.Ref) (bool, *rpc.Attr, error) {
	reply, err := c.Call(ctx, &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: ref, Offset: rpc.MaxFileSize}}})
	return reply.GetLeased(), reply.GetAttr(), err
}
