package editlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
)

// Run takes part in the log until ctx ends, when it hands over any leadership
// and returns nil, or until the disk fails. Keep the gRPC server up until it returns.
func (l *Log[T]) Run(ctx context.Context) (err error) {
	defer close(l.stopped)
	if l.writer, err = l.recovered.Resume(l.config.limits.segment); err != nil {
		return fmt.Errorf("the edit log cannot be written: %w", err)
	}
	l.recovered = nil
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	l.background = background
	for slot := range uint64(maxReceiving) {
		l.receiving <- slot
	}

	if err = l.startNode(); err == nil {
		err = l.loop(ctx, func() bool { return false })
	}
	if errors.Is(err, errEnded) {
		err = l.leave(ctx)
	}
	l.resign()
	cancel()
	l.workers.Wait()
	if err = errors.Join(err, l.writer.Close()); err != nil {
		return fmt.Errorf("the edit log in %s has stopped: %w", l.config.Dir, err)
	}
	return nil
}

// errEnded says that a wait was ended by its context.
var errEnded = errors.New("asked to stop")

// startNode starts Raft, unless this member has yet to be told who it is.
func (l *Log[T]) startNode() (err error) {
	if l.state.Member == 0 {
		return nil
	}
	l.node, err = raft.NewRawNode(&raft.Config{
		ID:                        l.state.Member,
		ElectionTick:              electionTicks,
		HeartbeatTick:             heartbeatTicks,
		Storage:                   storage[T]{l.memory.MemoryStorage, l},
		Applied:                   l.applied.index,
		MaxSizePerMsg:             1 << 20,
		MaxInflightMsgs:           outboxLength / 4,
		MaxInflightBytes:          8 << 20,
		CheckQuorum:               true,
		PreVote:                   true,
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
		Logger:                    raftLogger{l.config.Logger},
	})
	if err == nil {
		l.tendLeadership()
	}
	return err
}

// loop handles events until done says so, or ctx ends, or something fails.
func (l *Log[T]) loop(ctx context.Context, done func() bool) error {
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
		handle := l.awaitEvent(ctx, ticker.C)
		// Whoever stood in and failed may have left Raft in mid-step.
		if l.failure != nil || handle == nil {
			return cmp.Or(l.failure, errEnded)
		}
		handle()
	}
}

// awaitEvent lends the turn while it waits. It returns what to do next, or nil if ctx has ended.
func (l *Log[T]) awaitEvent(ctx context.Context, ticks <-chan time.Time) func() {
	l.turn <- ctx
	l.passOnNudge()
	handle := func() {}
	select {
	case <-l.wake:
	case <-ticks:
		handle = l.tick
	case <-ctx.Done():
		handle = nil
	case call := <-l.calls:
		select {
		case <-l.turn:
			return call
		case l.calls <- call: // to one who stands in, and is waiting for room on the disk
		}
	}
	<-l.turn
	return handle
}

func (l *Log[T]) tickInterval() time.Duration {
	if len(l.members) == 1 && l.leading != 0 {
		return idleInterval
	}
	return tickInterval
}

// advance does all that the latest events have made possible, in at most a few batches.
func (l *Log[T]) advance(ctx context.Context) error {
	if l.nudged.Store(false); l.failure == nil {
		l.drainInbox(ctx)
	}
	if l.node == nil || l.failure != nil {
		return l.failure
	}
	if l.canPropose() {
		l.propose()
		l.tendChanges()
	}
	if err := l.handleAllReady(ctx); err != nil {
		return err
	}
	l.tendCheckpoints()
	return nil
}

func (l *Log[T]) handleAllReady(ctx context.Context) error {
	for {
		if l.leading != 0 {
			l.tendBarriers()
		}
		if !l.node.HasReady() {
			l.captures = nil
			return nil
		}
		if err := l.handleReady(ctx); err != nil {
			return err
		}
	}
}

// canPropose says whether Raft will put a proposal in the term that the machine leads.
func (l *Log[T]) canPropose() bool {
	if l.leading == 0 {
		return false
	}
	status := l.node.BasicStatus()
	return status.RaftState == raft.StateLeader && status.GetTerm() == l.leading && status.LeadTransferee == raft.None
}

func (l *Log[T]) tick() {
	l.fail(l.writer.Err())
	if l.node == nil {
		return
	}
	if l.mayCampaign() {
		l.node.Tick()
	}
	l.tendLeadership()
	l.tendDoubt()
	l.tendPeers()
	l.tendMembers()
	l.tendDisk()
	l.publish()
}

// leave hands over any leadership, and seals the log.
func (l *Log[T]) leave(ctx context.Context) error {
	if l.node == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), electionTimeout)
	defer cancel()
	// If it was a write that was cut short, Raft is in mid-step and can do no more.
	if !l.stalled && l.handOver() {
		// The successor may need this member's vote.
		err := l.loop(ctx, func() bool { return l.leader != raft.None && l.leader != l.state.Member })
		if err != nil && !errors.Is(err, errEnded) {
			return err
		}
	}
	if l.stalled {
		return nil
	}
	return l.seal()
}

// fail makes Run return err, unless that is nil.
func (l *Log[T]) fail(err error) {
	if l.failure == nil {
		l.failure = err
	}
}

// call runs start on Run's goroutine, and waits for it, or for what it began, to send one outcome.
func (l *Log[T]) call(ctx context.Context, start func(outcome chan<- error)) error {
	outcome := make(chan error, 1)
	select {
	case l.calls <- func() { start(outcome) }:
		return await(ctx, outcome, l.stopped)
	case <-ctx.Done():
		return ctx.Err()
	case <-l.stopped:
		return errStopped
	}
}

// spawn runs work in the background, and then finish on Run's goroutine, unless Run is returning.
func (l *Log[T]) spawn(work func() error, finish func(error)) {
	l.workers.Go(func() {
		err := work()
		select {
		case l.calls <- func() { finish(err) }:
		case <-l.background.Done():
		}
	})
}
