package disk

import (
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Watch is an FS that times the calls to another, to find a disk that is slow or hung.
//
// It never reads a clock: its time passes only in Advance. So a call costs little,
// and a process that was stopped does not take that for a slow disk.
type Watch struct {
	fs FS

	mu             sync.Mutex
	now            time.Duration
	reads, changes calls
	longest        time.Duration // of the calls that ended since the last Advance
	syncs          [4]time.Duration
}

// Delays is what a Watch has seen.
type Delays struct {
	// Reading and Changing are the ages of the oldest such calls that have not returned.
	// A frozen file system still reads.
	Reading, Changing time.Duration
	// Longest is the most that any call has taken since the last Advance, ended or not.
	Longest time.Duration
	// Syncs is the least that one of the last few syncs took.
	Syncs time.Duration
}

// calls counts the calls that have not returned by when they began, the oldest first.
type calls []callGroup

type callGroup struct {
	began time.Duration
	count int
}

func (c calls) age(now time.Duration) time.Duration {
	if len(c) == 0 {
		return 0
	}
	return now - c[0].began
}

// NewWatch returns a Watch of fs.
func NewWatch(fs FS) *Watch { return &Watch{fs: fs} }

// Advance lets some time pass.
func (w *Watch) Advance(step time.Duration) Delays {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.now += step
	delays := Delays{Reading: w.reads.age(w.now), Changing: w.changes.age(w.now), Syncs: slices.Min(w.syncs[:])}
	delays.Longest, w.longest = max(w.longest, delays.Reading, delays.Changing), 0
	return delays
}

// call is one call that has begun.
type call struct {
	watch *Watch
	among *calls
	began time.Duration
}

func (w *Watch) begin(among *calls) call {
	w.mu.Lock()
	defer w.mu.Unlock()
	if n := len(*among); n == 0 || (*among)[n-1].began != w.now {
		*among = append(*among, callGroup{began: w.now})
	}
	(*among)[len(*among)-1].count++
	return call{w, among, w.now}
}

func (w *Watch) read() call   { return w.begin(&w.reads) }
func (w *Watch) change() call { return w.begin(&w.changes) }

func (c call) end() (took time.Duration) {
	w := c.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(*c.among, func(group callGroup) bool { return group.began == c.began })
	if (*c.among)[i].count--; (*c.among)[i].count == 0 {
		*c.among = slices.Delete(*c.among, i, i+1)
	}
	took = w.now - c.began
	w.longest = max(w.longest, took)
	return took
}

func (c call) endSync() {
	w, took := c.watch, c.end()
	w.mu.Lock()
	defer w.mu.Unlock()
	copy(w.syncs[1:], w.syncs[:])
	w.syncs[0] = took
}

// OpenFile implements FS. The file is a syscall.Conn if the watched FS's is.
func (w *Watch) OpenFile(path string, flag int) (File, error) {
	among := &w.changes
	if flag&syscall.O_ACCMODE == syscall.O_RDONLY {
		among = &w.reads
	}
	defer w.begin(among).end()
	file, err := w.fs.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	if conn, ok := file.(syscall.Conn); ok {
		return &watchedConn{watchedFile{file, w}, conn}, nil
	}
	return &watchedFile{file, w}, nil
}

// Mkdir implements FS.
func (w *Watch) Mkdir(path string) error {
	defer w.change().end()
	return w.fs.Mkdir(path)
}

// Remove implements FS.
func (w *Watch) Remove(path string) error {
	defer w.change().end()
	return w.fs.Remove(path)
}

// Rename implements FS.
func (w *Watch) Rename(from, to string) error {
	defer w.change().end()
	return w.fs.Rename(from, to)
}

// List implements FS.
func (w *Watch) List(dir string) ([]string, error) {
	defer w.read().end()
	return w.fs.List(dir)
}

// SyncDir implements FS.
func (w *Watch) SyncDir(dir string) error {
	defer w.change().end()
	return w.fs.SyncDir(dir)
}

// Space implements FS.
func (w *Watch) Space(path string) (total, free int64, err error) {
	defer w.read().end()
	return w.fs.Space(path)
}

// Device returns the number of the file system that holds path. It is 0 if that is unknown.
func (w *Watch) Device(path string) uint64 {
	defer w.read().end()
	var stat syscall.Stat_t
	if w.fs != OS || syscall.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Dev
}

// Allocate implements Allocator.
func (w *Watch) Allocate(dir string, bytes int64) (free func(), err error) {
	allocator, ok := w.fs.(Allocator)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	defer w.change().end()
	freeUnwatched, err := allocator.Allocate(dir, bytes)
	if err != nil {
		return nil, err
	}
	return func() {
		defer w.change().end()
		freeUnwatched()
	}, nil
}

type watchedFile struct {
	file  File
	watch *Watch
}

type watchedConn struct {
	watchedFile
	syscall.Conn
}

func (f *watchedFile) ReadAt(buffer []byte, offset int64) (int, error) {
	defer f.watch.read().end()
	return f.file.ReadAt(buffer, offset)
}

func (f *watchedFile) Size() (int64, error) {
	defer f.watch.read().end()
	return f.file.Size()
}

func (f *watchedFile) WriteAt(data []byte, offset int64) (int, error) {
	defer f.watch.change().end()
	return f.file.WriteAt(data, offset)
}

func (f *watchedFile) Truncate(size int64) error {
	defer f.watch.change().end()
	return f.file.Truncate(size)
}

func (f *watchedFile) Sync() error {
	defer f.watch.change().endSync()
	return f.file.Sync()
}

func (f *watchedFile) WriteBehind(offset, length int64) {
	defer f.watch.change().end()
	f.file.WriteBehind(offset, length)
}

func (f *watchedFile) Close() error {
	defer f.watch.change().end()
	return f.file.Close()
}
