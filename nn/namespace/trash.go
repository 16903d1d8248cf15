package namespace

import (
	"time"

	"dfs/internal/settings"
	"dfs/rpc"
)

// The trash is a tree of its own, /.trash/USER/DELETION/ORIGINAL/PATH. A removed
// file is moved there, under stand-ins for the directories that it was in. A stand-in
// belongs to the user who deleted. When its original is removed in turn, as `rm -r`
// does, it becomes that directory, with the times that it had before it was emptied.

const (
	trashInode     = 2
	deletionSpan   = int64(time.Hour)
	deletionLayout = "2006-01-02T15-04-05.000000Z" // Hadoop's paths cannot have colons
	// maxDeletionsOfLink bounds the deletions that keep names of a file that lives on.
	// A lock that is taken with link(2) would otherwise gather them without end.
	maxDeletionsOfLink = 100
)

// role marks the directories that frame the trash.
type role uint8

const (
	ordinary role = iota
	trashRoot
	userTrash
	deletionRoot // its atime is when it began, and its mtime its last addition
)

// standIn is zero for a directory that is not one.
type standIn struct {
	original uint64
	mtime    int64 // the original's, as the last removal from it left it
}

// trashSetting is a directory's user.dfs.trash.
type trashSetting uint8

const (
	trashInherited trashSetting = iota
	trashOn
	trashOff
)

func (s trashSetting) String() string {
	if s == trashOff {
		return "off"
	}
	return "on"
}

// newTrashRoot makes a sticky directory, so that users can remove their own trash.
func (t *txn) newTrashRoot() {
	root := t.newInode(typeDirectory|sticky|0o777, 0, 0)
	root.name, root.role = rpc.TrashName, trashRoot
}

func (n *inode) mustNotFrameTrash() *rpc.Error {
	if !n.isDir() || n.role == ordinary {
		return nil
	}
	return rpc.Errorf(rpc.Code_NOT_PERMITTED, "%q is part of the trash: only what is in it can be changed", n.name)
}

// trashSettingOf returns the nearest setting at or above an inode.
func (t *txn) trashSettingOf(n *inode) trashSetting {
	if !n.isDir() {
		if len(n.parents) == 0 {
			return trashOff
		}
		n = t.view(n.parents[0].dir, n.snapshot)
	}
	for ; n != nil; n = t.above(n) {
		if n.trash != trashInherited {
			return n.trash
		}
	}
	return trashOn
}

func (t *txn) usesTrash(dir *inode) bool {
	return setting(&t.header, settings.TrashRetention) > 0 && t.isInTree(dir) && t.trashSettingOf(dir) == trashOn
}

// moveToTrash moves an entry of the live tree. Its directory's times have not moved yet.
func (t *txn) moveToTrash(p place) {
	n, path := p.node, t.lineageOf(p.dir)
	if len(n.parents) > maxDeletionsOfLink && t.links(n) > 1 && t.countDeletionsOf(n) >= maxDeletionsOfLink {
		t.discard(p.dir, p.name, n)
		return
	}
	var home *inode
	if n.isDir() && n.children == 0 {
		// The inode does not go along, since a kernel never revives a removed directory.
		heir := t.standInFor(append(path, n), "")
		t.inherit(heir, n)
		t.discard(p.dir, p.name, n)
		home = t.parent(heir)
	} else {
		t.detach(p.dir, p.name, n)
		home = t.addToTrash(path, p.name, n)
	}
	if home.role == ordinary {
		home.catchUp(p.dir)
		home.standIn.mtime = t.now
	}
}

// addToTrash gives an inode a name under stand-ins for a path, and returns the last of them.
func (t *txn) addToTrash(path []*inode, name string, n *inode) *inode {
	home := t.standInFor(path, name)
	if t.attach(home, name, n); n.isDir() {
		n.standIn = standIn{}
	}
	return home
}

// catchUp takes the times of a stand-in's original, unless only removals moved them.
func (n *inode) catchUp(original *inode) {
	if n.atime = original.atime; original.mtime != n.standIn.mtime {
		n.mtime = original.mtime
	}
}

// inherit turns a stand-in into its original, which is empty.
func (t *txn) inherit(heir, original *inode) {
	t.changed(heir)
	heir.catchUp(original)
	t.setOwner(heir, original.uid)
	heir.mode, heir.gid, heir.policy = original.mode, original.gid, original.policy
	heir.quota, heir.trash, heir.standIn = original.quota, original.trash, standIn{}
	t.storeXattrs(heir, t.xattrsOf(original))
}

// standInFor returns the stand-in for the last directory of a path, in a deletion in
// which name is free there. An empty name always is.
func (t *txn) standInFor(path []*inode, name string) *inode {
	home, made := t.followStandIns(t.currentDeletion(), path, name)
	if home == nil {
		home, made = t.newDeletion(), 0
	}
	var names []string
	var chain []*inode
	for _, original := range path[made:] {
		names, chain = append(names, original.name), append(chain, t.newStandIn(original))
	}
	if t.attachChain(home, names, chain); len(chain) > 0 {
		home = chain[len(chain)-1]
	}
	// Their ctimes tell RestoreTrash when something was last deleted under them.
	dir := home
	for ; dir.role != deletionRoot; dir = t.parent(dir) {
		t.changed(dir)
	}
	t.noteAddition(dir)
	return home
}

// followStandIns goes down a deletion for as many directories of a path as it has.
// It returns nil if the path, with name, repeats one that is there.
func (t *txn) followStandIns(home *inode, path []*inode, name string) (deepest *inode, made int) {
	if home == nil {
		return nil, 0
	}
	for i, original := range path {
		next := t.child(home, original.name)
		if next == nil {
			return home, i
		}
		if !next.isDir() || next.standIn.original != original.id {
			return nil, 0
		}
		home = next
	}
	if name != "" && t.child(home, name) != nil {
		return nil, 0
	}
	return home, len(path)
}

func (t *txn) newStandIn(original *inode) *inode {
	n := t.newDirectoryLike(original, t.caller.uid == 0)
	n.standIn = standIn{original.id, original.mtime}
	return n
}

// newDirectoryLike makes an empty directory that its owner can change. Unless the
// caller is privileged or owns the model, it is the caller's, and private.
func (t *txn) newDirectoryLike(model *inode, privileged bool) *inode {
	mode, uid, gid := uint32(typeDirectory), t.caller.uid, t.caller.gid
	if privileged || uid == model.uid {
		mode, uid, gid = model.mode, model.uid, model.gid
	}
	n := t.newInode(mode|0o700, uid, gid)
	n.atime, n.mtime, n.policy = model.atime, model.mtime, model.policy
	return n
}

func (t *txn) countDeletionsOf(n *inode) int {
	found := map[*inode]bool{}
	for _, p := range n.parents {
		for dir := t.inode(p.dir); dir != nil; dir = t.parent(dir) {
			if dir.role == deletionRoot {
				found[dir] = true
			}
		}
	}
	return len(found)
}

// userTrash returns the caller's folder in the trash, and makes it if need be.
func (t *txn) userTrash() (dir *inode) {
	root, c := t.inode(trashInode), &t.caller
	for name := range rpc.TrashFolderNames(c.name, c.uid) {
		dir = t.child(root, name)
		if dir == nil {
			dir = t.newInode(typeDirectory|0o700, c.uid, c.gid)
			dir.role = userTrash
			t.attach(root, name, dir)
			t.touch(root)
		}
		if dir.uid == c.uid {
			break
		}
	}
	return dir
}
