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
	key, offset := keyOf(request), request.GetOffset()
	end := offset + request.GetLength()
	if end < offset {
		return rpc.Errorf(rpc.Code_INVALID, "the range to read has no end")
	}
	cache := c.hot.note(key.Block, request.GetReader()) >= cacheReaders
	for {
		_ = c.conn.SetWriteDeadline(time.Now().Add(packetTimeout))
		if offset == end {
			return c.conn.SendPacket(&rpc.Packet{Offset: offset, Last: true})
		}
		sent, err := c.sendFile(key, offset, end, cache)
		if sent == 0 {
			sent, err = c.sendCopy(ctx, key, offset, end)
		}
		if err != nil {
			return err
		}
		c.readBytes.Add(uint64(sent))
		if offset += uint64(sent); offset == end {
			return nil
		}
	}
}

func (c *connection) sendFile(key store.Key, offset, end uint64, cache bool) (int, error) {
	sent, err := c.store.Send(c.conn, key, offset, end, cache, &c.packet)
	if err != nil {
		_ = c.conn.Close() // an ack would be taken for the rest of the packet
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.EIO) {
		c.suspect(key)
	}
	return sent, err
}

func (c *connection) sendCopy(ctx context.Context, key store.Key, offset, end uint64) (int, error) {
	buffer, err := c.buffers.Get(ctx)
	if err != nil {
		return 0, err
	}
	defer c.buffers.Put(buffer)
	p := &c.packet
	if err := c.store.Read(key, offset, end, buffer, p); err != nil {
		return 0, err
	}
	p.Last = offset+uint64(len(p.Data)) == end
	if err = c.conn.SendPacket(p); err != nil {
		_ = c.conn.Close()
	}
	return len(p.Data), err
}
