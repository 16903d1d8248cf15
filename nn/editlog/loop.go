package editlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/rpc"
)

// loop is Raft's loop. It takes events (ticks, messages, proposals and calls), and tells its
// parts about them in the right order. The parts own the state, and none of them knows the loop.
//
// The methods of loop need the loop lock. So do those of its parts, unless they say otherwise.
// This file has the loop's start, end and ticks; ready.go has what follows from Raft's input and output.
type loop[T any] struct {
	config Config

	// How other goroutines reach the loop.
	lock      *loopLock
	tasks     *tasks
	inbox     *inbox
	proposals *proposals[T]
	barriers  *barriers
	status    atomic.Pointer[status]

	// This member's copy of the log.
	disk         *durableState
	cache        *entryCache
	applied      *applied
	applier      *applier[T]
	checkpointer *checkpointer
	loss         *lossGuard

	// This member's place among the others.
	raft       *raftNode
	leadership *leadership
	changes    *memberChanges
	peers      *peers
	stalls     *stallDetector

	failure error // the first one, which ends Run
}

func newLoop[T any](config Config, machine Machine[T]) *loop[T] {
	l := &loop[T]{
		config: config, tasks: newTasks(), proposals: new(proposals[T]), cache: newEntryCache(),
		applied: new(applied), stalls: new(stallDetector),
	}
	l.lock = newLoopLock(l.advanceAsCaller)
	l.inbox = newInbox(config, &l.status, l.tasks.stopped, l.lock.notifyInput)
	l.barriers = newBarriers(l.lock.notifyInput)
	l.disk = &durableState{config: &l.config, applied: l.applied}
	l.applier = &applier[T]{machine: machine, applied: l.applied}
	l.checkpointer = &checkpointer{
		config: &l.config, disk: l.disk, applied: l.applied, tasks: l.tasks, capture: l.applier.capture, fail: l.fail,
	}
	l.loss = &lossGuard{logger: config.Logger, state: &l.disk.state, applied: l.applied, cache: l.cache}
	l.raft = &raftNode{storage: raftStorage{MemoryStorage: l.cache.MemoryStorage, state: &l.disk.state, applied: l.applied, capture: l.applier.capture}}
	l.peers = &peers{config: &l.config, disk: l.disk, applied: l.applied, cache: l.cache, raft: l.raft, tasks: l.tasks, byID: map[uint64]*peer{}}
	l.peers.contact.noteNow()
	l.leadership = &leadership{state: &l.disk.state, raft: l.raft, began: l.beganLeading, ended: l.endedLeading}
	l.changes = &memberChanges{applied: l.applied, propose: l.raft.proposeMembers}
	l.publish()
	return l
}

// load reads the log's folder into the machine and the cache. It writes only to replace a damaged log.
func (l *loop[T]) load() error {
	replay := func(entries []*raftpb.Entry) error {
		if err := l.cache.add(entries); err != nil {
			return err
		}
		return l.apply(entries)
	}
	recovered, err := l.disk.load(l.restore, replay)
	if err != nil {
		return err
	}
	if self := l.self(); self != nil && self.Name != l.config.Name {
		return rpc.Errorf(rpc.Code_INVALID, "%s is the edit log of namenode %q, not of %q: give the node its old name", l.config.Dir, self.Name, l.config.Name)
	}
	l.checkpointer.loaded(recovered)
	l.publish()
	return l.cache.add(recovered.Uncommitted)
}

// errCanceled says that a wait was ended by Run's context.
var errCanceled = errors.New("asked to stop")

func (l *loop[T]) run(ctx context.Context) error {
	if err := l.disk.startWriting(); err != nil {
		return fmt.Errorf("the edit log cannot be written: %w", err)
	}
	l.inbox.acceptImages()
	err := l.startRaft()
	if err == nil {
		err = l.handleEvents(ctx, func() bool { return false })
	}
	if errors.Is(err, errCanceled) {
		err = l.shutDown(ctx)
	}
	l.leadership.resign()
	l.tasks.stopWorkers()
	if err := errors.Join(err, l.disk.writer.Close()); err != nil {
		return fmt.Errorf("the edit log in %s has stopped: %w", l.config.Dir, err)
	}
	return nil
}

// startRaft starts Raft, unless this member has yet to learn its id from a leader.
func (l *loop[T]) startRaft() error {
	if l.id() == 0 {
		return nil
	}
	if err := l.raft.start(l.config.Logger); err != nil {
		return err
	}
	l.tickLeadership()
	return nil
}

// handleEvents is for Run's goroutine. It returns when done says so, ctx ends, or something fails.
func (l *loop[T]) handleEvents(ctx context.Context, done func() bool) error {
	interval := idleInterval
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		if err := l.advance(ctx); err != nil || done() {
			return err
		}
		if wanted := l.tickInterval(); wanted != interval {
			interval = wanted
			ticker.Reset(interval)
		}
		switch event := l.lock.awaitEvent(ctx, ticker.C, l.tasks.calls); {
		case l.failure != nil || event.canceled:
			// A caller that failed while it ran the loop may have left Raft with a Ready half handled.
			return cmp.Or(l.failure, errCanceled)
		case event.tick:
			l.tick()
		case event.call != nil:
			event.call()
		}
	}
}

// advance does all that the latest events have made possible, in at most a few batches.
func (l *loop[T]) advance(ctx context.Context) error {
	l.lock.clearInput()
	if l.failure == nil {
		l.receiveAll(ctx)
	}
	if !l.raft.started() || l.failure != nil {
		return l.failure
	}
	if l.leadership.canPropose() {
		if l.proposals.submit(l.raft.Propose) != nil {
			l.leadership.resign() // no later proposal may be committed without the one that failed
		}
		l.changes.proposeNext()
	}
	if err := l.handleAllReady(ctx); err != nil {
		return err
	}
	l.checkpointer.startIfDue()
	return nil
}

