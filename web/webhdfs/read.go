package webhdfs

import (
	"strconv"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/gateway"
	"dfs/rpc"
)

func (r *request) checkOffset(attr *rpc.Attr) error {
	if uint64(r.offset) > attr.Size {
		return rpc.Errorf(rpc.Code_NO_DATA, "Cannot seek after EOF: offset %d is past the file's %d bytes", r.offset, attr.Size)
	}
	return nil
}

// redirectRead is the first step of an operation that reads from the request's offset.
func (r *request) redirectRead() error {
	attr, layout, err := r.fs.Locate(r.ctx, client.PathRef(r.path), unix.R_OK, uint64(r.offset))
	if err != nil {
		return err
	}
	if err := r.checkOffset(attr); err != nil {
		return err
	}
	return r.redirect(layout)
}

func (r *request) open() error {
	if !r.isSecondStep() {
		return r.redirectRead()
	}
	f, err := r.fs.Open(r.ctx, r.path)
	if err != nil {
		return err
	}
	defer f.Close()
	attr := f.Attr()
	// Hadoop's client gets an empty reply instead. After an error, its stream would
	// treat the file as empty, even after a seek to a valid offset.
	if err := r.checkOffset(attr); err != nil && !r.fromHadoop() {
		return err
	}
	length := min(r.length, max(int64(attr.Size)-r.offset, 0))
	header := r.writer.Header()
	header.Set("Content-Length", strconv.FormatInt(length, 10))
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Security-Policy", "sandbox") // so that a stored HTML file runs no script in this origin
	return gateway.CopyRange(r.ctx, r, f, r.offset, length)
}
