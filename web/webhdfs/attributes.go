package webhdfs

import (
	"regexp"

	"golang.org/x/sys/unix"

	"dfs/client"
)

func (r *request) setOwner() error {
	owner, group := r.text("owner"), r.text("group")
	if owner == "" && group == "" {
		return r.missing("owner")
	}
	return r.fs.SetOwner(r.ctx, r.path, owner, group)
}

func (r *request) setPermission() error { return r.fs.SetPermission(r.ctx, r.path, r.mode(0o755)) }

func (r *request) setTimes() error { return r.fs.SetTimes(r.ctx, r.path, r.modified, r.accessed) }

func (r *request) setReplication() error {
	return r.replyBoolean(r.fs.SetReplication(r.ctx, r.path, int(r.replication)))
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
	_, err := r.dfs.ByRef().Access(r.ctx, client.PathRef(r.path), access)
	return err
}
