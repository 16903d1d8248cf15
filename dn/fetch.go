package dn

import (
	"context"
	"errors"
	"slices"

	"dfs/dn/store"
	"dfs/internal/erasure"
	"dfs/rpc"
	"dfs/rpc/crc"
)

var errWrongBytes = rpc.Errorf(rpc.Code_CORRUPT, "the sources do not give the bytes that were encoded")

// fetch stores a replica or a shard, in place of any that is here.
func (n *node) fetch(ctx context.Context, task *rpc.Task, shard uint32, from *sources) error {
	key := store.Key{Block: task.GetBlock(), Shard: shard}
	defer n.sessions.changed(key)
	// A whole replica that is sound is kept, because it may be longer than the task says.
	// A shard is always replaced, because it may be left over from another policy.
	if state, length := n.store.Stat(key); shard == 0 && state == rpc.Replica_GOOD && length >= task.GetBlockLength() {
		if err := n.verify(ctx, key, nil, n.repairs); rpc.CodeOf(err) != rpc.Code_CORRUPT {
			return err
		}
	}
	if task.GetCoding().GetData() == 0 {
		if shard != 0 {
			return rpc.Errorf(rpc.Code_INVALID, "the task asks for %v, and gives no coding", key)
		}
		return n.replace(ctx, key, task.GetBlockLength(), from.read, nil)
	}
	block, err := erasure.NewBlock(task.GetCoding(), task.GetBlockLength())
	if err != nil {
		return err
	}
	if shards := task.GetCoding().Shards(); len(task.GetShardCrcs()) != shards || int(shard) > shards {
		return rpc.Errorf(rpc.Code_INVALID, "the task lacks the checksum of %v", key)
	}
	err = n.rebuild(ctx, task, key, block, from)
	if errors.Is(err, errWrongBytes) && n.dropWrongSources(ctx, task, block, from) {
		err = n.rebuild(ctx, task, key, block, from)
	}
	return err
}

// rebuild copies or decodes part of a coded block, and checks it against the
// checksums that were taken at encoding.
func (n *node) rebuild(ctx context.Context, task *rpc.Task, key store.Key, block *erasure.Block, from *sources) error {
	return n.replace(ctx, key, block.Length(key.Shard), from.decoding(block), func(sum uint32) bool { return checksumMatches(task, key.Shard, sum) })
}

// checksumMatches says whether sum is the checksum of a shard or, for 0, of the block.
func checksumMatches(task *rpc.Task, shard, sum uint32) bool {
	if shard != 0 {
		return sum == task.GetShardCrcs()[shard-1]
	}
	data, length := task.GetCoding().GetData(), task.GetCoding().ShardLength(task.GetBlockLength())
	var joined uint32
	for _, part := range task.GetShardCrcs()[:data] {
		joined = crc.Join(joined, part, length)
	}
	padding := uint64(data)*length - task.GetBlockLength()
	return joined == crc.Join(sum, crc.Zeros(padding), padding)
}

// dropWrongSources reads each source in full, and drops those that fail or whose bytes are
// not the ones that were encoded. It says whether it dropped any.
func (n *node) dropWrongSources(ctx context.Context, task *rpc.Task, block *erasure.Block, from *sources) (found bool) {
	for _, source := range slices.Clone(from.usable) {
		if int(source.GetShard()) > task.GetCoding().Shards() {
			continue
		}
		var sum uint32
		err := n.inPackets(ctx, block.Length(source.GetShard()), func(offset uint64, data []byte) error {
			_, err := from.readFrom(ctx, source, offset, data)
			sum = crc.Update(sum, data)
			return err
		})
		if err != nil || !checksumMatches(task, source.GetShard(), sum) {
			from.drop(source, err == nil || rpc.CodeOf(err) == rpc.Code_CORRUPT)
			found = true
		}
	}
	return found
}

// replace stores what read gives. If accept is not nil, it must accept the checksum of those bytes.
func (n *node) replace(ctx context.Context, key store.Key, length uint64, read erasure.Fetch, accept func(sum uint32) bool) error {
	replica, err := n.store.Replace(key)
	if err != nil {
		return err
	}
	defer replica.Close()
	var sum uint32
	var sums []byte
	err = n.inPackets(ctx, length, func(offset uint64, data []byte) error {
		if err := read(ctx, key.Shard, offset, data); err != nil {
			return err
		}
		if accept != nil {
			sum = crc.Update(sum, data)
		}
		sums = rpc.AppendSums(sums[:0], offset, data)
		n.writtenBytes.Add(uint64(len(data)))
		return replica.Write(&rpc.Packet{Offset: offset, Data: data, Sums: sums})
	})
	if err != nil {
		return err
	}
	if accept != nil && !accept(sum) {
		return errWrongBytes
	}
	return replica.Sync()
}

// inPackets gives step a buffer for each packet of length bytes, at repair_bandwidth.
func (n *node) inPackets(ctx context.Context, length uint64, step func(offset uint64, data []byte) error) error {
	buffer, err := n.buffers.Get(ctx)
	if err != nil {
		return err
	}
	defer n.buffers.Put(buffer)
	for offset := uint64(0); offset < length; offset += rpc.MaxPacket {
		data := buffer[:min(length-offset, rpc.MaxPacket)]
		if err := n.repairs.wait(ctx, len(data)); err != nil {
			return err
		}
		if err := step(offset, data); err != nil {
			return err
		}
	}
	return nil
}
