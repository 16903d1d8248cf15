package client

import (
	"context"

	"dfs/rpc"
)

// Publish closes a file that was opened with O_TMPFILE, and names it once all its
// bytes are safe, so that nobody ever sees a part of it. With replace, a file
// that has the name goes to the trash. If Publish fails, the file is gone.
func (f *File) Publish(ctx context.Context, name *rpc.Ref, replace bool) error {
	c := f.inode.client
	if n := c.files.find(f.inode.key); n != nil { // so that the hold outlasts the close
		defer n.drop()
	}
	if err := f.CloseContext(ctx); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return asError(err)
	}
	link := &rpc.Link{From: f.inode.ref(), To: name, Replace: replace}
	_, err := c.Do(ctx, &rpc.Request{Op: &rpc.Request_Link{Link: link}})
	return asError(err)
}
