package openfile

import (
	"context"
	"slices"
	"time"

	"dfs/client/internal/session"
	"dfs/internal/retry"
	"dfs/rpc"
)

// lockPoll is the longest pause between a waiter's checks of whether a lock is free.
const lockPoll = 50 * time.Millisecond

func (n *inode) lockRequest(lock *rpc.Lock) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_SetLock{SetLock: &rpc.SetLock{Ref: n.ref(), Lock: lock}}}
}

// SetLock sets or clears a lock. With wait, it waits while another owner's lock conflicts.
func (d *Descriptor) SetLock(ctx context.Context, lock *rpc.Lock, wait bool) error {
	if lock.Kind == rpc.Lock_UNLOCK {
		return d.unlock(ctx, lock)
	}
	backoff := retry.Backoff{Longest: lockPoll}
	for {
		err := d.tryLock(ctx, lock)
		if !wait || rpc.CodeOf(err) != rpc.Code_LOCKED {
			return asError(err)
		}
		// The waiter polls with TestLock, because each SetLock is written to the namenode's log.
		for conflict := lock; conflict != nil; {
			if err := backoff.Wait(ctx, nil); err != nil {
				return asError(err)
			}
			conflict, err = d.TestLock(ctx, lock)
			if err != nil {
				return err
			}
		}
	}
}

func (d *Descriptor) tryLock(ctx context.Context, lock *rpc.Lock) error {
	if err := d.CheckOpen(); err != nil {
		return err
	}
	n := d.inode
	call := n.table.session.Start(ctx, n.lockRequest(lock))
	_, err := session.WaitOrAbandon(ctx, call)
	if rpc.CodeOf(err) == rpc.Code_LOCKED {
		return err
	}
	var grantedTo uint64 // after any other failure, nobody knows whether the lock was set
	if err == nil {
		grantedTo = call.SessionID()
	}
	n.mu.Lock()
	n.locks.noteLock(lock, d, grantedTo, n.table.session.ID())
	n.checked = time.Time{} // the next read must see what the lock's last holder wrote
	closed := d.closed
	n.mu.Unlock()
	if closed {
		d.clearOwnLocks(ctx)
	}
	return err
}

// TestLock returns a lock that conflicts with the given one, or nil.
func (d *Descriptor) TestLock(ctx context.Context, lock *rpc.Lock) (*rpc.Lock, error) {
	if err := d.CheckOpen(); err != nil {
		return nil, err
	}
	test := &rpc.TestLock{Ref: d.Ref(), Lock: lock}
	reply, err := d.inode.table.do(ctx, &rpc.Request{Op: &rpc.Request_TestLock{TestLock: test}})
	return reply.GetLock(), asError(err)
}

// Unlock clears all of an owner's fcntl locks, or its flock lock.
func (d *Descriptor) Unlock(ctx context.Context, owner uint64, flock bool) error {
	return d.unlock(ctx, lockOwner{owner, flock}.unlockAll())
}

func (d *Descriptor) unlock(ctx context.Context, lock *rpc.Lock) error {
	n := d.inode
	n.mu.Lock()
	held := n.locks.noteUnlock(lock, n.table.session.ID())
	n.mu.Unlock()
	if !held {
		return nil
	}
	_ = n.flush(ctx) // a failure is recorded in the descriptors that lose bytes
	// The call is not abandoned if ctx ends, because the lock must not outlive its owner.
	_, err := n.table.session.Start(ctx, n.lockRequest(lock)).Wait(ctx)
	return asError(err)
}

func (d *Descriptor) clearOwnLocks(ctx context.Context) {
	d.inode.mu.Lock()
	owners := d.inode.locks.ownersSetBy(d)
	d.inode.mu.Unlock()
	for _, owner := range owners {
		_ = d.unlock(ctx, owner.unlockAll()) // it fails only if the file or the session is gone, and the lock with it
	}
}

// lockSession returns the session id on which the descriptor's locks depend. See lockTable.sessionOf.
func (d *Descriptor) lockSession() (uint64, error) {
	d.inode.mu.Lock()
	defer d.inode.mu.Unlock()
	return d.lockSessionLocked()
}

// lockSessionLocked is lockSession for a caller that holds inode.mu.
func (d *Descriptor) lockSessionLocked() (uint64, error) {
	return d.inode.locks.sessionOf(d, d.inode.table.session.ID())
}

// lostLockOr returns errLockLost if the descriptor is known to have lost a lock, and otherwise err.
func (d *Descriptor) lostLockOr(err error) error {
	if _, lost := d.lockSession(); lost != nil {
		return lost
	}
	return err
}

// CheckLocks fails if the descriptor has lost a lock. It asks the namenode only if the session may have expired.
func (d *Descriptor) CheckLocks(ctx context.Context) error {
	id, err := d.lockSession()
	if id == 0 || d.inode.table.session.IsRenewed() {
		return err
	}
	n := d.inode
	return asError(d.lostLockOr(n.query(ctx, n.table.do, statRequest(n.ref())))) // no delegation knows of the session
}

// UseLocksOf records that an owner of fcntl locks reads or writes through this descriptor.
func (d *Descriptor) UseLocksOf(owner uint64) {
	d.inode.mu.Lock()
	defer d.inode.mu.Unlock()
	d.inode.locks.addUser(lockOwner{id: owner}, d)
}

// HasLostLock says whether any open descriptor of a file is known to have lost a lock.
func (t *Table) HasLostLock(file *rpc.Attr) bool {
	n := t.find(keyOf(file))
	if n == nil {
		return false
	}
	defer n.unref()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.locks.markLost(t.session.ID())
	return slices.ContainsFunc(n.descriptors, func(d *Descriptor) bool { return d.lostLock })
}
