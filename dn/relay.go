package dn

import (
	"cmp"
	"context"
	"os"
	"sync/atomic"
	"time"

	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	defaultRelayTimeout = 10 * time.Second
	maxRelayTimeout     = transport.IdleTimeout
	// overdueAckWait is how long to wait for an ack that is already overdue. It may have arrived, and not yet been read.
	overdueAckWait = 100 * time.Millisecond
)

// relay is a write's connection to the next node of its chain. One goroutine may
// call forward while another calls await. If the relay fails, the write goes on, and
// every later ack carries the failure. A nil relay is the end of the chain.
type relay struct {
	pool        *transport.Pool
	to          *rpc.Datanode
	conn        *transport.BlockConn // nil if the node could not be reached
	stopClosing func() bool          // stops the end of the context from closing conn
	nodes       uint32               // in the rest of the chain
	timeout     time.Duration

	unsent   atomic.Pointer[rpc.Error] // why forwarding has stopped
	failure  *rpc.Error                // why no more acks will come
	answered time.Time                 // when await last returned from a read
}

func (n *node) openRelay(ctx context.Context, request *rpc.BlockRequest) *relay {
	chain := request.GetChain()
	timeout := time.Duration(request.GetPatienceMs()) * time.Millisecond
	if timeout == 0 {
		timeout = defaultRelayTimeout
	}
	r := &relay{pool: n.peers, to: chain[0], nodes: uint32(len(chain)), timeout: min(timeout, maxRelayTimeout) * time.Duration(len(chain))}
	restrictEndpoint(r.to.GetEndpoint())
	err := r.connect(ctx, &rpc.BlockRequest{
		Op: rpc.BlockRequest_WRITE, Block: request.GetBlock(), Shard: request.GetShard(), Offset: request.GetOffset(),
		Token: request.GetToken(), Chain: chain[1:], PatienceMs: request.GetPatienceMs(),
	})
	if err != nil {
		r.fail(errorAt(r.to, err))
	}
	return r
}

// restrictEndpoint makes an endpoint that a writer gave safe to dial. The listener on a
// Unix socket must be this user or root, whichever owner the writer names. Another user's
// datanode is reached by its TCP address, where it must show a certificate.
func restrictEndpoint(to *rpc.Endpoint) {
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
	dialing, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	r.conn, err = r.pool.Get(dialing, r.to)
	if err != nil {
		return err
	}
	r.stopClosing = context.AfterFunc(ctx, func() { _ = r.conn.Close() })
	return r.conn.QueueRequest(request)
}

func (r *relay) forward(p *rpc.Packet) {
	if r == nil || r.unsent.Load() != nil {
		return
	}
	_ = r.conn.SetWriteDeadline(time.Now().Add(r.timeout))
	if err := r.conn.SendPacket(p); err != nil {
		r.unsent.CompareAndSwap(nil, errorAt(r.to, err))
	}
}

// send is forward for a caller that gives up at the first failure.
func (r *relay) send(p *rpc.Packet) error {
	r.forward(p)
	if r.unsent.Load() == nil {
		return nil
	}
	_, failure := r.await(syncPoint{})
	return cmp.Or(failure, r.unsent.Load())
}

// await returns how many of the later nodes have synced, and why the next has not.
func (r *relay) await(point syncPoint) (uint32, *rpc.Error) {
	if r == nil {
		return 0, nil
	}
	if r.failure != nil {
		return 0, r.failure
	}
	wait := r.timeout - min(time.Since(point.forwarded), time.Since(r.answered))
	if r.unsent.Load() != nil {
		wait = 0 // no ack is due, but the node may have said why it closed the connection
	}
	_ = r.conn.SetReadDeadline(time.Now().Add(max(wait, min(overdueAckWait, r.timeout))))
	ack, err := r.conn.ReceiveAck()
	r.answered = time.Now()
	switch synced := ack.GetSynced(); {
	case err != nil:
		r.fail(errorAt(r.to, err))
	case synced == 0 && ack.GetError() != nil:
		r.fail(ack.GetError())
	case ack.GetLength() != point.length || synced > r.nodes || (synced == r.nodes) != (ack.GetError() == nil):
		r.fail(errorAt(r.to, rpc.Errorf(rpc.Code_IO, "its ack does not fit what was sent")))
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

// close returns the connection to the pool if the exchange ran to its end, and otherwise closes it.
func (r *relay) close(ended bool) {
	switch {
	case r == nil || r.conn == nil:
	case r.stopClosing() && ended && r.unsent.Load() == nil:
		r.pool.Put(r.to, r.conn)
	default:
		_ = r.conn.Close()
	}
}
