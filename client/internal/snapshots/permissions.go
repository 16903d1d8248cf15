package snapshots

import (
	"cmp"
	"context"
	"syscall"

	"dfs/client/internal/trash"
	"dfs/internal/access"
	"dfs/internal/printable"
	"dfs/rpc"
)

// restoreUser foresees which steps the namenode will refuse to a caller, by the rules of
// package access. The namenode still checks every step itself.
type restoreUser struct{ access.User }

func (d *restoreDir) user() restoreUser { return restoreUser{access.UserOf(d.is.Caller)} }

// refuse returns a refusal. The format's one verb is the file's path.
func (u restoreUser) refuse(code rpc.Code, format string, file *treeEntry) error {
	return rpc.Errorf(code, "uid %d may not "+format+" (owner %d:%d, mode %04o): have an admin restore it, or copy single files from the snapshot",
		u.UID, printable.Name(file.path), file.Attr.Uid, file.Attr.Gid, file.Attr.Mode&0o7777)
}

func (u restoreUser) checkList(dir *treeEntry) error {
	if dir.Attr.Children > 0 && !u.May(dir.file(), access.Read|access.Search) {
		return u.refuse(rpc.Code_ACCESS_DENIED, "look into %s", dir)
	}
	return nil
}

// checkWrite checks that the user may write in a directory, if need be after the chmod of
// restorer.makeWritable. That chmod must not cost the directory its setgid bit.
func (u restoreUser) checkWrite(dir *treeEntry) error {
	if dir.Attr.Protection.GetImmutable() {
		return dir.checkUnprotected()
	}
	f := dir.file()
	mayChmod := dir.Attr.Protection == nil && u.Owns(f) && u.May(f, access.Search) && (f.Mode&syscall.S_ISGID == 0 || u.MayUseGroup(f.GID))
	if !mayChmod && !u.May(f, access.Write|access.Search) {
		return u.refuse(rpc.Code_ACCESS_DENIED, "write in %s", dir)
	}
	return nil
}

func (u restoreUser) checkUnlink(dir, entry *treeEntry) error {
	if !u.StickyAllowsRemove(dir.file(), entry.file()) {
		return u.refuse(rpc.Code_NOT_PERMITTED, "remove %s from its sticky directory", entry)
	}
	return cmp.Or(entry.checkUnprotected(), dir.checkUnprotected(), u.checkWrite(dir))
}

// checkCopy checks that a file can come back with its owner. If twin is not nil,
// the restorer makes a hard link to that file instead of a copy.
func (u restoreUser) checkCopy(was, twin *treeEntry) error {
	device := was.fileType() == syscall.S_IFBLK || was.fileType() == syscall.S_IFCHR
	switch {
	case twin != nil && u.MayLink(twin.file()):
		return twin.checkUnprotected()
	case !u.Owns(was.file()):
		return u.refuse(rpc.Code_NOT_PERMITTED, "bring back %s, which is another user's", was)
	case device && !u.MayMakeDevice():
		return u.refuse(rpc.Code_NOT_PERMITTED, "bring back the device %s", was)
	}
	return nil
}

// checkAttrChange checks that a directory can be given its saved owner and mode.
func (u restoreUser) checkAttrChange(saved, live *treeEntry) error {
	needsGroup := saved.Attr.Gid != live.Attr.Gid || saved.Attr.Mode&syscall.S_ISGID != 0
	switch {
	case !u.Owns(live.file()):
		return u.refuse(rpc.Code_NOT_PERMITTED, "change the owner or the mode of %s", live)
	case !u.Owns(saved.file()) || needsGroup && !u.MayUseGroup(saved.Attr.Gid):
		return u.refuse(rpc.Code_NOT_PERMITTED, "bring back the owner, group and mode of %s", saved)
	}
	return live.checkUnprotected()
}

func (u restoreUser) checkSetXattr(dir *treeEntry, name string) error {
	if name == rpc.CapabilityXattr && !u.Privileged || isOwnersSetting(name) && !u.Owns(dir.file()) || !u.StickyAllowsXattrs(dir.file()) {
		return u.refuse(rpc.Code_NOT_PERMITTED, "change the settings of %s", dir)
	}
	return cmp.Or(dir.checkUnprotected(), u.checkWrite(dir))
}

