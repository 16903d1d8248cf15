package client

import (
	"context"
	"io"

	"dfs/client/internal/salvage"
)

// Gap is a range of a file that could not be read: Length bytes from Offset on.
type Gap = salvage.Gap

// Salvage writes whatever can be read of a damaged file to the same offsets of
// `to`, and returns the file's size and the gaps. It writes nothing for a hole or a gap.
//
// Unlike a reader, it does not wait for datanodes that are down, and it pieces
// together the good chunks of replicas that are each corrupt. All that it writes
// has passed its checksum.
func (c *Client) Salvage(ctx context.Context, name string, to io.WriterAt) (size uint64, gaps []Gap, err error) {
	return salvage.File(ctx, c.ByRef(), c.pool, name, to)
}
