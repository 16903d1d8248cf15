package openfile

import (
	"context"
	"sync"
)

// workers owns the background work of open files. Each piece must return soon after ctx ends.
type workers struct {
	ctx     context.Context
	stop    context.CancelCauseFunc
	mu      sync.Mutex // orders each add before or after stop
	running sync.WaitGroup
}

func newWorkers() *workers {
	ctx, stop := context.WithCancelCause(context.Background())
	return &workers{ctx: ctx, stop: stop}
}

// spawn runs work in a new goroutine.
func (w *workers) spawn(work func()) {
	done := w.add()
	go func() {
		defer done()
		work()
	}()
}

// add makes stopAndWait wait until done is called.
func (w *workers) add() (done func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx.Err() != nil {
		return func() {}
	}
	w.running.Add(1)
	return w.running.Done
}

func (w *workers) stopAndWait(cause error) {
	w.mu.Lock()
	w.stop(cause)
	w.mu.Unlock()
	w.running.Wait()
}
