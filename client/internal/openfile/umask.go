package openfile

import (
	"context"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// createRequest returns the request for a Create. Below feature level 2 the namenode knows
// neither umasks nor ACLs, so the umask is applied here.
func (t *Table) createRequest(ctx context.Context, create *rpc.Create) *rpc.Request {
	if create.GetUmask() != 0 && t.session.Cluster() == nil {
		_, _ = t.do(ctx, statRequest(&rpc.Ref{})) // waits for the level; the Create will report a failure
	}
	if create.GetUmask() != 0 && rpc.LevelOf(t.session.Cluster().GetLevel()) < 2 {
		create = proto.CloneOf(create)
		create.Mode, create.Umask = create.Mode&^(create.Umask&0o777), 0
	}
	return &rpc.Request{Op: &rpc.Request_Create{Create: create}}
}
