package hdfs

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/gateway/hdfs/peer"
	"dfs/gateway/hdfs/wire"
)

var (
	errStopping = errors.New("the gateway is stopping")
	errIdle     = errors.New("the connection has been idle for too long")
)

// connection is a program's socket. It carries either calls, many at a time, or one transfer after another.
type connection struct {
	*server
	conn  *net.TCPConn
	in    *bufio.Reader
	owner uint32 // of the socket at the other end
	share *share
	state connectionState

	readMu  sync.Mutex // guards waiting, and the socket's read deadline
	waiting bool       // between two messages, where a stop may interrupt it

	unanswered atomic.Int32 // calls; while there are any, it is not idle, and send waits for their replies

	writeMu  sync.Mutex // guards out and writeErr, and is held while out is written
	out      []byte     // messages that are yet to be written
	writeErr error

	lastRead openedFile
}

// serve serves a connection until it ends, or until the gateway is stopping and the connection is idle.
func (s *server) serve(ctx context.Context, conn *net.TCPConn, state connectionState) {
	defer conn.Close()
	c := &connection{server: s, conn: conn, state: state}
	err := c.run(ctx)
	if errors.Is(err, errStopping) {
		err = s.Sockets.keep(conn, c.state)
	}
	if err != nil && !isOrdinaryEnd(err) {
		s.metrics.dropped.Add(1)
		s.warn("a connection is dropped", "from", conn.RemoteAddr(), "cause", err)
	}
}

// isOrdinaryEnd says that the program has left, as readers do in the middle of a block.
func isOrdinaryEnd(err error) bool {
	_, broken := errors.AsType[*net.OpError](err)
	return broken && !errors.Is(err, os.ErrDeadlineExceeded) ||
		errors.Is(err, io.EOF) || errors.Is(err, errIdle) || errors.Is(err, peer.ErrGone)
}

func (c *connection) run(ctx context.Context) (err error) {
	if c.owner, err = peer.UID(c.conn); err != nil {
		return err
	}
	if c.share, err = c.shares.join(c.owner); err != nil {
		return err
	}
	defer c.shares.leave(c.owner)
	c.in = bufio.NewReaderSize(c.conn, 8<<10)
	defer context.AfterFunc(c.stopping, c.interruptWait)()
	defer context.AfterFunc(ctx, func() { _ = c.conn.Close() })()
	defer c.lastRead.close()

	for timeout := c.PeerTimeout; !c.state.isRPC; timeout = c.idleTimeout() {
		first, err := c.await(timeout)
		switch {
		case err != nil:
		case first == wire.Magic[0]:
			err = c.readGreeting()
		case first == 0:
			err = c.serveTransfer(ctx)
		default: // a reader's word on the block that it has read
			err = wire.ReadMessage(c.in, new(wire.TransferReply))
		}
		if err != nil {
			return err
		}
	}
	return c.serveCalls(ctx)
}

// await waits for the next message and returns its first byte, which stays unread. The program then
// has PeerTimeout to send the rest. It fails with errStopping only if no byte has been taken from the socket.
func (c *connection) await(timeout time.Duration) (byte, error) {
	if c.in.Buffered() == 0 {
		c.setReadTimeout(timeout, true)
		if c.stopping.Err() != nil {
			return 0, errStopping
		}
	}
	first, err := c.in.Peek(1)
	c.setReadTimeout(c.PeerTimeout, false)
	switch {
	case err == nil:
		return first[0], nil
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return 0, err
	case c.stopping.Err() != nil:
		return 0, errStopping
	}
	return 0, errIdle
}

func (c *connection) setReadTimeout(timeout time.Duration, waiting bool) {
	c.readMu.Lock()
	defer c.readMu.Unlock()
	c.waiting = waiting
	_ = c.conn.SetReadDeadline(time.Now().Add(timeout)) // it fails if the socket is closed, and so does the read
}

func (c *connection) interruptWait() {
	c.readMu.Lock()
	defer c.readMu.Unlock()
	if c.waiting {
		_ = c.conn.SetReadDeadline(time.Now())
	}
}

// An encoder is wire.AppendFrame or appendMessages.
type encoder func(out []byte, messages ...proto.Message) ([]byte, error)

func appendMessages(out []byte, messages ...proto.Message) (_ []byte, err error) {
	for _, message := range messages {
		if out, err = wire.AppendMessage(out, message); err != nil {
			break
		}
	}
	return out, err
}

// send writes messages together. After a failure the connection is closed, as a part of them may have been sent.
//
// While other calls are being answered, it first lets them add their replies. One write then takes them all.
func (c *connection) send(encode encoder, messages ...proto.Message) error {
	const keptBuffer = 16 << 10
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if c.writeErr == nil {
		c.out, c.writeErr = encode(c.out, messages...)
	}
	if c.unanswered.Load() > 1 && len(c.out) < keptBuffer {
		c.writeMu.Unlock()
		runtime.Gosched()
		c.writeMu.Lock()
	}
	if c.writeErr == nil && len(c.out) > 0 {
		_ = c.conn.SetWriteDeadline(time.Now().Add(c.PeerTimeout))
		_, c.writeErr = c.conn.Write(c.out)
	}
	if c.out = c.out[:0]; cap(c.out) > keptBuffer {
		c.out = nil
	}
	if c.writeErr != nil {
		_ = c.conn.Close()
	}
	return c.writeErr
}
