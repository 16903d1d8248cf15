package frontend

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/internal/wake"
	"dfs/rpc"
)

// answerChanges sends the replies to the changes that have finished.
func (c *connection) answerChanges() error {
	outcomes := c.pending.take()
	if len(outcomes) > 0 {
		c.inline.noteAnswered(outcomes[0].proposed)
	}
	now := time.Now().UnixNano()
	return c.answer(len(outcomes), func(i int, batch *rpc.Replies) (*rpc.Request, *rpc.Reply) {
		edit, reply := outcomes[i].edit, outcomes[i].reply
		c.Observe(edit.Request, reply, time.Duration(max(0, now-cmp.Or(outcomes[i].proposed, now))))
		batch.Unconfirmed = batch.Unconfirmed || outcomes[i].proposed == 0
		if reply.Error.GetCode() == rpc.Code_SESSION_EXPIRED {
			batch.Expired = c.renew(edit.Session)
		}
		return edit.Request, reply
	})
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

func (c *connection) answerQueries(ctx context.Context, queries []*rpc.Request) error {
	if len(queries) == 0 {
		return nil
	}
	began := time.Now()
	if err := c.Term.Barrier(ctx); err != nil {
		return err
	}
	return c.answer(len(queries), func(i int, _ *rpc.Replies) (*rpc.Request, *rpc.Reply) {
		reply := c.query(queries[i])
		c.Observe(queries[i], reply, time.Since(began))
		return queries[i], reply
	})
}

// replyBatchBytes is the size at which a batch of replies goes out without waiting for the rest.
const replyBatchBytes = 256 << 10

// answer gets n replies from next, adds what the namespace does not know, and sends them in batches.
func (c *connection) answer(n int, next func(int, *rpc.Replies) (*rpc.Request, *rpc.Reply)) error {
	batch, size := new(rpc.Replies), 0
	for i := range n {
		request, reply := next(i, batch)
		reply.Id = request.Id
		c.locate(reply, c.hello.Place, request.GetLease().GetAvoid())
		c.reserveRoom(request, reply, c.hello.Place)
		batch.Replies = append(batch.Replies, reply)
		if i < n-1 {
			size += proto.Size(reply)
			if size < replyBatchBytes {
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

// locate adds datanodes and block tokens to the blocks that a reply names.
func (f *Frontend) locate(reply *rpc.Reply, client *rpc.Place, avoid []string) {
	// A caller who may not read the file gets no locations.
	locations, grant := reply.Layout.GetLocations(), reply.Grant
	if len(locations) == 0 && grant == nil {
		return
	}
	secret, now := f.Trust.BlockSecret(), f.Clock.Now()
	for i, location := range locations {
		extent := reply.Layout.Extents[i]
		location.Holders = f.Blocks.Locate(extent.Block, client)
		location.Token = secret.Sign(rpc.Permit{Block: extent.Block, Start: extent.BlockOffset, End: extent.BlockOffset + extent.Length}, now)
	}
	if grant != nil && grant.Refusal == nil {
		f.Blocks.Chain(grant, client, avoid)
		grant.Token = secret.Sign(rpc.Permit{Block: grant.Block, Start: grant.Offset, End: grant.Limit, Write: true}, now)
	}
}

// reserveRoom tells the holder of a lease how many bytes it may leave uncommitted. It must follow locate.
func (f *Frontend) reserveRoom(request *rpc.Request, reply *rpc.Reply, client *rpc.Place) {
	leases := reply.Grant != nil || request.GetLease() != nil || request.GetCommit() != nil || request.GetClear().GetLease()
	if leases && reply.Error == nil && reply.Attr != nil {
		reply.Room = new(f.Blocks.Book(reply, request.GetCommit(), client))
	}
}
