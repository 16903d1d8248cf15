package client

import (
	"bytes"
	"cmp"
	"context"
	"syscall"
	"time"

	"dfs/client/internal/memory"
	"dfs/rpc"
)

var errNegative = rpc.Errorf(rpc.Code_INVALID, "an offset or a size may not be negative")

func checkRange(offset, length int64) error {
	switch {
	case offset < 0 || length < 0:
		return errNegative
	case length > rpc.MaxFileSize-offset:
		return rpc.Errorf(rpc.Code_FILE_TOO_LARGE, "a file holds at most 1 PiB")
	}
	return nil
}

// WriteAtContext writes at an offset, whatever the open's flags. It writes all of
// p, or returns why not. A write below the descriptor's floor fails with
// NOT_PERMITTED, and a message that says why, and changes nothing. After that,
// the descriptor may only repeat the file's bytes, cut its own, or append.
func (f *File) WriteAtContext(ctx context.Context, p []byte, offset int64) (int, error) {
	_, n, err := f.write(ctx, p, offset, f.placeAt)
	return n, err
}

// Append writes at the true end of the file, and returns where that was.
func (f *File) Append(ctx context.Context, p []byte) (offset int64, n int, err error) {
	return f.write(ctx, p, 0, nil)
}

// A placer judges a write, and returns the part of it that changes the file.
type placer func(ctx context.Context, p []byte, offset uint64) ([]byte, uint64, error)

// write writes at an offset or, without a placer, at the end.
func (f *File) write(ctx context.Context, p []byte, offset int64, place placer) (at int64, written int, err error) {
	if err := checkRange(offset, int64(len(p))); err != nil {
		return 0, 0, err
	}
	n, now := f.inode, time.Now()
	if err := f.takeTurn(ctx); err != nil {
		return 0, 0, asError(err)
	}
	defer n.endTurn()
	w, part, start, err := f.prepare(ctx, p, uint64(offset), place, now)
	if err != nil {
		return 0, 0, asError(f.unlessLockLost(err))
	}
	if len(part) == 0 {
		return offset, len(p), nil
	}
	written, err = w.addSecurely(ctx, f, part, start, now)
	if err == nil && f.options.has(syscall.O_DSYNC) {
		err = n.flush(ctx)
	}
	return int64(start), written, asError(err)
}

// takeTurn takes the file's turn for a descriptor that may write.
func (f *File) takeTurn(ctx context.Context) error {
	n := f.inode
	if err := f.CheckLocks(ctx); err != nil {
		return err
	}
	if err := n.takeTurn(ctx); err != nil {
		return err
	}
	n.mu.Lock()
	err := f.usable(f.options.writes(), "writing")
	if err == nil {
		err = f.err
	}
	n.mu.Unlock()
	if err != nil {
		n.endTurn()
	}
	return err
}

