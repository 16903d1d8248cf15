package fuseops

import (
	"context"
	"slices"
	"syscall"
	"time"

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

// attrTime returns how long the kernel may trust a file's attributes. That is 0 while
// a descriptor of the file has lost a lock, because its reads must fail. The mount does not
// see a read of cached pages, but if the attributes have expired, the kernel first sends
// a GETATTR that names the descriptor. GetAttr refuses that.
func (fs *FS) attrTime(attr *rpc.Attr) time.Duration {
	if fs.client.HasLostLock(attr) {
		return 0
	}
	return cacheTime
}

// GetLk finds a lock that conflicts with the given one.
func (fs *FS) GetLk(_ <-chan struct{}, in *fuse.LkIn, out *fuse.LkOut) fuse.Status {
	return fs.withFile(&in.InHeader, in.Fh, onFatalSignal, func(ctx *request, f *file) fuse.Status {
		lock, err := f.TestLock(ctx, lockOf(in))
		out.Lk = fuse.FileLock{Start: lock.GetStart(), End: lock.GetEnd(), Typ: lockTypes[lock.GetKind()], Pid: lock.GetPid()}
		return fs.status(in.NodeId, err)
	})
}

// SetLk sets or clears a lock without waiting.
func (fs *FS) SetLk(_ <-chan struct{}, in *fuse.LkIn) fuse.Status {
	return fs.setLock(in, onFatalSignal, false)
}

// SetLkw waits for a lock. `flock -w` ends the wait with SIGALRM.
func (fs *FS) SetLkw(_ <-chan struct{}, in *fuse.LkIn) fuse.Status {
	if in.Lk.Typ == syscall.F_UNLCK {
		return fs.SetLk(nil, in)
	}
	return fs.setLock(in, onAnySignal, true)
}

func (fs *FS) setLock(in *fuse.LkIn, rule giveUp, wait bool) fuse.Status {
	return fs.withFile(&in.InHeader, in.Fh, rule, func(ctx *request, f *file) fuse.Status {
		lock := lockOf(in)
		if !lock.Flock {
			fs.nodes.setLocked(f.node)
		}
		if f.MayHideStores(lock) {
			fs.dropPages(f.node, 0, toEnd) // the kernel first writes back those that were stored to
		}
		err := f.SetLock(ctx, lock, wait)
		if err == nil && lock.Kind != rpc.Lock_UNLOCK && !f.IsSharedMemory() {
			fs.dropOutdated(ctx, f)
		}
		switch rpc.CodeOf(err) {
		case rpc.Code_BUSY:
			fs.warn("a lock was refused", in.NodeId, err)
		case rpc.Code_NO_SPACE:
			if lock.Kind != rpc.Lock_UNLOCK { // which may have had bytes to commit
				return fuse.Status(syscall.ENOLCK)
			}
		}
		return fs.status(in.NodeId, err)
	})
}

// dropOutdated has the kernel see what the last holder of a lock wrote, as NFS does. Expired
// attributes are enough for a read, but the kernel checks nothing before it uses a mapped page.
func (fs *FS) dropOutdated(ctx context.Context, f *file) {
	if known := fs.nodes.state(f.node); known.pagesEnd > 0 {
		if attr, err := fs.stat(ctx, f.node.ref()); err != nil || attr.Version != known.version {
			fs.dropPages(f.node, 0, toEnd)
		}
	}
	fs.dropAttributes(f.node)
}
