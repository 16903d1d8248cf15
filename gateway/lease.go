package gateway

import (
	"cmp"
	"context"
	"io"
	"math"
	"os"
	"sync"
	"syscall"
	"time"

	"dfs/client"
	"dfs/rpc"
)

// leaseWait is how long a user waits for another to finish with a file.
// A client waits as long for the namenode's lease.
const leaseWait = 10 * time.Second

// Leases lets one user at a time change an existing file. The namenode's lease cannot
// do that, because all users of a server share one client, and so one session.
// A server has one Leases. Its methods may be called concurrently.
type Leases struct {
	dfs   *client.Client
	locks inodeLocks
}

// NewLeases returns the leases of the server that owns a client.
func NewLeases(dfs *client.Client) *Leases { return &Leases{dfs: dfs} }

// Append adds all of body to the end of a file. If reading body fails, it removes what it had added.
func (l *Leases) Append(ctx context.Context, ref *rpc.Ref, body io.Reader) error {
	return l.withLease(ctx, ref, func(f *client.File) error {
		added := newAppender(ctx, f, math.MaxUint64) // the file has a name, so the namenode checks quotas
		if err := added.copyFrom(body); err != nil {
			added.undo()
			return err
		}
		if err := f.CloseContext(ctx); err != nil {
			return err
		}
		if added.length > 0 && f.Attr().Links == 0 {
			return rpc.Errorf(rpc.Code_STALE, "it was deleted or replaced while it was being written")
		}
		return nil
	})
}

// Truncate makes a file shorter. It refuses to make it longer.
func (l *Leases) Truncate(ctx context.Context, name string, size int64) error {
	return l.withLease(ctx, client.PathRef(name), func(f *client.File) error { return Shorten(ctx, f, size) })
}

// Shorten is Truncate for a file that is open, and that no other user of this server can change.
func Shorten(ctx context.Context, f *client.File, size int64) error {
	old := int64(f.Attr().Size)
	switch {
	case size > old:
		return rpc.Errorf(rpc.Code_INVALID, "it holds %d bytes, and cannot be cut to a larger size of %d", old, size)
	case size == old:
		return nil
	}
	return f.TruncateContext(ctx, size)
}

// withLease opens a regular file for writing, and calls change while no other user of
// this server can change the file. To succeed, change must commit what it has written.
func (l *Leases) withLease(ctx context.Context, ref *rpc.Ref, change func(*client.File) error) error {
	f, err := l.dfs.OpenAt(ctx, ref, client.OpenOptions{Flag: os.O_WRONLY | os.O_APPEND, KeepLease: true})
	if err != nil {
		return err
	}
	defer f.Close()
	attr := f.Attr()
	if attr.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return rpc.Errorf(rpc.Code_INVALID, "it is not a regular file")
	}
	unlock, err := l.locks.lock(ctx, attr.Inode)
	if err != nil {
		return err
	}
	defer unlock()
	err = change(f)
	_ = f.Close() // before the next user gets the lock
	// The user's next request may go to another server, which must find the namenode's lease free.
	return cmp.Or(err, l.dfs.Settle(ctx))
}

// inodeLocks is a mutex for each inode. An inode that is not locked takes no memory.
type inodeLocks struct {
	held sync.Map // from an inode to a channel that unlock closes
}

// lock waits for an inode's lock, for at most leaseWait.
func (l *inodeLocks) lock(ctx context.Context, inode uint64) (unlock func(), err error) {
	mine, timeout := make(chan struct{}), time.After(leaseWait)
	for {
		other, taken := l.held.LoadOrStore(inode, mine)
		if !taken {
			return func() {
				l.held.Delete(inode)
				close(mine)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-timeout:
			return nil, rpc.Errorf(rpc.Code_BUSY, "another request is writing the file")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
