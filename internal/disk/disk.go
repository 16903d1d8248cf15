// Package disk is all that the namenode's and the datanodes' stores ask of a
// local file system, so that tests can put one in its place that loses power.
//
// Nothing is durable until it is synced: a file's bytes and size by File.Sync,
// and a directory's names by FS.SyncDir.
package disk

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// FS is a local file system. What it creates is private to its owner.
type FS interface {
	// OpenFile takes the flags of os.OpenFile.
	OpenFile(path string, flag int) (File, error)
	Mkdir(path string) error
	Remove(path string) error
	Rename(from, to string) error
	// List returns the names in a directory, in no particular order.
	List(dir string) ([]string, error)
	SyncDir(dir string) error
	// Space returns the size of the file system that holds path, and how much of it is free.
	Space(path string) (total, free int64, err error)
}

// File is an open file. Its methods may be called concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the file's bytes and size durable. After a failure, what was
	// not yet durable may be lost even if a later Sync succeeds.
	Sync() error
	// WriteBehind starts writing a range out, so that Sync is short. It promises nothing.
	WriteBehind(offset, length int64)
}

// ReadFile returns the contents of a small file.
func ReadFile(fs FS, path string) (data []byte, err error) {
	file, err := fs.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, 0, size))
}

// TemporarySuffix marks a file that Replace has not finished. One that outlives
// a crash can be removed.
const TemporarySuffix = ".tmp"

// Replace durably gives path what write writes. After a crash, path has all of
// that or what it had before.
func Replace(fs FS, path string, write func(io.Writer) error) error {
	temporary := path + TemporarySuffix
	// One that is there already may be another user's, or open to them.
	const fresh = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := fs.OpenFile(temporary, fresh)
	if errors.Is(err, os.ErrExist) {
		if err = fs.Remove(temporary); err == nil {
			file, err = fs.OpenFile(temporary, fresh)
		}
	}
	if err != nil {
		return err
	}
	if err = write(&streamWriter{file: file}); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = fs.Rename(temporary, path)
	}
	if err != nil {
		return errors.Join(err, fs.Remove(temporary))
	}
	return fs.SyncDir(filepath.Dir(path))
}

// WriteFile is Replace for contents that are at hand.
func WriteFile(fs FS, path string, data []byte) error {
	return Replace(fs, path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// maxUnsynced bounds how much of a large file another user's sync can find ahead of it.
const maxUnsynced = 8 << 20

// streamWriter writes a file in order. It writes behind, and syncs as it goes, so that a
// large file does not hold up the disk's other users.
type streamWriter struct {
	file                 File
	end, started, synced int64
}

func (w *streamWriter) Write(data []byte) (int, error) {
	n, err := w.file.WriteAt(data, w.end)
	if w.end += int64(n); w.end-w.started >= 1<<20 {
		w.file.WriteBehind(w.started, w.end-w.started)
		w.started = w.end
	}
	if err == nil && w.end-w.synced >= maxUnsynced {
		w.synced, err = w.end, w.file.Sync()
	}
	return n, err
}
