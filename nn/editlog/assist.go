package editlog

import "context"

// While Run's goroutine waits, whoever brings the log something to do may do it in
// that goroutine's place. A lone change or message then wakes no other thread. The
// work may take a sync, and on a full disk may take for ever.

// Assist calls propose. It returns the work that is then left to the caller, who must
// do it at once: if the log was idle, all that the proposals have made possible.
func (l *Log[T]) Assist(propose func()) (work func()) {
	select {
	case ctx := <-l.turn:
		l.hushed.Store(true)
		propose()
		l.hushed.Store(false)
		return func() { l.standIn(ctx) }
	default:
		propose()
		return func() {}
	}
}

// nudge has the log look at its inbox and its barriers. If another has the turn,
// that one does so when it gives the turn back.
func (l *Log[T]) nudge() {
	l.nudged.Store(true)
	select {
	case ctx := <-l.turn:
		l.standIn(ctx)
	default:
	}
}

// standIn advances the log, and gives back the turn. An answer often comes before
// that, so it goes round once more, but is not kept from its own work for longer.
func (l *Log[T]) standIn(ctx context.Context) {
	l.advanceAndLend(ctx)
	if l.nudged.Load() {
		select {
		case ctx := <-l.turn:
			l.advanceAndLend(ctx)
		default:
			return
		}
	}
	l.passOnNudge()
}

func (l *Log[T]) advanceAndLend(ctx context.Context) {
	interval, leader := l.tickInterval(), l.leader
	// Run's loop must see what it goes by.
	if l.fail(l.advance(ctx)); l.failure != nil || l.tickInterval() != interval || l.leader != leader {
		l.wake.Raise()
	}
	l.turn <- ctx
}

func (l *Log[T]) passOnNudge() {
	if l.nudged.Load() {
		l.wake.Raise()
	}
}
