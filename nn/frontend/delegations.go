package frontend

import (
	"context"
	"sync"
	"time"

	"dfs/internal/retry"
	"dfs/nn/delegation"
	"dfs/rpc"
)

// maxParkedQueries bounds the replies to one client's queries that wait for recalls. Past it, the client's
// next messages wait too. That ends by itself, because the timer of any holder that is waited for runs out.
const maxParkedQueries = 256

// awaitEarlierHolders waits until no client can still use a delegation of an earlier leader.
func (f *Frontend) awaitEarlierHolders(ctx context.Context) error {
	if left := time.Until(f.EarlierHoldersExpire); left > 0 {
		return retry.Sleep(ctx, left)
	}
	return nil
}

// hasTermEnded is asked after reading the namespace. An edit that is applied after the term's end
// recalls nothing, so no client may be shown what was read then.
func (f *Frontend) hasTermEnded() bool { return f.Term.Context().Err() != nil }

// wantsRenewal says whether a report, which may be nil, asks for a renewal that the cluster can give.
func (f *Frontend) wantsRenewal(report *rpc.HolderReport) bool {
	return report.GetRenew() != 0 && f.State.Level() >= delegation.FirstLevel
}

// sendNotices sends all but the last of the holder's messages, and puts that in replies. The caller holds sendMu.
func (c *connection) sendNotices(replies *rpc.Replies) error {
	for _, notices := range c.holder.Take(func(layout *rpc.Layout) { c.locateLayout(layout, c.hello.Place) }) {
		if replies.Notices != nil {
			if err := c.stream.Send(&rpc.Replies{Notices: replies.Notices, Unconfirmed: true}); err != nil {
				return err
			}
		}
		replies.Notices = notices
	}
	return nil
}

// flushNotices sends the holder's notices, if it has any.
func (c *connection) flushNotices() error {
	if !c.holder.HasNotices() {
		return nil
	}
	return c.send(&rpc.Replies{Unconfirmed: true})
}

// parkChange has a change's reply wait for recalls. A client that knows how gets the reply at once, to acknowledge
// but not to use. Otherwise it could make only rpc.MaxChanges other changes meanwhile.
func (c *connection) parkChange(done outcome, wait delegation.Wait) {
	if !c.hello.KnowsParked {
		wait.Then(func() { c.pending.finish(done) })
		return
	}
	done.parked = wait
	c.pending.finish(done)
}

// releasedReplies has the replies that have waited for recalls, and are ready to be sent as they are.
type releasedReplies struct {
	// querySlots has an element for each reply to a query, from when it is parked until it has been sent.
	querySlots chan struct{}

	mu      sync.Mutex // guards the rest
	replies []*rpc.Reply
	slots   int          // how many of querySlots belong to replies
	wanted  *rpc.Replies // the hints of turns.go, or nil
}

// sendAfter sends a complete reply when a wait is over, and then frees that many of querySlots.
func (c *connection) sendAfter(wait delegation.Wait, reply *rpc.Reply, slots int) {
	wait.Then(func() { c.release(reply, slots) })
}

// release has a complete reply sent, and then frees that many of querySlots. It never waits.
func (c *connection) release(reply *rpc.Reply, slots int) {
	r := &c.released
	r.mu.Lock()
	r.replies, r.slots = append(r.replies, reply), r.slots+slots
	r.mu.Unlock()
	c.pending.ready.Raise()
}

// parkQuery sends the reply to a query when a wait is over.
func (c *connection) parkQuery(ctx context.Context, wait delegation.Wait, reply *rpc.Reply) error {
	select {
	case c.released.querySlots <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	c.sendAfter(wait, reply, 1)
	return nil
}

func (c *connection) sendReleased() error {
	r := &c.released
	r.mu.Lock()
	replies, slots, wanted := r.replies, r.slots, r.wanted
	r.replies, r.slots, r.wanted = nil, 0, nil
	r.mu.Unlock()
	defer func() {
		for range slots {
			<-r.querySlots
		}
	}()
	if wanted != nil {
		if err := c.send(wanted); err != nil {
			return err
		}
	}
	batch := replyBatch{connection: c}
	for _, reply := range replies {
		if err := batch.add(reply); err != nil {
			return err
		}
	}
	return batch.flush()
}
