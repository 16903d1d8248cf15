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

// A link is Raft's Deliver on a stream of its own, for the same reason as a session.
// The namenode that is called sends two Errors: an empty one at once, and at the
// end the reason for it, if there is one.

const (
	// maxUnacknowledged is how long TCP may retry. By itself it would take a quarter
	// of an hour to give up a connection that a firewall has forgotten.
	maxUnacknowledged = 20 * time.Second
	// joinedSize is where the called end stops joining frames.
	joinedSize = 1 << 20
)

// ClientLink is the end of a link that sends frames.
type ClientLink struct {
	*stream
	ended  chan struct{} // closed once reason is set
	reason error
}

// ErrNoLinks is how a namenode of version 0.1 answers, in the middle of an upgrade.
var ErrNoLinks = rpc.Errorf(rpc.Code_UNAVAILABLE, "the namenode hung up")

// DialLink opens a link, which lasts until ctx ends.
func DialLink(ctx context.Context, keys rpc.Keys, to *rpc.Endpoint) (*ClientLink, error) {
	conn, err := dialNamenode(ctx, keys, to, forLink)
	if err != nil {
		return nil, err
	}
	link := &ClientLink{stream: newStream(conn), ended: make(chan struct{})}
	context.AfterFunc(ctx, link.Close)
	if _, err := await[rpc.Error](link.stream); err != nil {
		link.Close()
		return nil, ErrNoLinks
	}
	_, _ = link.socket.Try(func(fd int) (int, error) { // a Unix socket refuses
		return 0, unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(maxUnacknowledged.Milliseconds()))
	})
	go link.awaitEnd()
	return link, nil
}

// awaitEnd makes sending fail as soon as the other side has gone. TCP would take,
// and lose, the next frame, which after a restart may well be a vote.
func (k *ClientLink) awaitEnd() {
	defer close(k.ended)
	defer k.socket.Close()
	reason, err := await[rpc.Error](k.stream)
	if k.reason = err; reason.GetCode() != rpc.Code_OK {
		k.reason = reason
	}
}

// Send fails with io.EOF if the link has ended. CloseAndRecv then says why.
func (k *ClientLink) Send(frame *rpc.RaftFrame) error {
	if k.send(frame) != nil {
		return io.EOF
	}
	return nil
}

// Offer is Send for a caller who cannot wait. It says whether it took the frame.
func (k *ClientLink) Offer(frame *rpc.RaftFrame) bool {
	return k.socket.Offer(func() error { return k.send(frame) })
}

// CloseAndRecv ends the link, and returns the other side's reason if it had one.
func (k *ClientLink) CloseAndRecv() (*rpc.Empty, error) {
	_ = k.socket.CloseWrite()
	<-k.ended
	return nil, k.reason
}

// ServerLink is the end of a link that was called.
type ServerLink struct {
	*stream
	Peer    rpc.Identity
	drained bool // the last read found nothing
}

// Serve gives serve a way to read the frames, and tells the caller how that ended.
// It closes the link, at the latest when ctx ends.
func (k *ServerLink) Serve(ctx context.Context, serve func(recv func() (*rpc.RaftFrame, error)) error) {
	defer k.Close()
	defer context.AfterFunc(ctx, k.Close)()
	if k.send(new(rpc.Error)) != nil {
		return
	}
	err := serve(k.recv)
	_ = k.conn.SetWriteDeadline(time.Now().Add(time.Second))
	if errors.Is(err, io.EOF) {
		err = nil
	}
	_ = k.send(cmp.Or(rpc.AsError(err), new(rpc.Error)))
}

// recv waits for a frame. It fails with io.EOF once the caller has hung up.
func (k *ServerLink) recv() (*rpc.RaftFrame, error) {
	for {
		if k.drained {
			// It does not poll: whoever the answer is for does, and one is enough.
			if err := k.socket.Readable.Await(); err != nil {
				return nil, err
			}
		}
		switch frame, err := k.join(); {
		case err != nil && k.hungUp:
			return nil, io.EOF
		case err != nil || frame != nil:
			return frame, err
		}
	}
}

// join returns the frames that have come as one, or nil. The reader may be the one
// who syncs, so what came during one sync must share the next.
func (k *ServerLink) join() (*rpc.RaftFrame, error) {
	joined, size := new(rpc.RaftFrame), 0
	for size < joinedSize {
		frame, err := k.nextFrame()
		k.drained = frame == nil && err == nil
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
