package transport

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"dfs/rpc"

	"google.golang.org/protobuf/proto"

	"dfs/rpc/transport/eager"
)

const (
	lengthSize = 4
	// A stream reads at least leastRead at a time, and holds on to at most keptBuffer
	// between messages.
	leastRead  = 4 << 10
	keptBuffer = 256 << 10
)

// stream carries messages, each after its length as a little-endian uint32. One
// goroutine may send while another receives.
type stream struct {
	conn   net.Conn
	socket *eager.Conn // under any TLS
	sent   []byte
	// received has been read, and its first `taken` bytes decoded.
	received []byte
	taken    int
	hungUp   bool // the peer has no more to send
}

func newStream(conn net.Conn) *stream {
	s := &stream{conn: conn, socket: eager.Under(conn)}
	s.socket.Reading = eager.Returning
	_ = conn.SetDeadline(time.Time{}) // that of a handshake would pass for silence
	return s
}

// Close ends the stream, and any wait on it.
func (s *stream) Close() { _ = s.conn.Close() }

func (s *stream) send(message proto.Message) error {
	frame, err := proto.MarshalOptions{}.MarshalAppend(append(s.sent[:0], 0, 0, 0, 0), message)
	if err != nil {
		return err
	}
	if cap(frame) <= keptBuffer {
		s.sent = frame
	}
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-lengthSize))
	_, err = s.conn.Write(frame)
	return broken(err)
}

// nextFrame returns the next encoded message, which lasts until the next call, or
// nil if it has not all come. It never waits.
func (s *stream) nextFrame() ([]byte, error) {
	for {
		rest, wanted := s.received[s.taken:], lengthSize
		if len(rest) >= lengthSize {
			length := binary.LittleEndian.Uint32(rest)
			if length > rpc.MaxMessage {
				return nil, rpc.Errorf(rpc.Code_TOO_BIG, "a message of %d bytes is over the limit of %d", length, rpc.MaxMessage)
			}
			if wanted += int(length); len(rest) >= wanted {
				s.taken += wanted
				return rest[lengthSize:wanted], nil
			}
		}
		if s.taken > 0 {
			if cap(s.received) > keptBuffer {
				s.received = nil
			}
			s.received, s.taken = append(s.received[:0], rest...), 0
		}
		s.received = slices.Grow(s.received, max(wanted-len(rest), leastRead))
		n, err := s.conn.Read(s.received[len(rest):cap(s.received)])
		s.received = s.received[:len(rest)+n]
		switch {
		case n > 0:
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, nil
		case err != nil:
			s.hungUp = errors.Is(err, io.EOF)
			return nil, broken(err)
		}
	}
}

// sleep waits for more to come. If it cannot, the next read fails.
func (s *stream) sleep() {
	if s.socket.Readable.Sleep() != nil {
		s.Close()
	}
}

type pointerTo[M any] interface {
	*M
	proto.Message
}

// receive returns the next message, or nil if it has not all come.
func receive[M any, P pointerTo[M]](s *stream) (P, error) {
	frame, err := s.nextFrame()
	if frame == nil {
		return nil, err
	}
	message := P(new(M))
	if _, fromClient := proto.Message(message).(*rpc.Requests); fromClient {
		if err := rpc.CheckBatch(frame); err != nil {
			return nil, err
		}
	}
	if err := proto.Unmarshal(frame, message); err != nil {
		return nil, rpc.Errorf(rpc.Code_INVALID, "%v", err)
	}
	return message, nil
}

// await waits for the next message.
func await[M any, P pointerTo[M]](s *stream) (P, error) {
	for {
		if message, err := receive[M, P](s); message != nil || err != nil {
			return message, err
		}
		s.sleep()
	}
}

// broken makes the failure of a connection a reason to try again.
func broken(err error) error {
	if _, own := errors.AsType[*rpc.Error](err); err == nil || own {
		return err
	}
	return rpc.Errorf(rpc.Code_UNAVAILABLE, "%v", err)
}
