package editlog

import (
	"context"
	"sync/atomic"
	"time"

	"dfs/internal/wake"
)

// loopLock decides which goroutine runs Raft's loop. Run's goroutine holds it, except
// while that goroutine waits for an event. A caller that brings work (a proposal, a
// message or a barrier) may then take the lock and advance the loop itself, so that a
// lone change wakes no other thread. That makes renames and deletes over a third faster.
//
// Invariants:
//   - A caller never waits for the lock. If the lock is held, the holder or Run does its work.
//   - A caller advances the loop at most twice. Each time may take a sync, and on a full disk has no bound.
//   - The lock is never free before Run starts or after Run returns.
type loopLock struct {
	// free holds Run's context while the lock is free. The holder needs it to end a wait for the disk.
	free chan context.Context
	// wake makes Run's goroutine take the lock and advance the loop.
	wake wake.Signal
	// hasInput says that a message or a barrier has come since the loop last looked.
	hasInput atomic.Bool
	// assisting says that the holder is about to read the proposals, so new ones need not wake Run.
	assisting atomic.Bool
	// advance is what a caller does with the lock. It says whether Run must be woken afterwards.
	advance func(context.Context) (wakeRun bool)
}

func newLoopLock(advance func(context.Context) bool) *loopLock {
	return &loopLock{free: make(chan context.Context, 1), wake: wake.New(), advance: advance}
}

func (k *loopLock) tryLock() (ctx context.Context, ok bool) {
	select {
	case ctx = <-k.free:
		return ctx, true
	default:
		return nil, false
	}
}

// assist is Log.Assist. If the lock was free, it is held until work returns.
func (k *loopLock) assist(propose func()) (work func()) {
	ctx, ok := k.tryLock()
	if !ok {
		propose()
		return func() {}
	}
	k.assisting.Store(true)
	propose()
	k.assisting.Store(false)
	return func() { k.runAsCaller(ctx) }
}

// notifyProposal makes sure that the loop sees a proposal that has been queued. It never runs the loop.
func (k *loopLock) notifyProposal() {
	if !k.assisting.Load() {
		k.wake.Raise()
	}
}

// notifyInput makes sure that the loop sees a message or a barrier that has been queued.
// If the lock is free, the caller runs the loop. If not, the holder checks after it unlocks.
func (k *loopLock) notifyInput() {
	k.hasInput.Store(true)
	if ctx, ok := k.tryLock(); ok {
		k.runAsCaller(ctx)
	}
}

// clearInput is called by the holder just before it reads the messages and the barriers.
func (k *loopLock) clearInput() { k.hasInput.Store(false) }

// runAsCaller advances the loop and unlocks. A peer's answer often arrives meanwhile,
// so it advances once more if there is new input. It leaves any further input to Run.
func (k *loopLock) runAsCaller(ctx context.Context) {
	k.advanceAndUnlock(ctx)
	if k.hasInput.Load() {
		ctx, ok := k.tryLock()
		if !ok {
			return
		}
		k.advanceAndUnlock(ctx)
	}
	k.wakeRunIfInput()
}

func (k *loopLock) advanceAndUnlock(ctx context.Context) {
	if k.advance(ctx) {
		k.wake.Raise()
	}
	k.free <- ctx
}

func (k *loopLock) wakeRunIfInput() {
	if k.hasInput.Load() {
		k.wake.Raise()
	}
}

// event is what ended a wait of Run's goroutine. The zero event means that it was only woken.
type event struct {
	tick, canceled bool
	call           func()
}

// awaitEvent is for Run's goroutine. It unlocks, waits for an event, and locks again.
func (k *loopLock) awaitEvent(ctx context.Context, ticks <-chan time.Time, calls chan func()) (e event) {
	k.free <- ctx
	k.wakeRunIfInput()
	select {
	case <-k.wake:
	case <-ticks:
		e.tick = true
	case <-ctx.Done():
		e.canceled = true
	case call := <-calls:
		select {
		case <-k.free:
			return event{call: call}
		case calls <- call: // a caller holds the lock, and serves calls while it waits for room on the disk
		}
	}
	<-k.free
	return e
}
