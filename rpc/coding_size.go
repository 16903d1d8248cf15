package rpc

// LeastShardLength is the smallest shard worth having. A block whose shards would be
// smaller stays replicated, because so many small pieces would cost more than they save.
// From this size on, the shards of different policies also always differ in length.
const LeastShardLength = 16 * ChunkSize

// IsWorthIt says whether a block of some length is stored with the coding, which may be nil.
func (c *Coding) IsWorthIt(blockLength uint64) bool {
	return c.GetData() != 0 && c.ShardLength(blockLength) >= LeastShardLength
}
