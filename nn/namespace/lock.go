package namespace

import (
	"math"
	"slices"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() {
	handle((*txn).setLock)
	handle((*txn).testLock)
}

// maxLocks bounds the locked ranges of one file.
const maxLocks = 4096

// lock is a locked range, from start to end inclusive. Two ranges of one owner never overlap,
// and are adjacent only if one is exclusive and the other is not.
type lock struct {
	lockOwner
	start, end uint64
	exclusive  bool
	pid        uint32
}

type lockOwner struct {
	session, owner uint64
	flock          bool
}

type lockList []lock

func (locks *lockList) code(c *codec) {
	list(c, (*[]lock)(locks))
	for i := range *locks {
		l := &(*locks)[i]
		c.flags(&l.exclusive, &l.flock)
		c.fixed64(&l.session)
		c.fixed64(&l.owner)
		number(c, &l.start)
		number(c, &l.end)
		number(c, &l.pid)
	}
}

func lockKey(file inodeAt) key { return idKey(file.inode).id(uint64(file.snapshot)) }

// lockStore keeps the fcntl and flock locks of each file. The locks of an ended session block nobody.
type lockStore struct {
	*env
	sessions *sessionStore
}

func (ls *lockStore) on(file inodeAt) (held lockList) {
	ls.getRow(locks, lockKey(file), &held)
	return held
}

// store replaces a file's locks. Only the locks of the given session may have changed.
func (ls *lockStore) store(session uint64, file inodeAt, held lockList) {
	if len(held) == 0 {
		ls.tables[locks].Delete(lockKey(file))
	} else {
		ls.setRow(locks, lockKey(file), &held)
	}
	if slices.ContainsFunc(held, func(l lock) bool { return l.session == session }) {
		ls.sessions.addResource(lockResource, file)
	} else {
		ls.sessions.dropResource(session, lockResource, file)
	}
}

func (ls *lockStore) dropAll(session uint64, file inodeAt) {
	held := ls.on(file)
	ls.budget -= len(held) / 16
	ls.store(session, file, slices.DeleteFunc(held, func(l lock) bool { return l.session == session }))
}

// parseLock checks a request's lock, and finds the file that it is on.
func (t *txn) parseLock(session uint64, ref *rpc.Ref, asked *rpc.Lock) (file inodeAt, l lock, err *rpc.Error) {
	kind := asked.GetKind()
	l = lock{lockOwner{session, asked.GetOwner(), asked.GetFlock()}, asked.GetStart(), asked.GetEnd(), kind == rpc.Lock_EXCLUSIVE, asked.GetPid()}
	if l.flock {
		l.start, l.end = 0, math.MaxUint64
	}
	if l.start > l.end || kind < rpc.Lock_UNLOCK || kind > rpc.Lock_EXCLUSIVE {
		return file, l, rpc.Errorf(rpc.Code_INVALID, "there is no lock of kind %d from %d to %d", kind, l.start, l.end)
	}
	if kind == rpc.Lock_UNLOCK && len(ref.GetPath()) == 0 {
		// The file may be gone, or out of reach, by now.
		return inodeAt{max(ref.GetInode(), rpc.RootInode), ref.GetSnapshot()}, l, nil
	}
	n, err := t.paths.resolve(ref)
	if err != nil {
		return file, l, err
	}
	if !t.caller.May(n.File, access.Write) {
		err = t.caller.requireUnlessOwner(n, access.Read)
	}
	return inodeAt{n.id, n.snapshot}, l, err
}

// conflict returns a lock that prevents another from being taken, or nil.
func (ls *lockStore) conflict(held lockList, want lock) *rpc.Lock {
	for _, l := range held {
		overlaps := l.flock == want.flock && l.start <= want.end && want.start <= l.end
		if overlaps && l.lockOwner != want.lockOwner && (l.exclusive || want.exclusive) && ls.isSessionLive(l.session) {
			found := &rpc.Lock{Kind: rpc.Lock_SHARED, Start: l.start, End: l.end, Pid: l.pid, Flock: l.flock}
			if l.exclusive {
				found.Kind = rpc.Lock_EXCLUSIVE
			}
			return found
		}
	}
	return nil
}

func (t *txn) testLock(request *rpc.TestLock) *rpc.Error {
	file, want, err := t.parseLock(request.GetSession(), request.GetRef(), request.GetLock())
	if err == nil && request.GetLock().GetKind() != rpc.Lock_UNLOCK {
		t.reply.Lock = t.locks.conflict(t.locks.on(file), want)
	}
	return err
}

func (t *txn) setLock(request *rpc.SetLock) *rpc.Error {
	file, want, err := t.parseLock(t.session, request.GetRef(), request.GetLock())
	if err != nil {
		return err
	}
	held := t.locks.on(file)
	next := held.without(want)
	if request.GetLock().GetKind() != rpc.Lock_UNLOCK {
		if other := t.locks.conflict(held, want); other != nil {
			return rpc.Errorf(rpc.Code_LOCKED, "process %d has a lock on inode %d", other.Pid, file.inode)
		}
		next = next.with(want)
	}
	if len(next) > maxLocks {
		return rpc.Errorf(rpc.Code_NO_SPACE, "inode %d has %d locked ranges, the most allowed", file.inode, maxLocks)
	}
	t.locks.store(t.session, file, next)
	return nil
}

// without returns the locks, with a range cut out of those that have the same owner.
func (locks lockList) without(cut lock) (rest lockList) {
	for _, l := range locks {
		if l.lockOwner != cut.lockOwner || l.end < cut.start || cut.end < l.start {
			rest = append(rest, l)
			continue
		}
		if l.start < cut.start {
			before := l
			before.end = cut.start - 1
			rest = append(rest, before)
		}
		if l.end > cut.end {
			after := l
			after.start = cut.end + 1
			rest = append(rest, after)
		}
	}
	return rest
}

// with adds a lock that overlaps none of its owner's. It joins it to adjacent locks of the same kind.
func (locks lockList) with(added lock) (all lockList) {
	for _, l := range locks {
		alike := l.lockOwner == added.lockOwner && l.exclusive == added.exclusive
		switch {
		case alike && l.end < added.start && l.end+1 == added.start:
			added.start = l.start
		case alike && added.end < l.start && added.end+1 == l.start:
			added.end = l.end
		default:
			all = append(all, l)
		}
	}
	return append(all, added)
}
