package client

import (
	"context"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"dfs/internal/printable"
	"dfs/rpc"
)

// restoreUser foresees the namenode's answers to a caller, by the rules of
// nn/namespace/access.go. The namenode still checks every step itself.
type restoreUser struct{ *rpc.Caller }

func (d *restoreDir) user() restoreUser { return restoreUser{d.is.Caller} }

func (u restoreUser) owns(file *treeEntry) bool { return u.Admin || u.Uid == file.Attr.Uid }

func (u restoreUser) inGroup(gid uint32) bool {
	return u.Admin || gid == u.Gid || slices.Contains(u.Groups, gid)
}

func (u restoreUser) may(file *treeEntry, access uint32) bool {
	granted := file.Attr.Mode
	switch {
	case u.Admin:
		return true
	case u.owns(file):
		granted >>= 6
	case u.inGroup(file.Attr.Gid):
		granted >>= 3
	}
	return access&^granted == 0
}

// refuse takes a format whose one verb is the file's path.
func (u restoreUser) refuse(code rpc.Code, format string, file *treeEntry) error {
	return rpc.Errorf(code, "uid %d may not "+format+" (owner %d:%d, mode %04o): have an admin restore it, or copy single files from the snapshot",
		u.Uid, printable.Name(file.path), file.Attr.Uid, file.Attr.Gid, file.Attr.Mode&0o7777)
}

func (u restoreUser) checkList(dir *treeEntry) error {
	if dir.Attr.Children > 0 && !u.may(dir, unix.R_OK|unix.X_OK) {
		return u.refuse(rpc.Code_ACCESS_DENIED, "look into %s", dir)
	}
	return nil
}

// checkWrite allows for the chmod with which an owner opens a read-only directory.
// A chmod drops the setgid bit, unless the caller is in the group.
func (u restoreUser) checkWrite(dir *treeEntry) error {
	opens := u.owns(dir) && u.may(dir, unix.X_OK) && (dir.Attr.Mode&syscall.S_ISGID == 0 || u.inGroup(dir.Attr.Gid))
	if !opens && !u.may(dir, unix.W_OK|unix.X_OK) {
		return u.refuse(rpc.Code_ACCESS_DENIED, "write in %s", dir)
	}
	return nil
}

func (u restoreUser) checkUnlink(dir, entry *treeEntry) error {
	if dir.Attr.Mode&syscall.S_ISVTX != 0 && !u.owns(dir) && !u.owns(entry) {
		return u.refuse(rpc.Code_NOT_PERMITTED, "remove %s from its sticky directory", entry)
	}
	return u.checkWrite(dir)
}

// checkCopy checks that a file comes back with its owner. A twin, which may be nil, is linked instead.
func (u restoreUser) checkCopy(was, twin *treeEntry) error {
	const runsAsGroup = syscall.S_ISGID | syscall.S_IXGRP
	mode := was.Attr.Mode
	harmless := was.Mode().IsRegular() && mode&syscall.S_ISUID == 0 && mode&runsAsGroup != runsAsGroup
	device := mode&syscall.S_IFMT == syscall.S_IFBLK || mode&syscall.S_IFMT == syscall.S_IFCHR
	switch {
	case twin != nil && (u.owns(twin) || harmless && u.may(twin, unix.R_OK|unix.W_OK)):
	case !u.owns(was):
		return u.refuse(rpc.Code_NOT_PERMITTED, "bring back %s, which is another user's", was)
	case device && !u.Admin:
		return u.refuse(rpc.Code_NOT_PERMITTED, "bring back the device %s", was)
	}
	return nil
}

// checkAttrChange checks that a directory can be given its saved owner and mode.
func (u restoreUser) checkAttrChange(saved, live *treeEntry) error {
	needsGroup := saved.Attr.Gid != live.Attr.Gid || saved.Attr.Mode&syscall.S_ISGID != 0
	switch {
	case !u.owns(live):
		return u.refuse(rpc.Code_NOT_PERMITTED, "change the owner or the mode of %s", live)
	case !u.owns(saved) || needsGroup && !u.inGroup(saved.Attr.Gid):
		return u.refuse(rpc.Code_NOT_PERMITTED, "bring back the owner, group and mode of %s", saved)
	}
	return nil
}

func (u restoreUser) checkSetXattr(dir *treeEntry, name string) error {
	if !u.owns(dir) && (name == rpc.TrashXattr || dir.Attr.Mode&syscall.S_ISVTX != 0) {
		return u.refuse(rpc.Code_NOT_PERMITTED, "change the settings of %s", dir)
	}
	return u.checkWrite(dir)
}

// checkRemoval checks that an entry may be taken away, with all that it holds. It
// says whether all of that goes to the trash, and without Force refuses if not.
func (w *restoreWalk) checkRemoval(ctx context.Context, dir *restoreDir, is *treeEntry) (kept bool, err error) {
	if err := dir.user().checkUnlink(dir.live, is); err != nil {
		return false, err
	}
	if kept, err = w.checkTrash(ctx, dir.live, is); err != nil || !is.IsDir() {
		return kept, err
	}
	tree, err := w.client.inspect(ctx, is)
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

// checkEmptying is checkRemoval for what a tree with directories of other users holds.
// Such a tree may have to go name by name, so each directory's trash setting counts.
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
	err = w.client.eachEntry(ctx, dir, func(entry *treeEntry) error {
		if err := user.checkUnlink(dir, entry); err != nil || !entry.IsDir() {
			return err
		}
		allKept, err := w.checkEmptying(ctx, user, entry)
		kept = kept && allKept
		return err
	})
	return kept, err
}

func (w *restoreWalk) checkTrash(ctx context.Context, dir, entry *treeEntry) (kept bool, err error) {
	if kept, err = w.client.keepsTrashIn(ctx, dir); err == nil && !kept && !w.options.Force {
		err = errTrashOff(dir, entry)
	}
	return kept, err
}
