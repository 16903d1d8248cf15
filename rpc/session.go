package rpc

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"

	"google.golang.org/protobuf/proto"
)

// A client's session is one stream of Requests and one of Replies, on a connection
// of its own to the namenode's gRPC port. Each message follows its length, a
// little-endian uint32. A program on the mount waits for one small round trip after
// another, and a gRPC stream would add four hand-offs between goroutines to each.

// The caller's first byte says what a connection to a namenode is for.
const (
	forGRPC    = 'G'
	forSession = 'S'
)

// keptBuffer is the most that a stream holds on to between messages.
const keptBuffer = 64 << 10

// stream frames messages. One goroutine may send while another receives.
type stream struct {
	conn           net.Conn
	in             *bufio.Reader
	sent, received []byte
}

func newStream(conn net.Conn) stream {
	return stream{conn: conn, in: bufio.NewReaderSize(conn, 16<<10)}
}

func (s *stream) send(message proto.Message) error {
	frame, err := proto.MarshalOptions{}.MarshalAppend(append(s.sent[:0], 0, 0, 0, 0), message)
	if err != nil {
		return err
	}
	if cap(frame) <= keptBuffer {
		s.sent = frame
	}
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-4))
	_, err = s.conn.Write(frame)
	return broken(err)
}

func (s *stream) receive(message proto.Message) error {
	head, err := s.in.Peek(4)
	if err != nil {
		return broken(err)
	}
	length := binary.LittleEndian.Uint32(head)
	if length > MaxMessage {
		return Errorf(Code_TOO_BIG, "a message of %d bytes is over the limit of %d", length, MaxMessage)
	}
	frame := slices.Grow(s.received[:0], 4+int(length))[:4+length]
	if cap(frame) <= keptBuffer {
		s.received = frame
	}
	if _, err := io.ReadFull(s.in, frame); err != nil {
		return broken(err)
	}
	if err := proto.Unmarshal(frame[4:], message); err != nil {
		return Errorf(Code_INVALID, "%v", err)
	}
	return nil
}

// broken makes the failure of a connection a reason to try again.
func broken(err error) error {
	if _, own := errors.AsType[*Error](err); err == nil || own {
		return err
	}
	return Errorf(Code_UNAVAILABLE, "%v", err)
}

func dialNamenode(ctx context.Context, keys Keys, to *Endpoint, purpose byte) (net.Conn, error) {
	conn, err := Dial(ctx, keys, to, RoleNamenode)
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
	stream
	unhook func() bool
}

// DialSession opens a stream, which lasts until ctx ends or Recv fails.
func DialSession(ctx context.Context, keys Keys, to *Endpoint) (*ClientSession, error) {
	conn, err := dialNamenode(ctx, keys, to, forSession)
	if err != nil {
		return nil, err
	}
	return &ClientSession{newStream(conn), context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
}

// Send sends a message.
func (s *ClientSession) Send(requests *Requests) error { return s.send(requests) }

// Recv waits for a message, or for the error with which the stream ends.
func (s *ClientSession) Recv() (*Replies, error) {
	replies := new(Replies)
	err := s.receive(replies)
	if err == nil {
		err = replies.End.Err()
	}
	if err != nil {
		s.unhook()
		_ = s.conn.Close()
		return nil, err
	}
	return replies, nil
}

// ServerSession is the namenode's end of a session's stream.
type ServerSession struct {
	stream
	Peer Identity
}

// Send sends a message.
func (s *ServerSession) Send(replies *Replies) error { return s.send(replies) }

// Recv waits for a message.
func (s *ServerSession) Recv() (*Requests, error) {
	requests := new(Requests)
	return requests, s.receive(requests)
}

// Close ends the stream, and any Send or Recv that is waiting.
func (s *ServerSession) Close() { _ = s.conn.Close() }
