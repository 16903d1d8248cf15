package frontend

import (
	"cmp"
	"context"
	"slices"

	"dfs/internal/random"
	"dfs/rpc"
)

// receive serves requests until the stream fails, or another goroutine has become the receiver.
func (c *connection) receive(ctx context.Context) error {
	for {
		batch, err := c.stream.Next()
		if err != nil {
			return err
		}
		if batch != nil {
			err = c.serveBatch(ctx, batch)
		} else {
			err = c.inline.awaitRequests()
		}
		if err != nil {
			return err
		}
	}
}

// serveBatch serves one message. Every message renews its session, and one without requests does only that.
func (c *connection) serveBatch(ctx context.Context, batch *rpc.Requests) error {
	if batch.Holder != nil {
		c.holder.Hear(batch.Holder) // before anything that may wait
	}
	var renewal *rpc.HolderReport
	if c.wantsRenewal(batch.Holder) {
		renewal = batch.Holder
	}
	if expired := c.renew(batch.Session); expired != 0 {
		if err := c.send(&rpc.Replies{Expired: expired}); err != nil {
			return err
		}
	} else if len(batch.Requests) == 0 && renewal == nil {
		if err := c.answerPing(ctx); err != nil {
			return err
		}
	}
	queries, changes, refusals := c.authenticate(batch)
	c.Activity.Count(c.client, len(queries), len(changes), batch)
	for replies := range slices.Chunk(refusals, rpc.MaxChanges) {
		if err := c.send(&rpc.Replies{Replies: replies, Unconfirmed: true}); err != nil {
			return err
		}
	}
	if len(changes) > 0 {
		unanswered, err := c.admitChanges(ctx, len(changes))
		if err != nil {
			return err
		}
		c.inline.noteUnanswered(unanswered)
		if len(queries) == 0 && renewal == nil && c.inline.applies() {
			replaced, err := c.inline.propose(changes)
			if replaced {
				return cmp.Or(err, errReplaced)
			}
			return cmp.Or(err, c.answerChanges())
		}
		if err := c.proposeChanges(changes); err != nil {
			return err
		}
	}
	return c.answerQueries(ctx, queries, renewal)
}

// authenticate gives each request its proven caller, and sorts the requests by what happens to them next.
func (c *connection) authenticate(batch *rpc.Requests) (queries []*rpc.Request, changes []*rpc.Edit, refusals []*rpc.Reply) {
	queries = batch.Requests[:0]
	for _, request := range batch.Requests {
		if err := c.Trust.Authenticate(c.identity, request); err != nil {
			refusals = append(refusals, &rpc.Reply{Id: request.Id, Error: rpc.AsError(err)})
			continue
		}
		request.Caller.IgnoresAcls = request.Caller.Checked && !c.hello.KnowsAcls && c.State.Level() >= 2
		if test := request.GetTestLock(); test != nil {
			test.Session = batch.Session
		}
		if !request.IsChange() {
			queries = append(queries, request)
			continue
		}
		edit := &rpc.ClientEdit{Session: batch.Session, Floor: batch.Floor, Request: request, Principal: c.principal}
		if request.GetStartSession() != nil {
			edit.Session = random.ID()
		}
		changes = append(changes, &rpc.Edit{Op: &rpc.Edit_Client{Client: edit}})
	}
	return queries, changes, refusals
}
