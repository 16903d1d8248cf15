package client

import (
	"context"
	"crypto/rand"
	"errors"
	"path"
	"strconv"

	"dfs/rpc"
)

// Rollback is the outcome of RestoreSnapshot.
type Rollback struct {
	Restored  uint64 // names that were made again
	Displaced uint64 // names that went to the trash; a tree counts once
}

// RestoreSnapshot makes a directory's tree what it was in one of its snapshots.
// It copies no data, and leaves alone the files that have not changed. What it
// displaces goes to the trash.
//
// Each file is replaced atomically, and the tree is not. After a failure, calling
// it again finishes the work. Directories are listed and changed by inode, so a
// symbolic link that someone slips in meanwhile cannot lead it out of the tree.
func (c *Client) RestoreSnapshot(ctx context.Context, dir, name string) (Rollback, error) {
	if name == "" {
		return Rollback{}, rpc.Errorf(rpc.Code_INVALID, "a snapshot's name cannot be empty")
	}
	saved, err := c.treeAt(ctx, dir, name)
	if err != nil {
		return Rollback{}, err
	}
	live, err := c.treeAt(ctx, dir, "")
	if err != nil {
		return Rollback{}, err
	}
	if live.Attr.Inode != saved.Attr.Inode {
		return Rollback{}, rpc.Errorf(rpc.Code_STALE, "%s has just been replaced: see what it is now, and try again", dir)
	}
	r := &restorer{client: c, linked: map[uint64]*rpc.Ref{}}
	if err := r.findLinks(ctx, saved, live); err != nil {
		return Rollback{}, err
	}
	err = r.directory(ctx, saved, live)
	return r.Rollback, err
}

type restorer struct {
	Rollback
	client *Client
	// linked gives, for a file that has several names in the snapshot, the live
	// file that all of those names are to mean.
	linked map[uint64]*rpc.Ref
}

// findLinks finds the files with several names that are still there, unchanged,
// under one of them.
func (r *restorer) findLinks(ctx context.Context, saved, live *treeEntry) error {
	return r.client.pairEntries(ctx, saved, live, func(_ string, saved, live *treeEntry) error {
		switch {
		case !saved.sameType(live):
			return nil
		case saved.IsDir():
			return r.findLinks(ctx, saved, live)
		case saved.Attr.Links < 2 || r.linked[saved.Attr.Inode] != nil:
			return nil
		}
		same, err := r.client.sameEntry(ctx, saved, live)
		if same {
			r.linked[saved.Attr.Inode] = live.ref("")
		}
		return err
	})
}

func (r *restorer) directory(ctx context.Context, saved, live *treeEntry) error {
	before := r.Rollback
	err := r.client.pairEntries(ctx, saved, live, func(name string, was, is *treeEntry) error {
		if was.sameType(is) && was.IsDir() {
			return r.directory(ctx, was, is)
		}
		if intact, err := r.intact(ctx, was, is); intact || err != nil {
			return err
		}
		r.makeWritable(ctx, live)
		return r.replace(ctx, live, name, was, is)
	})
	if err != nil {
		return err
	}
	same, err := r.client.sameEntry(ctx, saved, live)
	if err != nil || same && r.Rollback == before && saved.Attr.Mtime == live.Attr.Mtime {
		return err
	}
	if err := r.copyAttributes(ctx, saved, live); !same || rpc.CodeOf(err) != rpc.Code_NOT_PERMITTED {
		return err
	}
	return nil // only the times are off, which none but its owner may set
}

func (r *restorer) intact(ctx context.Context, was, is *treeEntry) (bool, error) {
	if !was.sameType(is) {
		return false, nil
	}
	if twin := r.linked[was.Attr.Inode]; twin != nil {
		return twin.Inode == is.Attr.Inode, nil
	}
	return r.client.sameEntry(ctx, was, is)
}

// makeWritable opens a read-only directory to its owner, until copyAttributes.
// If that fails, so will the change that needs it, with the better message.
func (r *restorer) makeWritable(ctx context.Context, dir *treeEntry) {
	if dir.Attr.Mode&0o200 == 0 && r.setAttr(ctx, dir, &rpc.AttrChange{Mode: new(dir.Attr.Mode&0o7777 | 0o200)}) == nil {
		dir.Attr.Mode |= 0o200
	}
}

// replace makes a name in dir mean what it was, instead of what it is. Either may be nil.
func (r *restorer) replace(ctx context.Context, dir *treeEntry, name string, was, is *treeEntry) error {
	if is != nil && (was == nil || was.IsDir() || is.IsDir()) {
		if err := r.client.removeAt(ctx, is.path, dir.ref(name), RemoveOptions{Tree: true}); err != nil {
			return err
		}
		r.Displaced++
		is = nil
	}
	if was == nil {
		return nil
	}
	if is == nil {
		return r.recreate(ctx, dir, name, was)
	}

	temporary := ".dfs-restore-" + rand.Text()
	err := r.recreate(ctx, dir, temporary, was)
	if err == nil {
		rename := &rpc.Rename{From: dir.ref(temporary), To: dir.ref(name)}
		if _, err = r.client.onPath(ctx, "replace", is.path, &rpc.Request{Op: &rpc.Request_Rename{Rename: rename}}); err == nil {
			r.Displaced++
			return nil
		}
	}
	// One that stays is displaced by the next restore.
	_, _ = r.client.Do(ctx, &rpc.Request{Op: &rpc.Request_Remove{Remove: &rpc.Remove{Ref: dir.ref(temporary), SkipTrash: true}}})
	return err
}

