package transport

import (
	"context"
	"net"
	"sync"

	"dfs/rpc"

	"dfs/rpc/transport/eager"
)

// A client's session is one stream of Requests and one of Replies, on a connection
// of its own to the namenode's gRPC port. A program on the mount waits for one small
// round trip after another, and a gRPC stream would add four hand-offs between
// goroutines to each.

// The caller's first byte says what a connection to a namenode is for.
const (
	forGRPC    = 'G'
	forSession = 'S'
	forRaft    = 'L'
)

func dialNamenode(ctx context.Context, keys rpc.Keys, to *rpc.Endpoint, purpose byte) (net.Conn, error) {
	conn, err := Dial(ctx, keys, to, rpc.RoleNamenode)
	if err != nil {
		return nil, broken(err)
	}
	if _, err := conn.Write([]byte{purpose}); err != nil {
		_ = conn.Close()
		return nil, broken(err)
	}
	return conn, nil
}

// ClientSession is the client's end of a session's stream.
type ClientSession struct {
	*stream
	unhook func() bool

	receiving sync.Mutex // guards the rest
	deliver   func(*rpc.Replies)
	ended     error
}

// DialSession opens a stream, which lasts until ctx ends or receiving fails.
func DialSession(ctx context.Context, keys rpc.Keys, to *rpc.Endpoint) (*ClientSession, error) {
	conn, err := dialNamenode(ctx, keys, to, forSession)
	if err != nil {
		return nil, err
	}
	s := &ClientSession{stream: newStream(conn)}
	s.unhook = context.AfterFunc(ctx, s.Close)
	return s, nil
}

// Send sends a message.
func (s *ClientSession) Send(requests *rpc.Requests) error { return s.send(requests) }

// Recv waits for a message, or for the error with which the stream ends. It is not
// for use during Serve.
func (s *ClientSession) Recv() (*rpc.Replies, error) {
	for {
		if replies := s.next(); replies != nil || s.ended != nil {
			return replies, s.ended
		}
		s.sleep()
	}
}

// next returns a message that has come, or nil.
func (s *ClientSession) next() *rpc.Replies {
	if s.ended != nil {
		return nil
	}
	replies, err := receive[rpc.Replies](s.stream)
	if err == nil {
		err = replies.GetEnd().Err()
	}
	s.ended = err
	if err != nil {
		s.unhook()
		s.Close()
		return nil
	}
	return replies
}

// Serve delivers messages, one at a time, and returns why the stream has ended.
func (s *ClientSession) Serve(deliver func(*rpc.Replies)) error {
	for {
		s.receiving.Lock()
		s.deliver = deliver
		s.drain()
		ended := s.ended
		s.receiving.Unlock()
		if ended != nil {
			return ended
		}
		s.sleep()
	}
}

func (s *ClientSession) drain() {
	for replies := s.next(); replies != nil; replies = s.next() {
		s.deliver(replies)
	}
}

// Poll receives in Serve's place, for a moment or until done returns true. A caller that
// gets its own reply this way saves the waking of two threads.
func (s *ClientSession) Poll(poller *eager.Poller, done func() bool) {
	if !poller.Lingers() || !s.receiving.TryLock() {
		return
	}
	defer s.receiving.Unlock()
	if s.deliver == nil {
		return
	}
	readable := &s.socket.Readable
	readable.Mute()
	defer readable.Unmute()
	over := func() bool {
		if readable.Ready() {
			s.drain()
		}
		return s.ended != nil || done()
	}
	if !poller.Poll(over) && readable.Linger() {
		s.drain()
	}
}

// ServerSession is the namenode's end of a session's stream.
type ServerSession struct {
	*stream
	Peer rpc.Identity
}

// Send sends a message.
func (s *ServerSession) Send(replies *rpc.Replies) error { return s.send(replies) }

// Next returns a message that has come, or nil.
func (s *ServerSession) Next() (*rpc.Requests, error) { return receive[rpc.Requests](s.stream) }

// HasMore says whether any of another message has come.
func (s *ServerSession) HasMore() bool { return s.taken < len(s.received) || s.socket.Readable.Ready() }

// Await returns when Next is worth calling again. With poll, it polls first if that has been paying.
func (s *ServerSession) Await(poll bool) error {
	if !poll {
		return s.socket.Readable.Sleep()
	}
	s.socket.Readable.Poller.Moment = eager.ForRequest
	return s.socket.Readable.Await()
}

// Recv waits for a message.
func (s *ServerSession) Recv() (*rpc.Requests, error) { return await[rpc.Requests](s.stream) }
