package namespace

import (
	"cmp"
	"iter"
	"math"
)

// Nobody may gain the right to overwrite another's file by linking or moving it, or a directory
// above it. So a name that someone other than the owner or an admin has made has an origin: the
// lowest directory that was above the inode before, and still is. A setting of "on" below the
// origin does not reach the inode, whenever it is made. A setting of "off" always does.

// noOrigin is the origin of a name that no directory's "on" reaches.
const noOrigin = math.MaxUint64

// identity is what an origin calls a directory. Unlike its id, it lasts through the trash.
func (n *inode) identity() uint64 { return cmp.Or(n.trash.firstID, n.id) }

// dirsAbove yields the directories above a name, from the nearest, and whether the "on" of each reaches it.
func (t *tree) dirsAbove(p parent, snapshot uint32) iter.Seq2[*inode, bool] {
	return func(yield func(*inode, bool) bool) {
		awaited := p.origin
		for dir := t.inodes.at(p.dir, snapshot); dir != nil; dir = t.above(dir) {
			reaches := awaited == 0 || awaited == dir.identity()
			if !yield(dir, reaches) || dir.isTop() && dir.snapshot == 0 {
				return
			}
			if reaches && len(dir.parents) > 0 {
				awaited = dir.parents[0].origin
			}
		}
	}
}

// originIn returns the origin of a name that the caller is about to give an inode in a live
// directory. from is a directory that names the inode now, or nil.
func (t *tree) originIn(into, n, from *inode) uint64 {
	switch {
	case t.level < 2 || t.caller.isOwnerOrAdmin(n):
		return n.originOfNamesIn(into)
	case n.parentIndex(into.id) >= 0:
		return cmp.Or(n.originOfNamesIn(into), into.identity())
	case from == nil:
		return noOrigin
	}
	old := n.parents[n.parentIndex(from.id)]
	if !t.isLive(from) {
		before := t.inodes.get(old.origin)
		if before == nil || !t.isLive(before) {
			return cmp.Or(old.origin, noOrigin) // the trash may bring that directory back
		}
		old = parent{dir: before.id}
	}
	return t.commonOrigin(old, into)
}

// commonOrigin returns the lowest directory that reaches an old name and is at or above another directory.
func (t *tree) commonOrigin(old parent, into *inode) uint64 {
	above := map[uint64]bool{}
	for dir := into; dir != nil; dir = t.parent(dir) {
		above[dir.id] = true
	}
	for dir, reaches := range t.dirsAbove(old, 0) {
		if reaches && above[dir.id] {
			return dir.identity()
		}
		if dir.overwrite == off {
			break
		}
	}
	return noOrigin
}

// originInTrash returns the origin of the name that the trash gives an inode, or its copy, which a
// live directory names now. The directories above it there belong to the user who deleted it.
func (t *tree) originInTrash(n, from *inode) uint64 {
	origin := n.originOfNamesIn(from)
	if origin != 0 || t.level < 2 || t.caller.isOwnerOrAdmin(n) {
		return origin
	}
	return from.identity()
}

// originOfNamesIn returns the origin of an inode's names in a directory, or 0 if it has none there.
func (n *inode) originOfNamesIn(dir *inode) uint64 {
	if i := n.parentIndex(dir.id); i >= 0 {
		return n.parents[i].origin
	}
	return 0
}

// setOrigin records the origin of an inode's names in a directory. The inode must be dirty.
func (n *inode) setOrigin(dir *inode, origin uint64) {
	n.parents[n.parentIndex(dir.id)].origin = origin
}

// liveParent returns a directory of the live tree that names an inode, or else any that does, or nil.
func (t *tree) liveParent(n *inode) (dir *inode) {
	for _, p := range n.parents {
		if dir = t.inodes.get(p.dir); t.isLive(dir) {
			break
		}
	}
	return dir
}