// recreate makes a free name in dir mean a copy of a file of the snapshot.
func (r *restorer) recreate(ctx context.Context, dir *treeEntry, name string, was *treeEntry) error {
	request, complete := &rpc.Request{}, true
	switch twin := r.linked[was.Attr.Inode]; {
	case twin != nil:
		request.Op = &rpc.Request_Link{Link: &rpc.Link{From: &rpc.Ref{Inode: twin.Inode}, To: dir.ref(name)}}
	case was.Mode().IsRegular():
		request.Op = &rpc.Request_Clone{Clone: &rpc.Clone{From: was.ref(""), To: dir.ref(name)}}
	default:
		// It is private until it has its own owner and mode.
		mode := was.Attr.Mode&^0o7777 | 0o700
		if len(was.Attr.Target) > 0 {
			mode = was.Attr.Mode
		}
		create := &rpc.Create{Ref: dir.ref(name), Mode: mode, Target: was.Attr.Target, Device: was.Attr.Device, Exclusive: true}
		request.Op, complete = &rpc.Request_Create{Create: create}, false
	}
	reply, err := r.client.onPath(ctx, "restore", was.path, request)
	if err != nil {
		return err
	}
	r.Restored++
	made := &treeEntry{NewFileInfo(name, reply.Attr), path.Join(dir.path, name)}
	if was.IsDir() {
		if err := r.copyDefaults(ctx, was, made); err != nil {
			return err
		}
		return r.directory(ctx, was, made)
	}
	if was.Attr.Links > 1 {
		r.linked[was.Attr.Inode] = made.ref("")
	}
	if complete {
		return nil
	}
	return r.copyAttributes(ctx, was, made)
}

// copyDefaults gives a new directory the defaults that the saved one had for its entries.
func (r *restorer) copyDefaults(ctx context.Context, from, to *treeEntry) (err error) {
	defaults := func(attr *rpc.Attr) map[string]string {
		return map[string]string{
			"user.dfs.replication": strconv.FormatUint(uint64(attr.Replication), 10),
			"user.dfs.block_size":  strconv.FormatUint(attr.BlockSize, 10),
			"user.dfs.ec":          attr.Coding.Name(),
		}
	}
	return r.changeXattrs(ctx, to, defaults(to.Attr), defaults(from.Attr))
}

func (r *restorer) copyAttributes(ctx context.Context, from, to *treeEntry) error {
	wanted, wantedErr := r.client.xattrsOf(ctx, from)
	present, presentErr := r.client.xattrsOf(ctx, to)
	if err := errors.Join(wantedErr, presentErr); err != nil {
		return err
	}
	if err := r.changeXattrs(ctx, to, present, wanted); err != nil {
		return err
	}
	change := &rpc.AttrChange{Atime: &from.Attr.Atime, Mtime: &from.Attr.Mtime}
	if from.Attr.Mode != to.Attr.Mode {
		change.Mode = new(from.Attr.Mode & 0o7777)
	}
	if from.Attr.Uid != to.Attr.Uid || from.Attr.Gid != to.Attr.Gid {
		change.Uid, change.Gid = &from.Attr.Uid, &from.Attr.Gid
	}
	return r.setAttr(ctx, to, change)
}

func (r *restorer) changeXattrs(ctx context.Context, file *treeEntry, present, wanted map[string]string) error {
	var changes []*rpc.SetXattr
	for name := range present {
		if _, keep := wanted[name]; !keep {
			changes = append(changes, &rpc.SetXattr{Name: []byte(name), Remove: true})
		}
	}
	for name, value := range wanted {
		if old, ok := present[name]; !ok || old != value {
			changes = append(changes, &rpc.SetXattr{Name: []byte(name), Value: []byte(value)})
		}
	}
	for _, change := range changes {
		change.Ref = file.ref("")
		if _, err := r.client.onPath(ctx, "setxattr", file.path, &rpc.Request{Op: &rpc.Request_SetXattr{SetXattr: change}}); err != nil {
			return err
		}
	}
	return nil
}

func (r *restorer) setAttr(ctx context.Context, file *treeEntry, change *rpc.AttrChange) error {
	_, err := r.client.onPath(ctx, "restore", file.path, &rpc.Request{Op: &rpc.Request_SetAttr{SetAttr: &rpc.SetAttr{Ref: file.ref(""), Change: change}}})
	return err
}
