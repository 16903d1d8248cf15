package client

import (
	"context"
	"time"

	"dfs/client/internal/memory"
)

// Programs ignore errors from close, so a write must not return while its bytes
// may yet find the datanodes full. The namenode books room for a file's uncommitted
// bytes, and renews it with every block and commit. A write that fits returns at
// once. One that does not, which happens when the cluster is nearly full, waits for
// its commit.

// addSecurely is add, and returns only when the bytes are committed or have room.
func (w *writer) addSecurely(ctx context.Context, f *File, p []byte, offset uint64, now time.Time) (int, error) {
	// Earlier writes have succeeded. They must not share a commit that may fail.
	if err := w.makeRoom(ctx, len(p)); err != nil {
		return 0, err
	}
	written, err := w.add(ctx, f, p, offset, now)
	if err != nil {
		return written, err
	}
	return written, w.makeRoom(ctx, 0)
}

// makeRoom commits the queue, unless the file's room holds it with some more bytes.
func (w *writer) makeRoom(ctx context.Context, more int) error {
	n := w.inode
	n.mu.Lock()
	defer n.mu.Unlock()
	most := min(n.queue.Bytes()+more, 3*w.stride*memory.MaxBuffer) // at which add waits
	if n.queue.Len() == 0 || uint64(most) <= w.lease.room {
		return w.err
	}
	return w.commitUpTo(ctx, n.queue.Last())
}
