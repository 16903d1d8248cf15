package nn

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/internal/wake"
	"dfs/rpc"
)

// applied takes a change's reply to the goroutine that sends it.
func (c *clientStream) applied(edit *rpc.Edit, reply *rpc.Reply) {
	if reply == nil {
		return // the stream ends with the term, and the client sends the change again
	}
	proposed := edit.Time
	if proposed != 0 {
		proposed -= int64(c.clock.Correction())
	}
	c.mu.Lock()
	c.outcomes = append(c.outcomes, outcome{edit.GetClient(), reply, proposed})
	c.mu.Unlock()
	if !c.attentive.Load() {
		c.wake.Raise()
	}
}

func (c *clientStream) answerChanges() error {
	c.mu.Lock()
	outcomes := c.outcomes
	c.outcomes, c.unsent = nil, c.unsent-len(outcomes)
	c.mu.Unlock()
	if len(outcomes) > 0 {
		c.outcomeWaits.Learn(time.Unix(0, outcomes[0].proposed))
	}
	now := time.Now().UnixNano()
	return c.answer(len(outcomes), func(i int, batch *rpc.Replies) (*rpc.Request, *rpc.Reply) {
		edit, reply := outcomes[i].edit, outcomes[i].reply
		c.requests.observe(edit.Request, reply, time.Duration(max(0, now-cmp.Or(outcomes[i].proposed, now))))
		batch.Unconfirmed = batch.Unconfirmed || outcomes[i].proposed == 0
		if reply.Error.GetCode() == rpc.Code_SESSION_EXPIRED {
			batch.Expired = c.renew(edit.Session)
		}
		return edit.Request, reply
	})
}

// answerPing tells a client that its lease is renewed, once a majority has confirmed the leader.
func (c *clientStream) answerPing(ctx context.Context) error {
	c.mu.Lock()
	logging := c.unsent > 0 && wake.Closed(c.started)
	c.mu.Unlock()
	// The answer to another message will confirm it, and a wait here would hold that up.
	if logging || c.stream.HasMore() {
		return c.send(&rpc.Replies{Unconfirmed: true})
	}
	if err := c.log.Barrier(ctx); err != nil {
		return err
	}
	return c.send(&rpc.Replies{})
}

func (c *clientStream) answerQueries(ctx context.Context, queries []*rpc.Request) error {
	if len(queries) == 0 {
		return nil
	}
	began := time.Now()
	if err := c.log.Barrier(ctx); err != nil {
		return err
	}
	return c.answer(len(queries), func(i int, _ *rpc.Replies) (*rpc.Request, *rpc.Reply) {
		reply := c.query(queries[i])
		c.requests.observe(queries[i], reply, time.Since(began))
		return queries[i], reply
	})
}

// replyBatch is the size at which a batch of replies goes out without waiting for the rest.
const replyBatch = 256 << 10

// answer completes n replies, and sends them in batches.
func (c *clientStream) answer(n int, next func(int, *rpc.Replies) (*rpc.Request, *rpc.Reply)) error {
	batch, size := new(rpc.Replies), 0
	for i := range n {
		request, reply := next(i, batch)
		reply.Id = request.Id
		c.locate(reply, c.place, request.GetLease().GetAvoid())
		c.bookRoom(request, reply, c.place)
		batch.Replies = append(batch.Replies, reply)
		if i < n-1 {
			if size += proto.Size(reply); size < replyBatch {
				continue
			}
		}
		if err := c.send(batch); err != nil {
			return err
		}
		batch, size = new(rpc.Replies), 0
	}
	return nil
}

func (c *clientStream) send(replies *rpc.Replies) error {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	return c.stream.Send(replies)
}
