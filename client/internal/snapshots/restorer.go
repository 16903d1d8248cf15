package snapshots

import (
	"context"
	"crypto/rand"
	"path"
	"syscall"

	"dfs/client/internal/byref"
	"dfs/client/internal/removal"
	"dfs/internal/printable"
	"dfs/rpc"
)

// restorer takes the steps of a restore, and counts them.
type restorer struct {
	*restoreWalk
	done Rollback
}

func (r *restorer) enter(ctx context.Context, dir *restoreDir) error {
	for _, change := range dir.settingChanges(true) {
		if dir.loosens(string(change.Name)) {
			if err := r.setXattr(ctx, dir.live, change); err != nil {
				return err
			}
		}
	}
	return nil
}

// leave brings back a directory's own attributes. It sets the trash setting only now,
// so that all removals in the directory happen under the setting that the checker saw.
func (r *restorer) leave(ctx context.Context, dir *restoreDir) error {
	caller, was, is := dir.is.Caller, dir.saved.Attr, dir.live.Attr
	xattrs, err := r.directoryXattrChanges(ctx, dir)
	if err != nil {
		return err
	}
	for _, change := range xattrs {
		r.makeWritable(ctx, dir)
		if err := r.setXattr(ctx, dir.live, change); err != nil {
			return err
		}
	}
	change := dir.attrChange()
	differs := len(xattrs) > 0 || change != nil
	if change == nil && dir.madeWritable {
		change = &rpc.AttrChange{Mode: new(was.Mode & 0o7777)}
	}
	if change != nil {
		if err := r.setPermissions(ctx, dir, change); err != nil {
			return err
		}
	}
	if differs && !dir.made {
		r.done.Reset++
	}
	if !caller.Admin && len(dir.settingChanges(true)) > 0 {
		r.done.QuotasLeft++
	}
	if !dir.changed && was.Mtime == is.Mtime && was.Atime == is.Atime {
		return nil
	}
	err = r.setAttr(ctx, dir.live, &rpc.AttrChange{Atime: &was.Atime, Mtime: &was.Mtime})
	if rpc.CodeOf(err) == rpc.Code_NOT_PERMITTED {
		r.done.TimesLeft++
		return nil
	}
	return err
}

// setPermissions gives a directory its saved ACLs, and makes a change of its owner and mode. The ACLs
// come first: the saved mode may be a mask, and would give the directory's group too much without them.
func (r *restorer) setPermissions(ctx context.Context, dir *restoreDir, change *rpc.AttrChange) error {
	if !dir.saved.sameACLs(dir.live) {
		closed := dir.saved.file()
		closed.Mode &^= 0o077 // until the directory has its group back
		set := &rpc.SetACL{Ref: dir.live.ref(), Acl: []byte(closed.WholeACL()), DefaultAcl: []byte(closed.DefaultACL)}
		if _, err := r.calls.ForPath("restore", dir.live.path).SetACL(ctx, set); err != nil {
			return err
		}
	}
	return r.setAttr(ctx, dir.live, change)
}

// makeWritable lets the owner write in a read-only directory, until leave sets its mode.
// It ignores a failure: the change that follows then fails too, with a better message.
func (r *restorer) makeWritable(ctx context.Context, dir *restoreDir) {
	if mode := dir.live.Attr.Mode & 0o7777; mode&0o200 == 0 && !dir.madeWritable {
		dir.madeWritable = r.setAttr(ctx, dir.live, &rpc.AttrChange{Mode: new(mode | 0o200)}) == nil
	}
}

// displace makes a change that takes an entry away, and counts where the entry went.
// It asks about the trash again, as someone may have turned it off since the check.
func (r *restorer) displace(ctx context.Context, dir *restoreDir, is *treeEntry, change func() error) error {
	kept, err := r.checkRemoval(ctx, dir, is)
	if err != nil {
		return err
	}
	r.makeWritable(ctx, dir)
	if err := change(); err != nil {
		return err
	}
	if kept {
		r.done.Displaced++
	} else {
		r.done.Destroyed++
	}
	return nil
}

