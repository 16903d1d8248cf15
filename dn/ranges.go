package dn

import (
	"context"

	"dfs/rpc"
)

func (c *connection) readRanges(_ context.Context, request *rpc.BlockRequest) error {
	return rpc.Errorf(rpc.Code_UNSUPPORTED, "operation %d is unknown here: upgrade this datanode", request.GetOp())
}
