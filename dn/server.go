package dn

import (
	"context"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"dfs/dn/store"
	"dfs/internal/retry"
	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	maxConnections = 8192
	// silenceLimit is a little longer than peers keep an idle connection, so that they close it first.
	silenceLimit = transport.IdleTimeout + 10*time.Second
	// packetTimeout is how long a peer may take to send or receive one frame. A buffer is held meanwhile.
	packetTimeout = 30 * time.Second
	// lingerTime is how long refuse waits for the peer.
	lingerTime = time.Second
	// acceptPause is the pause after a listener has failed to accept.
	acceptPause = 100 * time.Millisecond
)

// accept serves a listener's connections until it is closed and they have ended.
func (n *node) accept(ctx context.Context, listener net.Listener, connections chan struct{}) {
	var serving sync.WaitGroup
	defer serving.Wait()
	for {
		conn, err := listener.Accept()
		if err != nil {
			if retry.Sleep(ctx, acceptPause) != nil {
				return
			}
			n.logger.Warn("cannot accept a connection", "error", err)
			continue
		}
		select {
		case connections <- struct{}{}:
			serving.Go(func() {
				n.serve(ctx, conn)
				<-connections
			})
		default:
			_ = conn.Close() // the client tries another replica
		}
	}
}

// connection serves one exchange after another, on one goroutine.
type connection struct {
	*node
	conn   *transport.BlockConn
	packet rpc.Packet // reused by reads
}

func (n *node) serve(ctx context.Context, raw net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer func() { _ = raw.Close() }()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	admitted, _, err := transport.Admit(ctx, n.config.Keys, raw)
	if err != nil {
		n.logger.Debug("refused a connection", "from", raw.RemoteAddr(), "error", err)
		return
	}
	defer func() { _ = admitted.Close() }()
	c := &connection{node: n, conn: transport.NewBlockConn(admitted)}
	c.conn.ExpectRequests()
	for err == nil {
		err = c.exchange(ctx)
	}
	if ctx.Err() == nil {
		c.refuse(err)
	}
}

func (c *connection) exchange(ctx context.Context) error {
	_ = c.conn.SetReadDeadline(time.Now().Add(silenceLimit))
	request, err := c.conn.ReceiveRequest()
	if err != nil {
		return err
	}
	switch request.GetOp() {
	case rpc.BlockRequest_READ_RANGES:
		return c.readRanges(ctx, request)
	case rpc.BlockRequest_SUM_RANGES:
		return c.sumRanges(ctx, request.GetRanges())
	case rpc.BlockRequest_WRITE_BATCH:
		return c.writeBatch(ctx, request.GetWrites())
	}
	permit, err := c.authorize(ctx, request)
	if err != nil {
		return err
	}
	c.streams.Add(1)
	defer c.streams.Add(-1)
	if request.GetOp() == rpc.BlockRequest_WRITE {
		defer observeSince(c.timings.write, time.Now())
		return c.write(ctx, request, permit)
	}
	defer observeSince(c.timings.read, time.Now())
	if request.GetOp() == rpc.BlockRequest_DECODE {
		return c.decode(ctx, request, permit)
	}
	return c.read(ctx, request)
}

// refuse ends the connection with an error. It reads and drops what the peer is still
// sending. Otherwise the peer would get a broken pipe, and never read the error.
func (c *connection) refuse(err error) {
	_ = c.conn.SetDeadline(time.Now().Add(lingerTime))
	if c.conn.SendAck(&rpc.BlockAck{Error: errorAt(c.self, err)}) != nil {
		return
	}
	if half, ok := c.conn.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	_, _ = io.Copy(io.Discard, c.conn.Conn)
}

// errorAt adds to an error the name of the node on which it happened.
func errorAt(node *rpc.Datanode, err error) *rpc.Error {
	return rpc.Errorf(rpc.CodeOf(err), "datanode %s: %v", node.GetName(), err)
}

// shardSecret signs the tokens with which datanodes write shards. Namenodes never
// sign with it, so a client's token cannot be used to write a shard.
func shardSecret(secret rpc.Secret) rpc.Secret {
	if len(secret) == 0 {
		return nil
	}
	return slices.Concat(secret, rpc.Secret("/shards"))
}

// authorize checks a request's token. A streamed write gives no length, so each of its packets must be covered too.
func (n *node) authorize(ctx context.Context, request *rpc.BlockRequest) (rpc.Permit, error) {
	op, shard := request.GetOp(), request.GetShard() != 0
	secret, provisional := n.cluster.secrets(ctx)
	if op == rpc.BlockRequest_WRITE && shard {
		secret = shardSecret(secret)
	}
	permit, err := n.verifyToken(ctx, secret, request.GetToken())
	if err != nil && len(provisional) > 0 && (op == rpc.BlockRequest_READ || !shard) {
		permit, err = n.verifyToken(ctx, provisional, request.GetToken())
	}
	if err != nil {
		return permit, err
	}
	var allowed bool
	switch {
	case op == rpc.BlockRequest_WRITE:
		allowed = permit.Write && permit.Covers(request.GetBlock(), request.GetOffset(), request.GetLength())
	case op == rpc.BlockRequest_DECODE:
		allowed = permit.Coding != nil && permit.Covers(request.GetBlock(), request.GetOffset(), request.GetLength())
	case op != rpc.BlockRequest_READ:
		return permit, rpc.Errorf(rpc.Code_UNSUPPORTED, "operation %d is unknown here: upgrade this datanode", op)
	case shard && permit.Exact: // the store refuses a shard of another length, and a parity shard lies past any range
		length := request.GetShardLength()
		start := uint64(request.GetShard()-1)*length + request.GetOffset()
		allowed = max(length, request.GetOffset()) <= math.MaxInt32 && permit.Covers(request.GetBlock(), start, request.GetLength())
	case shard: // decoding any extent may need any part of any shard
		allowed = !permit.Write && permit.Block == request.GetBlock()
	default:
		allowed = permit.Covers(request.GetBlock(), request.GetOffset(), request.GetLength())
	}
	if !allowed {
		return permit, notCovered(request)
	}
	return permit, nil
}

// authorizeEach calls authorize for the requests of one batch, and returns for each why it is refused, or nil.
// Before it refuses a token, authorize may wait to hear from the leader. Only the first refusal waits.
func (n *node) authorizeEach(ctx context.Context, requests []*rpc.BlockRequest) []error {
	ctx, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	refusals := make([]error, len(requests))
	for i, request := range requests {
		if _, refusals[i] = n.authorize(ctx, request); refusals[i] != nil {
			stopWaiting()
		}
	}
	return refusals
}

func notCovered(request *rpc.BlockRequest) error {
	return rpc.Errorf(rpc.Code_BAD_TOKEN, "the token does not allow this %v of %v", request.GetOp(), keyOf(request))
}

// keyOf returns the replica that a message names.
func keyOf(message interface {
	GetBlock() uint64
	GetShard() uint32
},
) store.Key {
	return store.Key{Block: message.GetBlock(), Shard: message.GetShard()}
}
