package transport

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"dfs/rpc"
)

// A READ_RANGES exchange reads many small ranges in one round trip:
//
//	request ->    <- an ack, and then for each range in order: packet ... last packet
//
// An error in the first ack refuses the whole request, and the datanode then closes
// the connection. Later, an ack with an error may come in place of any packet. It
// ends only that range.
//
// A SUM_RANGES exchange is a request, and one ack with the ranges' CRCs.

// QueueAck puts an ack before the next Flush.
func (c *BlockConn) QueueAck(ack *rpc.BlockAck) error { return c.queueMessage(kindAck, ack) }

// QueuePacket puts a copy of a packet before the next Flush.
func (c *BlockConn) QueuePacket(p *rpc.Packet) {
	c.queuePacketHead(p, len(p.Data))
	c.queued = append(c.queued, p.Data...)
}

// Queued returns how many bytes the next Flush will send.
func (c *BlockConn) Queued() int { return len(c.queued) }

// A RangeReceiver is given the verified bytes of range i, which last until it returns, or why there are none.
type RangeReceiver func(i int, data []byte, err error)

// ReadRanges reads request.Ranges, and passes each to receive as it arrives. The buffer must hold
// the longest. It gives up if the node takes longer than patience over any one range. An error
// stands for all the ranges that were not passed. It is UNSUPPORTED if the datanode is too old.
func (p *Pool) ReadRanges(ctx context.Context, node *rpc.Datanode, request *rpc.BlockRequest, buffer []byte, patience time.Duration, receive RangeReceiver) error {
	request.Op = rpc.BlockRequest_READ_RANGES
	return p.exchange(ctx, node, patience, func(conn *BlockConn) error {
		return conn.readRanges(request, buffer, patience, receive)
	})
}

// SumRanges returns what a node says of the CRC of each range. It fails with UNSUPPORTED if the datanode is too old.
func (p *Pool) SumRanges(ctx context.Context, node *rpc.Datanode, ranges []*rpc.BlockRange, patience time.Duration) (sums []*rpc.RangeSum, err error) {
	err = p.exchange(ctx, node, patience, func(conn *BlockConn) error {
		ack, err := conn.requestRanges(&rpc.BlockRequest{Op: rpc.BlockRequest_SUM_RANGES, Ranges: ranges}, patience)
		if err != nil {
			return err
		}
		if len(ack.Sums) != len(ranges) {
			return errOtherRange
		}
		sums = ack.Sums
		return nil
	})
	return sums, err
}

// requestRanges sends a request, and returns the first ack.
func (c *BlockConn) requestRanges(request *rpc.BlockRequest, patience time.Duration) (*rpc.BlockAck, error) {
	if err := c.QueueRequest(request); err != nil {
		return nil, err
	}
	if err := errors.Join(c.SetDeadline(time.Now().Add(patience)), c.Flush()); err != nil {
		return nil, err
	}
	ack, err := c.ReceiveAck()
	if err != nil {
		return nil, err
	}
	// A datanode from before these requests looks for the request's own token before it looks at the operation.
	if ack.GetError().GetCode() == rpc.Code_BAD_TOKEN {
		return nil, rpc.Errorf(rpc.Code_UNSUPPORTED, "the datanode cannot serve many ranges at once: upgrade it")
	}
	return ack, ack.Error.Err()
}

func (c *BlockConn) readRanges(request *rpc.BlockRequest, buffer []byte, patience time.Duration, receive RangeReceiver) error {
	if _, err := c.requestRanges(request, patience); err != nil {
		return err
	}
	for i, r := range request.Ranges {
		if err := c.SetReadDeadline(time.Now().Add(patience)); err != nil {
			return err
		}
		data := buffer[:r.Length]
		failure, err := c.receiveRange(r.Offset, data)
		if err != nil {
			return err
		}
		if failure != nil {
			data = nil
		}
		receive(i, data, failure)
	}
	return nil
}

// receiveRange fills data. After a failure, the next range can still be received. After err, nothing can.
func (c *BlockConn) receiveRange(offset uint64, data []byte) (failure, err error) {
	for len(data) > 0 {
		h, err := c.receiveHeader()
		if err != nil {
			return nil, err
		}
		if h.kind != kindPacket {
			var ack rpc.BlockAck
			if err := c.receiveMessage(h, kindAck, &ack); err != nil {
				return nil, err
			}
			if ack.Error == nil {
				return nil, unexpected(h)
			}
			return ack.Error, nil
		}
		length, last := int(h.length), h.flags&flagLast != 0
		if uint64(h.offset) != offset || length <= 0 || length > len(data) || last != (length == len(data)) {
			return nil, errOtherRange
		}
		packet := rpc.Packet{Offset: offset, Data: data[:length]}
		if packet.Sums, err = c.receiveBytes(rpc.SumSize * rpc.PieceCount(offset, length)); err != nil {
			return nil, err
		}
		if _, err := io.ReadFull(c.in, packet.Data); err != nil {
			return nil, err
		}
		failure = cmp.Or(failure, packet.Verify())
		offset, data = offset+uint64(length), data[length:]
	}
	return failure, nil
}
