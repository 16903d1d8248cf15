package dn

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"dfs/dn/store"
	"dfs/rpc"
)

// cacheReaders is how many clients must be reading a block for it to be worth a
// place in the page cache.
const cacheReaders = 4

func (c *connection) read(ctx context.Context, request *rpc.BlockRequest) error {
	rest := store.Range{Key: keyOf(request), Offset: request.GetOffset(), End: request.GetOffset() + request.GetLength()}
	if rest.Shard != 0 {
		rest.Whole = request.GetShardLength()
	}
	if rest.End < rest.Offset || rest.Shard != 0 && rest.Whole == 0 {
		return rpc.Errorf(rpc.Code_INVALID, "a read must give a range and, for a shard, its whole length")
	}
	cache := c.hot.note(rest.Block, request.GetReader()) >= cacheReaders
	for {
		_ = c.conn.SetWriteDeadline(time.Now().Add(packetTimeout))
		if rest.Offset == rest.End {
			return c.conn.SendPacket(&rpc.Packet{Offset: rest.Offset, Last: true})
		}
		sent, err := c.sendFile(rest, cache)
		if sent == 0 {
			sent, err = c.sendCopy(ctx, rest)
		}
		if err != nil {
			return err
		}
		c.readBytes.Add(uint64(sent))
		rest.Offset += uint64(sent)
		if rest.Offset == rest.End {
			return nil
		}
	}
}

func (c *connection) sendFile(rest store.Range, cache bool) (int, error) {
	sent, err := c.store.Send(c.conn, rest, cache, &c.packet)
	if err != nil {
		_ = c.conn.Close() // the packet may be half sent, so the client would read an ack as its data
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.EIO) {
		c.suspect(&rpc.Replica{Block: rest.Block, Shard: rest.Shard})
	}
	return sent, err
}

func (c *connection) sendCopy(ctx context.Context, rest store.Range) (int, error) {
	buffer, err := c.buffers.Get(ctx)
	if err != nil {
		return 0, err
	}
	defer c.buffers.Put(buffer)
	p := &c.packet
	if err := c.store.Read(rest, buffer, p); err != nil {
		return 0, err
	}
	p.Last = rest.Offset+uint64(len(p.Data)) == rest.End
	err = c.conn.SendPacket(p)
	if err != nil {
		_ = c.conn.Close()
	}
	return len(p.Data), err
}
