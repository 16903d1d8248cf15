package openfile

import (
	"context"
	"os"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/session"
	"dfs/internal/filelock"
	"dfs/rpc"
)

// A client may take one lock that covers a whole file for its session, and then grants
// the file's fcntl locks itself. It does so for two reasons, which are the lock's scopes.
//
// CACHED is for speed where overwriting is on, because a database sets several locks for
// each transaction. The client hands its locks back to the namenode when another wants one.
//
// SHARED_MEMORY is for safety. LMDB and SQLite's WAL mode keep a shared lock on a mapped file, and
// store to it where they have no exclusive lock. That is right only among processes that have
// the same pages. So a client that sees it keeps all others out, until its own locks are gone.

const (
	// lockCacheTime is how long a CACHED lock outlasts the locks of programs. A client that dies with it keeps others out.
	lockCacheTime = 200 * time.Millisecond
	// lockCachePause is how long a client does not cache a file's locks after it has met another there.
	lockCachePause = 2 * time.Second
)

var errSharedMemory = rpc.Errorf(rpc.Code_BUSY, "programs share memory through this mapped file, as LMDB and SQLite in WAL mode do, "+
	"and another mount is using it: run them on one mount at a time")

// lockCache is a client's session-wide lock on one file. inode.mu guards it.
type lockCache struct {
	scope     rpc.Lock_Scope  // OWNER if there is no such lock
	sessionID uint64          // that has it
	ctx       context.Context // names that session, and the user who took the lock
	unwanted  bool            // a CACHED lock is due to be handed back
	notBefore time.Time       // when a CACHED lock may next be taken
	idle      *time.Timer

	// calling is not nil while an fcntl lock is being asked for, and is then closed. The scope changes only between such calls.
	calling chan struct{}

	// These last until no fcntl lock is left.
	storedUnlocked bool // a mapping has changed bytes that no exclusive lock covered
	contested      bool // the file is shared memory here, but another client has locks on it
}

// lockScope returns the scope of the session-wide lock, or OWNER if the namenode grants the locks. The caller holds mu.
func (n *inode) lockScope() rpc.Lock_Scope {
	if n.locks.cache.sessionID != n.table.session.ID() {
		return rpc.Lock_OWNER
	}
	return n.locks.cache.scope
}

// grantsItself says whether this client decides on a lock. The caller holds mu.
func (n *inode) grantsItself(lock *rpc.Lock) bool {
	return !lock.Flock && n.lockScope() != rpc.Lock_OWNER
}

