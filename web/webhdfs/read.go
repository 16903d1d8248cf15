package webhdfs

import (
	"io"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/rpc"
)

// sendSize is how much of a file a download holds while it waits for its peer.
const sendSize = 512 << 10

// mustBeFile refuses what has no bytes. HDFS calls that a missing file.
func mustBeFile(attr *rpc.Attr) error {
	if attr.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return rpc.Errorf(rpc.Code_NOT_FOUND, "the path is not a file")
	}
	return nil
}

// locate checks for access to a file, and returns its extents from an offset on.
func (r *request) locate(ref *rpc.Ref, access uint32, offset uint64) (*rpc.Reply, error) {
	found, err := r.call(&rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: ref, Access: access, Offset: offset}}})
	if err != nil {
		return nil, err
	}
	return found, mustBeFile(found.Attr)
}

func (r *request) checkOffset(attr *rpc.Attr) error {
	if uint64(r.offset) > attr.Size {
		return rpc.Errorf(rpc.Code_NO_DATA, "Cannot seek after EOF: offset %d is past the file's %d bytes", r.offset, attr.Size)
	}
	return nil
}

// redirectRead is the first step of an operation that reads from the request's offset.
func (r *request) redirectRead() error {
	found, err := r.locate(client.PathRef(r.path), unix.R_OK, uint64(r.offset))
	if err != nil {
		return err
	}
	if err := r.checkOffset(found.Attr); err != nil {
		return err
	}
	return r.redirect(found.Layout)
}

// withFile is the second step.
func (r *request) withFile(read func(*client.File, *rpc.Attr) error) error {
	f, err := r.dfs.Open(r.ctx, r.path)
	if err != nil {
		return err
	}
	defer f.Close()
	attr := f.Attr()
	if err := mustBeFile(attr); err != nil {
		return err
	}
	return read(f, attr)
}

func (r *request) open() error {
	if !r.isSecondStep() {
		return r.redirectRead()
	}
	return r.withFile(func(f *client.File, attr *rpc.Attr) error {
		// After a refusal, a stream of Hadoop's would take the file for empty wherever it sought next.
		if err := r.checkOffset(attr); err != nil && !r.fromHadoop() {
			return err
		}
		length := min(r.length, max(int64(attr.Size)-r.offset, 0))
		header := r.writer.Header()
		header.Set("Content-Length", strconv.FormatInt(length, 10))
		header.Set("Content-Type", "application/octet-stream")
		header.Set("Content-Security-Policy", "sandbox") // a stored page never runs as this site's
		return r.copyRange(r, f, r.offset, length)
	})
}

// copyRange writes exactly a range of a file to w, or fails.
func (r *request) copyRange(w io.Writer, f *client.File, offset, length int64) error {
	for end := offset + length; offset < end; {
		if err := r.ctx.Err(); err != nil { // a hole is read without a wait
			return err
		}
		view, err := f.View(r.ctx, offset, int(min(end-offset, sendSize-offset%sendSize)))
		if err != nil {
			return err
		}
		n, err := view.WriteTo(w)
		view.Release()
		if err != nil {
			return err
		}
		if n == 0 {
			return rpc.Errorf(rpc.Code_CONFLICT, "it was cut shorter while it was being read")
		}
		offset += n
	}
	return nil
}
