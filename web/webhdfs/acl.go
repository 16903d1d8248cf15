package webhdfs

import (
	"strconv"
	"syscall"

	"dfs/client"
	"dfs/gateway/hadoop"
)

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
	s, entries := r.fs.ACLStatus(info.Attr), []string{}
	for _, e := range s.Entries {
		entries = append(entries, e.String())
	}
	return reply(r, "AclStatus", aclStatus{entries, s.Group, s.Owner, strconv.FormatUint(uint64(s.Permission), 8), s.Permission&syscall.S_ISVTX != 0})
}

func changeACL(operation hadoop.ACLOperation) func(*request) error {
	return func(r *request) error {
		if !operation.TakesEntries() {
			return r.fs.ChangeACL(r.ctx, client.PathRef(r.path), operation, nil)
		}
		if err := r.require("aclspec"); err != nil {
			return err
		}
		entries, err := hadoop.ParseACL(r.text("aclspec"), operation != hadoop.RemoveACLEntries)
		if err != nil {
			return err
		}
		return r.fs.ChangeACL(r.ctx, client.PathRef(r.path), operation, entries)
	}
}
