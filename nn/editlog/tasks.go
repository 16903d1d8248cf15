package editlog

import (
	"context"
	"sync"
)

// tasks lets other goroutines run a function under the loop lock, and owns the loop's
// background goroutines. Its methods are safe for concurrent use.
type tasks struct {
	// calls is read by the holder of the loop lock, which runs each function.
	calls chan func()
	// stopped is closed when Run returns.
	stopped chan struct{}

	// ctx ends the background goroutines, when Run is about to return.
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

func newTasks() *tasks {
	t := &tasks{calls: make(chan func()), stopped: make(chan struct{})}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// call runs start under the loop lock, and waits for the one outcome that start sends, at once or later.
func (t *tasks) call(ctx context.Context, start func(outcome chan<- error)) error {
	outcome := make(chan error, 1)
	select {
	case t.calls <- func() { start(outcome) }:
		return await(ctx, outcome, t.stopped)
	case <-ctx.Done():
		return ctx.Err()
	case <-t.stopped:
		return errStopped
	}
}

// spawn runs work in the background. It then runs finish under the loop lock, unless Run is returning.
func (t *tasks) spawn(work func() error, finish func(error)) {
	t.workers.Go(func() {
		err := work()
		select {
		case t.calls <- func() { finish(err) }:
		case <-t.ctx.Done():
		}
	})
}

// stopWorkers ends the background goroutines, and waits for them.
func (t *tasks) stopWorkers() {
	t.cancel()
	t.workers.Wait()
}

// await returns the outcome of something that the loop is doing.
func await(ctx context.Context, outcome <-chan error, stopped <-chan struct{}) error {
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-stopped:
		return errStopped
	}
}
