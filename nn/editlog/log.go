package editlog

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"dfs/nn/editlog/transport"
	"dfs/rpc"
	rpctransport "dfs/rpc/transport"
)

// Log is one member's copy of the edit log. Its methods may be called concurrently.
type Log[T any] struct {
	// loop is used only by Run and inside tasks.call, which hold the loop lock.
	loop *loop[T]

	// These are the parts of the loop that have methods for other goroutines.
	lock      *loopLock
	tasks     *tasks
	proposals *proposals[T]
	barriers  *barriers
	stalls    *stallDetector
	disk      *durableState
	status    *atomic.Pointer[status]
	receiver  transport.Receiver
}

// Open loads the newest image into an empty machine, and applies the entries after
// it that are known to be committed. Run must follow.
func Open[T any](config Config, machine Machine[T]) (*Log[T], error) {
	l := newLoop(config.withDefaults(), machine)
	if err := l.load(); err != nil {
		return nil, err
	}
	return &Log[T]{
		loop: l, lock: l.lock, tasks: l.tasks, proposals: l.proposals, barriers: l.barriers, stalls: l.stalls,
		disk: l.disk, status: &l.status, receiver: transport.Receiver{Name: config.Name, Handler: l.inbox},
	}, nil
}

// Run takes part in the log until the disk fails, or until ctx ends. In the second case it
// hands over any leadership and returns nil. Keep the gRPC server up until it returns.
func (l *Log[T]) Run(ctx context.Context) error {
	err := l.loop.run(ctx)
	close(l.loop.tasks.stopped)
	return err
}

// Register adds the gRPC service by which a leader sends this member an image.
func (l *Log[T]) Register(server grpc.ServiceRegistrar) { l.receiver.Register(server) }

// ServeRaft receives another member's messages, until the stream fails or ctx ends.
func (l *Log[T]) ServeRaft(ctx context.Context, stream *rpctransport.RaftReceiver) {
	l.receiver.Serve(ctx, stream)
}

// Propose queues a copy of an edit for the leadership that Lead(term) began,
// and never waits. After a nil error the payload comes back exactly once, to
// Apply or to Follow. What is committed of a term's proposals is a prefix of
// them. The errors are NOT_LEADER and TOO_BIG.
func (l *Log[T]) Propose(term uint64, edit []byte, payload T) error {
	if len(edit) > MaxEdit {
		return rpc.Errorf(rpc.Code_TOO_BIG, "a change of %d bytes is over the limit of %d", len(edit), MaxEdit)
	}
	if !l.proposals.add(term, edit, payload) {
		return errNotLeader
	}
	l.lock.notifyProposal()
	return nil
}

// Assist calls propose, which calls Propose. The caller must then call work at once, with no
// lock of the machine's held. If the log was idle, work sends, syncs and applies the proposals
// as far as it can without waiting for another member. Otherwise work does nothing.
func (l *Log[T]) Assist(propose func()) (work func()) { return l.lock.assist(propose) }

// WaitForRoom waits while too many proposals are unapplied. The queue is bounded
// only if this is called before each proposal that is made for a client.
func (l *Log[T]) WaitForRoom(ctx context.Context) error { return l.proposals.waitForRoom(ctx) }

// Barrier returns once the machine has every edit that any member had applied
// before the call, or fails with NOT_LEADER. With one voter it is an atomic load.
// With more, the caller may run the loop, so it must hold no lock of the machine's.
func (l *Log[T]) Barrier(ctx context.Context) error { return l.barriers.wait(ctx) }

// AddMember logs a member, given its name, its endpoint and whether it is a
// checkpoint node. It need not be running yet: the leader makes it a voter once
// it has caught up. Naming a member again only changes its endpoint. To replace
// one whose old machine might come back, remove it first.
func (l *Log[T]) AddMember(ctx context.Context, member *rpc.Member) error {
	added, err := newMember(member)
	if err != nil {
		return err
	}
	return l.changeMembers(ctx, func(members membership) (membership, error) { return members.with(added) })
}

// RemoveMember removes a member, which may be the leader. It refuses if too few live voters would remain.
func (l *Log[T]) RemoveMember(ctx context.Context, name string) error {
	return l.changeMembers(ctx, func(members membership) (membership, error) {
		return members.without(name, l.loop.peers.healthy)
	})
}

func (l *Log[T]) changeMembers(ctx context.Context, plan changePlan) error {
	return l.tasks.call(ctx, func(outcome chan<- error) {
		if !l.loop.leadership.active() {
			outcome <- errNotLeader
			return
		}
		l.loop.changes.add(plan, outcome)
	})
}

// Checkpoint returns once an image holds all that was applied before the call.
func (l *Log[T]) Checkpoint(ctx context.Context) error {
	return l.callWithState(ctx, l.loop.checkpointer.request)
}

// Backup writes all that was applied before the call, as one stream with checksums.
func (l *Log[T]) Backup(ctx context.Context, w io.Writer) error {
	var image capturedImage
	err := l.callWithState(ctx, func(outcome chan<- error) {
		image = l.loop.applier.capture()
		outcome <- nil
	})
	if err != nil {
		return err
	}
	return image.write(ctx, w)
}

// callWithState is tasks.call, but fails on a member that has applied nothing yet.
func (l *Log[T]) callWithState(ctx context.Context, start func(outcome chan<- error)) error {
	return l.tasks.call(ctx, func(outcome chan<- error) {
		if l.loop.applied.index == 0 {
			outcome <- errNoState
			return
		}
		start(outcome)
	})
}

// status is what the loop last published for other goroutines. It is never changed in place.
type status struct {
	log, member uint64
	leader      *rpc.Member
	members     []*rpc.NamenodeStatus
}

// Leader returns the member that is believed to lead, or nil. Do not change it.
func (l *Log[T]) Leader() *rpc.Member { return l.status.Load().leader }

// Members describes the members. Only the leader knows their liveness and lag.
func (l *Log[T]) Members() []*rpc.NamenodeStatus {
	var members []*rpc.NamenodeStatus
	for _, member := range l.status.Load().members {
		members = append(members, proto.CloneOf(member))
	}
	return members
}

// Full says that the disk has no room for more log. Proposals use up the spare
// segment and then wait for room, so the caller should refuse new changes.
func (l *Log[T]) Full() bool { return l.disk.full.Load() }

// Delay returns for how long the log has stalled, or has waited for a majority to confirm a Barrier.
func (l *Log[T]) Delay() time.Duration { return max(l.stalls.duration(), l.barriers.delay()) }

// Stuck says that the log has stalled for so long that the other members count this one as down.
func (l *Log[T]) Stuck() bool { return l.stalls.duration() > maxStall }

// AbandonIfStuck gives up a leadership if the log is Stuck and has other voters. It does not wait
// for the loop. Barriers then fail at once. The machine's Follow is called when the stall has ended.
func (l *Log[T]) AbandonIfStuck(term uint64) (abandoned bool) {
	return l.Stuck() && l.barriers.abandon(term)
}
