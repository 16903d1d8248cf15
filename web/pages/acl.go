package pages

import (
	"dfs/gateway/hadoop"
	"dfs/internal/access"
	"dfs/rpc"
)

// aclLine is an entry of an ACL, with the rights that its mask leaves.
type aclLine struct {
	hadoop.ACLEntry
	Left access.Rights
}

func (r *request) describeACL(attr *rpc.Attr) (lines []aclLine) {
	if !access.FileOf(attr).HasACL() {
		return nil
	}
	entries := hadoop.New(r.dfs, new(rpc.Credential)).ACLEntries(attr)
	for _, e := range entries {
		lines = append(lines, aclLine{e, e.Effective(entries)})
	}
	return lines
}
