package openfile

import (
	"context"
	"sync/atomic"

	"dfs/rpc"
)

// scp opens its target without O_TRUNC, continues after a refused write, and ends with
// a truncate. Those calls would leave a mix of two files. So after a refused write, a
// descriptor may only repeat bytes that the file holds, truncate its own bytes, or append.
// It may not append the next piece of the copy that was refused. And if the copy began by
// filling a hole at the start of the file, the refusal makes that a hole again.

// minCopyPiece is the smallest write that counts, by itself, as a piece of a
// copy. scp writes at least this much at a time, until the last piece.
const minCopyPiece = 16 << 10

// refusals is what a descriptor remembers of its refused writes. inode.changeLock guards it.
type refusals struct {
	any bool
	// The latest run of writes that began with a refused one, each where the last ended.
	end     uint64
	copying bool // the run has several writes, or a large one

	// filledTo is how far large writes, each where the last ended, have filled a hole at the start of the file.
	filledTo uint64
	// flushed says that the program has asked for its bytes to last. No lock guards it.
	flushed atomic.Bool
}

// noteFilled is told of each write that fills a hole.
func (r *refusals) noteFilled(offset uint64, length int) {
	if offset == r.filledTo && length >= minCopyPiece {
		r.filledTo += uint64(length)
	}
}

// noteOthersWrite is told where another descriptor of this client has written. Its bytes must not be undone.
func (r *refusals) noteOthersWrite(offset uint64) {
	if offset < r.filledTo {
		r.filledTo = 0
	}
}

// refuse records a refused write, and undoes what the copy that it is a part of has written.
func (d *Descriptor) refuse(ctx context.Context, offset uint64, length int) error {
	r := &d.refusals
	undoes := !r.any && offset > 0 && offset == r.filledTo && !r.flushed.Load() && !d.options.reads()
	r.noteRefused(offset, length)
	hole := byteRange{0, offset}
	checkStillOwn := func() error { // the file may have been cut, or another client may have had it
		d.inode.mu.Lock()
		defer d.inode.mu.Unlock()
		if !d.filled.covers(hole) {
			return overwriteError(offset)
		}
		return nil
	}
	if !undoes || checkStillOwn() != nil {
		return nil
	}
	return d.punch(ctx, hole, checkStillOwn)
}

// noteRefused adds a refused write to the run, or starts a run with it.
func (r *refusals) noteRefused(offset uint64, length int) {
	r.copying = length >= minCopyPiece || r.any && offset == r.end
	r.any, r.end = true, offset+uint64(length)
}

// noteRepeated adds a write that changed nothing to the run, if it follows it.
func (r *refusals) noteRepeated(offset uint64, length int) {
	if r.any && offset == r.end {
		r.copying, r.end = true, offset+uint64(length)
	}
}

// allowAppend says whether a write at the file's end is allowed: it is unless it continues
// a refused copy. An allowed write ends the run.
func (r *refusals) allowAppend(offset uint64) bool {
	if r.copying && offset == r.end {
		return false
	}
	r.copying, r.end = false, 0
	return true
}

var errAfterRefusal = rpc.Errorf(rpc.Code_NOT_PERMITTED, "files are write-once, and an earlier write through this descriptor was refused: "+
	"going on would damage the file; remove it first, or write a new file and rename it; "+overwriteAdvice)

// checkResize refuses a new size after a refusal, unless it drops only the
// descriptor's own bytes. The caller holds changeLock and inode.mu.
func (d *Descriptor) checkResize(size uint64) error {
	if d.refusals.any && !d.inode.overwrite && (size > d.inode.size() || d.dropsOthersBytes(size)) {
		return errAfterRefusal
	}
	return nil
}
