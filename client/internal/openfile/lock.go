package openfile

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"dfs/client/internal/session"
	"dfs/internal/filelock"
	"dfs/internal/retry"
	"dfs/rpc"
)

const (
	// lockPoll is the longest pause between a waiter's checks of whether a lock is free.
	lockPoll = 50 * time.Millisecond
	// handBackWait is how long another client has to hand back cached locks, before they count as taken.
	handBackWait = 2 * time.Second
	// sharedMemoryWait is how long a lock waits for another client to stop using a file as shared memory.
	sharedMemoryWait = 2 * time.Second
)

func (n *inode) lockRequest(lock *rpc.Lock) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_SetLock{SetLock: &rpc.SetLock{Ref: n.ref(), Lock: lock}}}
}

// SetLock sets or clears a lock. With wait, it waits while another owner's lock conflicts.
func (d *Descriptor) SetLock(ctx context.Context, lock *rpc.Lock, wait bool) error {
	if lock.Scope != rpc.Lock_OWNER || lock.Kind < rpc.Lock_UNLOCK || lock.Kind > rpc.Lock_EXCLUSIVE || !lock.Flock && lock.Start > lock.End {
		return rpc.Errorf(rpc.Code_INVALID, "there is no lock of kind %d and scope %d from %d to %d", lock.Kind, lock.Scope, lock.Start, lock.End)
	}
	if lock.Kind == rpc.Lock_UNLOCK {
		return d.unlock(ctx, lock)
	}
	backoff := retry.Backoff{Longest: lockPoll}
	for {
		err := d.tryLock(ctx, lock)
		if rpc.CodeOf(err) != rpc.Code_LOCKED {
			return asError(err)
		}
		if err := d.awaitFree(ctx, lock, wait, &backoff); err != nil {
			return asError(err)
		}
	}
}

// awaitFree returns when nothing is in the way of a lock. Without wait, it waits only for cached
// locks to be handed back. It polls with TestLock, because each SetLock is written to the namenode's log.
func (d *Descriptor) awaitFree(ctx context.Context, lock *rpc.Lock, wait bool, backoff *retry.Backoff) error {
	for since := time.Now(); ; {
		conflict, err := d.TestLock(ctx, lock)
		switch {
		case conflict == nil:
			return err
		case !wait:
			return filelock.Taken(d.inode.key.inode, conflict)
		case conflict.Scope != rpc.Lock_SHARED_MEMORY:
			since = time.Now()
		case time.Since(since) >= sharedMemoryWait:
			return errSharedMemory
		}
		if err := backoff.Wait(ctx, nil); err != nil {
			return err
		}
	}
}

func (d *Descriptor) tryLock(ctx context.Context, lock *rpc.Lock) error {
	if err := d.CheckOpen(); err != nil {
		return err
	}
	n := d.inode
	// A program that has lost a lock must not go on to its next step. SQLite's would be to leave a journal of old pages.
	if err := cmp.Or(d.checkOwnLocks(ctx), d.endWritesUnder(ctx, lock)); err != nil {
		return err
	}
	if !lock.Flock {
		if err := n.beginLockCall(ctx); err != nil {
			return err
		}
		defer n.endLockCall()
		if err := n.widenFor(ctx, lock); err != nil {
			return err
		}
	}
	overwrite, grantedTo, err := n.requestLock(ctx, lock)
	if rpc.CodeOf(err) == rpc.Code_LOCKED {
		return err
	}
	n.mu.Lock()
	n.overwrite = n.overwrite || overwrite
	n.locks.noteLock(lock, d, grantedTo, n.table.session.ID())
	if n.lease == nil {
		n.checked = time.Time{} // the next read must see what the lock's last holder wrote
	}
	closed := d.closed
	n.mu.Unlock()
	if closed {
		d.clearOwnLocks(ctx)
	}
	return err
}

// requestLock asks whoever grants a lock. After a failure grantedTo is 0, as nobody knows whether the lock was set.
func (n *inode) requestLock(ctx context.Context, lock *rpc.Lock) (overwrite bool, grantedTo uint64, err error) {
	n.mu.Lock()
	if n.grantsItself(lock) {
		defer n.mu.Unlock()
		id := n.locks.cache.sessionID
		if other := n.locks.conflict(lock, id); other != nil {
			return false, 0, filelock.Taken(n.key.inode, other)
		}
		if len(n.locks.fcntlLocks(id).With(filelock.From(id, lock))) > filelock.Max {
			return false, 0, filelock.TooMany(n.key.inode)
		}
		return false, id, nil
	}
	n.mu.Unlock()
	call := n.table.session.Start(ctx, n.lockRequest(lock))
	reply, err := session.WaitOrAbandon(ctx, call)
	if err != nil {
		return false, 0, err
	}
	return reply.Overwrite, call.SessionID(), nil
}

