package hdfs

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"dfs/client"
	"dfs/rpc"
)

// fileID is how a program names a file that it is writing. It is the inode, and above that the low bits of
// the file's count of recoveries. So a gateway that has never seen the program can tell whether it has been fenced.
type fileID uint64

const inodeBits = 48

func newFileID(inode uint64, recoveries uint32) fileID {
	return fileID(inode | uint64(recoveries&0x7fff)<<inodeBits) // Java's ids are signed
}

func (id fileID) inode() uint64 { return uint64(id) & (1<<inodeBits - 1) }

// isBefore compares the counts of two ids of one file. The counts wrap around.
func (id fileID) isBefore(other fileID) bool {
	return int16(other>>inodeBits-id>>inodeBits)<<1 > 0
}

// writer is a file that a program has open for writing. Its methods may be called concurrently:
// HBase sends the same bytes on one connection for each node of its pipeline.
type writer struct {
	id      fileID
	holder  *holder
	path    string // by which it was opened; empty if it was resumed
	file    *client.File
	ctx     context.Context // acts as its user, and outlasts the call that opened it
	timer   *time.Timer     // checks whether its lease has expired; writers.mu guards it
	failure atomic.Pointer[rpc.Error]

	mu  sync.Mutex // held while bytes are added
	end uint64     // the file's size, with all that was added
	// resumedAt is the size that the file had when an earlier gateway's writer was resumed. The last
	// bytes before it may not have been acknowledged, and another client may have written them.
	resumedAt uint64
}

func (w *writer) size() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.end
}

// add writes bytes at an offset, except those that the file has already. It returns how many were new.
func (w *writer) add(ctx context.Context, dfs *client.Client, offset uint64, data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if failure := w.failure.Load(); failure != nil {
		return 0, failure
	}
	if offset > w.end {
		return 0, rpc.Errorf(rpc.Code_INVALID, "bytes for offset %d cannot follow the %d that the file has", offset, w.end)
	}
	if offset < w.resumedAt {
		if err := w.compare(ctx, dfs, offset, data[:min(uint64(len(data)), w.resumedAt-offset)]); err != nil {
			return 0, w.fail(err)
		}
	}
	data = data[min(w.end-offset, uint64(len(data))):]
	if len(data) == 0 {
		return 0, nil
	}
	// The end of a connection must not leave a packet half added, so this does not use its context.
	at, _, err := w.file.Append(w.ctx, data)
	if err == nil && uint64(at) != w.end {
		err = errLeaseLost("the file does not end where its writer believes")
	}
	if err != nil {
		return 0, w.fail(err)
	}
	w.end += uint64(len(data))
	return len(data), nil
}

// compare fails unless the file has these bytes at an offset.
func (w *writer) compare(ctx context.Context, dfs *client.Client, offset uint64, data []byte) error {
	f, err := dfs.OpenAt(ctx, &rpc.Ref{Inode: w.id.inode()}, client.OpenOptions{})
	if err != nil {
		return err
	}
	defer f.Close()
	held := make([]byte, len(data))
	if _, err := f.ReadAtContext(ctx, held, int64(offset)); err != nil {
		return err
	}
	if !bytes.Equal(held, data) {
		return errLeaseLost("another client wrote to the file while the gateway was restarting")
	}
	return nil
}

// flush commits all that has been added.
func (w *writer) flush() error {
	if failure := w.failure.Load(); failure != nil {
		return failure
	}
	if err := w.file.Flush(w.ctx); err != nil {
		return w.fail(err)
	}
	return nil
}

// fail closes the file, and returns the writer's first failure.
func (w *writer) fail(err error) error {
	w.failure.CompareAndSwap(nil, rpc.AsError(err))
	_ = w.file.CloseContext(w.ctx) // whatever it loses has not been acknowledged
	return w.failure.Load()
}

// close commits the file and gives up its lease. Any later use of the writer fails.
func (w *writer) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.failure.CompareAndSwap(nil, rpc.AsError(errLeaseLost("the file has been closed"))) {
		return w.failure.Load()
	}
	return w.file.CloseContext(w.ctx)
}
