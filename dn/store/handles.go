package store

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"dfs/internal/disk"
)

// maxHandles is how many of a disk's files stay open between reads.
const maxHandles = 256

// fileID names a pack or, if that is 0, a replica's file.
type fileID struct {
	pack   uint32
	direct bool
	key    Key
	serial uint64
}

func (id fileID) name() string {
	if id.pack != 0 {
		return packName(id.pack)
	}
	return fileName(id.key, id.serial)
}

// handles keeps files open for reading. A file that is removed stays readable
// by those who hold it.
type handles struct {
	buffered atomic.Bool // the disk has refused direct I/O

	mu   sync.Mutex
	open map[fileID]*handle // nil once closed
}

type handle struct {
	disk.File
	users int // being in the map counts as one
}

// openFile tries direct I/O if asked to, and says whether the file system has it.
func (v *volume) openFile(name string, flag int, direct bool) (disk.File, bool, error) {
	if direct && !v.handles.buffered.Load() {
		file, err := v.fs.OpenFile(v.pathOf(name), flag|syscall.O_DIRECT)
		if !errors.Is(err, syscall.EINVAL) {
			return file, true, err
		}
	}
	file, err := v.fs.OpenFile(v.pathOf(name), flag)
	return file, false, err
}

// refusesDirect says whether direct I/O has failed for its alignment, as on a disk whose
// sectors are larger than a chunk. From then on the disk is used through the page cache.
func (v *volume) refusesDirect(err error) bool {
	if !errors.Is(err, syscall.EINVAL) {
		return false
	}
	if !v.handles.buffered.Swap(true) {
		v.logger.Info("disk does not take direct I/O in pieces of 4 KiB, so it is used through the page cache", "disk", v.path)
	}
	return true
}

// acquire opens under the lock, so that a file being removed is not left in the map.
func (v *volume) acquire(id fileID) (*handle, error) {
	c := &v.handles
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == nil {
		return nil, errClosed
	}
	h := c.open[id]
	if h == nil {
		file, _, err := v.openFile(id.name(), os.O_RDONLY, id.direct)
		if err != nil {
			return nil, err
		}
		for other, evicted := range c.open {
			if len(c.open) < maxHandles {
				break
			}
			delete(c.open, other)
			if evicted.users--; evicted.users == 0 {
				_ = evicted.Close()
			}
		}
		h = &handle{File: file, users: 1}
		c.open[id] = h
	}
	h.users++
	return h, nil
}

// release closes outside the lock: the last close of a removed file frees its blocks.
func (c *handles) release(h *handle) {
	c.mu.Lock()
	h.users--
	last := h.users == 0
	c.mu.Unlock()
	if last {
		_ = h.Close()
	}
}

func (c *handles) drop(id fileID) {
	c.mu.Lock()
	h := c.open[id]
	delete(c.open, id)
	c.mu.Unlock()
	if h != nil {
		c.release(h)
	}
}

func (c *handles) close() {
	c.mu.Lock()
	open := c.open
	c.open = nil
	c.mu.Unlock()
	for _, h := range open {
		c.release(h)
	}
}

// readFile fills buffer from a file.
func (v *volume) readFile(id fileID, buffer []byte, position uint32) error {
	id.direct = id.direct && !v.handles.buffered.Load()
	h, err := v.acquire(id)
	if err != nil {
		return err
	}
	defer v.handles.release(h)
	err = readAt(h, buffer, position)
	if id.direct && v.refusesDirect(err) {
		return v.readFile(id, buffer, position)
	}
	return err
}

// removeFile removes a file, if it is there.
func (v *volume) removeFile(id fileID) error {
	err := v.fs.Remove(v.pathOf(id.name()))
	for _, id.direct = range []bool{false, true} {
		v.handles.drop(id)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return v.writeError(err)
}
