package client

import (
	"context"
	"math"
	"time"

	"dfs/rpc"
)

// lockPoll is the longest that a waiter goes without asking after its lock.
const lockPoll = 50 * time.Millisecond

func (n *inode) lockRequest(lock *rpc.Lock) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_SetLock{SetLock: &rpc.SetLock{Ref: n.ref(), Lock: lock}}}
}

func (o lockOwner) unlockAll() *rpc.Lock {
	return &rpc.Lock{End: math.MaxUint64, Owner: o.id, Flock: o.flock}
}

// SetLock sets or clears a lock. If another owner's is in the way, it fails with
// LOCKED or, if wait is set, waits until ctx ends. What was written under a lock
// is committed before the lock goes, and seen by whoever takes it next. If the
// client's session expires first, the descriptor's reads and writes fail from then on.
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
	call := n.client.start(ctx, n.lockRequest(lock))
	_, err := call.waitOrAbandon(ctx)
	if rpc.CodeOf(err) == rpc.Code_LOCKED {
		return err
	}
	// After any other failure, the lock may have been set all the same.
	n.mu.Lock()
	n.noteLostLocks()
	held := n.locksOf(ownerOf(lock))
	held.through = f
	if err == nil {
		held.grant(lock, call.session, f)
	}
	n.checked = time.Time{}
	closed := f.closed
	n.mu.Unlock()
	if closed {
		f.dropLocks(ctx)
	}
	return err
}

// locksOf returns an owner's entry, which it makes if there is none. It needs mu.
func (n *inode) locksOf(owner lockOwner) *heldLocks {
	if n.locks == nil {
		n.locks = map[lockOwner]*heldLocks{}
	}
	if n.locks[owner] == nil {
		n.locks[owner] = new(heldLocks)
	}
	return n.locks[owner]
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
	n, owner := f.inode, ownerOf(lock)
	n.mu.Lock()
	n.noteLostLocks()
	held := n.locks[owner]
	if span := spanOf(lock); span == wholeFile {
		delete(n.locks, owner)
	} else if held != nil {
		held.clear(span)
	}
	n.mu.Unlock()
	if held == nil {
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
	for owner, held := range f.inode.locks {
		if held.through == f {
			owners = append(owners, owner)
		}
	}
	f.inode.mu.Unlock()
	for _, owner := range owners {
		_ = f.unlock(ctx, owner.unlockAll()) // it fails only if the file or the session is gone, and the lock with it
	}
}
