package dn

import (
	"context"
	"time"

	"dfs/dn/store"
	"dfs/rpc"
)

// maxUnanswered is how many syncs may wait for the rest of the chain.
const maxUnanswered = 64

// write is this node's part in a chain. A packet is forwarded before it is stored,
// so all the nodes store and sync at the same time. A write that asks for just one
// ack never leaves the connection's goroutine.
type write struct {
	*connection
	request *rpc.BlockRequest
	permit  rpc.Permit
	replica *store.Writer
	end     uint64
	next    *relay // nil at the end of the chain

	// A goroutine sends all acks but the last, so that packets flow while it waits for
	// the next node. It reads unanswered, and closes answered when it ends.
	unanswered chan syncPoint
	answered   chan struct{}
}

// syncPoint is a length that this node has synced.
type syncPoint struct {
	length    uint64
	forwarded time.Time
}

func (c *connection) write(ctx context.Context, request *rpc.BlockRequest, permit rpc.Permit) (err error) {
	w := &write{connection: c, request: request, permit: permit, end: request.GetOffset()}
	switch {
	case request.GetShard() == 0:
		w.replica, err = c.store.Append(keyOf(request), w.end)
	case w.end != 0 || len(request.GetChain()) > 0:
		err = errWholeShards
	default:
		w.replica, err = c.store.Replace(keyOf(request))
	}
	if err != nil {
		return err
	}
	defer w.replica.Close()
	if len(request.GetChain()) > 0 {
		w.next = c.openRelay(ctx, request)
	}
	last, err := w.stream(ctx)
	w.awaitAnswers()
	if err == nil {
		err = w.answer(last)
	}
	w.next.close(err == nil)
	if rpc.CodeOf(err) == rpc.Code_NO_SPACE {
		c.heartbeatNow.Raise()
	}
	return err
}

var errWholeShards = rpc.Errorf(rpc.Code_INVALID, "a shard is written whole, to one node, with one sync")

// stream takes packets until it has synced the last.
func (w *write) stream(ctx context.Context) (syncPoint, error) {
	for {
		p, err := w.receive(ctx)
		if err != nil {
			return syncPoint{}, err
		}
		if !p.Sync && !p.Last {
			continue
		}
		if w.request.GetShard() != 0 && (!p.Last || w.end != w.permit.End) {
			return syncPoint{}, errWholeShards
		}
		point := syncPoint{w.end, time.Now()}
		err = w.replica.Sync()
		observeSince(w.timings.sync, point.forwarded)
		if w.replica.RoomHasFallen() {
			w.heartbeatNow.Raise()
		}
		if err != nil || p.Last {
			return point, err
		}
		if err := w.answerLater(point); err != nil {
			return point, err
		}
	}
}

// receive forwards and stores one packet, and returns only that packet's flags. It holds
// no buffer while the writer is silent.
func (w *write) receive(ctx context.Context) (rpc.Packet, error) {
	_ = w.conn.SetReadDeadline(time.Now().Add(silenceLimit))
	if err := w.conn.AwaitPacket(); err != nil {
		return rpc.Packet{}, err
	}
	buffer, err := w.buffers.Get(ctx)
	if err != nil {
		return rpc.Packet{}, err
	}
	defer w.buffers.Put(buffer)
	_ = w.conn.SetReadDeadline(time.Now().Add(packetTimeout))
	p, err := w.conn.ReceivePacket(buffer[w.end%rpc.ChunkSize:]) // chunks land where direct I/O needs them
	if err != nil {
		return p, err
	}
	if !w.permit.Covers(w.request.GetBlock(), w.end, uint64(len(p.Data))) {
		return p, notCovered(w.request)
	}
	w.next.forward(&p)
	if err := p.Verify(); err != nil {
		return p, err
	}
	w.end += uint64(len(p.Data))
	w.writtenBytes.Add(uint64(len(p.Data)))
	return rpc.Packet{Sync: p.Sync, Last: p.Last}, w.replica.Write(&p)
}

// answer waits for the rest of the chain, and acknowledges.
func (w *write) answer(point syncPoint) error {
	synced, failure := w.next.await(point)
	_ = w.conn.SetWriteDeadline(time.Now().Add(packetTimeout))
	return w.conn.SendAck(&rpc.BlockAck{Length: point.length, Synced: 1 + synced, Error: failure})
}

func (w *write) answerLater(point syncPoint) error {
	if w.next == nil {
		return w.answer(point)
	}
	if w.unanswered == nil {
		w.unanswered, w.answered = make(chan syncPoint, maxUnanswered), make(chan struct{})
		go func() {
			for point := range w.unanswered {
				if w.answer(point) != nil {
					_ = w.conn.Close()
				}
			}
			close(w.answered)
		}()
	}
	w.unanswered <- point
	return nil
}

func (w *write) awaitAnswers() {
	if w.unanswered != nil {
		close(w.unanswered)
		<-w.answered
	}
}
