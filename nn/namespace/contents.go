package namespace

import (
	"math"
	"slices"
)

// contentStore changes what regular files hold. It keeps the references to blocks and the usage
// of directories in step.
type contentStore struct {
	*env
	extents *extentStore
	inodes  *inodeCache
	tree    *tree
	xattrs  *xattrStore
}

// copyOf makes a nameless inode with the attributes and the contents of another.
func (cs *contentStore) copyOf(original *inode) *inode {
	n := cs.inodes.create(original.Mode, original.UID, original.GID)
	n.File, n.atime, n.mtime, n.policy = original.File, original.atime, original.mtime, original.policy
	n.target, n.device = original.target, original.device
	n.size, n.pieces = original.size, slices.Clone(original.pieces)
	cs.extents.retain(n.pieces)
	cs.xattrs.store(n, cs.xattrs.of(original))
	cs.candidates().noteCopy(original, n)
	return n
}

// shorten cuts a file to a length or, if that falls inside an extent, to the extent's end.
func (cs *contentStore) shorten(file *inode, length uint64) {
	if across := cs.extents.after(file.pieces, length); across.offset < length {
		length = max(length, across.end())
	}
	d := &draft{size: length, pieces: slices.Clone(file.pieces)}
	if cs.extents.splice(d, length, math.MaxUint64, nil) == nil { // it fails only inside an extent
		cs.applyDraft(file, d)
	}
}

// applyDraft makes a draft the contents of its file.
func (cs *contentStore) applyDraft(file *inode, d *draft) {
	cs.inodes.modify(file)
	for _, p := range d.unpacked {
		cs.extents.unpack(p)
	}
	cs.extents.retain(d.added)
	for i := range d.pieces {
		d.pieces[i].fresh = false
	}
	cs.set(file, cs.extents.balance(d.pieces), d.size)
	for _, pieces := range d.dropped {
		cs.extents.release(pieces)
	}
}

// set gives a file new pieces. The caller counts their references, and releases the old pieces.
func (cs *contentStore) set(file *inode, pieces []piece, size uint64) {
	cs.inodes.modify(file)
	before, storedBefore := file.usagePerName(), storedBytes(file.pieces)
	file.pieces, file.size = pieces, size
	file.version++
	cs.tree.chargeChange(file, before)
	cs.candidates().noteChange(file, storedBefore)
}

// markWritten changes a file's times, mode and capabilities as a write does.
func (cs *contentStore) markWritten(file *inode) {
	cs.inodes.touch(file)
	file.Mode = cs.caller.ModeAfterWrite(file.Mode)
	cs.xattrs.dropCapability(file)
}
