package snapshots

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strconv"
	"syscall"

	"dfs/internal/printable"
	"dfs/internal/settings"
	"dfs/rpc"
)

// checker finds the first step of a restore that would be refused. It changes nothing.
type checker struct {
	*restoreWalk
	begun bool        // the top directory has been entered
	rooms []quotaRoom // one for each quota over the directory that is being checked
}

// quotaRoom is what one quota would leave after the steps that have been checked.
type quotaRoom struct {
	dir   *restoreDir // nil for a quota above the tree
	files bool        // it limits files, and not bytes
	left  int64
}

func (c *checker) enter(_ context.Context, dir *restoreDir) error {
	if !c.begun {
		c.begun = true
		if left := dir.is.BytesLeftAbove; left != nil {
			c.rooms = append(c.rooms, quotaRoom{left: *left})
		}
		if left := dir.is.FilesLeftAbove; left != nil {
			c.rooms = append(c.rooms, quotaRoom{files: true, left: *left})
		}
	}
	if limit, ok := dir.limit(rpc.QuotaBytesXattr); ok {
		c.rooms = append(c.rooms, quotaRoom{dir: dir, left: limit - int64(dir.is.Usage.GetBytes())})
	}
	if limit, ok := dir.limit(rpc.QuotaFilesXattr); ok {
		c.rooms = append(c.rooms, quotaRoom{dir: dir, files: true, left: limit - int64(dir.is.Usage.GetFiles())})
	}
	return cmp.Or(dir.user().checkList(dir.live), dir.user().checkList(dir.saved))
}

func (c *checker) leave(ctx context.Context, dir *restoreDir) error {
	c.rooms = slices.DeleteFunc(c.rooms, func(room quotaRoom) bool { return room.dir == dir })
	changes, err := c.directoryXattrChanges(ctx, dir)
	if err != nil {
		return err
	}
	for _, change := range changes {
		if err := cmp.Or(dir.user().checkSetXattr(dir.live, string(change.Name)), c.checkReplication(dir.live, change)); err != nil {
			return err
		}
	}
	if dir.attrChange() == nil {
		return nil
	}
	return dir.user().checkAttrChange(dir.saved, dir.live)
}

func (c *checker) reset(_ context.Context, dir *restoreDir, is *treeEntry, changes []*rpc.SetXattr) error {
	for _, change := range changes {
		if err := cmp.Or(dir.user().checkFileSetting(is, string(change.Name)), c.checkReplication(is, change)); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) checkReplication(file *treeEntry, change *rpc.SetXattr) error {
	if string(change.Name) != rpc.ReplicationXattr {
		return nil
	}
	wanted, _ := strconv.ParseInt(string(change.Value), 10, 64) // a removal has no value
	if most := int64(settings.MaxReplication.Get(c.cluster())); wanted > most {
		return rpc.Errorf(rpc.Code_INVALID, "%s had replication %d, and max_replication is now %d: have an admin raise it", printable.Name(file.path), wanted, most)
	}
	return nil
}

func (c *checker) remove(ctx context.Context, dir *restoreDir, is *treeEntry) error {
	if _, err := c.checkRemoval(ctx, dir, is); err != nil || len(c.rooms) == 0 {
		return err
	}
	files, bytes := int64(1), is.quotaBytes()
	if is.isDir() {
		if is.Attr.Children == 0 {
			return nil
		}
		tree, err := c.inspect(ctx, is)
		if err != nil {
			return err
		}
		files, bytes = int64(tree.Usage.GetFiles()), int64(tree.Usage.GetBytes())
	}
	c.charge(-files, -bytes)
	return nil
}

// mkdir describes the directory that the namenode would make.
func (c *checker) mkdir(_ context.Context, dir *restoreDir, was *treeEntry) (*treeEntry, *rpc.Inspection, error) {
	user, name := dir.user(), path.Join(dir.live.path, was.name())
	made := user.NewFile(dir.live.file(), syscall.S_IFDIR|0o700, 0)
	attr := &rpc.Attr{Mode: made.Mode, Uid: made.UID, Gid: made.GID, Acl: []byte(made.ACL), DefaultAcl: []byte(made.DefaultACL)}
	inherited := maps.Clone(dir.is.Settings)
	for _, setting := range []string{rpc.TrashXattr, rpc.OverwriteXattr, rpc.QuotaBytesXattr, rpc.QuotaFilesXattr} {
		delete(inherited, setting)
	}
	err := cmp.Or(user.checkWrite(dir.live), c.checkRoom(was))
	return &treeEntry{attr, name}, &rpc.Inspection{Caller: dir.is.Caller, Settings: inherited}, err
}

func (c *checker) put(ctx context.Context, dir *restoreDir, was, is *treeEntry) error {
	if err := cmp.Or(dir.user().checkWrite(dir.live), dir.user().checkCopy(was, c.linked[was.Attr.Inode]), c.checkRoom(was)); err != nil {
		return err
	}
	c.charge(1, was.quotaBytes())
	if is == nil {
		return nil
	}
	return c.remove(ctx, dir, is)
}

// checkRoom checks that the quotas have room for one more name. A quota of files does not
// count directories, but when it is full it refuses a new directory too.
func (c *checker) checkRoom(was *treeEntry) error {
	for _, room := range c.rooms {
		unit, needed := "bytes", was.quotaBytes()
		if room.files {
			unit, needed = "files", 1
		}
		if needed == 0 || needed <= room.left {
			continue
		}
		owner := "a directory above it"
		if room.dir != nil {
			owner = printable.Name(room.dir.live.path)
		}
		return rpc.Errorf(rpc.Code_QUOTA, "the quota of %s on %s has no room for %s: delete something, or have an admin raise it", unit, owner, printable.Name(was.path))
	}
	return nil
}

func (c *checker) charge(files, bytes int64) {
	for i := range c.rooms {
		if room := &c.rooms[i]; room.files {
			room.left -= files
		} else {
			room.left -= bytes
		}
	}
}

// quotaBytes returns what a quota counts for the entry itself.
func (e *treeEntry) quotaBytes() int64 {
	if e.isRegular() {
		return int64(e.Attr.Size)
	}
	return 0
}
