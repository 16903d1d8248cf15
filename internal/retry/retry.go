// Package retry paces the tries of an action that may work later. The caller writes
// the loop and decides which errors are worth another try:
//
//	backoff := retry.Backoff{First: 10 * time.Millisecond, Longest: time.Second}
//	for {
//		err := try()
//		if !isTransient(err) {
//			return err
//		}
//		if err := backoff.Wait(ctx, err); err != nil {
//			return err
//		}
//	}
package retry

import (
	"context"
	"time"
)

// Backoff doubles the pause after each failure. It is for one goroutine.
type Backoff struct {
	// First is the first pause. If it is 0, the first retry is at once, and the next after 1 ms.
	First time.Duration
	// Longest bounds every pause. Set it to First for a constant pause.
	Longest time.Duration
	// Limit bounds the time since Start. 0 means no bound.
	Limit time.Duration
	// Start is when the tries began. If it is zero, the first Wait sets it.
	Start time.Time

	failed bool          // Next has been called since the last Reset
	pause  time.Duration // what Next last returned
}

// Next counts a failure, and returns the pause that should follow it. It is for a
// caller that has a timer of its own, and it ignores Limit.
func (b *Backoff) Next() time.Duration {
	if b.failed {
		b.pause = min(max(2*b.pause, time.Millisecond), b.Longest)
	} else {
		b.failed, b.pause = true, b.First
	}
	return b.pause
}

// Wait pauses after a failure, and returns nil if the caller should try again. It
// returns the failure if Limit has passed, and the cause of ctx if that has ended.
func (b *Backoff) Wait(ctx context.Context, failure error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case b.Start.IsZero():
		b.Start = time.Now()
	case b.Limit > 0 && time.Since(b.Start) >= b.Limit:
		return failure
	}
	if pause := b.Next(); pause > 0 {
		return Sleep(ctx, pause)
	}
	return nil
}

// Reset forgets the failures so far. Call it after a success.
func (b *Backoff) Reset() { b.Start, b.failed = time.Time{}, false }

// Sleep waits for a duration. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
