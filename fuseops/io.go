package fuseops

import (
	"context"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/fuseops/kernel"
	"dfs/rpc"
)

// LendBytes serves a direct read, or fills pages of the kernel's cache. It lends the
// client's own buffers, which saves a copy.
func (fs *FS) LendBytes(in *fuse.ReadIn) (slices [][]byte, loan kernel.Loan, status fuse.Status) {
	var view *client.View
	status = fs.withFile(&in.InHeader, in.Fh, onFatalSignal, func(ctx *request, f *file) fuse.Status {
		var err error
		if in.ReadFlags&fuse.READ_LOCKOWNER == 0 { // only direct reads name an owner
			view, err = fs.readPages(ctx, f, in)
		} else {
			f.UseLocksOf(in.LockOwner)
			view, err = f.View(ctx, int64(in.Offset), int(in.Size))
		}
		return fs.status(in.NodeId, err)
	})
	if !status.Ok() {
		return nil, nil, status
	}
	return view.Slices, view, status
}

// Write serves a direct write, or the write-back of pages of a shared mapping.
func (fs *FS) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (written uint32, status fuse.Status) {
	write := fs.writeDirect
	if in.WriteFlags&fuse.WRITE_CACHE != 0 {
		write = fs.writeMapped
	}
	status = fs.withFile(&in.InHeader, in.Fh, onFatalSignal, func(ctx *request, f *file) fuse.Status {
		n, err := write(ctx, f, in, data)
		written = uint32(n)
		return fs.writeStatus(in.NodeId, err)
	})
	return written, status
}

var errSyncInterrupted = rpc.Errorf(rpc.Code_IO, "a signal ended a synchronous write before its commit, which may still happen")

func (fs *FS) writeDirect(ctx context.Context, f *file, in *fuse.WriteIn, data []byte) (written int, err error) {
	if in.WriteFlags&fuse.WRITE_LOCKOWNER != 0 {
		f.UseLocksOf(in.LockOwner)
	}
	if in.WriteFlags&fuse.WRITE_KILL_SUIDGID != 0 {
		if err := fs.clearSetID(ctx, f.node); err != nil {
			return 0, err
		}
	}
	// For O_APPEND the kernel offers the end that it knows, which may not be the true one.
	offered := int64(in.Offset)
	offset := offered
	switch {
	case in.Flags&unix.O_APPEND == 0:
		written, err = f.WriteAtContext(ctx, data, offset)
	case mayBeCutShort(len(data)):
		offset, written, err = f.AppendPart(ctx, data)
	default:
		offset, written, err = f.Append(ctx, data)
	}
	synchronous := in.Flags&unix.O_DSYNC != 0 // also on a mount with the option sync, and for RWF_DSYNC
	if err == nil && synchronous {
		err = f.Flush(ctx)
	}
	// A program repeats a write that fails with EINTR, and would append these bytes twice.
	if written > 0 && rpc.CodeOf(err) == rpc.Code_INTERRUPTED {
		err = nil
		if synchronous { // a count would say that the bytes are committed
			err = errSyncInterrupted
		}
	}
	if err != nil {
		return 0, err
	}
	length := int64(written)
	known := fs.nodes.wrote(f.node, uint64(offered+length))
	if known.pagesEnd > 0 {
		start := min(offset, offered, int64(known.size))
		fs.dropPages(f.node, start, max(offset, offered)+length-start)
	}
	return written, nil
}

// mayBeCutShort says whether a request may be the first of two for one write of up to MaxTransfer. The
// kernel's limit is in pages of the program's buffer, which need not begin where a page does.
func mayBeCutShort(length int) bool {
	return length < kernel.MaxTransfer && length > kernel.MaxTransfer-int(pageSize)
}

func (fs *FS) writeMapped(ctx context.Context, f *file, in *fuse.WriteIn, data []byte) (int, error) {
	offset, length := int64(in.Offset), int64(len(data))
	written, err := f.WriteMapped(ctx, data, offset)
	// A mapping can outlast the close, so no FLUSH may follow. munmap and exit wait only for this reply.
	if err == nil && f.flushed.Load() {
		err = f.Flush(ctx)
	}
	if err != nil {
		// The cached pages now differ from the file. The kernel can drop them only after this reply.
		fs.background.Go(func() { fs.invalidate(f.node, offset, length) })
	}
	return written, err
}

// Fsync commits what has been written to a file.
func (fs *FS) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return fs.withFile(&in.InHeader, in.Fh, onFatalSignal, func(ctx *request, f *file) fuse.Status {
		return fs.flush(ctx, f)
	})
}

// flush commits what a file has been given. If the request is interrupted, the commit goes on.
func (fs *FS) flush(r *request, f *file) fuse.Status { return fs.writeStatus(f.node.id, f.Flush(r)) }

// Fallocate grows a file with a hole, or punches one. No space is ever reserved.
func (fs *FS) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	grows, how := in.Mode&unix.FALLOC_FL_KEEP_SIZE == 0, in.Mode&^unix.FALLOC_FL_KEEP_SIZE
	punches := how == unix.FALLOC_FL_PUNCH_HOLE || how == unix.FALLOC_FL_ZERO_RANGE
	switch {
	case how != 0 && !punches:
		return fuse.ENOTSUP
	case !grows && !punches:
		return fuse.OK
	}
	return fs.withFile(&in.InHeader, in.Fh, onFatalSignal, func(ctx *request, f *file) fuse.Status {
		if in.Uid != 0 {
			if err := fs.clearSetID(ctx, f.node); err != nil {
				return fs.status(in.NodeId, err)
			}
		}
		offset, length := int64(in.Offset), int64(in.Length)
		if punches { // the kernel drops the pages itself
			if err := f.PunchHole(ctx, offset, length); err != nil || !grows {
				return fs.writeStatus(in.NodeId, err)
			}
		}
		if err := f.Allocate(ctx, offset, length); err != nil {
			return fs.writeStatus(in.NodeId, err)
		}
		known := fs.nodes.wrote(f.node, in.Offset+in.Length)
		fs.dropPages(f.node, int64(known.size), toEnd)
		return fuse.OK
	})
}

// Lseek serves SEEK_DATA and SEEK_HOLE.
func (fs *FS) Lseek(_ <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	if int64(in.Offset) < 0 {
		return fuse.Status(unix.ENXIO)
	}
	return fs.withFile(&in.InHeader, in.Fh, onFatalSignal, func(ctx *request, f *file) fuse.Status {
		if f.MayBeMapped() {
			fs.dropPages(f.node, 0, toEnd) // the kernel has not written back stores into holes
		}
		seek := f.SeekData
		if in.Whence == unix.SEEK_HOLE {
			seek = f.SeekHole
		}
		offset, err := seek(ctx, int64(in.Offset))
		out.Offset = uint64(offset)
		return fs.status(in.NodeId, err)
	})
}