// prepare claims the file, and returns what to write where.
func (f *File) prepare(ctx context.Context, p []byte, offset uint64, place placer, now time.Time) (w *writer, part []byte, start uint64, err error) {
	n := f.inode
	n.mu.Lock()
	doubtful := place != nil && (offset < f.floor || f.refusal.happened) && n.lease == nil
	n.mu.Unlock()
	if doubtful { // a write that is refused, or changes nothing, need not wait for the lease
		if err := n.refresh(ctx); err != nil {
			return nil, nil, 0, err
		}
		if part, _, err := place(ctx, p, offset); err != nil || len(part) == 0 {
			return nil, nil, 0, err
		}
	}
	if len(p) == 0 {
		return nil, nil, 0, nil
	}
	if w, err = n.claim(ctx, rpc.Lease_TAIL, now); err != nil {
		return nil, nil, 0, err
	}
	if place != nil {
		part, start, err = place(ctx, p, offset)
		return w, part, start, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return w, p, n.size(), checkRange(int64(n.size()), int64(len(p)))
}

func (f *File) placeAt(ctx context.Context, p []byte, offset uint64) ([]byte, uint64, error) {
	n := f.inode
	n.mu.Lock()
	floor, size := f.floor, n.size()
	n.mu.Unlock()
	allowed := offset >= floor
	if f.refusal.happened {
		allowed = offset == size && f.refusal.admitsAppend(offset)
	}
	if allowed || len(p) == 0 {
		return p, offset, nil
	}
	if f.options.reads() { // or it could find out what the file holds by guessing
		same, err := n.holds(ctx, p, offset)
		if same {
			f.refusal.noteRepeated(offset, len(p))
		}
		if same || err != nil {
			return nil, 0, err
		}
	}
	f.refusal.noteRefused(offset, len(p))
	if offset >= floor {
		return nil, 0, errAfterRefusal
	}
	return nil, 0, overwriting(offset, floor)
}

func overwriting(offset, floor uint64) error {
	return rpc.Errorf(rpc.Code_NOT_PERMITTED, "files are write-once: a write at offset %d would change the first %d bytes, "+
		"which this descriptor did not add; append to the file, or replace it", offset, floor)
}

// holds says whether the file already has these bytes at an offset.
func (n *inode) holds(ctx context.Context, p []byte, offset uint64) (bool, error) {
	if len(p) == 0 {
		return true, nil
	}
	buffer := n.client.files.memory.Now(min(len(p), memory.MaxBuffer))
	defer buffer.Free()
	for done := 0; done < len(p); {
		got, err := n.read(ctx, buffer.Bytes[:min(len(p)-done, len(buffer.Bytes))], offset+uint64(done), n.currentAt)
		if err != nil || got == 0 || !bytes.Equal(buffer.Bytes[:got], p[done:done+got]) {
			return false, err
		}
		done += got
	}
	return true, nil
}

// admit checks that a file may reach an end. It needs mu, and may let go of it meanwhile.
func (w *writer) admit(ctx context.Context, f *File, end uint64) error {
	n := w.inode
	if end > w.lease.quotaEnd && end > n.size() {
		n.mu.Unlock()
		err := w.checkQuota(ctx, end)
		n.mu.Lock()
		if err != nil {
			return err
		}
	}
	if w.err != nil || f == nil {
		return w.err
	}
	_, lost := f.lockSession() // the lease may be that of a later session
	return cmp.Or(lost, f.err)
}

// add copies bytes into the queue. It waits while the file, or the client, has
// too many that are uncommitted. The caller has claimed the file.
func (w *writer) add(ctx context.Context, f *File, p []byte, offset uint64, now time.Time) (written int, err error) {
	n := w.inode
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := w.admit(ctx, f, offset+uint64(len(p))); err != nil {
		return 0, err
	}
	for {
		taken, need := n.queue.Write(p[written:], offset+uint64(written))
		if written += taken; taken > 0 {
			n.modify(f, now)
			n.noteWriter(f, offset+uint64(written))
			if n.queue.Open() == nil {
				w.wake()
			}
		}
		if written == len(p) {
			return written, nil
		}
		buffer, err := w.reserve(ctx, need)
		if err != nil {
			return written, err
		}
		n.queue.Supply(buffer, n.attr.Size, time.Now())
	}
}

// reserve returns a buffer for the queue. It needs mu, and lets go of it to wait.
func (w *writer) reserve(ctx context.Context, size int) (*memory.Buffer, error) {
	n, budget := w.inode, w.inode.client.files.memory
	if n.queue.Open() == nil && n.queue.Len() >= 3*w.stride {
		if err := w.await(ctx, n.queue.Gone()+1); err != nil {
			return nil, err
		}
		if w.err != nil {
			return nil, w.err
		}
	}
	if buffer := budget.Try(size); buffer != nil {
		return buffer, nil
	}
	w.hurry() // so that the memory which this file holds is soon free
	n.mu.Unlock()
	buffer, err := budget.Wait(ctx, size)
	n.mu.Lock()
	if w.err != nil {
		buffer.Free()
		return nil, w.err
	}
	return buffer, err
}
