package client

import (
	"context"
	"time"
)

// This file finds a goroutine for a writer's work. A writer with nothing to do has
// none. A small file is made, written and closed without a hand-off between threads,
// each of which would take longer than the work.

// wake has the writer look for work. It needs mu.
func (w *writer) wake() {
	if !w.driven {
		w.driven = true
		go w.drive(forEver)
	}
}

// rouse is wake for whoever does not hold mu.
func (w *writer) rouse() {
	w.inode.mu.Lock()
	defer w.inode.mu.Unlock()
	w.wake()
}

// assist is wake for a caller who would wait for the result, and so may as well do
// the work. That cannot be interrupted, so the caller must be one who never gives
// up, unless there is nothing to wait for. It needs mu, and lets go of it meanwhile.
func (w *writer) assist(ctx context.Context) {
	n := w.inode
	if w.driven || ctx.Done() != nil && !w.isQuiet() {
		w.wake()
		return
	}
	w.driven = true
	last := n.queue.Last()
	n.mu.Unlock()
	w.drive(last)
	n.mu.Lock()
}

// isQuiet says that an undriven writer can end without a word to a datanode. It needs mu.
func (w *writer) isQuiet() bool {
	b := w.current()
	return w.inode.queue.Len() == 0 && w.settling == nil && (b == nil || b.stream == nil)
}

const forEver = ^uint64(0)

// drive does the writer's work until there is none for now. If batches come after
// the given one, it leaves the rest to another goroutine.
func (w *writer) drive(last uint64) {
	for {
		next, ok := w.nextStep(last)
		if !ok {
			return
		}
		var err error
		switch {
		case w.settling.ended():
			err = w.join()
		case w.lease.ctx.Err() != nil:
			w.end(context.Cause(w.lease.ctx))
			return
		case next == nil:
		case *next == step{}:
			w.endExchange()
			w.end(nil)
			return
		default:
			err = w.perform(*next)
		}
		if err != nil {
			if err = w.recover(err); err != nil {
				w.end(err)
				return
			}
		}
	}
}

// nextStep says false if the caller is no longer to drive. There is no step if a
// checkpoint or the lease has ended, and that is all there is to see to.
func (w *writer) nextStep(last uint64) (next *step, driving bool) {
	w.inode.mu.Lock()
	defer w.inode.mu.Unlock()
	if w.inode.queue.Last() > last {
		go w.drive(forEver)
		return nil, false
	}
	planned, sleep := w.plan(time.Now())
	switch {
	case sleep == 0:
		return &planned, true
	case w.settling.ended() || w.lease.ctx.Err() != nil:
		return nil, true
	}
	w.driven = false
	w.timer.Reset(sleep)
	return nil, false
}

// end leaves the writer driven, so that nothing wakes it again.
func (w *writer) end(err error) {
	w.timer.Stop()
	w.unhook()
	w.finish(err)
	w.inode.drop()
	close(w.done)
	w.dismiss()
}
