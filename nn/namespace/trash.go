package namespace

import (
	"time"

	"dfs/internal/access"
	"dfs/internal/settings"
	"dfs/rpc"
)

// The trash is a tree of its own, /.trash/USER/DELETION/ORIGINAL/PATH. A removed
// file is moved there, under placeholders for the directories that it was in. A placeholder
// belongs to the user who deleted. When its original is removed in turn, as `rm -r`
// does, it becomes that directory, with the times that it had before it was emptied.

const (
	deletionSpan   = int64(time.Hour)
	deletionLayout = "2006-01-02T15-04-05.000000Z" // Hadoop's paths cannot have colons
	// maxDeletionsOfLink bounds the deletions that keep names of a file which still has a live name.
	// A program that locks with link(2) and unlink(2) would otherwise add to them without end.
	maxDeletionsOfLink = 100
)

// role says which level of /.trash/USER/DELETION a directory is. All others are ordinary.
type role uint8

const (
	ordinary role = iota
	trashRoot
	userTrash
	deletionRoot // its atime is when it began, and its mtime is when something was last added
)

// reason says why a name goes. The order is that in which the trash gives files up early.
type reason uint8

const (
	replaced reason = iota // by another version of the file
	removed
	destroyed // it does not go to the trash

	reasons = uint64(destroyed) // how many the trash tells apart
)

// placeholder says which directory of the live tree a directory of the trash stands for. It is
// zero in a directory that is not a placeholder.
type placeholder struct {
	original uint64
	mtime    int64 // the original's, as the last removal from it left it
}

// trashFields is what the trash stores in each directory's inode.
type trashFields struct {
	setting     toggle // its own user.dfs.trash
	role        role
	placeholder placeholder
	// firstID is the id that the directory had before the trash first gave it another inode, or 0.
	firstID uint64
	share   share
	// removedWhole says that it came to the trash with all that it holds. It is not set at level 1.
	removedWhole bool
}

// detached ends the role of a directory that has lost its name.
func (f *trashFields) detached() { f.role = ordinary }

// endPlaceholder makes a placeholder an ordinary directory, because it has been moved.
func (n *inode) endPlaceholder() {
	if n.isDir() {
		n.trash.placeholder, n.trash.removedWhole = placeholder{}, false
	}
}

// trash keeps what is removed or overwritten. Requests reach it through takeEntry (a name is
// being removed) and keepContents (bytes are being overwritten). Quotas ask it formerDir.
// trash_deletion.go makes things expire, trash_versions.go and trash_trim.go do so early, and
// trash_restore.go brings them back.
type trash struct {
	*env
	jobs      *jobQueue
	inodes    *inodeCache
	tree      *tree
	xattrs    *xattrStore
	paths     *resolver
	contents  *contentStore
	remover   *remover
	deletions deletionIndex

	grown []grownSeries // in this edit
}

// createRoot makes a sticky directory, so that users can remove their own trash.
func (t *trash) createRoot() {
	root := t.inodes.create(typeDirectory|sticky|0o777, 0, 0)
	root.name, root.trash.role = rpc.TrashName, trashRoot
}

// mustNotBeTrashFolder refuses to change /.trash, or a USER or DELETION directory.
func (n *inode) mustNotBeTrashFolder() *rpc.Error {
	if !n.isDir() || n.trash.role == ordinary {
		return nil
	}
	return rpc.Errorf(rpc.Code_NOT_PERMITTED, "%q is part of the trash: only what is in it can be changed", n.name)
}

// mustNotBeUserTrash refuses to move a USER directory.
func (n *inode) mustNotBeUserTrash() *rpc.Error {
	if n.trash.role != userTrash {
		return nil
	}
	return n.mustNotBeTrashFolder()
}

// settingOf returns the nearest setting at or above an inode.
func (t *trash) settingOf(n *inode) toggle {
	if !n.isDir() {
		if len(n.parents) == 0 {
			return off
		}
		n = t.inodes.at(n.parents[0].dir, n.snapshot)
	}
	for ; n != nil; n = t.tree.above(n) {
		if n.trash.setting != inherited {
			return n.trash.setting
		}
	}
	return on
}

func (t *trash) isOnIn(dir *inode) bool {
	return setting(&t.header, settings.TrashRetention) > 0 && t.tree.isLive(dir) && t.settingOf(dir) == on
}

// takeEntry is told that a name is being removed. If the trash is on there, it moves the
// entry to the trash and returns true. Otherwise the caller must remove the entry.
func (t *trash) takeEntry(p place, why reason) bool {
	if !t.isOnIn(p.dir) {
		return false
	}
	t.moveEntry(p, why)
	return true
}

// moveEntry moves an entry of the live tree to the trash. It needs the times that the entry's
// directory had before the removal.
func (t *trash) moveEntry(p place, why reason) {
	n, path := p.node, t.tree.dirsTo(p.dir)
	if len(n.parents) > maxDeletionsOfLink && t.tree.links(n) > 1 && t.deletions.countNaming(n) >= maxDeletionsOfLink {
		t.remover.discard(p.dir, p.name, n)
		return
	}
	var into *inode
	if n.isDir() && n.children == 0 {
		// The trash gets another inode, because a mount's kernel never reuses that of a removed directory.
		kept := t.placeholderFor(append(path, n), "", why)
		t.becomeOriginal(kept, n)
		into = t.tree.parent(kept)
		kept.setOrigin(into, t.tree.originInTrash(n, p.dir))
		t.remover.discard(p.dir, p.name, n)
	} else {
		origin := t.tree.originInTrash(n, p.dir)
		t.tree.detach(p.dir, p.name, n)
		into = t.add(p.dir, p.name, n, why)
		n.setOrigin(into, origin)
	}
	if into.trash.role == ordinary {
		into.copyTimesFrom(p.dir)
		into.trash.placeholder.mtime = t.now
	}
}

