package datanodes

import (
	"context"
	"slices"

	"dfs/internal/erasure"
	"dfs/rpc"
)

// readCodedExactly is readCoded for a token that does not cover the other shards. It reads
// no further than the end of one shard. If that cannot be read, a datanode decodes it.
func (a *attempt) readCodedExactly(ctx context.Context, block *erasure.Block, offset uint64, p []byte) (int, error) {
	var corrupt bool
	for part := range block.Ranges(offset, uint64(len(p))) {
		for _, skipSuspects := range []bool{true, false} {
			n, _ := a.readShard(ctx, part.Shard, part.Offset, p[:part.Length], skipSuspects)
			if n == 0 {
				n, corrupt = a.decodeAtAHolder(ctx, offset, p[:part.Length], skipSuspects)
			}
			if n > 0 {
				return n, nil
			}
		}
		break
	}
	return 0, a.failure(corrupt)
}

// decodeAtAHolder asks one holder after another, until one answers. It says how far it got, and whether too many shards are corrupt.
func (a *attempt) decodeAtAHolder(ctx context.Context, offset uint64, p []byte, skipSuspects bool) (n int, corrupt bool) {
	at := &rpc.Location{Token: a.location.Token, Coding: a.location.Coding, Holders: slices.Clone(a.location.Holders)}
	if skipSuspects {
		at.Holders = slices.DeleteFunc(at.Holders, a.isSuspect)
	}
	for _, holder := range at.Holders {
		a.set.meter.Requests.Add(1)
		n, err := a.set.pool.Decode(ctx, holder.Node, a.block, at, offset, p, 2*a.set.timeout.current())
		if n > 0 || ctx.Err() != nil {
			return n, false
		}
		a.reasons = append(a.reasons, holder.Node.GetName()+": "+err.Error())
		if code := rpc.CodeOf(err); code == rpc.Code_CORRUPT || code == rpc.Code_NO_REPLICA {
			return 0, code == rpc.Code_CORRUPT // another holder would find the same shards
		}
		a.set.noteFailure(holder.Node.GetName(), a.block, holder.Shard, err)
	}
	return 0, false
}

func (a *attempt) isSuspect(holder *rpc.Holder) bool {
	return holder.Stale || !a.set.failedAt(holder.Node.GetName(), a.block).IsZero()
}
