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

// checkBatch sorts out the writes whose tokens and checksums are good.
func (n *node) checkBatch(ctx context.Context, writes []*rpc.SmallWrite) (accepted, refused []*store.BatchWrite) {
	// A token may be refused only after a wait for the leader. One such wait is enough for a batch.
	ctx, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	for i, small := range writes {
		write := &store.BatchWrite{Key: store.Key{Block: small.GetBlock()}, Packet: small.Packet(), Index: i}
		if write.Err = n.checkSmallWrite(ctx, small); write.Err != nil {
			stopWaiting()
			refused = append(refused, write)
			continue
		}
		n.writtenBytes.Add(uint64(len(small.GetData())))
		accepted = append(accepted, write)
	}
	return accepted, refused
}

func (n *node) checkSmallWrite(ctx context.Context, write *rpc.SmallWrite) error {
	request := &rpc.BlockRequest{Op: rpc.BlockRequest_WRITE, Block: write.GetBlock(), Offset: write.GetOffset(), Token: write.GetToken()}
	permit, err := n.authorize(ctx, request)
	switch length := len(write.GetData()); {
	case err != nil:
		return err
	case !permit.Covers(write.GetBlock(), write.GetOffset(), uint64(length)):
		return notCovered(request)
	case length > rpc.MaxSmallWrite:
		return rpc.Errorf(rpc.Code_INVALID, "a write in a batch has at most %d bytes, not %d", rpc.MaxSmallWrite, length)
	}
	return write.Packet().Verify()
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