func (u restoreUser) checkFileSetting(file *treeEntry, name string) error {
	switch {
	case !u.OwnsOrMay(file.file(), access.Write):
		return u.refuse(rpc.Code_ACCESS_DENIED, "bring back the replication or coding of %s", file)
	case isOwnersSetting(name) && !u.Owns(file.file()):
		return u.refuse(rpc.Code_NOT_PERMITTED, "change the settings of %s", file)
	}
	return file.checkUnprotected()
}

// isOwnersSetting says that the right to write is not enough to change an attribute.
func isOwnersSetting(name string) bool { return name == rpc.TrashXattr || name == rpc.OverwriteXattr }

// checkUnprotected refuses to change a live file that is append-only or immutable.
func (e *treeEntry) checkUnprotected() error {
	if e.Attr.Protection == nil {
		return nil
	}
	return e.Attr.Protection.Refusal(printable.Name(e.path))
}

// checkNothingProtected refuses to remove a tree that holds such a file.
func (w *restoreWalk) checkNothingProtected(ctx context.Context, dir *treeEntry) error {
	if dir.Attr.Children == 0 {
		return nil
	}
	count, err := w.calls.ForPath("getxattr", dir.path).GetXattr(ctx, dir.ref(), rpc.ProtectedXattr)
	switch {
	case rpc.CodeOf(err) == rpc.Code_INVALID: // feature level 1 has neither the attribute nor protection
		return nil
	case err == nil && string(count) != "0":
		return rpc.ErrHoldsProtected(printable.Name(dir.path))
	}
	return err
}

// checkRemoval checks that an entry may be taken away, with all that it holds. It
// says whether all of that goes to the trash. If not, it fails unless Force is set.
func (w *restoreWalk) checkRemoval(ctx context.Context, dir *restoreDir, is *treeEntry) (kept bool, err error) {
	if err := dir.user().checkUnlink(dir.live, is); err != nil {
		return false, err
	}
	if kept, err = w.checkTrash(ctx, dir.live, is); err != nil || !is.isDir() {
		return kept, err
	}
	if err := w.checkNothingProtected(ctx, is); err != nil {
		return false, err
	}
	tree, err := w.inspect(ctx, is)
	switch {
	case rpc.CodeOf(err) == rpc.Code_ACCESS_DENIED && is.Attr.Children == 0:
		return kept, nil
	case err != nil:
		return false, err
	case tree.HasSnapshots:
		return false, rpc.Errorf(rpc.Code_NOT_EMPTY, "%s must be removed, but it or a directory in it has snapshots: delete them, or move it away", printable.Name(is.path))
	case tree.Caller.Admin || tree.OwnedByCaller:
		return kept, nil
	}
	allKept, err := w.checkEmptying(ctx, dir.user(), is)
	return kept && allKept, err
}

// checkEmptying is checkRemoval for the entries of a tree that has directories of other users.
// Such a tree may have to be removed name by name, so each directory's trash setting counts.
func (w *restoreWalk) checkEmptying(ctx context.Context, user restoreUser, dir *treeEntry) (kept bool, err error) {
	if dir.Attr.Children == 0 {
		return true, nil
	}
	if err := user.checkList(dir); err != nil {
		return false, err
	}
	if kept, err = w.checkTrash(ctx, dir, dir); err != nil {
		return false, err
	}
	err = w.eachEntry(ctx, dir, func(entry *treeEntry) error {
		if err := user.checkUnlink(dir, entry); err != nil || !entry.isDir() {
			return err
		}
		allKept, err := w.checkEmptying(ctx, user, entry)
		kept = kept && allKept
		return err
	})
	return kept, err
}

// checkTrash says whether an entry that is removed from a directory goes to the trash.
// If not, it fails unless Force is set.
func (w *restoreWalk) checkTrash(ctx context.Context, dir, entry *treeEntry) (kept bool, err error) {
	kept, err = trash.IsOn(ctx, w.calls.ForPath("getxattr", dir.path), dir.ref(), w.cluster)
	if err == nil && !kept && !w.options.Force {
		err = errTrashOff(dir, entry)
	}
	return kept, err
}
