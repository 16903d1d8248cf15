package client

import (
	"context"

	"dfs/rpc"
)

// SetLock sets or clears a lock. If another owner's is in the way, it fails with
// LOCKED or, if wait is set, waits until ctx ends. What was written under a lock
// is committed before the lock goes or is downgraded, and seen by whoever takes it next. If the
// client's session expires first, the descriptor's reads and writes fail from then on.
func (f *File) SetLock(ctx context.Context, lock *rpc.Lock, wait bool) error {
	return f.descriptor.SetLock(ctx, lock, wait)
}

// TestLock returns a lock that is in the way of the given one, or nil.
func (f *File) TestLock(ctx context.Context, lock *rpc.Lock) (*rpc.Lock, error) {
	return f.descriptor.TestLock(ctx, lock)
}

// Unlock clears all of an owner's fcntl locks, or its flock lock, on the file. It
// costs nothing if there is none.
func (f *File) Unlock(ctx context.Context, owner uint64, flock bool) error {
	return f.descriptor.Unlock(ctx, owner, flock)
}

// CheckLocks fails with SESSION_EXPIRED if the descriptor has lost a lock, as its
// reads and writes do. It asks the namenode only if the session may have expired.
func (f *File) CheckLocks(ctx context.Context) error { return f.descriptor.CheckLocks(ctx) }

// UseLocksOf says that an owner of fcntl locks reads or writes through this descriptor.
// Such locks belong to a process, so it loses them through all its descriptors of the file.
func (f *File) UseLocksOf(owner uint64) { f.descriptor.UseLocksOf(owner) }

// HasLostLock says whether any open descriptor of a file is known to have lost a lock.
func (c *Client) HasLostLock(file *rpc.Attr) bool { return c.files.HasLostLock(file) }

// MayHideStores is for a mount. It says whether the kernel must write back mapped pages before a request for a lock.
func (f *File) MayHideStores(lock *rpc.Lock) bool { return f.descriptor.MayHideStores(lock) }

// IsSharedMemory is for a mount. It says that programs share memory through the file's
// mapped pages, and that no other client can lock it meanwhile.
func (f *File) IsSharedMemory() bool { return f.descriptor.IsSharedMemory() }
