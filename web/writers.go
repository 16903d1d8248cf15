package web

import (
	"context"
	"sync"
	"time"

	"dfs/rpc"
)

// writerWait is how long a request waits for another to finish with a file, as a client waits for a lease.
const writerWait = 10 * time.Second

// writers is the files that requests are changing.
type writers struct {
	busy sync.Map // from an inode to a channel that is closed when it is free
}

// enter waits for a file's turn. Call done to end it.
func (w *writers) enter(ctx context.Context, inode uint64) (done func(), err error) {
	mine, limit := make(chan struct{}), time.After(writerWait)
	for {
		other, taken := w.busy.LoadOrStore(inode, mine)
		if !taken {
			return func() {
				w.busy.Delete(inode)
				close(mine)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-limit:
			return nil, rpc.Errorf(rpc.Code_BUSY, "another request is writing the file")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
