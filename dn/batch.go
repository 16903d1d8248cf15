package dn

import (
	"context"
	"sync"
	"time"

	"dfs/dn/store"
	"dfs/rpc"
)

// writeBatch serves a WRITE_BATCH request, as rpc/batch.proto specifies it.
func (c *connection) writeBatch(ctx context.Context, writes []*rpc.SmallWrite) error {
	if len(writes) == 0 || len(writes) > rpc.MaxBatchWrites {
		return rpc.Errorf(rpc.Code_INVALID, "a batch must have 1 to %d writes, not %d", rpc.MaxBatchWrites, len(writes))
	}
	c.streams.Add(int32(len(writes)))
	defer c.streams.Add(-int32(len(writes)))
	answers := &batchAnswers{connection: c, began: time.Now()}
	accepted, refused := c.checkBatch(ctx, writes)
	if len(refused) > 0 {
		answers.send(refused)
	}
	storing := time.Now()
	c.store.WriteBatch(accepted, func(done []*store.BatchWrite) {
		if done[0].Err == nil {
			observeSince(c.timings.sync, storing)
		}
		answers.send(done)
	})
	return answers.err
}

// checkBatch accepts the writes whose tokens, sizes and checksums are good, and sets the error of each other.
func (n *node) checkBatch(ctx context.Context, writes []*rpc.SmallWrite) (accepted, refused []*store.BatchWrite) {
	requests := make([]*rpc.BlockRequest, len(writes))
	for i, w := range writes {
		requests[i] = &rpc.BlockRequest{Op: rpc.BlockRequest_WRITE, Block: w.GetBlock(), Offset: w.GetOffset(), Length: uint64(len(w.GetData())), Token: w.GetToken()}
	}
	for i, refusal := range n.authorizeEach(ctx, requests) {
		write := &store.BatchWrite{Key: keyOf(requests[i]), Packet: writes[i].Packet(), Index: i, Err: refusal}
		if write.Err == nil {
			write.Err = checkSmallPacket(write.Packet)
		}
		if write.Err != nil {
			refused = append(refused, write)
			continue
		}
		n.writtenBytes.Add(uint64(len(write.Packet.Data)))
		accepted = append(accepted, write)
	}
	return accepted, refused
}

func checkSmallPacket(p *rpc.Packet) error {
	if len(p.Data) > rpc.MaxSmallWrite {
		return rpc.Errorf(rpc.Code_INVALID, "a write in a batch has at most %d bytes, not %d", rpc.MaxSmallWrite, len(p.Data))
	}
	return p.Verify()
}

// batchAnswers sends the acks of one batch. Each disk's goroutine may call send.
type batchAnswers struct {
	*connection
	began time.Time

	mu  sync.Mutex // guards err, and sending
	err error      // why an ack could not be sent
}

func (a *batchAnswers) send(writes []*store.BatchWrite) {
	ack := &rpc.BlockAck{Answers: make([]*rpc.WriteAnswer, len(writes))}
	for i, write := range writes {
		ack.Answers[i] = &rpc.WriteAnswer{Index: uint32(write.Index)}
		if write.Err != nil {
			ack.Answers[i].Error = errorAt(a.self, write.Err)
		}
		if write.RoomHasFallen || rpc.CodeOf(write.Err) == rpc.Code_NO_SPACE {
			a.heartbeatNow.Raise()
		}
		observeSince(a.timings.write, a.began)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err == nil {
		_ = a.conn.SetWriteDeadline(time.Now().Add(packetTimeout))
		a.err = a.conn.SendAck(ack)
	}
}
