package client

import (
	"context"
	"time"

	"dfs/internal/wake"
	"dfs/rpc"
	"dfs/rpc/transport/eager"
)

// call is a request on its way.
type call struct {
	from    *session
	poller  *eager.Poller // of the waits for its kind
	request *rpc.Request  // replaced, under the session's lock, if it goes again under a new session
	size    int
	started time.Time
	done    chan struct{} // closed once reply is set
	reply   *rpc.Reply

	// Guarded by the session's lock.
	sends   int
	session uint64 // under which a change was sent; it may be sent under no other
	only    uint64 // if not 0, the one session under which the change may be made
}

// wait returns the reply. It may be called again after ctx has ended.
func (c *call) wait(ctx context.Context) (*rpc.Reply, error) {
	s := c.from
	defer s.waiters.Add(-1)
	// Among several, the stream's own goroutine would have to wake the others anyway.
	if s.waiters.Add(1) == 1 && !c.answered() {
		defer c.poller.Learn(time.Now())
		if stream := s.currentStream(); stream != nil {
			stream.Poll(c.poller, func() bool { return c.answered() || s.waiters.Load() > 1 })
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

// waitOrAbandon is wait for a caller who will not wait again.
func (c *call) waitOrAbandon(ctx context.Context) (*rpc.Reply, error) {
	reply, err := c.wait(ctx)
	if err != nil && ctx.Err() != nil {
		c.from.abandon(c)
	}
	return reply, err
}

func (c *call) answered() bool { return wake.Closed(c.done) }

func (s *session) currentStream() *stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stream
}
