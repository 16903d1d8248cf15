package client

import (
	"context"

	"dfs/client/internal/recode"
	"dfs/rpc"
)

// SetTreeCoding gives the files and subdirectories under a directory its erasure coding, and returns
// how many files lacked it. A subdirectory with a coding of its own keeps that. It goes on past
// what it may not change, and then fails. It tells progress the size of each file.
func (c *Client) SetTreeCoding(ctx context.Context, dir string, progress func(bytes uint64)) (changed uint64, err error) {
	return c.recode(dir, progress).SetCoding(ctx)
}

// AwaitTreeCoding returns when the datanodes store every file under a directory as its coding says.
// It tells progress the size of each file that they do.
func (c *Client) AwaitTreeCoding(ctx context.Context, dir string, progress func(bytes uint64)) error {
	return c.recode(dir, progress).Wait(ctx)
}

func (c *Client) recode(dir string, progress func(bytes uint64)) recode.Tree {
	return recode.Tree{Calls: c.ByRef(), Dir: dir, Progress: progress, Converting: func(ctx context.Context) (uint64, error) {
		status, err := c.Admin().Status(ctx, &rpc.Empty{})
		return status.GetHealth().GetConverting(), err
	}}
}