// TestLock returns a lock that conflicts with the given one, or nil.
func (d *Descriptor) TestLock(ctx context.Context, lock *rpc.Lock) (*rpc.Lock, error) {
	n := d.inode
	if err := d.CheckOpen(); err != nil {
		return nil, err
	}
	if err := n.confirmLockCache(ctx); err != nil {
		return nil, asError(err)
	}
	backoff := retry.Backoff{First: time.Millisecond, Longest: lockPoll / 10, Limit: handBackWait}
	for {
		n.mu.Lock()
		local, conflict := n.grantsItself(lock), n.locks.conflict(lock, n.locks.cache.sessionID)
		n.mu.Unlock()
		if local {
			return conflict, nil
		}
		reply, err := n.table.do(ctx, &rpc.Request{Op: &rpc.Request_TestLock{TestLock: &rpc.TestLock{Ref: d.Ref(), Lock: lock}}})
		if reply.GetLock().GetScope() == rpc.Lock_SHARED_MEMORY {
			n.table.warnOfSharedMemory.Do(func() { n.table.logger.Warn("a lock is refused", "inode", n.key.inode, "cause", errSharedMemory) })
		}
		// The namenode asks for cached locks back when it shows one.
		if reply.GetLock().GetScope() != rpc.Lock_CACHED || backoff.Wait(ctx, errStillCached) != nil {
			return reply.GetLock(), asError(cmp.Or(err, ctx.Err()))
		}
	}
}

var errStillCached = errors.New("another client has not handed its locks back")

// Unlock clears all of an owner's fcntl locks, or its flock lock.
func (d *Descriptor) Unlock(ctx context.Context, owner uint64, flock bool) error {
	return d.unlock(ctx, lockOwner{owner, flock}.unlockAll())
}

func (d *Descriptor) unlock(ctx context.Context, lock *rpc.Lock) error {
	n := d.inode
	_ = d.endWritesUnder(ctx, lock) // the lock must not outlive its owner, even if ctx has ended
	n.mu.Lock()
	held := n.locks.noteUnlock(lock, n.table.session.ID())
	n.settleLockCache()
	local := n.grantsItself(lock)
	n.mu.Unlock()
	if !held || local {
		return nil
	}
	_, err := n.table.session.Start(ctx, n.lockRequest(lock)).Wait(ctx) // it is not abandoned, for the same reason
	return asError(err)
}

// endWritesUnder commits, and passes the lease on, before a request releases or downgrades a lock. It
// fails only if ctx ends. A failure of the commit is recorded in the descriptors that lose bytes.
func (d *Descriptor) endWritesUnder(ctx context.Context, lock *rpc.Lock) error {
	n := d.inode
	n.mu.Lock()
	weakens := n.locks.weakens(lock)
	releases := lock.Kind == rpc.Lock_UNLOCK && n.locks.owners[ownerOf(lock)] != nil
	// Where overwriting is on, the next writer asks for the lease, so it can stay until then.
	passes := n.lease != nil && !n.overwrite && (weakens || releases && d.keepsLease)
	n.mu.Unlock()
	if weakens || releases {
		_ = n.flush(ctx)
	}
	if passes && n.lockChanges(ctx) == nil {
		defer n.unlockChanges()
		_ = n.passLease(ctx)
	}
	return ctx.Err()
}

// MayHideStores says whether a request would give up an exclusive lock, or the last lock on shared memory,
// while shared mappings may hold stores that the lock's next holder, on another client, must see.
func (d *Descriptor) MayHideStores(lock *rpc.Lock) bool {
	n := d.inode
	n.mu.Lock()
	defer n.mu.Unlock()
	admitsOthers := n.locks.weakens(lock)
	if id := n.locks.cache.sessionID; !lock.Flock && n.lockScope() == rpc.Lock_SHARED_MEMORY {
		admitsOthers = lock.Kind == rpc.Lock_UNLOCK && len(n.locks.fcntlLocks(id).Without(filelock.From(id, lock))) == 0
	}
	return admitsOthers && slices.ContainsFunc(n.descriptors, (*Descriptor).mayMap)
}

// IsSharedMemory says whether this client keeps all others from locking the file. See lockcache.go.
func (d *Descriptor) IsSharedMemory() bool {
	d.inode.mu.Lock()
	defer d.inode.mu.Unlock()
	return d.inode.lockScope() == rpc.Lock_SHARED_MEMORY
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

// checkOwnLocks is CheckLocks, without regard to a lock of another descriptor that covers this one.
func (d *Descriptor) checkOwnLocks(ctx context.Context) error {
	err := d.CheckLocks(ctx)
	d.inode.mu.Lock()
	defer d.inode.mu.Unlock()
	if errors.Is(err, errLockLost) && !d.lostLock {
		return nil
	}
	return err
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
