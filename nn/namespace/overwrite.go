package namespace

import (
	"slices"

	"dfs/rpc"
)

// This file has user.dfs.overwrite. The namenode only reports it: clients apply the rule of
// writing once. overwrite_origin.go says which directories' settings reach an inode.

// writeRules says how an inode may be changed, apart from its permissions.
type writeRules struct {
	overwrite toggle // its own user.dfs.overwrite
	// overwriteWhileHeld says that overwriting was on where the file last had a name, or was made
	// without one. It counts only while the file has no live name and a session holds it.
	overwriteWhileHeld bool
	// movedWhenOld keeps the file in the trash once it is replaced: see trash_versions.go.
	movedWhenOld bool
	protection
}

func (r *writeRules) code(c *codec) {
	c.flags(&r.overwriteWhileHeld, &r.appendOnly, &r.immutable, &r.movedWhenOld)
	number(c, &r.overwrite)
}

// mayOverwrite says whether programs may change the bytes that a regular file holds. With several
// names, one is enough.
func (t *txn) mayOverwrite(file *inode) bool {
	switch {
	case t.level < 2 || file.isProtected():
		return false
	case file.overwrite != inherited:
		return file.overwrite == on
	}
	isLive := func(p parent) bool { return file.snapshot != 0 || t.tree.isLive(t.inodes.get(p.dir)) }
	if slices.ContainsFunc(file.parents, func(p parent) bool { return t.tree.inheritsOverwrite(p, file.snapshot) && isLive(p) }) {
		return true
	}
	return file.overwriteWhileHeld && t.holds.isHeld(file.id) && t.tree.links(file) == 0
}

// inheritsOverwrite says whether the nearest setting above a name is on.
func (t *tree) inheritsOverwrite(p parent, snapshot uint32) bool {
	for dir, reaches := range t.dirsAbove(p, snapshot) {
		if dir.overwrite == off || dir.overwrite == on && reaches {
			return dir.overwrite == on
		}
	}
	return false
}

func ownOverwrite(n *inode) string { return textIf(n.overwrite != inherited, n.overwrite) }

func getOverwrite(t *txn, n *inode) (string, *rpc.Error) {
	if n.isDir() && t.tree.inheritsOverwrite(parent{dir: n.id}, n.snapshot) || !n.isDir() && t.mayOverwrite(n) {
		return on.String(), nil
	}
	return off.String(), nil
}

func setOverwrite(t *txn, n *inode, value string, reset bool) *rpc.Error {
	return t.setToggle(n, &n.overwrite, rpc.OverwriteXattr, value, reset)
}
