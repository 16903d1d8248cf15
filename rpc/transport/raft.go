package transport

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"dfs/rpc"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
)

// A Raft stream carries RaftFrames one way, from one namenode to another. Like a
// session, it avoids gRPC, whose hand-offs between goroutines delay every message.
// The receiver sends back only two Errors: an empty one when it accepts the stream,
// and one when the stream ends, which holds the reason if there is one.

const (
	// maxUnacknowledged is how long TCP may retry. By itself it would take a quarter
	// of an hour to give up a connection that a firewall has forgotten.
	maxUnacknowledged = 20 * time.Second
	// joinedSize is the size at which the receiver stops joining frames into one.
	joinedSize = 1 << 20
)

// RaftSender is the sending end of a Raft stream.
type RaftSender struct {
	*stream
	ended  chan struct{} // closed once reason is set
	reason error
}

// DialRaft opens a Raft stream, which lasts until ctx ends.
func DialRaft(ctx context.Context, keys rpc.Keys, to *rpc.Endpoint) (*RaftSender, error) {
	conn, err := dialNamenode(ctx, keys, to, forRaft)
	if err != nil {
		return nil, err
	}
	sender := &RaftSender{stream: newStream(conn), ended: make(chan struct{})}
	context.AfterFunc(ctx, sender.Close)
	if _, err := await[rpc.Error](sender.stream); err != nil {
		sender.Close()
		return nil, rpc.Errorf(rpc.Code_UNAVAILABLE, "the namenode hung up")
	}
	_, _ = sender.socket.Try(func(fd int) (int, error) { // fails on a Unix socket, which does not need it
		return 0, unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(maxUnacknowledged.Milliseconds()))
	})
	go sender.awaitEnd()
	return sender, nil
}

// awaitEnd makes sending fail as soon as the receiver has gone. Otherwise TCP would accept
// the next frame and lose it. After a restart of the receiver, that frame is often a vote.
func (s *RaftSender) awaitEnd() {
	reason, err := await[rpc.Error](s.stream)
	s.reason = err
	if reason.GetCode() != rpc.Code_OK {
		s.reason = reason
	}
	_ = s.socket.Close()
	close(s.ended)
}

// Send fails with io.EOF if the stream has ended. CloseAndRecv then says why.
func (s *RaftSender) Send(frame *rpc.RaftFrame) error {
	if s.send(frame) != nil {
		return io.EOF
	}
	return nil
}

// Offer is Send for a caller who cannot wait. It says whether it took the frame.
func (s *RaftSender) Offer(frame *rpc.RaftFrame) bool {
	return s.socket.Offer(func() error { return s.send(frame) })
}

// CloseAndRecv ends the stream, and returns the other side's reason if it had one.
func (s *RaftSender) CloseAndRecv() (*rpc.Empty, error) {
	_ = s.socket.CloseWrite()
	<-s.ended
	return nil, s.reason
}

// RaftReceiver is the receiving end of a Raft stream.
type RaftReceiver struct {
	*stream
	Peer    rpc.Identity
	drained bool // the last read found nothing
}

// Serve gives serve a way to read the frames, and tells the sender how serve ended.
// It closes the stream, at the latest when ctx ends.
func (r *RaftReceiver) Serve(ctx context.Context, serve func(recv func() (*rpc.RaftFrame, error)) error) {
	defer r.Close()
	defer context.AfterFunc(ctx, r.Close)()
	if r.send(new(rpc.Error)) != nil {
		return
	}
	err := serve(r.recv)
	_ = r.conn.SetWriteDeadline(time.Now().Add(time.Second))
	if errors.Is(err, io.EOF) {
		err = nil
	}
	_ = r.send(cmp.Or(rpc.AsError(err), new(rpc.Error)))
}

// recv waits for a frame. It fails with io.EOF once the sender has hung up.
func (r *RaftReceiver) recv() (*rpc.RaftFrame, error) {
	for {
		if r.drained {
			// No polling here: the goroutine that waits for the result polls already.
			if err := r.socket.Readable.Await(); err != nil {
				return nil, err
			}
		}
		switch frame, err := r.join(); {
		case err != nil && r.hungUp:
			return nil, io.EOF
		case err != nil || frame != nil:
			return frame, err
		}
	}
}

// join returns all frames that have arrived, joined into one, or nil if there are none. The
// reader may also sync the edit log, and frames that arrived during one sync must share the next.
func (r *RaftReceiver) join() (*rpc.RaftFrame, error) {
	joined, size := new(rpc.RaftFrame), 0
	for size < joinedSize {
		frame, err := r.nextFrame()
		r.drained = frame == nil && err == nil
		if frame == nil && size == 0 {
			return nil, err
		}
		if frame == nil {
			break // after an error, the next read fails too
		}
		if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(frame, joined); err != nil {
			return nil, rpc.Errorf(rpc.Code_INVALID, "%v", err)
		}
		size += lengthSize + len(frame)
	}
	return joined, nil
}
