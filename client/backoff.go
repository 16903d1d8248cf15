package client

import (
	"context"
	"time"

	"dfs/internal/settings"
)

// backoff paces the tries of something that may work later. The first retry is
// at once.
type backoff struct {
	limit   time.Duration // on all the tries together; 0 is for ever
	longest time.Duration // pause
	start   time.Time
	pause   time.Duration
}

// ioBackoff is for waiting on datanodes.
func (c *Client) ioBackoff() backoff {
	return backoff{limit: settings.IOTimeout.Get(c.Settings()), longest: 500 * time.Millisecond}
}

// wait pauses after a failure. It returns nil if there should be another try,
// and otherwise the failure, or why ctx ended.
func (b *backoff) wait(ctx context.Context, failure error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case b.start.IsZero():
		b.start = time.Now()
		return nil
	case b.limit > 0 && time.Since(b.start) >= b.limit:
		return failure
	}
	b.pause = min(max(2*b.pause, time.Millisecond), b.longest)
	return sleep(ctx, b.pause)
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
