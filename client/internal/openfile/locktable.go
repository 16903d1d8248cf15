package openfile

import (
	"math"
	"slices"

	"dfs/internal/filelock"
	"dfs/rpc"
)

// A lock lasts no longer than the session that was granted it. A descriptor that holds
// one when that session ends has lost it, and fails every read and write until it is
// closed. A client hears of the end late, so three checks cover the time between:
//
//   - A descriptor with a lock first asks the namenode, if the session may have expired.
//   - A read checks again when it has its bytes, and a write when it has the lease.
//   - Commits and truncations are sent under the lock's session, and under no later one.

var errLockLost = rpc.Errorf(rpc.Code_SESSION_EXPIRED,
	"the client was out of touch for too long and lost this descriptor's lock, which another may have taken: open the file and lock it again")

// lockTable is this client's record of the locks that it has on one file. The namenode
// decides who gets a lock, except as lockcache.go says. inode.mu guards the table, and the zero value is empty.
//
// Methods that take the current session id first mark the descriptors that have lost a lock.
type lockTable struct {
	owners map[lockOwner]*heldLocks
	cache  lockCache
}

// lockOwner is the owner of a set of fcntl locks, or of a flock lock.
type lockOwner struct {
	id    uint64
	flock bool
}

func ownerOf(lock *rpc.Lock) lockOwner { return lockOwner{lock.Owner, lock.Flock} }

// unlockAll returns the request that clears all of the owner's locks.
func (o lockOwner) unlockAll() *rpc.Lock {
	return &rpc.Lock{End: math.MaxUint64, Owner: o.id, Flock: o.flock}
}

// heldLocks is what one owner has locked.
type heldLocks struct {
	setBy     *Descriptor // the last to ask for a lock; closing it clears them all
	sessionID uint64      // that was granted the ranges
	ranges    filelock.List
	users     []*Descriptor // that rely on the ranges
}

// isWholeFile says whether a request covers every byte that a lock can.
func isWholeFile(lock *rpc.Lock) bool {
	return lock.Flock || lock.Start == 0 && lock.End >= math.MaxInt64
}

func (h *heldLocks) isExclusiveFlock() bool {
	return len(h.ranges) > 0 && h.ranges[0].Flock && h.ranges[0].Exclusive
}

// fcntlLocks returns those that were granted to a session.
func (t *lockTable) fcntlLocks(sessionID uint64) (all filelock.List) {
	for owner, held := range t.owners {
		if !owner.flock && held.sessionID == sessionID {
			all = append(all, held.ranges...)
		}
	}
	return all
}

// conflict returns one of a session's own fcntl locks that is in the way of another, or nil.
func (t *lockTable) conflict(lock *rpc.Lock, sessionID uint64) *rpc.Lock {
	want := filelock.From(sessionID, lock)
	for _, l := range t.fcntlLocks(sessionID) {
		if lock.Kind != rpc.Lock_UNLOCK && l.Blocks(want) {
			return l.Export()
		}
	}
	return nil
}

// weakens says whether a request would release or downgrade a part of an exclusive lock.
func (t *lockTable) weakens(lock *rpc.Lock) bool {
	held, asked := t.owners[ownerOf(lock)], filelock.From(0, lock)
	return held != nil && !asked.Exclusive && slices.ContainsFunc(held.ranges, func(l filelock.Lock) bool { return l.Exclusive && l.Overlaps(asked) })
}

func (h *heldLocks) addUser(d *Descriptor) {
	if len(h.ranges) > 0 && !slices.Contains(h.users, d) {
		h.users = append(slices.DeleteFunc(h.users, func(user *Descriptor) bool { return user.closed }), d)
	}
}

// markLost marks the descriptors whose locks ended with an earlier session.
func (t *lockTable) markLost(current uint64) {
	for _, held := range t.owners {
		if held.sessionID != current {
			for _, d := range held.users {
				d.lostLock = true
			}
		}
	}
}

// noteLock records a request for a lock. grantedTo is the session id that got it, or 0 if
// the outcome is unknown. In both cases the descriptor's close will send an unlock.
func (t *lockTable) noteLock(lock *rpc.Lock, d *Descriptor, grantedTo, current uint64) {
	t.markLost(current)
	if t.owners == nil {
		t.owners = map[lockOwner]*heldLocks{}
	}
	held := t.owners[ownerOf(lock)]
	if held == nil {
		held = new(heldLocks)
		t.owners[ownerOf(lock)] = held
	}
	held.setBy = d
	if grantedTo == 0 {
		return
	}
	if held.sessionID != grantedTo {
		held.sessionID, held.ranges, held.users = grantedTo, nil, nil
	}
	held.ranges = held.ranges.With(filelock.From(grantedTo, lock))
	held.addUser(d)
}

// noteUnlock records an unlock, and says whether its owner may have had a lock.
func (t *lockTable) noteUnlock(lock *rpc.Lock, current uint64) bool {
	t.markLost(current)
	held := t.owners[ownerOf(lock)]
	if held == nil {
		return false
	}
	if isWholeFile(lock) {
		delete(t.owners, ownerOf(lock))
		return true
	}
	held.ranges = held.ranges.Without(filelock.From(held.sessionID, lock))
	if len(held.ranges) == 0 {
		held.users = nil
	}
	return true
}

// addUser records that a descriptor relies on an owner's locks, if there are any.
func (t *lockTable) addUser(owner lockOwner, d *Descriptor) {
	if held := t.owners[owner]; held != nil {
		held.addUser(d)
	}
}

// ownersSetBy returns the owners whose locks end when a descriptor is closed.
func (t *lockTable) ownersSetBy(d *Descriptor) (owners []lockOwner) {
	for owner, held := range t.owners {
		if held.setBy == d {
			owners = append(owners, owner)
		}
	}
	return owners
}

// sessionOf returns the session id on which a descriptor's locks depend, or 0 if it has
// none. It fails if the descriptor has lost a lock.
//
// In `flock file command`, the command opens the file itself. So an exclusive flock lock also
// covers this client's writers that have no lock. Once it is lost, they fail until it is cleared.
func (t *lockTable) sessionOf(d *Descriptor, current uint64) (id uint64, err error) {
	t.markLost(current)
	if d.lostLock {
		return 0, errLockLost
	}
	for _, held := range t.owners {
		if slices.Contains(held.users, d) {
			return held.sessionID, nil
		}
	}
	for _, held := range t.owners {
		if held.isExclusiveFlock() && d.options.writes() {
			if held.sessionID != current {
				return 0, errLockLost
			}
			id = current
		}
	}
	return id, nil
}
