package client

import (
	"context"
	"math"
	"time"

	"dfs/rpc"
)

// lockPoll is the longest that a waiter goes without asking after its lock.
const lockPoll = 50 * time.Millisecond

// lockOwner is one who may hold locks on a file.
type lockOwner struct {
	id    uint64
	flock bool
}

func (n *inode) lockRequest(lock *rpc.Lock) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_SetLock{SetLock: &rpc.SetLock{Ref: n.ref(), Lock: lock}}}
}

func (o lockOwner) unlockAll() *rpc.Lock {
	return &rpc.Lock{End: math.MaxUint64, Owner: o.id, Flock: o.flock}
}

// SetLock sets or clears a lock. If another owner's is in the way, it fails with
// LOCKED or, if wait is set, waits until ctx ends. What was written under a lock
// is committed before the lock goes, and seen by whoever takes it next.
func (f *File) SetLock(ctx context.Context, lock *rpc.Lock, wait bool) error {
	if lock.Kind == rpc.Lock_UNLOCK {
		return f.unlock(ctx, lock)
	}
	poll := backoff{longest: lockPoll}
	for {
		err := f.tryLock(ctx, lock)
		if !wait || rpc.CodeOf(err) != rpc.Code_LOCKED {
			return asError(err)
		}
		// Asking is a query. Only the try goes in the namenode's log.
		for other := lock; other != nil; {
			if err := poll.wait(ctx, nil); err != nil {
				return asError(err)
			}
			if other, err = f.TestLock(ctx, lock); err != nil {
				return err
			}
		}
	}
}

func (f *File) tryLock(ctx context.Context, lock *rpc.Lock) error {
	if err := f.checkOpen(); err != nil {
		return err
	}
	n := f.inode
	_, err := n.client.Do(ctx, n.lockRequest(lock))
	if rpc.CodeOf(err) == rpc.Code_LOCKED {
		return err
	}
	// After any other failure, the lock may have been set all the same.
	n.mu.Lock()
	if n.locks == nil {
		n.locks = map[lockOwner]*File{}
	}
	n.locks[lockOwner{lock.Owner, lock.Flock}] = f
	n.checked = time.Time{}
	closed := f.closed
	n.mu.Unlock()
	if closed {
		f.dropLocks(ctx)
	}
	return err
}

// TestLock returns a lock that is in the way of the given one, or nil.
func (f *File) TestLock(ctx context.Context, lock *rpc.Lock) (*rpc.Lock, error) {
	if err := f.checkOpen(); err != nil {
		return nil, err
	}
	test := &rpc.TestLock{Ref: f.inode.ref(), Lock: lock}
	reply, err := f.inode.client.Do(ctx, &rpc.Request{Op: &rpc.Request_TestLock{TestLock: test}})
	return reply.GetLock(), asError(err)
}

// Unlock clears all of an owner's fcntl locks, or its flock lock, on the file. It
// costs nothing if there is none.
func (f *File) Unlock(ctx context.Context, owner uint64, flock bool) error {
	return f.unlock(ctx, lockOwner{owner, flock}.unlockAll())
}

func (f *File) unlock(ctx context.Context, lock *rpc.Lock) error {
	n, owner := f.inode, lockOwner{lock.Owner, lock.Flock}
	n.mu.Lock()
	held := n.locks[owner] != nil
	if lock.Flock || (lock.Start == 0 && lock.End >= math.MaxInt64) {
		delete(n.locks, owner)
	}
	n.mu.Unlock()
	if !held {
		return nil
	}
	_ = n.flush(ctx) // the descriptors that lose bytes are told
	// Unlike Do, start goes on if ctx ends: the lock must not outlive its owner.
	_, err := n.client.start(ctx, n.lockRequest(lock)).wait(ctx)
	return asError(err)
}

func (f *File) dropLocks(ctx context.Context) {
	var owners []lockOwner
	f.inode.mu.Lock()
	for owner, through := range f.inode.locks {
		if through == f {
			owners = append(owners, owner)
		}
	}
	f.inode.mu.Unlock()
	for _, owner := range owners {
		_ = f.unlock(ctx, owner.unlockAll()) // it fails only if the file or the session is gone, and the lock with it
	}
}
