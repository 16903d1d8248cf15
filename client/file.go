package client

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"syscall"

	"dfs/rpc"
)

// File is an open file: a descriptor. It is safe for concurrent use. The methods
// without a context use the one that opened it, and fail with *fs.PathError. The
// others fail with *rpc.Error, and with INTERRUPTED if their context ends.
//
// A File cannot overwrite bytes that the file held when it was opened, or that
// another client added. It may rewrite those that it added itself.
type File struct {
	inode   *inode
	ctx     context.Context
	name    string
	options OpenOptions
	kind    uint32 // as in st_mode
	created bool
	changed []*rpc.Attr // directories, by the open
	ahead   readahead

	// Guarded by the inode's lock.
	floor   uint64 // below which it may not write
	ownFrom uint64 // no other descriptor wrote any byte from here on
	batch   uint64 // the last that it wrote to
	leases  bool   // it keeps the lease
	err     error  // lost some of its bytes, and fails all later writes
	closed  bool
	// lostLock fails all later reads and writes. See heldlocks.go.
	lostLock bool
	// keptContents says that it has put the file's old contents in the trash.
	keptContents bool

	refusal refusal // guarded by the inode's turn

	cursor sync.Mutex // is held across the calls that move the two below
	offset int64
	listed []byte // the name after which ReadDir goes on
}

var errFileClosed = rpc.Errorf(rpc.Code_BAD_DESCRIPTOR, "the file is already closed")

// asError is rpc.AsError, with a true nil.
func asError(err error) error { return rpc.AsError(err).Err() }

// usable refuses a descriptor that is closed, has lost a lock, or was not opened
// for what is asked of it. It needs the inode's lock.
func (f *File) usable(opened bool, purpose string) error {
	switch {
	case f.closed:
		return errFileClosed
	case !opened:
		return rpc.Errorf(rpc.Code_BAD_DESCRIPTOR, "the file is not open for %s", purpose)
	case f.kind == syscall.S_IFDIR:
		return &rpc.Error{Code: rpc.Code_IS_DIRECTORY}
	case f.kind != syscall.S_IFREG:
		return rpc.Errorf(rpc.Code_INVALID, "it is not a regular file")
	}
	_, err := f.lockSession()
	return err
}

func (f *File) checkOpen() error {
	f.inode.mu.Lock()
	defer f.inode.mu.Unlock()
	if f.closed {
		return errFileClosed
	}
	return nil
}

// pathError wraps an error as package os would.
func (f *File) pathError(op string, err error) error {
	if errors.Is(err, errFileClosed) {
		err = fs.ErrClosed
	}
	return pathError(op, f.name, err)
}

// Name returns the path that was opened.
func (f *File) Name() string { return f.name }

// Created says whether the open made the file.
func (f *File) Created() bool { return f.created }

// Directories returns the attributes of the directories that the open changed.
func (f *File) Directories() []*rpc.Attr { return f.changed }

// Attr returns the file's attributes as this client last knew them, with its
// uncommitted changes. It makes no request. The caller may change the result.
func (f *File) Attr() *rpc.Attr {
	f.inode.mu.Lock()
	defer f.inode.mu.Unlock()
	return f.inode.currentAttr()
}

// Stat describes the file as it is now. The result is a *FileInfo.
func (f *File) Stat() (fs.FileInfo, error) {
	err := f.checkOpen()
	if err == nil {
		err = f.inode.refresh(f.ctx)
	}
	if err != nil {
		return nil, f.pathError("stat", err)
	}
	return NewFileInfo(f.name, f.Attr()), nil
}

// Flush commits what was written, and the writing goes on. It serves both fsync
// and the close of one copy of a descriptor, and costs nothing if all is
// committed. If ctx ends first, the commit goes on.
func (f *File) Flush(ctx context.Context) error {
	if err := f.checkOpen(); err != nil {
		return err
	}
	err := f.inode.flush(ctx)
	f.inode.mu.Lock()
	defer f.inode.mu.Unlock()
	if f.err != nil {
		return f.err
	}
	return asError(err)
}

// Sync returns once all that was written is on the disks of the replicas, and in
// the namenode's log.
func (f *File) Sync() error { return f.pathError("sync", f.Flush(f.ctx)) }

// Close commits as Sync does, and closes.
func (f *File) Close() error { return f.pathError("close", f.CloseContext(f.ctx)) }

// CloseContext commits and closes. The descriptor is closed even if it fails, and
// if ctx ends first the commit goes on. The locks that were set through it go.
func (f *File) CloseContext(ctx context.Context) error {
	n := f.inode
	n.mu.Lock()
	if f.closed {
		n.mu.Unlock()
		return errFileClosed
	}
	f.closed, f.leases = true, false
	w, err := n.writer, f.err
	if f.batch > n.queue.Gone() {
		if failure := w.commitUpTo(ctx, f.batch); err == nil {
			err = failure
		}
	}
	n.files = slices.DeleteFunc(n.files, func(other *File) bool { return other == f })
	last := w != nil && n.queue.Len() == 0 && !n.needsLease()
	if last {
		w.retiring = true
		w.assist(ctx)
	}
	n.review()
	n.mu.Unlock()
	if last {
		_ = w.wait(ctx) // only so that the release goes before the caller's next request
	}
	f.ahead.close()
	f.dropLocks(ctx)
	n.dropAfterTurn()
	return asError(err)
}
