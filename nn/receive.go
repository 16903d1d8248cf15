package nn

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"dfs/rpc"
)

// crowdWaits is how long, in waits for more, a client counts as making several changes at once.
const crowdWaits = 16

// receive serves requests until the stream fails, or another goroutine has had to take over.
func (c *clientStream) receive(ctx context.Context) error {
	for {
		batch, err := c.stream.Next()
		switch {
		case err != nil:
		case batch != nil:
			err = c.serve(ctx, batch)
		case c.crowd > 0:
			c.crowd--
			err = c.stream.Await(false)
		default:
			err = c.stream.Await(true)
		}
		if err != nil {
			return err
		}
	}
}

// errRelieved ends a goroutine that has been kept from receiving for too long.
var errRelieved = errors.New("another goroutine receives")

// assist proposes changes and sees them through, for a client that is waiting for nothing else.
func (c *clientStream) assist(changes []*rpc.Edit) (err error) {
	c.attentive.Store(true)
	// They are in the queue before another goroutine can receive later ones.
	work := c.log.Assist(func() { err = c.proposeChanges(changes) })
	if !c.takeover.During(work) {
		return cmp.Or(err, errRelieved)
	}
	if !c.hasOutcomes() { // other namenodes have yet to answer
		c.outcomeWaits.Poll(func() bool { return c.hasOutcomes() || c.stream.HasMore() })
	}
	c.attentive.Store(false)
	return cmp.Or(err, c.answerChanges())
}

func (c *clientStream) hasOutcomes() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.outcomes) > 0
}

func (c *clientStream) serve(ctx context.Context, batch *rpc.Requests) error {
	if expired := c.renew(batch.Session); expired != 0 {
		if err := c.send(&rpc.Replies{Expired: expired}); err != nil {
			return err
		}
	} else if len(batch.Requests) == 0 {
		if err := c.answerPing(ctx); err != nil {
			return err
		}
	}
	var changes []*rpc.Edit
	var refusals []*rpc.Reply
	queries := batch.Requests[:0]
	for _, request := range batch.Requests {
		if err := c.authenticate(c.identity, request); err != nil {
			refusals = append(refusals, &rpc.Reply{Id: request.Id, Error: rpc.AsError(err)})
			continue
		}
		if test := request.GetTestLock(); test != nil {
			test.Session = batch.Session
		}
		if !request.IsChange() {
			queries = append(queries, request)
			continue
		}
		edit := &rpc.ClientEdit{Session: batch.Session, Floor: batch.Floor, Request: request, Principal: c.principal}
		if request.GetStartSession() != nil {
			edit.Session = randomID()
		}
		changes = append(changes, &rpc.Edit{Op: &rpc.Edit_Client{Client: edit}})
	}
	c.activity.count(c.visitor, len(queries), len(changes), batch)
	for replies := range slices.Chunk(refusals, rpc.MaxChanges) {
		if err := c.send(&rpc.Replies{Replies: replies, Unconfirmed: true}); err != nil {
			return err
		}
	}
	if len(changes) > 0 {
		unsent, err := c.admit(ctx, len(changes))
		if err != nil {
			return err
		}
		// A change may bring along one that was in no hurry.
		if unsent > 2 {
			c.crowd = crowdWaits
		}
		if c.crowd == 0 && len(queries) == 0 && !c.stream.HasMore() {
			return c.assist(changes)
		}
		if err := c.proposeChanges(changes); err != nil {
			return err
		}
	}
	return c.answerQueries(ctx, queries)
}

// admit bounds the changes that this stream, and all together, have under way. It
// returns how many this stream has.
func (c *clientStream) admit(ctx context.Context, changes int) (unsent int, err error) {
	c.mu.Lock()
	c.unsent += changes
	unsent = c.unsent
	c.mu.Unlock()
	if unsent > 2*rpc.MaxChanges {
		return 0, rpc.Errorf(rpc.Code_INVALID, "a client may have %d changes under way", rpc.MaxChanges)
	}
	return unsent, c.log.WaitForRoom(ctx)
}

func (c *clientStream) proposeChanges(changes []*rpc.Edit) error {
	c.proposeMu.Lock()
	defer c.proposeMu.Unlock()
	mode := c.safeMode()
	if c.held = append(c.held, changes...); mode == rpc.SafeMode_SAFE_MODE_STARTING {
		return nil
	}
	changes, c.held = c.held, nil
	for _, edit := range changes {
		if err := c.expireIfShared(mode, edit.GetClient()); err != nil {
			return err
		}
		if refusal := c.checkChange(mode, edit.GetClient().Request); refusal != nil && !c.state.answered(edit.GetClient()) {
			c.applied(edit, &rpc.Reply{Error: refusal})
		} else if err := c.propose(edit, c.applied); err != nil {
			return err
		}
	}
	return nil
}
