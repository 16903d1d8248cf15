package client

import "dfs/rpc"

// scp opens its target without O_TRUNC, carries on after a refused write, and ends
// with a truncate. Those calls would leave a mix of two files. So after a refusal a
// descriptor may only repeat bytes that the file holds, cut its own, or append at
// the end, and it may not append the next piece of the copy that was refused.

// minCopyPiece is the smallest write that is taken, by itself, for a piece of a
// copy. scp writes at least this much at a time, until the last piece.
const minCopyPiece = 16 << 10

// refusal is what a descriptor remembers of its refused writes. The file's turn guards it.
type refusal struct {
	happened bool
	// The latest run of writes that began with a refused one, each where the last ended.
	end     uint64
	copying bool // the run has several writes, or a large one
}

// noteRefused adds a refused write to the run, or starts a run with it.
func (r *refusal) noteRefused(offset uint64, length int) {
	r.copying = length >= minCopyPiece || r.happened && offset == r.end
	r.happened, r.end = true, offset+uint64(length)
}

// noteRepeated adds a write that changed nothing to the run, if it follows it.
func (r *refusal) noteRepeated(offset uint64, length int) {
	if r.happened && offset == r.end {
		r.copying, r.end = true, offset+uint64(length)
	}
}

// admitsAppend says whether a write at the file's end is the program's own idea,
// and not the refused copy going on. Such a write ends the run.
func (r *refusal) admitsAppend(offset uint64) bool {
	if r.copying && offset == r.end {
		return false
	}
	r.copying, r.end = false, 0
	return true
}

var errAfterRefusal = rpc.Errorf(rpc.Code_NOT_PERMITTED, "files are write-once, and an earlier write through this descriptor was refused: "+
	"going on would damage the file; remove it first, or write a new file and rename it")

// checkResize refuses a new size after a refusal, unless it drops only the
// descriptor's own bytes. It needs the turn, and the inode's lock.
func (f *File) checkResize(size uint64) error {
	if f.refusal.happened && (size > f.inode.size() || f.dropsOthersBytes(size)) {
		return errAfterRefusal
	}
	return nil
}
