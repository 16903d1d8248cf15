package namespace

import (
	"fmt"

	"dfs/internal/access"
	"dfs/rpc"
)

// keepContents puts a copy of a file, up to a length, in the trash under one of its names.
func (t *trash) keepContents(file *inode, length uint64, hints ...*rpc.Ref) {
	p := t.findName(file, hints...)
	if p.dir == nil || !t.isOnIn(p.dir) {
		return
	}
	old := t.contents.copyOf(file)
	old.overwrite, old.birth = file.overwrite, file.birth
	if length < old.size {
		t.contents.shorten(old, length)
	}
	if !t.caller.isOwnerOrAdmin(old) {
		old.Mode = access.WithoutSetID(old.Mode)
	}
	if !t.caller.admin || length < file.size {
		t.xattrs.dropCapability(old)
	}
	if t.level >= 2 {
		t.inodes.modify(file) // so that a snapshot has its version before the copy is noted
		old.movedWhenOld, file.movedWhenOld = file.movedWhenOld, false
		t.tree.history.noteCopy(file, old)
	}
	old.setOrigin(t.add(p.dir, p.name, old, replaced), t.tree.originInTrash(file, p.dir))
	if t.jobs.has(policyJob, file.id) {
		t.jobs.postpone(policyJob, old.id, 0)
	}
}

// findName returns a name of a file in the live tree. It tries the hints, and then searches the
// file's directory. If that is too large to search, it invents a name in it.
func (t *trash) findName(file *inode, hints ...*rpc.Ref) place {
	for _, hint := range hints {
		if p, err := t.paths.walk(hint, followLast); err == nil && p.node == file && p.dir != nil && t.tree.isLive(p.dir) {
			return p
		}
	}
	for _, parent := range file.parents {
		dir := t.inodes.get(parent.dir)
		if _, searchable := t.tree.checkAncestors(dir, true); !searchable || !t.tree.isLive(dir) {
			continue
		}
		rowsLeft := skipFactor * t.workLimit
		for name, row := range t.under(entries, idKey(dir.id)) {
			if entryInode(row) == file.id {
				return place{dir: dir, name: string(name)}
			}
			rowsLeft--
			if rowsLeft == 0 {
				break
			}
		}
		return place{dir: dir, name: fmt.Sprintf("inode-%d", file.id)}
	}
	return place{}
}
