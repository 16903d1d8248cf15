package rpc

import (
	"cmp"
	"context"
	"io"
	"time"
)

// RaftLink is Raft's Deliver on a stream of its own, for the same reason as a session.
// The namenode that is called sends two Errors: an empty one at once, and at the
// end the reason for it, if there is one.
type RaftLink struct {
	*stream
	// Peer is the caller, at the end that was called.
	Peer Identity
}

// ErrNoLinks is how a namenode of version 0.1 answers, in the middle of an upgrade.
var ErrNoLinks = Errorf(Code_UNAVAILABLE, "the namenode hung up")

// DialLink opens a link, which lasts until ctx ends.
func DialLink(ctx context.Context, keys Keys, to *Endpoint) (*RaftLink, error) {
	conn, err := dialNamenode(ctx, keys, to, forLink)
	if err != nil {
		return nil, err
	}
	link := &RaftLink{stream: newStream(conn)}
	context.AfterFunc(ctx, link.Close)
	if _, err := await[Error](link.stream); err != nil {
		link.Close()
		return nil, ErrNoLinks
	}
	return link, nil
}

// Send fails with io.EOF if the link has ended. CloseAndRecv then says why.
func (k *RaftLink) Send(frame *RaftFrame) error {
	if k.send(frame) != nil {
		return io.EOF
	}
	return nil
}

// Offer is Send for a caller who cannot wait. It says whether it took the frame.
func (k *RaftLink) Offer(frame *RaftFrame) bool {
	return k.socket.Offer(func() error { return k.send(frame) })
}

// CloseAndRecv ends the link, and returns the other side's reason if it had one.
func (k *RaftLink) CloseAndRecv() (*Empty, error) {
	defer k.Close()
	_ = k.socket.CloseWrite()
	reason, err := await[Error](k.stream)
	if err != nil || reason.Code == Code_OK {
		return nil, err
	}
	return nil, reason
}

// Serve gives serve a way to read the frames, and tells the caller how that ended.
// It closes the link, at the latest when ctx ends.
func (k *RaftLink) Serve(ctx context.Context, serve func(recv func() (*RaftFrame, error)) error) {
	defer k.Close()
	defer context.AfterFunc(ctx, k.Close)()
	if k.send(new(Error)) != nil {
		return
	}
	err := serve(func() (*RaftFrame, error) {
		for {
			if frame, err := receive[RaftFrame](k.stream); frame != nil || err != nil {
				return frame, err
			}
			// It does not poll: whoever the answer is for does, and one is enough.
			if err := k.socket.Readable.Await(); err != nil {
				return nil, err
			}
		}
	})
	_ = k.conn.SetWriteDeadline(time.Now().Add(time.Second))
	if k.hungUp {
		err = nil
	}
	_ = k.send(cmp.Or(AsError(err), new(Error)))
}
