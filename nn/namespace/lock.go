package namespace

import (
	"math"
	"slices"

	"dfs/internal/access"
	"dfs/internal/filelock"
	"dfs/rpc"
)

func init() {
	handle((*txn).setLock)
	handle((*txn).testLock)
}

// lockList is a row of the locks table.
type lockList filelock.List

func (locks *lockList) code(c *codec) {
	list(c, (*[]filelock.Lock)(locks))
	for i := range *locks {
		l := &(*locks)[i]
		cached, sharedMemory := l.Scope == rpc.Lock_CACHED, l.Scope == rpc.Lock_SHARED_MEMORY
		c.flags(&l.Exclusive, &l.Flock, &cached, &sharedMemory)
		if c.reading && cached {
			l.Scope = rpc.Lock_CACHED
		} else if c.reading && sharedMemory {
			l.Scope = rpc.Lock_SHARED_MEMORY
		}
		c.fixed64(&l.Session)
		c.fixed64(&l.ID)
		number(c, &l.Start)
		number(c, &l.End)
		number(c, &l.PID)
	}
}

func lockKey(file inodeAt) key { return idKey(file.inode).id(uint64(file.snapshot)) }

// lockStore keeps the fcntl and flock locks of each file. The locks of an ended session block nobody.
type lockStore struct {
	*env
	sessions *sessionStore
}

func (ls *lockStore) on(file inodeAt) (held filelock.List) {
	ls.getRow(locks, lockKey(file), (*lockList)(&held))
	return held
}

// store replaces a file's locks. Only the locks of the given session may have changed.
func (ls *lockStore) store(session uint64, file inodeAt, held filelock.List) {
	if len(held) == 0 {
		ls.tables[locks].Delete(lockKey(file))
	} else {
		ls.setRow(locks, lockKey(file), (*lockList)(&held))
	}
	if slices.ContainsFunc(held, func(l filelock.Lock) bool { return l.Session == session }) {
		ls.sessions.addResource(lockResource, file)
	} else {
		ls.sessions.dropResource(session, lockResource, file)
	}
}

func (ls *lockStore) dropAll(session uint64, file inodeAt) {
	held := ls.on(file)
	ls.budget -= len(held) / 16
	ls.store(session, file, slices.DeleteFunc(held, func(l filelock.Lock) bool { return l.Session == session }))
}

// conflict returns a lock that prevents another from being taken, or nil.
func (ls *lockStore) conflict(held filelock.List, want filelock.Lock) *rpc.Lock {
	for _, l := range held {
		if l.Blocks(want) && ls.isSessionLive(l.Session) {
			return l.Export()
		}
	}
	return nil
}

// isLeftTo says whether a session has a lock that covers the whole file for it.
func isLeftTo(held filelock.List, session uint64) bool {
	return slices.ContainsFunc(held, func(l filelock.Lock) bool { return l.Session == session && l.IsSessionWide() })
}

// parseLock checks a request's lock, and finds the file that it is on.
func (t *txn) parseLock(session uint64, ref *rpc.Ref, asked *rpc.Lock) (file inodeAt, l filelock.Lock, err *rpc.Error) {
	kind := asked.GetKind()
	l = filelock.From(session, asked)
	if l.IsSessionWide() {
		l = filelock.Lock{Owner: filelock.Owner{Session: session, Scope: l.Scope}, End: math.MaxUint64, Exclusive: true, PID: l.PID}
	}
	if l.Start > l.End || kind < rpc.Lock_UNLOCK || kind > rpc.Lock_EXCLUSIVE {
		return file, l, rpc.Errorf(rpc.Code_INVALID, "there is no lock of kind %d from %d to %d", kind, l.Start, l.End)
	}
	// The file may be gone, or out of reach, by now. A client must still be able to unlock it, and to hand back the locks that it kept.
	file = inodeAt{max(ref.GetInode(), rpc.RootInode), ref.GetSnapshot()}
	if len(ref.GetPath()) == 0 && (kind == rpc.Lock_UNLOCK || isLeftTo(t.locks.on(file), session)) {
		return file, l, nil
	}
	n, err := t.paths.resolve(ref)
	if err != nil {
		return file, l, err
	}
	if !t.caller.May(n.File, access.Write) {
		err = t.caller.requireUnlessOwner(n, access.Read)
	}
	t.reply.Overwrite = n.isRegular() && n.snapshot == 0 && t.mayOverwrite(n)
	return inodeAt{n.id, n.snapshot}, l, err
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
	held, limit := t.locks.on(file), filelock.Max
	if isLeftTo(held, t.session) { // the client has granted these already, up to the same limit
		limit += filelock.Max + 1
	}
	switch unlocks := request.GetLock().GetKind() == rpc.Lock_UNLOCK; {
	case unlocks && want.IsSessionWide(): // of either scope
		held = slices.DeleteFunc(held, func(l filelock.Lock) bool { return l.Session == t.session && l.IsSessionWide() })
	case unlocks:
		held = held.Without(want)
	default:
		if other := t.locks.conflict(held, want); other != nil {
			return filelock.Taken(file.inode, other)
		}
		if want.IsSessionWide() {
			held = slices.DeleteFunc(held, func(l filelock.Lock) bool { return l.Session == t.session && !l.Flock })
		}
		held = held.With(want)
	}
	if len(held) > limit && len(held) > len(t.locks.on(file)) {
		return filelock.TooMany(file.inode)
	}
	t.locks.store(t.session, file, held)
	return nil
}