// advanceAsCaller is advance on a goroutine other than Run's. It says whether something has
// changed that handleEvents acts on: the failure, the interval of ticks, or the leader.
func (l *loop[T]) advanceAsCaller(ctx context.Context) (wakeRun bool) {
	interval, leader := l.tickInterval(), l.leadership.leader
	l.fail(l.advance(ctx))
	return l.failure != nil || l.tickInterval() != interval || l.leadership.leader != leader
}

func (l *loop[T]) tickInterval() time.Duration {
	if len(l.applied.members) == 1 && l.leadership.active() {
		return idleInterval
	}
	return tickInterval
}

func (l *loop[T]) tick() {
	l.fail(l.disk.writer.Err())
	if !l.raft.started() {
		return
	}
	if l.loss.mayCampaign() {
		l.raft.Tick()
	}
	l.tickLeadership()
	if l.leadership.followsAnother() && l.loss.tick(l.raft.ReadIndex) {
		// The leader is told only once this is on disk. Otherwise a restart could leave a new voter unable to vote.
		l.fail(l.disk.saveState())
	}
	l.peers.tick(l.leadership.leader, l.leadership.active())
	l.changes.tick(l.automaticChange)
	l.fail(l.disk.saveStateIfIdle())
	if l.disk.becameFull() {
		l.handOver(0)
	}
	l.publish()
}

// tickLeadership makes the changes of leader that Raft's own clock does not make.
func (l *loop[T]) tickLeadership() {
	next := idleInterval
	if len(l.applied.members) > 1 {
		next = tickInterval
	}
	stall, now := l.stalls.noteTick(next), time.Now()
	switch {
	case !l.leadership.active():
	case l.barriers.isAbandoned():
		l.leadership.resign()
	case l.stalls.tooSlowToLead(stall, now) && l.handOver(stall):
		l.stalls.noteHandOver(now)
		l.config.Logger.Warn("this namenode is slow, and asks another to lead: check its disk", "folder", l.config.Dir, "last_wait", stall)
	}
	l.leadership.tick(l.isOnlyVoter() && l.loss.mayCampaign())
}

func (l *loop[T]) automaticChange(caughtUpAt uint64) membership {
	if !l.leadership.active() {
		return nil
	}
	return automaticChange(l.applied.members, l.peers, l.raft.matches(), caughtUpAt, l.config.Logger)
}

// handOver asks another voter to lead, and says whether there is one. Proposals wait in the
// queue meanwhile. The stall is for how long this member has not read its messages.
func (l *loop[T]) handOver(stall time.Duration) bool {
	if !l.leadership.active() {
		return false
	}
	successor := l.peers.successor(stall)
	if successor != 0 {
		l.raft.TransferLeader(successor)
	}
	return successor != 0
}

func (l *loop[T]) beganLeading(term uint64) {
	l.loss.clear()
	l.proposals.open(term)
	l.barriers.open(term)
	l.publish()
	if len(l.applied.members) > 1 {
		l.config.Logger.Info("this namenode is now the leader", "term", term)
	}
	l.applier.machine.Lead(term, l.peers.contact.last)
}

// endedLeading fails all that waits on the leadership.
func (l *loop[T]) endedLeading() {
	l.publish()
	abandoned := l.proposals.close()
	l.peers.setKeepalives(l.leadership.leader, false)
	l.barriers.close()
	l.peers.contact.noteNow()
	l.changes.failAll()
	l.applier.machine.Follow(abandoned)
}

// shutDown hands over any leadership, and saves the state.
func (l *loop[T]) shutDown(ctx context.Context) error {
	if !l.raft.started() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), electionTimeout)
	defer cancel()
	// If a write was given up, Raft has a Ready half handled and can do no more.
	if !l.disk.blocked && l.handOver(0) {
		// The successor may need this member's vote.
		if err := l.handleEvents(ctx, l.leadership.followsAnother); err != nil && !errors.Is(err, errCanceled) {
			return err
		}
	}
	if l.disk.blocked {
		return nil
	}
	return l.disk.saveState()
}

// publish shows the loop's state to other goroutines.
func (l *loop[T]) publish() {
	var matches map[uint64]uint64
	if l.leadership.active() {
		matches = l.raft.matches()
	}
	next := &status{log: l.disk.state.Log, member: l.id(), members: l.peers.describe(matches)}
	if !l.leadership.isSteppingDown() {
		next.leader = l.peers.locate(l.leadership.leader)
	}
	l.status.Store(next)
	l.barriers.leadsAlone.Store(l.leadership.active() && l.isOnlyVoter())
}

// fail makes Run return err, unless err is nil.
func (l *loop[T]) fail(err error) {
	if l.failure == nil {
		l.failure = err
	}
}

func (l *loop[T]) id() uint64        { return l.disk.state.Member }
func (l *loop[T]) self() *rpc.Member { return l.applied.members.byID(l.id()) }
func (l *loop[T]) isOnlyVoter() bool { return l.self().GetVoter() && l.applied.members.voters() == 1 }

// retryWrite repeats a write until there is room for it. An only voter goes on
// serving reads meanwhile. Any other leader resigns, so that its clients move on.
func (l *loop[T]) retryWrite(ctx context.Context, write func() error) error {
	return l.disk.retry(ctx, l.tasks.calls, write, func() {
		if !l.isOnlyVoter() {
			l.leadership.resign()
		}
	})
}