// add gives an inode a name under the placeholder for a live directory, and returns that.
func (t *trash) add(from *inode, name string, n *inode, why reason) *inode {
	path := t.tree.dirsTo(from)
	into := t.placeholderFor(path, name, why)
	t.tree.attach(into, name, n)
	n.endPlaceholder()
	if t.level < 2 {
		return into
	}
	if n.isDir() {
		n.trash.removedWhole = true
	}
	if n.isDir() || n.UID != t.caller.UID {
		t.deletions.markHoldsOthers(t.tree.deletionAbove(into))
	}
	entry := t.enqueue(into, name, n, why)
	if why == replaced {
		t.addVersion(path, from.id, entry, n)
	}
	return into
}

// copyTimesFrom gives a placeholder the times of its original. It keeps its mtime if only
// removals have changed the original's.
func (n *inode) copyTimesFrom(original *inode) {
	n.atime = original.atime
	if original.mtime != n.trash.placeholder.mtime {
		n.mtime = original.mtime
	}
}

// becomeOriginal turns a placeholder into its original, which is empty.
func (t *trash) becomeOriginal(kept, original *inode) {
	t.inodes.touchCtime(kept)
	kept.copyTimesFrom(original)
	kept.birth = original.birth
	t.tree.setOwner(kept, original.UID)
	kept.File, kept.policy = original.File, original.policy
	kept.quota, kept.trash.setting, kept.trash.placeholder = original.quota, original.trash.setting, placeholder{}
	if t.level >= 2 {
		kept.overwrite, kept.trash.firstID = original.overwrite, original.identity()
		t.indexQuota(kept)
	}
	t.xattrs.store(kept, t.xattrs.of(original))
}

// placeholderFor returns the placeholder for the last directory of a path, and makes those that
// are missing. It begins a new deletion if name is taken there. An empty name is never taken.
func (t *trash) placeholderFor(path []*inode, name string, why reason) *inode {
	root, deletion := t.inodes.get(rpc.RootInode), t.deletions.current(why)
	into, made := t.followPlaceholders(deletion, path, name)
	if into == nil || t.lacksShare(deletion, root) {
		deletion = t.deletions.begin(why)
		into, made = deletion, 0
		t.tree.startShare(deletion, deletion, root)
	}
	var names []string
	var chain []*inode
	for _, original := range path[made:] {
		names, chain = append(names, original.name), append(chain, t.newPlaceholder(original))
		t.tree.startShare(deletion, chain[len(chain)-1], original)
	}
	t.tree.attachChain(into, names, chain)
	if len(chain) > 0 {
		into = chain[len(chain)-1]
	}
	// The placeholders' ctimes tell RestoreTrash when something was last deleted under them.
	dir := into
	for ; dir.trash.role != deletionRoot; dir = t.tree.parent(dir) {
		t.inodes.touchCtime(dir)
	}
	t.deletions.noteAddition(dir)
	return into
}

// followPlaceholders goes down a path in a deletion as far as there are placeholders for it. It
// returns nil if the deletion has something else on that path, or already has the name.
func (t *trash) followPlaceholders(into *inode, path []*inode, name string) (deepest *inode, made int) {
	if into == nil {
		return nil, 0
	}
	for i, original := range path {
		next := t.tree.child(into, original.name)
		if next == nil {
			return into, i
		}
		if !next.isDir() || next.trash.placeholder.original != original.id || t.lacksShare(next, original) {
			return nil, 0
		}
		into = next
	}
	if name != "" && t.tree.child(into, name) != nil {
		return nil, 0
	}
	return into, len(path)
}

func (t *trash) newPlaceholder(original *inode) *inode {
	n := t.newDirectoryLike(original, t.caller.UID == 0)
	n.trash.placeholder = placeholder{original.id, original.mtime}
	return n
}

// newDirectoryLike makes an empty directory that its owner can change. It has the model's owner
// and permissions if the caller is privileged or owns the model. Otherwise it is private to the caller.
func (t *trash) newDirectoryLike(model *inode, privileged bool) *inode {
	file := access.File{Mode: typeDirectory, UID: t.caller.UID, GID: t.caller.GID}
	if privileged || file.UID == model.UID {
		file = model.File
	}
	n := t.inodes.create(file.Mode|0o700, file.UID, file.GID)
	n.ACL, n.DefaultACL = file.ACL, file.DefaultACL
	n.atime, n.mtime, n.policy = model.atime, model.mtime, model.policy
	return n
}

// formerDir returns, for a file whose names are all in the trash, the nearest live
// directory to where it was. For any other file it returns nil.
func (t *trash) formerDir(file *inode) *inode {
	if t.tree.links(file) > 0 {
		return nil
	}
	for _, p := range file.parents {
		for dir := t.inodes.get(p.dir); dir != nil; dir = t.tree.parent(dir) {
			if dir.trash.role == deletionRoot {
				return t.inodes.get(rpc.RootInode)
			}
			if original := t.inodes.get(dir.trash.placeholder.original); original != nil && t.tree.isLive(original) {
				return original
			}
		}
	}
	return nil
}

// isOnlyContainer says that a directory of the trash was not deleted itself, and only holds what was.
func (n *inode) isOnlyContainer() bool {
	return n.isDir() && (n.trash.role != ordinary || n.trash.placeholder.original != 0)
}
