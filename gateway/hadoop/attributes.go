package hadoop

import (
	"context"
	"math"
	"syscall"
	"time"

	"dfs/client"
	"dfs/internal/owners"
	"dfs/rpc"
)

const (
	// KeepTime is what Hadoop sends for a time that is to stay as it is.
	KeepTime = -1
	// MaxTime is the last millisecond that a file's times can hold.
	MaxTime = math.MaxInt64 / 1_000_000
)

func (h *FileSystem) setAttr(ctx context.Context, name string, change *rpc.AttrChange) error {
	_, err := h.dfs.ByRef().SetAttr(ctx, &rpc.SetAttr{Ref: client.PathRef(name), Change: change})
	return err
}

// userID undoes userName.
func (h *FileSystem) userID(name string) (*uint32, error) {
	if name == h.userName(h.user.Uid) {
		return new(h.user.Uid), nil
	}
	return owners.UserID(name)
}

// SetOwner sets a file's owner and group, by name or by number. An empty one stays as it is.
func (h *FileSystem) SetOwner(ctx context.Context, name, owner, group string) (err error) {
	change := new(rpc.AttrChange)
	if owner != "" {
		change.Uid, err = h.userID(owner)
	}
	if err == nil && group != "" {
		change.Gid, err = owners.GroupID(group)
	}
	if err != nil {
		return err
	}
	return h.setAttr(ctx, name, change)
}

// SetPermission sets a file's mode. Like chmod it keeps a directory's setgid bit, which Hadoop cannot see.
func (h *FileSystem) SetPermission(ctx context.Context, name string, mode uint32) error {
	info, err := h.dfs.Stat(ctx, name)
	if err != nil {
		return err
	}
	if info.IsDir() {
		mode |= info.Attr.Mode & syscall.S_ISGID
	}
	return h.setAttr(ctx, name, &rpc.AttrChange{Mode: &mode})
}

// SetTimes sets a file's times. Each is KeepTime, or at most MaxTime.
func (h *FileSystem) SetTimes(ctx context.Context, name string, modified, accessed int64) error {
	nanoseconds := func(milliseconds int64) *int64 {
		if milliseconds == KeepTime {
			return nil
		}
		return new(milliseconds * int64(time.Millisecond))
	}
	return h.setAttr(ctx, name, &rpc.AttrChange{Atime: nanoseconds(accessed), Mtime: nanoseconds(modified)})
}

// SetReplication sets a file's replication, or for 0 resets it. It returns false if there is no such regular file.
func (h *FileSystem) SetReplication(ctx context.Context, name string, replication int) (bool, error) {
	_, _, err := h.Locate(ctx, client.PathRef(name), 0, rpc.MaxFileSize)
	switch {
	case err != nil:
	case replication == 0:
		err = h.dfs.RemoveXattr(ctx, name, rpc.ReplicationXattr)
	default:
		err = h.dfs.SetReplication(ctx, name, replication)
	}
	return falseFor(err, rpc.Code_NOT_FOUND)
}