// beginLockCall waits for other requests for the file's fcntl locks. Call endLockCall if it succeeds.
func (n *inode) beginLockCall(ctx context.Context) error {
	for {
		n.mu.Lock()
		other := n.locks.cache.calling
		if other == nil {
			n.locks.cache.calling = make(chan struct{})
		}
		n.mu.Unlock()
		if other == nil {
			return nil
		}
		select {
		case <-other:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (n *inode) endLockCall() {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.locks.cache.calling)
	n.locks.cache.calling = nil
	n.settleLockCache()
}

// widenFor takes a session-wide lock, if a request for an fcntl lock calls for one. The caller has begun a lock call.
func (n *inode) widenFor(ctx context.Context, lock *rpc.Lock) error {
	if err := n.confirmLockCache(ctx); err != nil {
		return err
	}
	n.mu.Lock()
	c := &n.locks.cache
	sharesMemory, contested := c.storedUnlocked && lock.Kind == rpc.Lock_SHARED, c.contested
	caches := n.overwrite && n.lockScope() == rpc.Lock_OWNER && time.Now().After(c.notBefore)
	n.mu.Unlock()
	switch {
	case contested:
		return errSharedMemory
	case sharesMemory:
		return n.claimSharedMemory(ctx)
	case caches:
		if err := n.widen(ctx, rpc.Lock_CACHED); rpc.CodeOf(err) != rpc.Code_LOCKED {
			return err
		}
	}
	return nil
}

// confirmLockCache finds out whether the session-wide lock has been lost, if it may have been.
func (n *inode) confirmLockCache(ctx context.Context) error {
	n.mu.Lock()
	scope := n.lockScope()
	n.mu.Unlock()
	if scope == rpc.Lock_OWNER || n.table.session.IsRenewed() {
		return nil
	}
	return n.query(ctx, n.table.do, statRequest(n.ref()))
}

// widen takes a session-wide lock. The caller has begun a lock call.
func (n *inode) widen(ctx context.Context, scope rpc.Lock_Scope) error {
	t := n.table
	call := t.session.Start(ctx, n.lockRequest(&rpc.Lock{Kind: rpc.Lock_EXCLUSIVE, Scope: scope, Pid: uint32(os.Getpid())}))
	_, err := session.WaitOrAbandon(ctx, call)
	n.mu.Lock()
	defer n.mu.Unlock()
	c := &n.locks.cache
	if err != nil && ctx.Err() == nil {
		c.notBefore = time.Now().Add(lockCachePause)
		return err
	}
	id := t.session.ID()
	if err == nil {
		id = call.SessionID()
	}
	c.scope, c.sessionID, c.unwanted = scope, id, false
	c.ctx = session.RequireID(session.WithCaller(t.workers.ctx, proto.CloneOf(session.CallerOf(ctx))), id)
	if err != nil { // nobody knows whether it was granted, and this is right either way
		n.handLocksBack()
	}
	return err
}

// claimSharedMemory keeps other clients from locking the file. The caller has begun a lock call.
func (n *inode) claimSharedMemory(ctx context.Context) error {
	n.mu.Lock()
	scope := n.lockScope()
	n.mu.Unlock()
	if scope == rpc.Lock_SHARED_MEMORY {
		return nil
	}
	err := n.widen(ctx, rpc.Lock_SHARED_MEMORY)
	if rpc.CodeOf(err) != rpc.Code_LOCKED {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.locks.cache.contested = true
	return errSharedMemory
}

// noteMappedStore looks for the sign that a file is shared memory. If that turns out to
// be contested, the store still takes effect, and it is the program's next lock that fails.
func (n *inode) noteMappedStore(ctx context.Context, stored byteRange) {
	n.mu.Lock()
	held := n.locks.fcntlLocks(n.table.session.ID())
	stored.end = min(stored.end, n.size())
	c := &n.locks.cache
	c.storedUnlocked = c.storedUnlocked || len(held) > 0 && n.table.hasLevel(2) && !coversExclusively(held, stored)
	claims := c.storedUnlocked && !c.contested && n.lockScope() != rpc.Lock_SHARED_MEMORY &&
		slices.ContainsFunc(held, func(l filelock.Lock) bool { return !l.Exclusive })
	n.mu.Unlock()
	if claims && n.beginLockCall(ctx) == nil {
		defer n.endLockCall()
		_ = n.claimSharedMemory(ctx) // widenFor reports it, or tries again
	}
}

func coversExclusively(held filelock.List, stored byteRange) bool {
	for stored.start < stored.end {
		i := slices.IndexFunc(held, func(l filelock.Lock) bool { return l.Exclusive && l.Start <= stored.start && stored.start <= l.End })
		if i < 0 {
			return false
		}
		stored.start = min(held[i].End, rpc.MaxFileSize) + 1
	}
	return true
}

func (n *inode) noteLocksWanted() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.locks.cache.unwanted, n.locks.cache.notBefore = true, time.Now().Add(lockCachePause)
	n.settleLockCache()
}

// settleLockCache ends the session-wide lock if it has served, or has that done later. The caller holds mu.
func (n *inode) settleLockCache() {
	c := &n.locks.cache
	if c.calling != nil || !c.storedUnlocked && c.scope == rpc.Lock_OWNER {
		return
	}
	unlocked, scope := len(n.locks.fcntlLocks(n.table.session.ID())) == 0, n.lockScope()
	if unlocked {
		c.storedUnlocked, c.contested = false, false
	}
	switch {
	case scope == rpc.Lock_OWNER:
	case scope == rpc.Lock_CACHED && c.unwanted, unlocked && (scope == rpc.Lock_SHARED_MEMORY || len(n.descriptors) == 0):
		n.handLocksBack()
	case unlocked && c.idle == nil:
		c.idle = time.AfterFunc(lockCacheTime, n.endIdleLockCache)
	case unlocked:
		c.idle.Reset(lockCacheTime)
	}
}

func (n *inode) endIdleLockCache() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.locks.fcntlLocks(n.table.session.ID())) == 0 {
		n.locks.cache.unwanted = true
		n.settleLockCache()
	}
}

// handLocksBack sets the programs' locks at the namenode, and then clears the session-wide one. It
// does not wait, as the session keeps later requests in order. The caller holds mu.
func (n *inode) handLocksBack() {
	c := &n.locks.cache
	for _, l := range n.locks.fcntlLocks(c.sessionID) {
		lock := l.Export()
		lock.Owner = l.ID
		n.table.session.Post(c.ctx, n.lockRequest(lock))
	}
	n.table.session.Post(c.ctx, n.lockRequest(&rpc.Lock{Scope: c.scope}))
	c.scope = rpc.Lock_OWNER
}
