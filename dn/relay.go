package dn

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	defaultPatience = 10 * time.Second
	maxPatience     = transport.IdleTimeout
	// lastLook is the wait for an ack that is overdue, but may be there to be read.
	lastLook = 100 * time.Millisecond
)

// relay is a write's connection to the next node of its chain. One goroutine
// forwards while another awaits. Its failure does not end the write, and is told
// in every later ack. A nil relay is the end of the chain.
type relay struct {
	pool     *transport.Pool
	to       *rpc.Datanode
	conn     *transport.BlockConn // nil if the node could not be reached
	unhook   func() bool
	nodes    uint32 // in the rest of the chain
	patience time.Duration

	unsent   atomic.Pointer[rpc.Error] // why forwarding has stopped
	failure  *rpc.Error                // why no more acks will come
	answered time.Time
}

func (n *node) openRelay(ctx context.Context, request *rpc.BlockRequest) *relay {
	chain := request.GetChain()
	patience := time.Duration(request.GetPatienceMs()) * time.Millisecond
	if patience == 0 {
		patience = defaultPatience
	}
	r := &relay{pool: n.peers, to: chain[0], nodes: uint32(len(chain)), patience: min(patience, maxPatience) * time.Duration(len(chain))}
	distrust(r.to.GetEndpoint())
	err := r.connect(ctx, &rpc.BlockRequest{
		Op: rpc.BlockRequest_WRITE, Block: request.GetBlock(), Shard: request.GetShard(), Offset: request.GetOffset(),
		Token: request.GetToken(), Chain: chain[1:], PatienceMs: request.GetPatienceMs(),
	})
	if err != nil {
		r.fail(blame(r.to, err))
	}
	return r
}

// distrust makes an endpoint that a writer gave safe to dial. Whoever listens on a
// socket must be this user or root, and not whom the writer says. Another user's
// datanode is reached by its address, where it must show a certificate.
func distrust(to *rpc.Endpoint) {
	if to == nil {
		return
	}
	self := uint32(os.Geteuid())
	if to.GetOwner() != self && to.GetOwner() != 0 && to.GetAddress() != "" {
		to.Socket = ""
	}
	to.Owner = self
}

// connect queues the request, which goes out with the first packet.
func (r *relay) connect(ctx context.Context, request *rpc.BlockRequest) (err error) {
	dialing, cancel := context.WithTimeout(ctx, r.patience)
	defer cancel()
	if r.conn, err = r.pool.Get(dialing, r.to); err != nil {
		return err
	}
	r.unhook = context.AfterFunc(ctx, func() { _ = r.conn.Close() })
	return r.conn.QueueRequest(request)
}

func (r *relay) forward(p *rpc.Packet) {
	if r == nil || r.unsent.Load() != nil {
		return
	}
	_ = r.conn.SetWriteDeadline(time.Now().Add(r.patience))
	if err := r.conn.SendPacket(p); err != nil {
		r.unsent.CompareAndSwap(nil, blame(r.to, err))
	}
}

// await returns how many of the later nodes have synced, and why the next has not.
func (r *relay) await(point syncPoint) (uint32, *rpc.Error) {
	if r == nil {
		return 0, nil
	}
	if r.failure != nil {
		return 0, r.failure
	}
	wait := r.patience - min(time.Since(point.forwarded), time.Since(r.answered))
	if r.unsent.Load() != nil {
		wait = 0 // but the node may have said why it hung up
	}
	_ = r.conn.SetReadDeadline(time.Now().Add(max(wait, min(lastLook, r.patience))))
	ack, err := r.conn.ReceiveAck()
	r.answered = time.Now()
	switch synced := ack.GetSynced(); {
	case err != nil:
		r.fail(blame(r.to, err))
	case synced == 0 && ack.GetError() != nil:
		r.fail(ack.GetError())
	case ack.GetLength() != point.length || synced > r.nodes || (synced == r.nodes) != (ack.GetError() == nil):
		r.fail(blame(r.to, rpc.Errorf(rpc.Code_IO, "its ack does not fit what was sent")))
	default:
		return synced, ack.GetError()
	}
	return 0, r.failure
}

func (r *relay) fail(failure *rpc.Error) {
	r.failure = failure
	r.unsent.CompareAndSwap(nil, failure)
	if r.conn != nil {
		_ = r.conn.Close()
	}
}

// close keeps the connection for another exchange if this one ran to its end.
func (r *relay) close(ended bool) {
	switch {
	case r == nil || r.conn == nil:
	case r.unhook() && ended && r.unsent.Load() == nil:
		r.pool.Put(r.to, r.conn)
	default:
		_ = r.conn.Close()
	}
}
