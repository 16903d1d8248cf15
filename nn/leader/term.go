// Package leader is how the namenode's features write to the edit log. Each feature gets a
// Term, and can log edits only while that term lasts.
//
// Invariants:
//   - A Term is made when this namenode wins an election, and is never used for a later one.
//   - Once it has ended, Commit does not wait, even if the disk hangs.
package leader

import (
	"cmp"
	"context"
	"encoding/hex"
	"log/slog"
	"os"
	"sync"

	"google.golang.org/protobuf/proto"

	"dfs/internal/random"
	"dfs/nn/delegation"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// ErrNotLeader tells a caller to look for the leader elsewhere.
var ErrNotLeader = rpc.Errorf(rpc.Code_NOT_LEADER, "this namenode does not lead")

// Proposal is an edit on its way through the log.
type Proposal struct {
	Edit *rpc.Edit
	// Author is the stream of the client that asked for it, or nil.
	Author *delegation.Holder
	// Done gets the reply, or nil if the term ended first. It must not wait. Nobody
	// may be told of the edit before the given wait is over.
	Done func(*rpc.Edit, *rpc.Reply, delegation.Wait)
}

// Log is what a Term needs of the edit log.
type Log interface {
	Propose(term uint64, edit []byte, proposal Proposal) error
	Barrier(ctx context.Context) error
}

// Term is one period in which this namenode leads.
type Term struct {
	// RegistryMu is held by whoever reads a record of the registry and logs a change
	// that depends on it. It also makes admins' actions run one at a time.
	RegistryMu sync.Mutex

	number uint64
	log    Log
	state  *replicated.State
	stamp  func(*rpc.Edit)
	ctx    context.Context
	end    context.CancelFunc
}

// NewTerm returns the term with that Raft number. Stamp gives each edit its times.
func NewTerm(number uint64, log Log, state *replicated.State, stamp func(*rpc.Edit)) *Term {
	t := &Term{number: number, log: log, state: state, stamp: stamp}
	t.ctx, t.end = context.WithCancel(context.Background())
	return t
}

// Number returns Raft's number for the term.
func (t *Term) Number() uint64 { return t.number }

// Context returns a context that ends with the term.
func (t *Term) Context() context.Context { return t.ctx }

// End ends the term's context, and so its clients' streams.
func (t *Term) End() { t.end() }

// Position returns how far the log has come.
func (t *Term) Position() *rpc.Position { return t.state.Position(t.number) }

// Barrier waits until a majority has confirmed that this namenode leads, so that its state is the newest.
func (t *Term) Barrier(ctx context.Context) error { return t.log.Barrier(ctx) }

// Propose stamps an edit and queues it for the log. Unless Propose fails, Done is called once.
func (t *Term) Propose(proposal Proposal) error {
	t.stamp(proposal.Edit)
	encoded, err := proto.Marshal(proposal.Edit)
	if err != nil {
		return err
	}
	return t.log.Propose(t.number, encoded, proposal)
}

// Commit logs the namenode's own edits, and waits until each has applied or
// failed. It returns the first failure.
func (t *Term) Commit(edits ...*rpc.Edit) error {
	for _, edit := range edits {
		level := max(t.state.Level(), rpc.Level(edit.GetRaiseLevel().GetLevel()))
		if refusal := level.Check(edit); refusal != nil {
			return refusal
		}
	}
	outcomes := make(chan error, len(edits))
	done := func(edit *rpc.Edit, reply *rpc.Reply, wait delegation.Wait) {
		if reply == nil {
			reply = &rpc.Reply{Error: ErrNotLeader}
		}
		if !isAnnounced(edit) {
			wait = delegation.Wait{}
		}
		wait.Then(func() { outcomes <- reply.Error.Err() })
	}
	for _, edit := range edits {
		if err := t.Propose(Proposal{Edit: edit, Done: done}); err != nil {
			outcomes <- err
		}
	}
	var first error
	for range edits {
		first = cmp.Or(first, t.await(outcomes))
	}
	return first
}

// isAnnounced says whether an admin is told that an edit has changed what clients see. The
// namenode's other edits are chores, which must not wait for a client that is slow to answer a recall.
func isAnnounced(edit *rpc.Edit) bool {
	return edit.GetRollBack() != nil || edit.GetAcceptRestore() != nil || edit.GetConfigure() != nil
}

// await returns an edit's outcome. A log that is stuck gives none, so the term's end counts as one.
func (t *Term) await(outcomes <-chan error) error {
	select {
	case err := <-outcomes:
		return err
	case <-t.ctx.Done():
	}
	if len(outcomes) > 0 {
		return <-outcomes
	}
	return ErrNotLeader
}

// LogEpoch logs a new random epoch for block ids. The first epoch also creates the
// cluster, under the given id or, if that is empty, a random one.
func (t *Term) LogEpoch(cluster string) error {
	for {
		epoch := &rpc.NewEpoch{Epoch: uint32(random.ID())}
		if t.state.Cluster() == "" {
			epoch.Cluster = cmp.Or(cluster, hex.EncodeToString(random.Bytes(8)))
			epoch.Secret = random.Bytes(32)
			epoch.RootUid, epoch.RootGid = uint32(os.Geteuid()), uint32(os.Getegid())
		}
		err := t.Commit(&rpc.Edit{Op: &rpc.Edit_NewEpoch{NewEpoch: epoch}})
		if rpc.CodeOf(err) != rpc.Code_EXISTS { // EXISTS says that the epoch was used before
			return err
		}
	}
}

// ExpireSession returns the edit that ends a client's session against its will.
func ExpireSession(session uint64) *rpc.Edit {
	return &rpc.Edit{Op: &rpc.Edit_ExpireSession{ExpireSession: &rpc.ExpireSession{Session: session}}}
}

// WarnIfFailed logs the failure of background work. It is silent if the work failed only
// because the term ended or the namenode is stopping.
func WarnIfFailed(logger *slog.Logger, doing string, err error) {
	if code := rpc.CodeOf(err); code != rpc.Code_OK && code != rpc.Code_NOT_LEADER && code != rpc.Code_INTERRUPTED {
		logger.Warn("failed at "+doing, "error", err)
	}
}
