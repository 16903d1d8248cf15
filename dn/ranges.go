package dn

import (
	"context"
	"time"

	"dfs/dn/store"
	"dfs/rpc"
)

// The packets of many ranges share a write to the socket, until they are flushSize
// long or flushTime old. So a slow disk does not hold back the ranges that it has given.
const (
	flushSize = 64 << 10
	flushTime = time.Millisecond
)

// rangeReader serves one READ_RANGES request. See transport/ranges.go.
type rangeReader struct {
	*connection
	buffer  []byte
	flushed time.Time
}

func (c *connection) readRanges(ctx context.Context, request *rpc.BlockRequest) error {
	if err := rpc.CheckRanges(request.GetRanges(), rpc.MaxRangeBytes); err != nil {
		return err
	}
	c.streams.Add(1)
	defer c.streams.Add(-1)
	defer observeSince(c.timings.read, time.Now())
	refusals := c.authorizeRanges(ctx, request.GetRanges())
	buffer, err := c.buffers.Get(ctx)
	if err != nil {
		return err
	}
	defer c.buffers.Put(buffer)
	r := rangeReader{connection: c, buffer: buffer[:flushSize], flushed: time.Now()}
	if err := r.sendAll(request, refusals); err != nil {
		_ = c.conn.Close() // a packet may be half sent, so the client would read an ack as its data
		return err
	}
	return nil
}

// authorizeRanges returns, for each range, why its token does not allow it, or nil.
func (n *node) authorizeRanges(ctx context.Context, ranges []*rpc.BlockRange) []error {
	reads := make([]*rpc.BlockRequest, len(ranges))
	for i, r := range ranges {
		reads[i] = &rpc.BlockRequest{Op: rpc.BlockRequest_READ, Block: r.GetBlock(), Offset: r.GetOffset(), Length: r.GetLength(), Token: r.GetToken()}
	}
	return n.authorizeEach(ctx, reads)
}

func (r *rangeReader) sendAll(request *rpc.BlockRequest, refusals []error) error {
	_ = r.conn.SetWriteDeadline(time.Now().Add(packetTimeout)) // for all, because a buffer is held meanwhile
	if err := r.conn.QueueAck(new(rpc.BlockAck)); err != nil {
		return err
	}
	for i, wanted := range request.GetRanges() {
		var err error
		if refusals[i] != nil {
			err = r.fail(refusals[i])
		} else {
			r.hot.note(wanted.GetBlock(), request.GetReader())
			err = r.send(wanted)
		}
		if err != nil {
			return err
		}
	}
	return r.conn.Flush()
}

// send sends a range, or why it cannot be read. It fails only if the connection does.
func (r *rangeReader) send(wanted *rpc.BlockRange) error {
	rest := store.Range{Key: store.Key{Block: wanted.GetBlock()}, Offset: wanted.GetOffset(), End: wanted.GetOffset() + wanted.GetLength()}
	for p := &r.packet; rest.Offset < rest.End; {
		if err := r.store.Read(rest, r.buffer, p); err != nil {
			return r.fail(err)
		}
		rest.Offset += uint64(len(p.Data))
		p.Last = rest.Offset == rest.End
		r.conn.QueuePacket(p)
		r.readBytes.Add(uint64(len(p.Data)))
		if err := r.flushIfDue(); err != nil {
			return err
		}
	}
	return nil
}

// fail ends the current range with an error.
func (r *rangeReader) fail(reason error) error {
	return r.conn.QueueAck(&rpc.BlockAck{Error: errorAt(r.self, reason)})
}

func (r *rangeReader) flushIfDue() error {
	if r.conn.Queued() < flushSize && time.Since(r.flushed) < flushTime {
		return nil
	}
	err := r.conn.Flush()
	r.flushed = time.Now()
	return err
}
