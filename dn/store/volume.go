package store

import (
	"errors"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"dfs/internal/disk"
	"dfs/internal/wake"
	"dfs/rpc"
)

var errClosed = rpc.Errorf(rpc.Code_UNAVAILABLE, "the disk is no longer in use")

// volume is one disk.
type volume struct {
	*shared
	fs   *disk.Watch // the store's file system, with the time of each call measured
	path string
	id   uint64

	failure             atomic.Pointer[rpc.Error] // set once
	draining, lacksRoom atomic.Bool               // see rpc.Disk
	closing             atomic.Bool

	mu     sync.Mutex // guards the next two
	index  index
	sealed map[uint32]int64 // the sizes of sealed packs

	space     space
	pace      pace
	log       log
	handles   handles
	folders   sync.Map // the names of those known to be durable
	compactor compactor
	upkeep    upkeep
}

func newVolume(s *shared, path string) *volume {
	v := &volume{
		shared: s, fs: disk.NewWatch(s.fs), path: path,
		index: newIndex(), sealed: map[uint32]int64{},
		log:     log{needsSpare: wake.New()},
		handles: handles{open: map[fileID]*handle{}},
		upkeep:  upkeep{checks: make(chan chan struct{}, 1), needsProbe: wake.New(), needsErase: wake.New(), quit: make(chan struct{})},
	}
	v.space = space{fs: v.fs, path: path, reserve: &s.reserve, advance: advance{wanted: wake.New()}}
	v.compactor = compactor{volume: v, wanted: wake.New(), stuck: map[uint32]int64{}}
	return v
}

func (v *volume) pathOf(name string) string { return v.path + "/" + name }

// err says why the volume is out of use, if it is.
func (v *volume) err() error { return v.failure.Load().Err() }

// hasReplicas says whether what the disk holds counts.
func (v *volume) hasReplicas() bool { return v.err() == nil && !v.pace.hidden.Load() }

// fail takes the disk out of use, and returns why.
func (v *volume) fail(cause error) error {
	if v.stop(rpc.Errorf(rpc.Code_IO, "disk %s is out of use: %v", v.path, cause)) {
		v.logger.Error("disk failed", "disk", v.path, "error", cause)
		v.announce()
	}
	return v.err()
}

func (v *volume) stop(reason *rpc.Error) bool { return v.failure.CompareAndSwap(nil, reason) }

// announce says that all the disk's replicas have come, or gone.
func (v *volume) announce() {
	for _, key := range v.appendKeys(nil) {
		v.changed(key)
	}
}

func (v *volume) appendKeys(keys []Key) []Key {
	v.mu.Lock()
	defer v.mu.Unlock()
	keys = slices.Grow(keys, int(v.index.replicas))
	for key, e := range v.index.entries {
		if e.state != rpc.Replica_GONE {
			keys = append(keys, key)
		}
	}
	return keys
}

// writeError judges an error of changing the disk, which may be nil. Full is not
// failed, and nor is a shortage in this process. A request that the kernel refuses as
// such would be refused by every disk in turn, and must not fail them all.
func (v *volume) writeError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		v.space.credit.Store(0)
		return v.full()
	case isShortage(err):
		return err
	case isBadRequest(err):
		v.logger.Warn("disk refused a request", "disk", v.path, "error", err)
		return rpc.Errorf(rpc.Code_IO, "disk %s refused a request: %v", v.path, err)
	}
	return v.fail(err)
}

func isShortage(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}

func isBadRequest(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{
		syscall.EINVAL, syscall.EFBIG, syscall.EOVERFLOW, syscall.EFAULT, syscall.ENAMETOOLONG, syscall.EMLINK, syscall.EOPNOTSUPP,
	}, errno)
}

func (v *volume) full() error { return rpc.Errorf(rpc.Code_NO_SPACE, "disk %s is full", v.path) }

// sync fails the disk on any error: what was lost would not be written by a second try.
func (v *volume) sync(file disk.File) error {
	if err := file.Sync(); err != nil {
		return v.fail(err)
	}
	return nil
}

func (v *volume) syncDir(name string) error {
	err := v.fs.SyncDir(v.pathOf(name))
	if err == nil || isShortage(err) { // it could not be opened
		return err
	}
	return v.fail(err)
}

// makeFolder durably makes a folder within blocks.
func (v *volume) makeFolder(name string) error {
	if _, known := v.folders.Load(name); known {
		return nil
	}
	if err := v.fs.Mkdir(v.pathOf(name)); err != nil && !errors.Is(err, fs.ErrExist) {
		return v.writeError(err)
	}
	if err := v.syncDir(blocksName); err != nil {
		return err
	}
	v.folders.Store(name, true)
	return nil
}

// measure looks at the disk's free space.
func (v *volume) measure() error { return v.writeError(v.space.measure()) }

func printable(path string) string { return string([]rune(path)) }

func (v *volume) close() {
	close(v.upkeep.quit)
	v.upkeep.running.Wait()
	v.closeLog()
	v.handles.close()
}
