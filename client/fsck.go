package client

import (
	"context"
	"io/fs"
	"slices"

	"dfs/rpc"
)

// Fsck reports the files at or under a path that are at risk, or with all set every file.
// It returns how many files it checked. It asks the namenode, and reads no data.
func (c *Client) Fsck(ctx context.Context, name string, all bool, report func(*rpc.FileHealth) error) (checked uint64, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Admin().Fsck(ctx, &rpc.FsckRequest{Path: []byte(name), All: all, Caller: CallerOf(ctx)})
	var file *rpc.FileHealth // a file with many extents comes in several messages
	for err == nil {
		var part *rpc.FileHealth
		if part, err = stream.Recv(); err != nil {
			break
		}
		if file != nil && slices.Equal(file.Path, part.Path) {
			file.Extents, file.Verdict = append(file.Extents, part.Extents...), max(file.Verdict, part.Verdict)
			continue
		}
		if file != nil {
			if err := report(file); err != nil {
				return 0, err
			}
		}
		if len(part.Path) == 0 { // the last message has only the count
			return part.Checked, nil
		}
		file = part
	}
	return 0, &fs.PathError{Op: "fsck", Path: name, Err: rpc.AsError(err)}
}
