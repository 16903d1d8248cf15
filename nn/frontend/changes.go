package frontend

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"dfs/internal/typed"
	"dfs/internal/wake"
	"dfs/nn/delegation"
	"dfs/nn/leader"
	"dfs/rpc"
)

// admitChanges bounds the changes that this stream, and all streams together, have under way.
// It returns how many this stream has.
func (c *connection) admitChanges(ctx context.Context, changes int) (unanswered int, err error) {
	unanswered = c.pending.expect(changes)
	if unanswered > 2*rpc.MaxChanges {
		return 0, rpc.Errorf(rpc.Code_INVALID, "a client may have %d changes under way", rpc.MaxChanges)
	}
	return unanswered, c.Log.WaitForRoom(ctx)
}

// proposeChanges proposes or refuses each change. While the cluster is starting, it holds them back.
func (c *connection) proposeChanges(changes []*rpc.Edit) error {
	c.proposeMu.Lock()
	defer c.proposeMu.Unlock()
	mode := c.SafeMode.Current()
	c.held = append(c.held, changes...)
	if mode == rpc.SafeMode_SAFE_MODE_STARTING {
		return nil
	}
	changes, c.held = c.held, nil
	for _, edit := range changes {
		if mode == rpc.SafeMode_SAFE_MODE_RESTORED {
			if err := c.ExpireIfShared(edit.GetClient()); err != nil {
				return err
			}
		}
		// The retry of a change that has been made must get the same reply, whatever would refuse it now.
		refusal := cmp.Or(c.checkChange(mode, edit.GetClient().Request), c.checkTurn(edit.GetClient()), c.counter.admit(edit.GetClient()))
		if refusal != nil && !c.State.Answered(edit.GetClient()) {
			c.finishChange(edit, &rpc.Reply{Error: refusal}, delegation.Wait{})
		} else if err := c.Term.Propose(leader.Proposal{Edit: edit, Author: c.holder, Done: c.finishChange}); err != nil {
			return err
		}
	}
	return nil
}

// checkChange makes the checks that the namespace cannot, before a change is logged. It may rewrite the request.
func (f *Frontend) checkChange(mode rpc.SafeMode, request *rpc.Request) *rpc.Error {
	if size := proto.Size(request); size > rpc.MaxRequest+rpc.MaxRequest/2 { // with room for the caller
		return rpc.Errorf(rpc.Code_TOO_BIG, "a request of %d bytes is over the limit of %d", size, rpc.MaxRequest)
	}
	if refusal := f.State.Level().Check(request); refusal != nil {
		return refusal
	}
	if refusal := f.prepareXattr(request.GetSetXattr()); refusal != nil {
		return refusal
	}
	return f.SafeMode.Refusal(mode, request)
}

// prepareXattr rewrites the value of a control attribute in its plain form. So the edit that
// is logged means the same to every version, whatever spellings a version takes.
func (f *Frontend) prepareXattr(set *rpc.SetXattr) *rpc.Error {
	if !rpc.IsControlXattr(set.GetName()) || set.Remove {
		return nil
	}
	value, err := typed.Xattr(string(set.Name), string(set.Value))
	if err != nil {
		return rpc.Errorf(rpc.Code_INVALID, "%s: %v", set.Name, err)
	}
	set.Value = []byte(value)
	if coding, _ := rpc.ParseCoding(value); coding != nil && string(set.Name) == rpc.CodingXattr {
		if err := f.Blocks.CheckCoding(coding); err != nil {
			return rpc.AsError(err)
		}
	}
	return nil
}

// finishChange queues the reply to a change that has been applied or refused. It never waits.
func (c *connection) finishChange(edit *rpc.Edit, reply *rpc.Reply, wait delegation.Wait) {
	if reply == nil {
		return // the stream ends with the term, and the client sends the change again
	}
	c.turns.Applied(edit.GetClient())
	proposed := edit.Time
	if proposed != 0 {
		proposed -= int64(c.Clock.Correction())
	}
	if done := (outcome{edit: edit.GetClient(), reply: reply, proposed: proposed}); wait.IsNone() {
		c.pending.finish(done)
	} else {
		c.parkChange(done, wait)
	}
}

// outcome is a change whose reply has not been sent yet.
type outcome struct {
	edit  *rpc.ClientEdit
	reply *rpc.Reply
	// proposed is when the change went to the log, by this machine's clock. It is 0 if it was refused instead.
	proposed int64
	// parked is what the client must wait for before it uses the reply.
	parked delegation.Wait
}

// pendingChanges tracks the changes of one stream, from their arrival until they are answered.
type pendingChanges struct {
	// ready is raised when there are outcomes to send, unless watched is set.
	ready wake.Signal
	// watched says that the receiver will soon take the outcomes, so no goroutine need be woken.
	watched atomic.Bool

	mu         sync.Mutex // guards the rest
	unanswered int
	outcomes   []outcome // of those unanswered changes that have finished
}

// expect counts changes that have come, and returns how many are now unanswered.
func (p *pendingChanges) expect(changes int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unanswered += changes
	return p.unanswered
}

func (p *pendingChanges) finish(done outcome) {
	p.mu.Lock()
	p.outcomes = append(p.outcomes, done)
	p.mu.Unlock()
	if !p.watched.Load() {
		p.ready.Raise()
	}
}

// take returns the outcomes, which the caller must send.
func (p *pendingChanges) take() []outcome {
	p.mu.Lock()
	defer p.mu.Unlock()
	outcomes := p.outcomes
	p.outcomes, p.unanswered = nil, p.unanswered-len(outcomes)
	return outcomes
}

func (p *pendingChanges) hasOutcomes() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.outcomes) > 0
}

func (p *pendingChanges) hasUnanswered() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unanswered > 0
}
