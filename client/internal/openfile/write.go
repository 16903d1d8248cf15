package openfile

import (
	"bytes"
	"cmp"
	"context"
	"syscall"
	"time"

	"dfs/client/internal/memory"
	"dfs/rpc"
)

// ErrNegative refuses a negative offset or size.
var ErrNegative = rpc.Errorf(rpc.Code_INVALID, "an offset or a size may not be negative")

func checkRange(offset, length int64) error {
	switch {
	case offset < 0 || length < 0:
		return ErrNegative
	case length > rpc.MaxFileSize-offset:
		return rpc.Errorf(rpc.Code_FILE_TOO_LARGE, "a file holds at most 1 PiB")
	}
	return nil
}

// WriteAt writes all of p at an offset, unless the write-once rule forbids it.
func (d *Descriptor) WriteAt(ctx context.Context, p []byte, offset int64) (int, error) {
	_, n, err := d.write(ctx, p, offset, d.checkWriteOnce, wholeWrite)
	return n, err
}

// Append writes at the end of the file, and returns where that was.
func (d *Descriptor) Append(ctx context.Context, p []byte) (offset int64, n int, err error) {
	return d.write(ctx, p, 0, nil, wholeWrite)
}

// AppendPart is Append for what may be the first part of a write. No other client
// gets a turn until the next write, if that comes within splitWriteTime.
func (d *Descriptor) AppendPart(ctx context.Context, p []byte) (offset int64, n int, err error) {
	return d.write(ctx, p, 0, nil, firstPart)
}

// writePart says whether the rest of a program's write may follow in another call.
type writePart bool

const (
	wholeWrite writePart = false
	firstPart  writePart = true
)

// A writeRule refuses a write, or returns the part of it that changes the file, with that
// part's offset. It is called with changeLock held, and may be called twice for one write.
type writeRule func(ctx context.Context, p []byte, offset uint64) ([]byte, uint64, error)

// write writes at an offset or, if there is no rule, at the end.
func (d *Descriptor) write(ctx context.Context, p []byte, offset int64, rule writeRule, part writePart) (at int64, written int, err error) {
	if err := checkRange(offset, int64(len(p))); err != nil {
		return 0, 0, err
	}
	n, now := d.inode, time.Now()
	if err := d.lockChanges(ctx); err != nil {
		return 0, 0, asError(err)
	}
	defer n.unlockChanges()
	if part == firstPart { // or a loop of such writes would never give others a turn
		if err := n.passLeaseIfWanted(ctx); err != nil {
			return 0, 0, asError(err)
		}
	}
	defer n.noteWriteEnded(part)
	w, changed, start, err := d.prepareWrite(ctx, p, uint64(offset), rule, now)
	if err == nil && len(changed) > 0 {
		err = n.checkProtection(ctx, start)
	}
	if err != nil {
		return 0, 0, asError(d.lostLockOr(err))
	}
	if len(changed) == 0 {
		return offset, len(p), nil
	}
	written, err = w.addWithRoom(ctx, d, changed, start, now)
	if err == nil && d.options.has(syscall.O_DSYNC) {
		err = cmp.Or(n.flush(ctx), d.failure()) // the writer may have failed before the flush
	}
	if err == nil || written > 0 && ctx.Err() != nil { // an interrupted write leaves its bytes in the queue
		d.loss.accepted.Store(d.lastBatch)
	}
	return int64(start), written, asError(err)
}

func (n *inode) noteWriteEnded(part writePart) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.turn.keepUntil = time.Time{}
	if part == firstPart {
		n.turn.keepUntil = time.Now().Add(splitWriteTime)
	}
}

// lockChanges takes the inode's changeLock, if the descriptor may write.
func (d *Descriptor) lockChanges(ctx context.Context) error {
	n := d.inode
	if err := d.CheckLocks(ctx); err != nil {
		return err
	}
	if err := n.lockChanges(ctx); err != nil {
		return err
	}
	n.mu.Lock()
	err := d.checkUsable(d.options.writes(), "writing")
	if err == nil {
		err = d.err
	}
	n.mu.Unlock()
	if err != nil {
		n.unlockChanges()
	}
	return err
}

