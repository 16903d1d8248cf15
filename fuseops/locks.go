package fuseops

import (
	"context"
	"slices"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/rpc"
)

// lockTypes has the l_type of each kind of lock.
var lockTypes = []uint32{
	rpc.Lock_UNLOCK:    syscall.F_UNLCK,
	rpc.Lock_SHARED:    syscall.F_RDLCK,
	rpc.Lock_EXCLUSIVE: syscall.F_WRLCK,
}

func lockOf(in *fuse.LkIn) *rpc.Lock {
	return &rpc.Lock{
		Kind:  rpc.Lock_Kind(slices.Index(lockTypes, in.Lk.Typ)),
		Start: in.Lk.Start,
		End:   in.Lk.End,
		Owner: in.Owner,
		Pid:   in.Lk.Pid,
		Flock: in.LkFlags&fuse.LK_FLOCK != 0,
	}
}

// GetLk finds a lock that is in the way.
func (fs *FS) GetLk(interrupt <-chan struct{}, in *fuse.LkIn, out *fuse.LkOut) fuse.Status {
	return fs.withFile(interrupt, &in.InHeader, in.Fh, onFatalSignal, func(ctx context.Context, f *file) fuse.Status {
		lock, err := f.TestLock(ctx, lockOf(in))
		out.Lk = fuse.FileLock{Start: lock.GetStart(), End: lock.GetEnd(), Typ: lockTypes[lock.GetKind()], Pid: lock.GetPid()}
		return fs.status(in.NodeId, err)
	})
}

// SetLk sets or clears a lock without waiting.
func (fs *FS) SetLk(interrupt <-chan struct{}, in *fuse.LkIn) fuse.Status {
	return fs.setLock(interrupt, in, onFatalSignal, false)
}

// SetLkw waits for a lock. `flock -w` ends the wait with SIGALRM.
func (fs *FS) SetLkw(interrupt <-chan struct{}, in *fuse.LkIn) fuse.Status {
	if in.Lk.Typ == syscall.F_UNLCK {
		return fs.SetLk(interrupt, in)
	}
	return fs.setLock(interrupt, in, onAnySignal, true)
}

func (fs *FS) setLock(interrupt <-chan struct{}, in *fuse.LkIn, rule giveUp, wait bool) fuse.Status {
	return fs.withFile(interrupt, &in.InHeader, in.Fh, rule, func(ctx context.Context, f *file) fuse.Status {
		lock := lockOf(in)
		if lock.Kind == rpc.Lock_UNLOCK {
			return fs.status(in.NodeId, f.SetLock(ctx, lock, false))
		}
		err := f.SetLock(ctx, lock, wait)
		if !lock.Flock && rpc.CodeOf(err) != rpc.Code_LOCKED {
			fs.nodes.addLocker(f, lock.Owner)
		}
		if err == nil {
			// What the lock's last holder wrote must be seen, as in NFS.
			fs.dropAttributes(f.node)
		}
		return fs.status(in.NodeId, err)
	})
}

// unlock clears an owner's fcntl locks where no program can be told of a failure.
func (fs *FS) unlock(ctx context.Context, f *file, owner uint64) {
	if err := f.Unlock(ctx, owner, false); err != nil && ctx.Err() == nil {
		fs.warn("a lock could not be released", f.node.id, err)
	}
}

func (t *nodeTable) addLocker(f *file, owner uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f.node.open.lockers == nil {
		f.node.open.lockers = map[uint64]*file{}
	}
	f.node.open.lockers[owner] = f
}

// removeLocker says whether an owner may hold fcntl locks, which any of its closes ends.
func (t *nodeTable) removeLocker(n *node, owner uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, locked := n.open.lockers[owner]
	delete(n.open.lockers, owner)
	return locked
}

// removeLockersOf returns the owners whose locks no FLUSH has ended: the open file
// description itself (F_OFD_SETLK), and those of a handle that gets no FLUSH.
func (t *nodeTable) removeLockersOf(f *file) (owners []uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for owner, through := range f.node.open.lockers {
		if through == f {
			owners = append(owners, owner)
			delete(f.node.open.lockers, owner)
		}
	}
	return owners
}
