package openfile

import (
	"context"
	"slices"
	"syscall"

	"dfs/rpc"
)

// Descriptor is one open of a file. It is safe for concurrent use. Its exported
// methods fail with *rpc.Error, and those of client.File describe them.
type Descriptor struct {
	inode       *inode
	options     Options
	fileType    uint32 // as in st_mode
	created     bool
	directories []*rpc.Attr // that the open changed
	readAhead   readAhead
	loss        loss

	// Guarded by inode.changeLock.
	refusals refusals
	fills    bool // the write under way changes only holes below floor

	// Guarded by inode.mu.
	floor        uint64   // below this offset, it may write only in holes
	filled       rangeSet // what it has written below floor, and so may write again
	appends      bool     // its last write, or else its open, was for appending
	ownFrom      uint64   // no other descriptor wrote any byte from this offset on
	lastBatch    uint64   // that it wrote to; a change needs changeLock too
	keepsLease   bool
	fence        fence
	err          error // why some of its bytes were lost; all later writes fail with it
	closed       bool
	lostLock     bool // all later reads and writes fail; see locktable.go
	savedToTrash bool // it has put the file's old contents in the trash
}

// ErrClosed is the failure of a descriptor that has been closed.
var ErrClosed = rpc.Errorf(rpc.Code_BAD_DESCRIPTOR, "the file is already closed")

// checkUsable refuses a descriptor that is closed, has lost a lock, or was not opened
// for a purpose. The caller holds inode.mu.
func (d *Descriptor) checkUsable(openedForIt bool, purpose string) error {
	switch {
	case d.closed:
		return ErrClosed
	case !openedForIt:
		return rpc.Errorf(rpc.Code_BAD_DESCRIPTOR, "the file is not open for %s", purpose)
	case d.fileType == syscall.S_IFDIR:
		return &rpc.Error{Code: rpc.Code_IS_DIRECTORY}
	case d.fileType != syscall.S_IFREG:
		return rpc.Errorf(rpc.Code_INVALID, "it is not a regular file")
	}
	_, err := d.lockSessionLocked()
	return err
}

// CheckOpen fails if the descriptor has been closed.
func (d *Descriptor) CheckOpen() error {
	d.inode.mu.Lock()
	defer d.inode.mu.Unlock()
	if d.closed {
		return ErrClosed
	}
	return nil
}

// failure returns why some of the descriptor's bytes were lost, or nil.
func (d *Descriptor) failure() error {
	d.inode.mu.Lock()
	defer d.inode.mu.Unlock()
	return d.err
}

// Ref names the file by its inode.
func (d *Descriptor) Ref() *rpc.Ref { return d.inode.ref() }

// Created says whether the open made the file.
func (d *Descriptor) Created() bool { return d.created }

// Directories returns the attributes of the directories that the open changed.
func (d *Descriptor) Directories() []*rpc.Attr { return d.directories }

// Attr returns a copy of the attributes, with the uncommitted changes. It makes no request.
func (d *Descriptor) Attr() *rpc.Attr {
	d.inode.mu.Lock()
	defer d.inode.mu.Unlock()
	return d.inode.currentAttr()
}

// Refresh asks the namenode for the attributes. If ctx ends, it returns the context's error.
func (d *Descriptor) Refresh(ctx context.Context) error { return d.inode.refresh(ctx) }

// Flush waits until all that was written is committed.
func (d *Descriptor) Flush(ctx context.Context) error {
	if err := d.CheckOpen(); err != nil {
		return err
	}
	d.refusals.flushed.Store(true)
	err := d.inode.flush(ctx)
	if lost := d.failure(); lost != nil {
		return lost
	}
	return asError(err)
}

// Close commits what the descriptor wrote, and clears the locks that were set through it.
func (d *Descriptor) Close(ctx context.Context) error {
	n := d.inode
	n.mu.Lock()
	if d.closed {
		n.mu.Unlock()
		return ErrClosed
	}
	d.closed, d.keepsLease = true, false
	w, err := n.writer, d.err
	if d.lastBatch > n.queue.Gone() {
		failure := w.commitUpTo(ctx, d.lastBatch)
		if err == nil {
			err = failure
		}
	}
	n.descriptors = slices.DeleteFunc(n.descriptors, func(other *Descriptor) bool { return other == d })
	endsWriter := w != nil && n.queue.Len() == 0 && !n.needsLease()
	if endsWriter {
		w.stop()
	}
	n.releaseIfUnused()
	n.mu.Unlock()
	if endsWriter {
		_ = w.wait(ctx) // only so that the lease's release is queued before the caller's next request
	}
	d.readAhead.close()
	d.clearOwnLocks(ctx)
	n.mu.Lock()
	n.settleLockCache()
	n.mu.Unlock()
	n.unrefAfterChange()
	return asError(err)
}

// Publish closes a file that has no name, and then gives it one.
func (d *Descriptor) Publish(ctx context.Context, name *rpc.Ref, replace bool) error {
	t := d.inode.table
	if n := t.find(d.inode.key); n != nil { // so that the session still holds the file after the close
		defer n.unref()
	}
	if err := d.Close(ctx); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return asError(err)
	}
	link := &rpc.Link{From: d.Ref(), To: name, Replace: replace}
	_, err := t.do(ctx, &rpc.Request{Op: &rpc.Request_Link{Link: link}})
	return asError(err)
}
