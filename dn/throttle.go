package dn

import (
	"context"

	"golang.org/x/time/rate"

	"dfs/rpc"
)

// throttle holds background work to a rate that may change at any time.
type throttle struct {
	rate    func() int64 // bytes a second; 0 is no limit
	limiter *rate.Limiter
}

func newThrottle(bytesPerSecond func() int64) *throttle {
	return &throttle{bytesPerSecond, rate.NewLimiter(1, rpc.MaxPacket)}
}

// wait blocks until the rate allows so many bytes. It reads the rate again after each
// tenth of a second's worth, so that a raised limit is soon noticed.
func (t *throttle) wait(ctx context.Context, bytes int) error {
	for bytes > 0 {
		limit := t.rate()
		if limit == 0 {
			break
		}
		t.limiter.SetLimit(rate.Limit(limit))
		step := min(bytes, rpc.MaxPacket, int(limit/10)+1)
		if err := t.limiter.WaitN(ctx, step); err != nil {
			return err
		}
		bytes -= step
	}
	return ctx.Err()
}