func (r *restorer) remove(ctx context.Context, dir *restoreDir, is *treeEntry) error {
	return r.displace(ctx, dir, is, func() error {
		err := removal.Tree(ctx, r.calls, is.path, dir.live.childRef(is.name()), false)
		if err != nil && is.Attr.Children > 0 { // a large tree goes name by name
			return rpc.Errorf(rpc.CodeOf(err), "%v (a part of %s may have been removed)", err, printable.Name(is.path))
		}
		return err
	})
}

func (r *restorer) mkdir(ctx context.Context, dir *restoreDir, was *treeEntry) (*treeEntry, *rpc.Inspection, error) {
	create := &rpc.Create{Ref: dir.live.childRef(was.name()), Mode: syscall.S_IFDIR | 0o700, Exclusive: true}
	made, err := r.add(ctx, dir, was, func(calls byref.Calls) (byref.Changed, error) { return calls.Create(ctx, create) })
	if err != nil {
		return nil, nil, err
	}
	r.done.Restored++
	inspection, err := r.inspect(ctx, made)
	return made, inspection, err
}

func (r *restorer) put(ctx context.Context, dir *restoreDir, was, is *treeEntry) (err error) {
	if is == nil {
		err = r.copyTo(ctx, dir, was.name(), was)
	} else {
		err = r.displace(ctx, dir, is, func() error { return r.replace(ctx, dir, was, is) })
	}
	if err == nil {
		r.done.Restored++
	}
	return err
}

func (r *restorer) reset(ctx context.Context, _ *restoreDir, is *treeEntry, changes []*rpc.SetXattr) error {
	for _, change := range changes {
		if err := r.setXattr(ctx, is, change); err != nil {
			return err
		}
	}
	r.done.ResetFiles++
	return nil
}

func (r *restorer) replace(ctx context.Context, dir *restoreDir, was, is *treeEntry) error {
	temporary := ".dfs-restore-" + rand.Text()
	err := r.copyTo(ctx, dir, temporary, was)
	if err == nil {
		rename := &rpc.Rename{From: dir.live.childRef(temporary), To: dir.live.childRef(is.name())}
		_, err = r.calls.ForPath("replace", is.path).Rename(ctx, rename)
	}
	if err != nil { // if this fails too, the next restore removes the temporary file
		_, _ = r.calls.Remove(ctx, &rpc.Remove{Ref: dir.live.childRef(temporary), SkipTrash: true})
	}
	return err
}

// copyTo makes a copy of a file of the snapshot, under a name that is free. If another
// name of that file has a live file already, it makes a hard link to that.
func (r *restorer) copyTo(ctx context.Context, dir *restoreDir, name string, was *treeEntry) error {
	made, err := r.add(ctx, dir, was, func(calls byref.Calls) (byref.Changed, error) {
		if twin := r.linked[was.Attr.Inode]; twin != nil {
			return calls.Link(ctx, &rpc.Link{From: twin.ref(), To: dir.live.childRef(name)})
		}
		return calls.Clone(ctx, &rpc.Clone{From: was.ref(), To: dir.live.childRef(name)})
	})
	switch {
	case err != nil:
		return err
	case made.Attr.Uid != was.Attr.Uid: // the checker cannot foresee this if the namenode lacks Inspect
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only an admin may give %s back to its owner", printable.Name(made.path))
	case was.Attr.Links > 1:
		r.linked[was.Attr.Inode] = made
	}
	return nil
}

// add makes a change that adds an entry to a directory, and returns the entry.
func (r *restorer) add(ctx context.Context, dir *restoreDir, was *treeEntry, change func(byref.Calls) (byref.Changed, error)) (*treeEntry, error) {
	r.makeWritable(ctx, dir)
	name := path.Join(dir.live.path, was.name())
	made, err := change(r.calls.ForPath("restore", name))
	if err != nil {
		return nil, err
	}
	return &treeEntry{made.Attr, name}, nil
}

func (r *restorer) setXattr(ctx context.Context, file *treeEntry, change *rpc.SetXattr) error {
	change.Ref = file.ref()
	_, err := r.calls.ForPath("setxattr", file.path).SetXattr(ctx, change)
	return err
}

func (r *restorer) setAttr(ctx context.Context, file *treeEntry, change *rpc.AttrChange) error {
	_, err := r.calls.ForPath("restore", file.path).SetAttr(ctx, &rpc.SetAttr{Ref: file.ref(), Change: change})
	return err
}
