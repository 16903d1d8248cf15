package gateway

import (
	"context"
	"io"

	"dfs/client"
	"dfs/rpc"
)

// copySize is how much of a file CopyRange holds in memory while it waits for the writer.
const copySize = 512 << 10

// CopyRange writes exactly a range of a file to w, or fails.
func CopyRange(ctx context.Context, w io.Writer, f *client.File, offset, length int64) error {
	for end := offset + length; offset < end; {
		if err := ctx.Err(); err != nil { // reading a hole never waits, so View would not notice
			return err
		}
		view, err := f.View(ctx, offset, int(min(end-offset, copySize-offset%copySize)))
		if err != nil {
			return err
		}
		n, err := view.WriteTo(w)
		view.Release()
		if err != nil {
			return err
		}
		if n == 0 {
			return rpc.Errorf(rpc.Code_CONFLICT, "it was cut shorter while it was being read")
		}
		offset += n
	}
	return nil
}
