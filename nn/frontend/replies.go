package frontend

import (
	"cmp"
	"context"
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/internal/wake"
	"dfs/nn/leader"
	"dfs/rpc"
)

// answerChanges sends the replies to the changes that have finished.
func (c *connection) answerChanges() error {
	outcomes := c.pending.take()
	if len(outcomes) == 0 {
		return nil
	}
	c.inline.noteAnswered(outcomes[0].proposed)
	now, batch := time.Now().UnixNano(), replyBatch{connection: c}
	for _, done := range outcomes {
		request, reply := done.edit.Request, done.reply
		c.Observe(request, reply, time.Duration(max(0, now-cmp.Or(done.proposed, now))))
		c.complete(request, reply)
		reply.Parked = !done.parked.IsNone()
		if err := batch.add(reply); err != nil {
			return err
		}
		batch.message.Unconfirmed = batch.message.Unconfirmed || done.proposed == 0
		if reply.Error.GetCode() == rpc.Code_SESSION_EXPIRED {
			batch.message.Expired = c.renew(done.edit.Session)
		}
	}
	if err := batch.flush(); err != nil {
		return err
	}
	for _, done := range outcomes {
		if done.reply.Parked {
			c.sendAfter(done.parked, &rpc.Reply{Id: done.reply.Id}, 0)
		}
	}
	return nil
}

// answerPing tells a client that its lease is renewed, once a majority has confirmed the leader.
func (c *connection) answerPing(ctx context.Context) error {
	logging := c.pending.hasUnanswered() && wake.Closed(c.SafeMode.Started())
	// The answer to another message will renew the lease, and a wait here would hold that answer up.
	if logging || c.stream.HasMore() {
		return c.send(&rpc.Replies{Unconfirmed: true})
	}
	if err := c.Term.Barrier(ctx); err != nil {
		return err
	}
	return c.send(&rpc.Replies{})
}

// answerQueries answers queries, and renews the holder's timer if renewal is not nil.
func (c *connection) answerQueries(ctx context.Context, queries []*rpc.Request, renewal *rpc.HolderReport) error {
	if len(queries) == 0 && renewal == nil {
		return nil
	}
	began := time.Now()
	if err := c.Term.Barrier(ctx); err != nil {
		return err
	}
	batch := replyBatch{connection: c}
	if renewal != nil {
		c.holder.Renew(renewal, began)
		batch.message = new(rpc.Replies) // the client gets an answer, even if every reply waits
	}
	for _, request := range queries {
		reply, wait := c.query(request)
		if c.hasTermEnded() {
			return leader.ErrNotLeader
		}
		if reply == nil {
			continue
		}
		c.Observe(request, reply, time.Since(began))
		c.complete(request, reply)
		var err error
		if wait.IsNone() {
			err = batch.add(reply)
		} else {
			err = c.parkQuery(ctx, wait, reply)
		}
		if err != nil {
			return err
		}
	}
	return batch.flush()
}

// replyBatchBytes is the size at which a batch of replies goes out without waiting for the rest.
const replyBatchBytes = 256 << 10

// replyBatch sends replies in messages of a bounded size.
type replyBatch struct {
	*connection
	message *rpc.Replies // nil while there is nothing to send
	bytes   int          // of all its replies but the last
}

// add adds a reply to message. It first sends the earlier ones, if they fill one.
func (b *replyBatch) add(reply *rpc.Reply) error {
	if earlier := b.message.GetReplies(); len(earlier) > 0 {
		b.bytes += proto.Size(earlier[len(earlier)-1])
	}
	if b.bytes >= replyBatchBytes {
		if err := b.flush(); err != nil {
			return err
		}
	}
	if b.message == nil {
		b.message = new(rpc.Replies)
	}
	b.message.Replies = append(b.message.Replies, reply)
	return nil
}

func (b *replyBatch) flush() error {
	message := b.message
	if message == nil {
		return nil
	}
	b.message, b.bytes = nil, 0
	return b.send(message)
}

// complete adds to a reply what the namespace does not know.
func (c *connection) complete(request *rpc.Request, reply *rpc.Reply) {
	reply.Id = request.Id
	c.locateLayout(reply.Layout, c.hello.Place)
	if grant := reply.Grant; grant != nil && grant.Refusal == nil {
		c.Blocks.Chain(grant, c.hello.Place, request.GetLease().GetAvoid())
		grant.Token = c.Trust.BlockSecret().Sign(rpc.Permit{Block: grant.Block, Start: grant.Offset, End: grant.Limit, Write: true}, c.Clock.Now())
	}
	c.reserveRoom(request, reply, c.hello.Place)
}

// locateLayout adds datanodes and block tokens to a layout, which may be nil.
func (f *Frontend) locateLayout(layout *rpc.Layout, client *rpc.Place) {
	if len(layout.GetLocations()) == 0 { // a caller who may not read the file gets none
		withholdExtents(layout)
		return
	}
	secret, now, level := f.Trust.BlockSecret(), f.Clock.Now(), f.State.Level()
	for i, location := range layout.Locations {
		location.Holders = f.Blocks.Locate(layout.Extents[i].Block, client)
		location.Token = secret.Sign(readPermit(layout, i, level), now)
	}
}

// withholdExtents leaves in a layout only where the file has bytes. The CRC of a short extent would show them.
// No client continues or cuts an extent of the block that takes the real one's place, so none needs the CRC.
func withholdExtents(layout *rpc.Layout) {
	for _, extent := range layout.GetExtents() {
		extent.Block, extent.BlockOffset, extent.Crc = math.MaxUint64, 0, 0
	}
}

// reserveRoom tells the holder of a lease how many bytes it may leave uncommitted. Its grant must have a chain by then.
func (f *Frontend) reserveRoom(request *rpc.Request, reply *rpc.Reply, client *rpc.Place) {
	leases := reply.Grant != nil || request.GetLease() != nil || request.GetCommit() != nil || request.GetClear().GetLease()
	if leases && reply.Error == nil && reply.Attr != nil {
		reply.Room = new(f.Blocks.Book(reply, request.GetCommit(), client))
	}
}
