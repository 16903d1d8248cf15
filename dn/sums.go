package dn

import (
	"context"
	"time"

	"dfs/dn/store"
	"dfs/rpc"
)

// sumRanges serves a SUM_RANGES request. See transport/ranges.go.
func (c *connection) sumRanges(ctx context.Context, ranges []*rpc.BlockRange) error {
	if err := rpc.CheckRanges(ranges, rpc.MaxSummedBytes); err != nil {
		return err
	}
	c.streams.Add(1)
	defer c.streams.Add(-1)
	refusals := c.authorizeRanges(ctx, ranges)
	buffer, err := c.buffers.Get(ctx)
	if err != nil {
		return err
	}
	ack := &rpc.BlockAck{Sums: make([]*rpc.RangeSum, len(ranges))}
	for i, r := range ranges {
		ack.Sums[i] = new(rpc.RangeSum)
		if refusals[i] != nil {
			continue
		}
		want := store.Range{Key: store.Key{Block: r.Block}, Offset: r.Offset, End: r.Offset + r.Length}
		if sum, err := c.store.Sum(want, buffer, &c.packet); err == nil {
			ack.Sums[i].Crc = &sum
		}
	}
	c.buffers.Put(buffer)
	_ = c.conn.SetWriteDeadline(time.Now().Add(packetTimeout))
	if err := c.conn.QueueAck(ack); err != nil {
		return err
	}
	return c.conn.Flush()
}
