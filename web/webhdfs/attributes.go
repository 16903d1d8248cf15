package webhdfs

import (
	"regexp"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/internal/owners"
	"dfs/rpc"
)

func (r *request) setAttr(change *rpc.AttrChange) error {
	_, err := r.call(&rpc.Request{Op: &rpc.Request_SetAttr{SetAttr: &rpc.SetAttr{Ref: client.PathRef(r.path), Change: change}}})
	return err
}

func (r *request) setOwner() (err error) {
	owner, group, change := r.text("owner"), r.text("group"), new(rpc.AttrChange)
	if owner == "" && group == "" {
		return r.missing("owner")
	}
	if owner == r.userName(r.bearer.Uid) {
		change.Uid = new(r.bearer.Uid)
	} else if owner != "" {
		change.Uid, err = owners.UserID(owner)
	}
	if err == nil && group != "" {
		change.Gid, err = owners.GroupID(group)
	}
	if err != nil {
		return err
	}
	return r.setAttr(change)
}

// userName calls an ordinary bearer by the name in the token, which this machine need not know.
func (r *request) userName(uid uint32) string {
	if uid == r.bearer.Uid && r.bearer.Role == string(rpc.RoleUser) {
		return r.bearer.Name
	}
	return r.names.User(uid)
}

// setPermission leaves a directory's setgid bit alone, as chmod does: Hadoop cannot see it.
func (r *request) setPermission() error {
	info, err := r.dfs.Stat(r.ctx, r.path)
	if err != nil {
		return err
	}
	mode := r.mode(0o755)
	if info.IsDir() {
		mode |= info.Attr.Mode & syscall.S_ISGID
	}
	return r.setAttr(&rpc.AttrChange{Mode: &mode})
}

func (r *request) setTimes() error {
	nanoseconds := func(milliseconds int64) *int64 {
		if milliseconds == unset {
			return nil
		}
		return new(milliseconds * int64(time.Millisecond))
	}
	return r.setAttr(&rpc.AttrChange{Atime: nanoseconds(r.accessed), Mtime: nanoseconds(r.modified)})
}

func (r *request) setReplication() error {
	_, err := r.locate(client.PathRef(r.path), 0, rpc.MaxFileSize) // HDFS answers false for a directory
	switch {
	case err != nil:
	case r.replication == 0:
		err = r.dfs.RemoveXattr(r.ctx, r.path, rpc.ReplicationXattr)
	default:
		err = r.dfs.SetReplication(r.ctx, r.path, int(r.replication))
	}
	return r.verdict(err, rpc.Code_NOT_FOUND)
}

var actionPattern = regexp.MustCompile(`^[r-][w-][x-]$`)

func (r *request) checkAccess() error {
	action, access := r.text("fsaction"), uint32(0)
	if !actionPattern.MatchString(action) {
		return errBadValue("fsaction", action, "an access such as r-x")
	}
	for i, bit := range []uint32{unix.R_OK, unix.W_OK, unix.X_OK} {
		if action[i] != '-' {
			access |= bit
		}
	}
	_, err := r.site.Access(r.ctx, r.path, access)
	return err
}

type aclStatus struct {
	Entries    []string `json:"entries"`
	Group      string   `json:"group"`
	Owner      string   `json:"owner"`
	Permission string   `json:"permission"`
	Sticky     bool     `json:"stickyBit"`
}

func (r *request) aclStatus() error {
	info, err := r.dfs.Stat(r.ctx, r.path)
	if err != nil {
		return err
	}
	s := r.status("", info.Attr)
	return reply(r, "AclStatus", aclStatus{[]string{}, s.Group, s.Owner, s.Permission, info.Attr.Mode&syscall.S_ISVTX != 0})
}
