package session

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/internal/wake"
	"dfs/rpc"
)

var (
	// ErrClosed is the failure of every call after Close.
	ErrClosed = rpc.Errorf(rpc.Code_BAD_DESCRIPTOR, "the client is closed")
	// ErrExpired is the failure of work that depended on a session which has expired.
	ErrExpired = rpc.Errorf(rpc.Code_SESSION_EXPIRED,
		"the client was out of touch for longer than lease_timeout, and lost the bytes that it had not committed")

	errUnknownOutcome = rpc.Errorf(rpc.Code_SESSION_EXPIRED,
		"the client was out of touch for longer than lease_timeout, and cannot tell whether this change was made")
)

// Call is a request that has been started.
type Call interface {
	// Wait returns the reply. If ctx ends first, Wait may be called again.
	Wait(ctx context.Context) (*rpc.Reply, error)
	// Abandon cancels the call, unless it is a change that has been sent and so may have applied.
	Abandon()
	// SessionID returns the id under which a change was made. Call it only after the reply.
	SessionID() uint64
	// Viewer returns that of the reply, even if it is an error. It is nil until there is one.
	Viewer() *rpc.Viewer
}

// WaitOrAbandon waits for a call, and abandons it if ctx ends first.
func WaitOrAbandon(ctx context.Context, call Call) (*rpc.Reply, error) {
	reply, err := call.Wait(ctx)
	if err != nil && ctx.Err() != nil {
		call.Abandon()
	}
	return reply, err
}

type call struct {
	dispatcher *dispatcher
	isChange   bool
	size       int // of the encoded request
	started    time.Time
	requiredID uint64        // see RequireID
	done       chan struct{} // closed once reply is set

	// Guarded by dispatcher.mu until done is closed.
	request   *rpc.Request
	reply     *rpc.Reply
	sends     int    // how often the request has been sent
	sessionID uint64 // under which a change was sent, or 0 if it has not been
	// parked is the reply to a change that must not be used yet. The request is then an AwaitRecalls.
	parked *rpc.Reply
}

func newCall(request *rpc.Request) *call {
	return &call{request: request, isChange: request.IsChange(), size: proto.Size(request), started: time.Now(), done: make(chan struct{})}
}

func (c *call) Wait(ctx context.Context) (*rpc.Reply, error) {
	d := c.dispatcher
	defer d.waiters.Add(-1)
	// A lone waiter reads the socket itself for a moment, which saves waking two goroutines.
	if d.waiters.Add(1) == 1 && !c.isAnswered() {
		poller := &d.queryPoller
		if c.isChange {
			poller = &d.changePoller
		}
		defer poller.Learn(time.Now())
		if stream := d.currentStream(); stream != nil {
			stream.Poll(poller, func() bool { return c.isAnswered() || d.waiters.Load() > 1 })
		}
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.reply.Error != nil {
		return nil, c.reply.Error
	}
	return c.reply, nil
}

func (c *call) Viewer() *rpc.Viewer {
	if !c.isAnswered() {
		return nil
	}
	return c.reply.Viewer
}

func (c *call) Abandon()          { c.dispatcher.abandon(c) }
func (c *call) SessionID() uint64 { return c.sessionID }
func (c *call) isAnswered() bool  { return wake.Closed(c.done) }
