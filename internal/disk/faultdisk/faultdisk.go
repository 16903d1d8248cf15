// Package faultdisk is an in-memory disk.FS for tests, which loses power, fails,
// fills up and rots on demand.
//
// It keeps only the promises of package disk. A power cut never harms what was
// synced. Of the rest it keeps an arbitrary part, which a seed chooses: each
// sector and each file's size has any one of the values that it had since its last
// sync, and any changes to directories are undone, except that a rename is atomic
// and the changes to one name keep their order.
//
// To cut the power at every step of a workload:
//
//	for n := 1; ; n++ {
//		fs := faultdisk.New(uint64(n))
//		fs.CutAt(n)
//		acknowledged := workload(fs)
//		finished := !fs.Down()
//		check(fs.PowerCut(), acknowledged)
//		if finished {
//			break
//		}
//	}
package faultdisk

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
)

const (
	// SectorSize is the unit that a power cut does not tear.
	SectorSize = 512
	// BlockSize is the unit of space, and of corruption.
	BlockSize = 4096
)

// ErrDown is what every call fails with after a power cut or a kill. It is an EIO.
var ErrDown = fmt.Errorf("the machine is down: %w", syscall.EIO)

// FS is one process's view of a disk, from its start until PowerCut or Kill. It is
// safe for concurrent use. Relative paths start at the root.
type FS struct {
	*device
	// The device's lock guards the rest.
	down       bool
	successor  *FS
	ops, cutAt int
	hook       func(Op) error
}

// device is what outlives a process.
type device struct {
	mu             sync.Mutex
	random         *rand.Rand
	root           *inode
	unsynced       []change // to directories, oldest first
	capacity, used int64
	syncSites      map[string]bool
	ignoredSite    string
}

// New returns a disk of 1 TiB that holds the given directories and their parents.
func New(seed uint64, dirs ...string) *FS {
	f := &FS{device: &device{
		random:    rand.New(rand.NewPCG(seed, 0)),
		root:      newDirectory(),
		capacity:  1 << 40,
		syncSites: map[string]bool{},
	}}
	for _, path := range dirs {
		dir := f.root
		for _, name := range split(path) {
			if dir.names[name] == nil {
				child := newDirectory()
				dir.names[name], dir.durableNames[name] = child, child
			}
			dir = dir.names[name]
		}
	}
	return f
}

// Kind names a method of disk.FS or disk.File.
type Kind string

// The kinds of calls. Create is an OpenFile with O_CREATE or O_TRUNC.
const (
	Open     Kind = "open"
	Read     Kind = "read"
	Size     Kind = "size"
	Close    Kind = "close"
	List     Kind = "list"
	Space    Kind = "space"
	Create   Kind = "create"
	Write    Kind = "write"
	Truncate Kind = "truncate"
	Sync     Kind = "sync"
	Mkdir    Kind = "mkdir"
	Remove   Kind = "remove"
	Rename   Kind = "rename"
	SyncDir  Kind = "syncdir"
)

// Changes reports whether calls of this kind can change the disk.
func (k Kind) Changes() bool {
	return !slices.Contains([]Kind{Open, Read, Size, Close, List, Space}, k)
}

// Op describes a call.
type Op struct {
	Kind Kind
	// Path is a file's name when it was opened, and a rename's source.
	Path           string
	Offset, Length int64
}

// Inject has hook called before every call, on the caller's goroutine and with no
// lock held, so it may also block. If it returns an error, such as syscall.EIO or
// syscall.ENOSPC, the call fails with that and does nothing. But as on Linux, a
// failed Sync gives up on the file's unsynced bytes: they can still be read, and
// no later Sync saves them. A nil hook ends the faults.
func (f *FS) Inject(hook func(Op) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook = hook
}

// Ops returns how many calls that can change the disk have been made on f.
func (f *FS) Ops() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ops
}

// CutAt takes the machine down in place of the nth call from now that can change
// the disk, counting from 1. PowerCut or Kill then says how it went down.
func (f *FS) CutAt(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cutAt = f.ops + n
}

// Down reports whether f has stopped working.
func (f *FS) Down() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.down
}

// PowerCut takes f down, and returns a new FS with what survived. The capacity and
// the sync sites carry over; Inject and CutAt do not.
func (f *FS) PowerCut() *FS { return f.restart(true) }

// Kill is PowerCut for the death of the process alone. The new FS sees all that was
// written, and what was not synced is still at the mercy of a later power cut.
func (f *FS) Kill() *FS { return f.restart(false) }

func (f *FS) restart(powerCut bool) *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.successor != nil {
		return f.successor
	}
	f.down, f.successor, f.used = true, &FS{device: f.device}, 0
	if powerCut {
		luck := newLuck(f.random)
		f.persist(func(change) bool { return luck.pick(1) == 1 })
		f.unsynced = nil
	}
	f.root.walk("/", func(_ string, n *inode) {
		if powerCut {
			n.losePower(f.random)
		}
		n.opens, n.removed = 0, false
		f.used += n.allocated
	})
	return f.successor
}

// SetCapacity sets the disk's size. Only the blocks of files take space, and a
// write that needs one too many stops there with ENOSPC.
func (f *FS) SetCapacity(bytes int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.capacity = bytes
}

// Files returns the size of every file, by path.
func (f *FS) Files() map[string]int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	sizes := map[string]int64{}
	f.root.walk("/", func(path string, n *inode) {
		if !n.isDirectory() {
			sizes[path] = n.size
		}
	})
	return sizes
}

// Corrupt durably changes every byte of the block of a file that holds offset.
func (f *FS) Corrupt(path string, offset int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.find(path)
	if err == nil && (offset < 0 || offset >= n.size) {
		err = syscall.EINVAL
	}
	if err != nil {
		return &fs.PathError{Op: "corrupt", Path: path, Err: err}
	}
	f.used -= n.allocated
	n.corrupt(offset/BlockSize, f.random)
	f.used += n.allocated
	return nil
}

// SyncSites returns, in order, the places that have called Sync or SyncDir on this
// disk, in the form "store/journal.go:57".
func (f *FS) SyncSites() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.syncSites))
}

// IgnoreSyncs makes the syncs from one of the SyncSites succeed and do nothing, so
// that a test can show that it notices the loss of each.
func (f *FS) IgnoreSyncs(site string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ignoredSite = site
}

// syncSite names the caller of its caller or, if that is a disk.Watch, the next one.
func syncSite() string {
	_, file, line, _ := runtime.Caller(2)
	if filepath.Base(file) == "watch.go" {
		_, file, line, _ = runtime.Caller(3)
	}
	return fmt.Sprintf("%s/%s:%d", filepath.Base(filepath.Dir(file)), filepath.Base(file), line)
}

// heeds records a sync, and reports whether it is to have its effect.
func (d *device) heeds(site string) bool {
	d.syncSites[site] = true
	return site != d.ignoredSite
}

// call runs action under the lock, unless a fault comes first.
func (f *FS) call(op Op, action func() error) error { return f.callOr(op, action, func() {}) }

// callOr is call, which runs failed in place of action if the hook fails the call.
func (f *FS) callOr(op Op, action func() error, failed func()) (err error) {
	f.mu.Lock()
	hook := f.hook
	f.mu.Unlock()
	if hook != nil {
		err = hook(op)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if op.Kind.Changes() && !f.down {
		f.ops++
		f.down = f.ops == f.cutAt
	}
	switch {
	case f.down:
		err = ErrDown
	case err != nil:
		failed()
	default:
		err = action()
	}
	if err != nil {
		return &fs.PathError{Op: string(op.Kind), Path: op.Path, Err: err}
	}
	return nil
}
