package transport

import (
	"context"
	"errors"
	"sync"
	"time"

	"dfs/rpc"
)

const (
	maxIdlePerNode = 32
	maxIdle        = 512
	// IdleTimeout is how long a datanode keeps a connection between exchanges. A
	// pool uses one for half as long, so that it is not closed under a request.
	IdleTimeout = 2 * time.Minute
)

// Pool keeps connections to datanodes between exchanges.
type Pool struct {
	keys rpc.Keys

	mu     sync.Mutex
	idle   map[poolKey][]idleConn // newest last
	count  int
	closed bool
}

// poolKey holds the endpoint, not the name: a datanode's pool is told both by writers.
type poolKey struct {
	address, socket, machine string
	owner                    uint32
}

func keyOf(node *rpc.Datanode) poolKey {
	to := node.GetEndpoint()
	return poolKey{to.GetAddress(), to.GetSocket(), to.GetMachine(), to.GetOwner()}
}

type idleConn struct {
	conn  *BlockConn
	since time.Time
}

// NewPool returns a pool that dials with the keys.
func NewPool(keys rpc.Keys) *Pool { return &Pool{keys: keys, idle: map[poolKey][]idleConn{}} }

// Get returns a connection with no deadline. Put it back after an exchange that
// ended well, and close it after any other.
func (p *Pool) Get(ctx context.Context, node *rpc.Datanode) (*BlockConn, error) {
	for {
		idle, ok := p.take(keyOf(node))
		if !ok {
			break
		}
		// If there is something to read, the datanode has hung up or has broken the protocol.
		if time.Since(idle.since) < IdleTimeout/2 && idle.conn.SetDeadline(time.Time{}) == nil && !idle.conn.socket.Readable.Ready() {
			return idle.conn, nil
		}
		_ = idle.conn.Close()
	}
	conn, err := Dial(ctx, p.keys, node.GetEndpoint(), rpc.RoleDatanode)
	if err != nil {
		return nil, err
	}
	return NewBlockConn(conn), nil
}

func (p *Pool) take(key poolKey) (idleConn, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.idle[key]
	if len(conns) == 0 {
		delete(p.idle, key)
		return idleConn{}, false
	}
	p.idle[key] = conns[:len(conns)-1]
	p.count--
	return conns[len(conns)-1], true
}

// Put keeps a connection for the next exchange with the node.
func (p *Pool) Put(node *rpc.Datanode, conn *BlockConn) {
	key := keyOf(node)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.count >= maxIdle {
		p.drop()
	}
	if p.closed || len(p.idle[key]) >= maxIdlePerNode {
		_ = conn.Close()
		return
	}
	p.idle[key] = append(p.idle[key], idleConn{conn, time.Now()})
	p.count++
}

// drop closes the idle connections to some one node.
func (p *Pool) drop() {
	for key, conns := range p.idle {
		for _, idle := range conns {
			_ = idle.conn.Close()
		}
		p.count -= len(conns)
		delete(p.idle, key)
		return
	}
}

// Close closes the idle connections, and any that are put back later.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for len(p.idle) > 0 {
		p.drop()
	}
}

// Read fills buffer from a replica, starting at request.Offset, and verifies it.
// It gives up if the node takes longer than patience over any one packet. It
// returns how many bytes at the start of buffer are good.
func (p *Pool) Read(ctx context.Context, node *rpc.Datanode, request *rpc.BlockRequest, buffer []byte, patience time.Duration) (n int, err error) {
	request.Op, request.Length = rpc.BlockRequest_READ, uint64(len(buffer))
	err = p.exchange(ctx, node, patience, func(conn *BlockConn) (err error) {
		n, err = conn.read(request, buffer, patience)
		return err
	})
	return n, err
}

// exchange lends a connection to talk, and closes it if talk fails or ctx ends.
func (p *Pool) exchange(ctx context.Context, node *rpc.Datanode, patience time.Duration, talk func(*BlockConn) error) error {
	dialing, cancel := context.WithTimeout(ctx, patience)
	conn, err := p.Get(dialing, node)
	cancel()
	if err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = talk(conn)
	switch {
	case !stop():
		return ctx.Err()
	case err != nil:
		_ = conn.Close()
		return err
	}
	p.Put(node, conn)
	return nil
}

var errOtherRange = rpc.Errorf(rpc.Code_IO, "the datanode sent another range than was asked for")

func (c *BlockConn) read(request *rpc.BlockRequest, buffer []byte, patience time.Duration) (n int, err error) {
	if err := c.QueueRequest(request); err != nil {
		return 0, err
	}
	if err := errors.Join(c.SetDeadline(time.Now().Add(patience)), c.Flush()); err != nil {
		return 0, err
	}
	for {
		packet, err := c.ReceivePacket(buffer[n:])
		if err != nil {
			return n, err
		}
		end := n + len(packet.Data)
		if packet.Offset != request.Offset+uint64(n) || packet.Last != (end == len(buffer)) || (end == n && !packet.Last) {
			return n, errOtherRange
		}
		if err := packet.Verify(); err != nil {
			return n, err
		}
		n = end
		if packet.Last {
			return n, nil
		}
		if err := c.SetDeadline(time.Now().Add(patience)); err != nil {
			return n, err
		}
	}
}
