package client

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"

	"dfs/client/internal/openfile"
	"dfs/rpc"
)

// File is an open file: a descriptor. It is safe for concurrent use. The methods
// without a context use the one that opened it, and fail with *fs.PathError. The
// others fail with *rpc.Error, and with INTERRUPTED if their context ends.
//
// A File cannot overwrite bytes that the file held when it was opened, or that
// another client added, unless user.dfs.overwrite is on. It may fill holes, and
// rewrite the bytes that it added itself.
type File struct {
	client     *Client
	descriptor *openfile.Descriptor
	ctx        context.Context
	name       string
	appends    bool // it was opened with O_APPEND

	cursor sync.Mutex // guards the rest, and is held across the calls that move them
	offset int64
	listed []byte // the name after which ReadDir continues
}

// asError is rpc.AsError, but returns a nil interface for no error.
func asError(err error) error { return rpc.AsError(err).Err() }

// pathError wraps an error as package os would.
func (f *File) pathError(op string, err error) error {
	if errors.Is(err, openfile.ErrClosed) {
		err = fs.ErrClosed
	}
	return pathError(op, f.name, err)
}

// Name returns the path that was opened.
func (f *File) Name() string { return f.name }

// Created says whether the open made the file.
func (f *File) Created() bool { return f.descriptor.Created() }

// Directories returns the attributes of the directories that the open changed.
func (f *File) Directories() []*rpc.Attr { return f.descriptor.Directories() }

// Attr returns the file's attributes as this client last knew them, with its
// uncommitted changes. It makes no request. The caller may change the result.
func (f *File) Attr() *rpc.Attr { return f.descriptor.Attr() }

// Stat describes the file as it is now. The result is a *FileInfo.
func (f *File) Stat() (fs.FileInfo, error) {
	err := f.descriptor.CheckOpen()
	if err == nil {
		err = f.descriptor.Refresh(f.ctx)
	}
	if err != nil {
		return nil, f.pathError("stat", err)
	}
	return NewFileInfo(f.name, f.Attr()), nil
}

// ReadAtContext is ReadAt with a context. It returns io.EOF if the file ends before p is full.
func (f *File) ReadAtContext(ctx context.Context, p []byte, offset int64) (int, error) {
	n, err := f.descriptor.Read(ctx, p, offset, len(p))
	if err == nil && n < len(p) {
		return n, io.EOF
	}
	return n, err
}

// SeekData returns the first offset from the given one that is not in a hole, or NO_DATA.
func (f *File) SeekData(ctx context.Context, offset int64) (int64, error) {
	return f.descriptor.SeekExtent(ctx, offset, false)
}

// SeekHole returns the first offset from the given one that is in a hole or is
// the file's end. It fails with NO_DATA from the end on.
func (f *File) SeekHole(ctx context.Context, offset int64) (int64, error) {
	return f.descriptor.SeekExtent(ctx, offset, true)
}

// WriteAtContext writes at an offset, whatever the open's flags. It writes all of
// p, or returns why not. A write over bytes that the descriptor may not change
// fails with NOT_PERMITTED, and changes nothing. After that,
// the descriptor may only repeat the file's bytes, cut its own, or append.
func (f *File) WriteAtContext(ctx context.Context, p []byte, offset int64) (int, error) {
	return f.descriptor.WriteAt(ctx, p, offset)
}

// Append writes at the true end of the file, and returns where that was. Clients that
// append take turns, between calls, unless one has set OpenOptions.KeepLease.
func (f *File) Append(ctx context.Context, p []byte) (offset int64, n int, err error) {
	return f.descriptor.Append(ctx, p)
}

// AppendPart is Append for bytes whose rest may come with the next call. No
// other client's bytes get between the two, if that comes within half a second.
func (f *File) AppendPart(ctx context.Context, p []byte) (offset int64, n int, err error) {
	return f.descriptor.AppendPart(ctx, p)
}

// WriteMapped writes pages that the kernel sends back from a shared mapping. They
// never grow the file. It is too late to refuse them, so before the first that
// changes bytes which the descriptor did not add, the old contents go to the trash.
// They wait for another client's writer for io_timeout, as the program may never hear
// of a failure. A failure fails the descriptor's later flushes too.
func (f *File) WriteMapped(ctx context.Context, p []byte, offset int64) (int, error) {
	return f.descriptor.WriteMapped(ctx, p, offset)
}

// MayBeMapped is for a mount. It says whether any descriptor of the file is open for reading
// and writing, so that the kernel may have pages that were stored to.
func (f *File) MayBeMapped() bool { return f.descriptor.MayBeMapped() }

// TruncateContext is Truncate with a context. What a file held before a cut goes to
// the trash, unless the cut leaves some bytes and drops only the descriptor's own.
func (f *File) TruncateContext(ctx context.Context, size int64) error {
	return f.descriptor.Truncate(ctx, size)
}

// Allocate is fallocate(2) with mode 0: it grows the file to offset+length, with
// zeros that take no space, if it is shorter.
func (f *File) Allocate(ctx context.Context, offset, length int64) error {
	return f.descriptor.Allocate(ctx, offset, length)
}

// PunchHole makes a range read as zeros that take no space, and commits. The file keeps
// its size. It fails with UNSUPPORTED unless user.dfs.overwrite is on.
func (f *File) PunchHole(ctx context.Context, offset, length int64) error {
	return f.descriptor.Punch(ctx, offset, length)
}

// Retract undoes an append that ran from start to end, unless the file no longer
// ends there. Nothing goes to the trash.
func (f *File) Retract(ctx context.Context, start, end int64) error {
	return f.descriptor.Retract(ctx, start, end)
}

// Flush commits what was written, and the writing goes on. It serves both fsync
// and the close of one copy of a descriptor, and costs nothing if all is
// committed. If ctx ends first, the commit goes on.
func (f *File) Flush(ctx context.Context) error { return f.descriptor.Flush(ctx) }

// Sync returns once all that was written is on the disks of the replicas, and in
// the namenode's log.
func (f *File) Sync() error { return f.pathError("sync", f.Flush(f.ctx)) }

// Close commits as Sync does, and closes.
func (f *File) Close() error { return f.pathError("close", f.CloseContext(f.ctx)) }

// CloseContext commits and closes. The descriptor is closed even if it fails, and
// if ctx ends first the commit goes on. The locks that were set through it go.
func (f *File) CloseContext(ctx context.Context) error { return f.descriptor.Close(ctx) }

// Publish closes a file that was opened with O_TMPFILE, and names it once all its
// bytes are safe, so that nobody ever sees a part of it. With replace, a file
// that has the name goes to the trash. If Publish fails, the file is gone.
func (f *File) Publish(ctx context.Context, name *rpc.Ref, replace bool) error {
	return f.descriptor.Publish(ctx, name, replace)
}
