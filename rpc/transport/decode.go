package transport

import (
	"context"
	"time"

	"dfs/rpc"
)

// Decode is Read for bytes of a coded block, which the node decodes from the shards of the location's holders.
// It gives each of them the patience, so Decode waits long enough for as many to fail as the coding allows.
func (p *Pool) Decode(ctx context.Context, node *rpc.Datanode, block uint64, at *rpc.Location, offset uint64, buffer []byte, patience time.Duration) (n int, err error) {
	request := &rpc.BlockRequest{
		Op: rpc.BlockRequest_DECODE, Block: block, Offset: offset, Length: uint64(len(buffer)),
		Token: at.Token, Holders: at.Holders, PatienceMs: uint32(patience.Milliseconds()),
	}
	err = p.exchange(ctx, node, patience, func(conn *BlockConn) (err error) {
		n, err = conn.read(request, buffer, patience*time.Duration(at.Coding.GetParity()+1))
		return err
	})
	return n, err
}