// prepareWrite returns the bytes to write, their offset, and a writer if there are any.
func (d *Descriptor) prepareWrite(ctx context.Context, p []byte, offset uint64, rule writeRule, now time.Time) (w *writer, part []byte, start uint64, err error) {
	n := d.inode
	n.mu.Lock()
	mayBeRefused := rule != nil && (offset < d.floor || d.refusals.any) && n.lease == nil && !n.overwrite
	d.appends, d.fills = rule == nil, false
	n.mu.Unlock()
	if mayBeRefused && !n.askOverwrite(ctx) { // a write that is refused, or changes nothing, need not wait for the lease
		if err := n.refresh(ctx); err != nil {
			return nil, nil, 0, err
		}
		if part, _, err := rule(ctx, p, offset); err != nil || len(part) == 0 {
			return nil, nil, 0, err
		}
	}
	if len(p) == 0 {
		return nil, nil, 0, nil
	}
	w, err = d.ensureWriter(ctx, rpc.Lease_TAIL, now)
	if err != nil {
		return nil, nil, 0, err
	}
	if rule != nil {
		part, start, err = rule(ctx, p, offset)
		return w, part, start, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return w, p, n.size(), checkRange(int64(n.size()), int64(len(p)))
}

// checkWriteOnce is the writeRule of an ordinary write. Below the descriptor's floor, it
// allows only filling holes, and bytes that the file already holds.
func (d *Descriptor) checkWriteOnce(ctx context.Context, p []byte, offset uint64) ([]byte, uint64, error) {
	n := d.inode
	n.mu.Lock()
	floor, size, overwrite, leased := d.floor, n.size(), n.overwrite, n.lease != nil
	n.mu.Unlock()
	allowed := offset >= floor
	switch {
	case overwrite || len(p) == 0:
		allowed = true
	case d.refusals.any:
		allowed = offset == size && d.refusals.allowAppend(offset)
	case !allowed:
		held, err := d.heldParts(ctx, offset, min(offset+uint64(len(p)), floor))
		if err != nil && rpc.CodeOf(err) != rpc.Code_ACCESS_DENIED { // that is what held bytes give a user who may not read them
			return nil, 0, err
		}
		if allowed = err == nil && len(held) == 0; allowed {
			d.fills = true
			d.refusals.noteFilled(offset, len(p))
		}
	}
	if allowed {
		return p, offset, nil
	}
	if d.options.reads() { // a descriptor that may not read could otherwise guess the contents
		same, err := n.contains(ctx, p, offset)
		if same {
			d.refusals.noteRepeated(offset, len(p))
		}
		if same || err != nil {
			return nil, 0, err
		}
	}
	if leased && n.askOverwrite(ctx) { // it has just been turned on
		return p, offset, nil
	}
	refusal := overwriteError(offset)
	if d.refusals.any {
		refusal = errAfterRefusal
	}
	return nil, 0, cmp.Or(ctx.Err(), d.refuse(ctx, offset, len(p)), refusal)
}

const overwriteAdvice = "the owner can allow overwriting with setfattr -n " + rpc.OverwriteXattr + " -v on, on the file or on a directory above it"

func overwriteError(offset uint64) error {
	return rpc.Errorf(rpc.Code_NOT_PERMITTED, "files are write-once: a write at offset %d would change bytes "+
		"that this descriptor did not add; append to the file, or replace it; %s", offset, overwriteAdvice)
}

// contains says whether the file already has these bytes at an offset.
func (n *inode) contains(ctx context.Context, p []byte, offset uint64) (bool, error) {
	if len(p) == 0 {
		return true, nil
	}
	buffer := n.table.memory.Now(min(len(p), memory.MaxBuffer))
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
