package dn

import (
	"context"
	"time"

	"dfs/internal/erasure"
	"dfs/rpc"
)

// encode writes each shard of a block to its target, and returns their checksums.
// A target reports and serves a shard only once it is whole and synced.
func (n *node) encode(ctx context.Context, task *rpc.Task, targets []*rpc.Datanode, from *sources) (crcs []uint32, err error) {
	block, err := erasure.NewBlock(task.GetCoding(), task.GetBlockLength())
	if err != nil {
		return nil, err
	}
	if len(targets) != task.GetCoding().Shards() {
		return nil, rpc.Errorf(rpc.Code_INVALID, "%s needs %d targets, and the task has %d", task.GetCoding().Name(), task.GetCoding().Shards(), len(targets))
	}
	length := block.Length(1)
	token := shardSecret(n.cluster.config().secret).Sign(rpc.Permit{Block: task.GetBlock(), End: length, Write: true}, n.cluster.clock.now())
	relays := make([]*relay, len(targets))
	defer func() {
		for _, r := range relays {
			r.close(err == nil)
		}
	}()
	for i, target := range targets {
		relays[i] = &relay{pool: n.peers, to: target, nodes: 1, timeout: taskTimeout}
		request := &rpc.BlockRequest{Op: rpc.BlockRequest_WRITE, Block: task.GetBlock(), Shard: uint32(i + 1), ShardLength: length, Token: token}
		if err := relays[i].connect(ctx, request); err != nil {
			return nil, errorAt(target, err)
		}
	}

	var sums []byte
	crcs, err = block.Encode(ctx, from.read, func(offset uint64, shards [][]byte) error {
		for i, data := range shards {
			sums = rpc.AppendSums(sums[:0], offset, data)
			if err := relays[i].send(&rpc.Packet{Offset: offset, Data: data, Sums: sums, Last: offset+uint64(len(data)) == length}); err != nil {
				return err
			}
		}
		return n.repairs.wait(ctx, len(shards)*len(shards[0]))
	})
	if err != nil {
		return nil, err
	}
	sent := syncPoint{length, time.Now()}
	for _, r := range relays {
		if _, failure := r.await(sent); failure != nil {
			return nil, failure
		}
	}
	return crcs, nil
}
