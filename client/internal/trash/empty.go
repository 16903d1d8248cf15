package trash

import (
	"context"
	"path"

	"dfs/client/internal/byref"
	"dfs/rpc"
)

// Empty destroys what was listed of a deletion, as far as the caller may. It needs feature
// level 2. It also returns how many files it left because they are other users'.
func Empty(ctx context.Context, calls byref.Calls, d Deletion) (destroyed *rpc.Amount, spared uint64, err error) {
	return calls.ForPath("empty", d.Dir).EmptyTrash(ctx, d.id, d.under)
}

// Listed returns the path, in the trash, of what was listed of a deletion.
func Listed(d Deletion) string { return path.Join(d.Dir, d.under) }
