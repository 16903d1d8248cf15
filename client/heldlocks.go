package client

import (
	"context"
	"math"
	"slices"

	"dfs/rpc"
)

// A lock lasts no longer than the session that was granted it. A descriptor that
// holds one when that session ends has lost it, and fails every read and write until
// it is closed. A client hears of the end late, so three things close the gap:
//
//   - A descriptor with a lock asks the namenode first, if the session may have expired.
//   - A read checks again when it has its bytes, and a write when it has the lease.
//   - Commits and cuts are sent under that one session, and under no later one.

var errLockLost = rpc.Errorf(rpc.Code_SESSION_EXPIRED,
	"the client was out of touch for too long and lost this descriptor's lock, which another may have taken: open the file and lock it again")

// lockOwner is one who may hold locks on a file.
type lockOwner struct {
	id    uint64
	flock bool
}

func ownerOf(lock *rpc.Lock) lockOwner { return lockOwner{lock.Owner, lock.Flock} }

// heldLocks is what one owner has locked of a file. The inode's lock guards it.
type heldLocks struct {
	through *File        // the last to ask for one; its close ends them
	session uint64       // that was granted the ranges
	ranges  []lockedSpan // in no order
	users   []*File      // the descriptors that rely on the ranges
	// coversWriters says that it is an exclusive flock lock. See flockSession.
	coversWriters bool
}

// lockedSpan includes its end.
type lockedSpan struct{ start, end uint64 }

var wholeFile = lockedSpan{0, math.MaxInt64}

func spanOf(lock *rpc.Lock) lockedSpan {
	if lock.Flock {
		return wholeFile
	}
	return lockedSpan{lock.Start, min(lock.End, math.MaxInt64)}
}

// grant notes a lock that a session was given.
func (h *heldLocks) grant(lock *rpc.Lock, session uint64, to *File) {
	if h.session != session {
		h.session, h.ranges, h.users = session, nil, nil
	}
	span := spanOf(lock)
	h.ranges = append(without(h.ranges, span), span)
	h.coversWriters = lock.Flock && lock.Kind == rpc.Lock_EXCLUSIVE
	h.addUser(to)
}

// clear notes an unlock.
func (h *heldLocks) clear(span lockedSpan) {
	if h.ranges = without(h.ranges, span); len(h.ranges) == 0 {
		h.users = nil
	}
}

func (h *heldLocks) addUser(f *File) {
	if len(h.ranges) > 0 && !slices.Contains(h.users, f) {
		h.users = append(slices.DeleteFunc(h.users, func(user *File) bool { return user.closed }), f)
	}
}

func without(spans []lockedSpan, cut lockedSpan) (rest []lockedSpan) {
	for _, span := range spans {
		if span.start < cut.start {
			rest = append(rest, lockedSpan{span.start, min(span.end, cut.start-1)})
		}
		if span.end > cut.end {
			rest = append(rest, lockedSpan{max(span.start, cut.end+1), span.end})
		}
	}
	return rest
}

// noteLostLocks marks the descriptors whose locks have ended with their session. It
// must come before any change to the inode's locks, and needs mu.
func (n *inode) noteLostLocks() {
	for _, held := range n.locks {
		if len(held.users) > 0 && held.session != n.client.session.current() {
			for _, f := range held.users {
				f.lostLock = true
			}
		}
	}
}

// lockSession returns the session on which the descriptor's locks rest, or 0 if it
// has none. It fails if the descriptor has lost one. It needs the inode's lock.
func (f *File) lockSession() (uint64, error) {
	if f.inode.noteLostLocks(); f.lostLock {
		return 0, errLockLost
	}
	for _, held := range f.inode.locks {
		if slices.Contains(held.users, f) {
			return held.session, nil
		}
	}
	if f.options.writes() {
		return f.inode.flockSession()
	}
	return 0, nil
}

// flockSession is lockSession for a writer that has no lock of its own. In `flock file
// command`, the command opens the file itself. So an exclusive flock lock covers all
// such writers of this client, and fails them from its loss until its descriptor is
// closed. It needs mu.
func (n *inode) flockSession() (session uint64, err error) {
	for _, held := range n.locks {
		if !held.coversWriters {
			continue
		}
		if session = held.session; session != n.client.session.current() {
			return 0, errLockLost
		}
	}
	return session, nil
}

// knownLockSession is lockSession for whoever does not hold the inode's lock.
func (f *File) knownLockSession() (uint64, error) {
	f.inode.mu.Lock()
	defer f.inode.mu.Unlock()
	return f.lockSession()
}

// unlessLockLost returns err, or that the descriptor is known to have lost a lock.
func (f *File) unlessLockLost(err error) error {
	if _, lost := f.knownLockSession(); lost != nil {
		return lost
	}
	return err
}

// CheckLocks fails with SESSION_EXPIRED if the descriptor has lost a lock, as its
// reads and writes do. It asks the namenode only if the session may have expired.
func (f *File) CheckLocks(ctx context.Context) error {
	session, err := f.knownLockSession()
	if session == 0 || f.inode.client.session.isRenewed() {
		return err
	}
	return asError(f.unlessLockLost(f.inode.refresh(ctx)))
}

// UseLocksOf says that an owner of fcntl locks reads or writes through this descriptor.
// Such locks belong to a process, so it loses them through all its descriptors of the file.
func (f *File) UseLocksOf(owner uint64) {
	f.inode.mu.Lock()
	defer f.inode.mu.Unlock()
	if held := f.inode.locks[lockOwner{id: owner}]; held != nil {
		held.addUser(f)
	}
}

// HasLostLock says whether any open descriptor of a file is known to have lost a lock.
func (c *Client) HasLostLock(file *rpc.Attr) bool {
	n := c.files.find(keyOf(file))
	if n == nil {
		return false
	}
	defer n.drop()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.noteLostLocks()
	return slices.ContainsFunc(n.files, func(f *File) bool { return f.lostLock })
}
