package gateway

import (
	"context"
	"io"
	"sync"

	"dfs/rpc"
)

// appendFile is the part of client.File that an appender uses.
type appendFile interface {
	Append(ctx context.Context, p []byte) (offset int64, n int, err error)
	Retract(ctx context.Context, start, end int64) error
}

// appender adds one request's bytes to the end of a file. It fails if they would not be contiguous.
type appender struct {
	ctx           context.Context
	file          appendFile
	limit         uint64 // how many bytes the quotas allow
	start, length int64  // the range of the file that has been added
	interleaved   bool   // another writer has appended since start
}

func newAppender(ctx context.Context, file appendFile, limit uint64) *appender {
	return &appender{ctx: ctx, file: file, limit: limit}
}

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func (a *appender) copyFrom(body io.Reader) error {
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(a, struct{ io.Reader }{body}, buffer[:])
	return err
}

func (a *appender) Write(p []byte) (int, error) {
	if uint64(a.length)+uint64(len(p)) > a.limit {
		return 0, rpc.Errorf(rpc.Code_QUOTA, "a quota leaves room for only %d bytes: delete something, or ask an admin for more", a.limit)
	}
	offset, n, err := a.file.Append(a.ctx, p)
	if a.length == 0 {
		a.start = offset
	}
	if n > 0 && offset != a.start+a.length {
		a.interleaved = true
		return n, rpc.Errorf(rpc.Code_BUSY, "another writer took the file while this server was out of touch")
	}
	a.length += int64(n)
	return n, err
}

// undo removes the added bytes, unless another writer's bytes follow them.
// It works even if the request's context has ended, which is the usual case.
func (a *appender) undo() {
	if a.length == 0 || a.interleaved {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(a.ctx), leaseWait)
	defer cancel()
	_ = a.file.Retract(ctx, a.start, a.start+a.length) // the caller reports why the append failed
}
