package namespace

import (
	"math"
	"slices"

	"dfs/internal/access"
)

// A snapshot keeps the permissions that its files had, but those are only the first check. In
// a snapshot from feature level 2 on, a caller other than a file's owner must also be able to
// read the file as it is now or, if it is gone, as it was when it was deleted.

// gate is a file whose permissions a reader must pass.
type gate struct {
	storedFile
	above bool // it is a directory on the way, which the reader must be able to search
}

// gateList says what it took to read an inode when it was deleted.
// The first gate is the inode. Its row stays as long as any version of the inode does, and means
// nothing while the inode is in the live tree.
type gateList []gate

func (gates *gateList) code(c *codec) {
	list(c, (*[]gate)(gates))
	for i := range *gates {
		g := &(*gates)[i]
		c.flags(&g.above)
		number(c, &g.Mode)
		number(c, &g.UID)
		number(c, &g.GID)
		number(c, &g.aclID)
	}
}

// with adds a file's gate, unless that would stop nobody new.
func (gates gateList) with(file access.File, above bool) gateList {
	if above && file.AllMay(access.Search) || slices.ContainsFunc(gates, func(g gate) bool { return g.File == file && g.above == above }) {
		return gates
	}
	return append(gates, gate{storedFile{File: file}, above})
}

func (gates gateList) admit(user access.User, rights access.Rights) bool {
	return !slices.ContainsFunc(gates, func(g gate) bool {
		if g.above {
			return !user.May(g.File, access.Search)
		}
		return !user.May(g.File, rights)
	})
}

func (e *env) lastAccessOf(id uint64) (gates gateList) {
	e.getRow(lastAccess, idKey(id), &gates)
	for i := range gates {
		e.acls().load(&gates[i].storedFile)
	}
	return gates
}

// setLastAccess replaces an inode's row, or for no gates removes it.
func (e *env) setLastAccess(id uint64, gates gateList) {
	old := e.lastAccessOf(id)
	for i := range gates {
		e.acls().save(&gates[i].storedFile)
	}
	for _, g := range old {
		e.acls().release(g.aclID)
	}
	if len(gates) > 0 {
		e.setRow(lastAccess, idKey(id), &gates)
	} else if len(old) > 0 {
		e.tables[lastAccess].Delete(idKey(id))
	}
}

// dropLastAccess is told that a version of an inode has been dropped. After the last one, it removes the inode's row.
func (e *env) dropLastAccess(id uint64) {
	if _, has := e.tables[lastAccess].Get(idKey(id)); !has {
		return
	}
	if _, present := e.tables[inodes].Get(idKey(id)); !present && e.lastVersionBefore(id, math.MaxUint32) == 0 {
		e.setLastAccess(id, nil)
	}
}

// laterAccess applies to the files of snapshots the permissions that they got afterwards.
type laterAccess struct{ *tree }

// noteRemoval must come before a name of n in dir is removed, whether to the trash or for good.
func (l laterAccess) noteRemoval(dir, n *inode) {
	if l.level < 2 || l.tables[snapshots].Len() == 0 {
		return
	}
	// A directory that is in no snapshot may hold files that are.
	if (!n.isDir() || n.children == 0) && l.history.newestContaining(n.id, l.lastSnapshot) == 0 {
		return
	}
	if gates, known := l.gatesThrough(dir, n); known {
		l.setLastAccess(n.id, gates)
	}
}

// gatesThrough returns what it takes to read a present inode by its name in a directory. For a name
// that is deleted, the directories of the trash do not count, and those that it lay in before do.
// It returns false if the name is deleted, and no removal of it has been noted.
func (l laterAccess) gatesThrough(dir, n *inode) (gates gateList, known bool) {
	gates = gates.with(n.File, false)
	live := dir != nil && l.isLive(dir)
	if !live {
		for _, g := range l.lastAccessOf(n.id) {
			gates, known = gates.with(g.File, g.above), true
		}
	}
	counted := len(gates)
	for ; dir != nil; dir = l.parent(dir) {
		gates = gates.with(dir.File, true)
		var before gateList
		if !live {
			before = l.lastAccessOf(dir.id)
		}
		for _, g := range before {
			gates = gates.with(g.File, true)
		}
		if live || len(before) > 0 {
			counted, known = len(gates), true
		}
	}
	return gates[:counted], known
}

// allows says whether what has happened since to a file of a snapshot leaves the caller some rights.
// No mount's kernel knows this rule, so it binds callers that one has checked too.
func (l laterAccess) allows(old *inode, rights access.Rights) bool {
	if l.caller.admin || !l.snapshots.get(old.snapshot).followsPermissions {
		return true
	}
	user, n := l.caller.unchecked(), l.inodes.get(old.id)
	if n == nil {
		gates := l.lastAccessOf(old.id)
		return len(gates) == 0 || gates[0].UID == user.UID || gates.admit(user, rights)
	}
	admitsThrough := func(dir *inode) bool {
		gates, _ := l.gatesThrough(dir, n)
		return gates.admit(user, rights)
	}
	switch {
	case n.UID == user.UID:
		return true
	case slices.Equal(n.parentIDs(), old.parentIDs()): // the path in the snapshot has checked the directories above
		return n.File == old.File || user.May(n.File, rights)
	case len(n.parents) == 0:
		return admitsThrough(nil)
	}
	var live, deleted []*inode
	for _, p := range n.parents {
		if dir := l.inodes.get(p.dir); l.isLive(dir) {
			live = append(live, dir)
		} else {
			deleted = append(deleted, dir)
		}
	}
	return slices.ContainsFunc(live, admitsThrough) || len(live) == 0 && slices.ContainsFunc(deleted, admitsThrough)
}
