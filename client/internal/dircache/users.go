package dircache

import (
	"encoding/binary"
	"slices"

	"dfs/internal/access"
	"dfs/rpc"
)

const (
	maxUsers = 1024
	// maxViewers is how many users a directory is remembered to be visible to.
	maxViewers = 16
)

// callerKey is what a caller states that bears on its permissions.
type callerKey struct {
	stated         bool // false for the client's own user
	checked, admin bool
	uid, gid       uint32
	groups         string
}

func keyOf(caller *rpc.Caller) callerKey {
	if caller == nil {
		return callerKey{}
	}
	var groups []byte
	for _, group := range caller.Groups {
		groups = binary.LittleEndian.AppendUint32(groups, group)
	}
	return callerKey{true, caller.Checked, caller.Admin, caller.Uid, caller.Gid, string(groups)}
}

// users says whom the namenode takes each caller for. That depends on the client's certificate,
// which may squash root or name one user, and may or may not make the kernel's checks count.
type users map[callerKey]access.User

func (u users) learn(caller callerKey, viewer *rpc.Viewer) {
	if len(u) >= maxUsers {
		clear(u)
	}
	u[caller] = userOf(viewer)
}

func userOf(viewer *rpc.Viewer) access.User {
	return access.User{UID: viewer.Uid, GID: viewer.Gid, Groups: viewer.Groups, Privileged: viewer.Privileged}
}

// isVisibleTo says that a user may reach, list and search a directory. If that
// changes for anyone, the directory is recalled.
func (d *directory) isVisibleTo(user access.User) bool {
	return user.Privileged || slices.ContainsFunc(d.viewers, func(viewer access.User) bool {
		return viewer.UID == user.UID && viewer.GID == user.GID && slices.Equal(viewer.Groups, user.Groups)
	})
}

func (d *directory) addViewer(user access.User) {
	if !d.isVisibleTo(user) {
		d.viewers = append(slices.Delete(d.viewers, 0, max(0, len(d.viewers)-maxViewers+1)), user)
	}
}

// viewersSize estimates the memory that the viewers take. A user may be in thousands of groups.
func (d *directory) viewersSize() (bytes int64) {
	const userBytes, groupBytes = 48, 4
	for _, viewer := range d.viewers {
		bytes += userBytes + groupBytes*int64(len(viewer.Groups))
	}
	return bytes
}
