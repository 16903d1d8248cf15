package dn

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"dfs/internal/clock"
	"dfs/rpc"
)

// leaderWait is how long a request whose token seems out of date waits for the leader's time.
const leaderWait = time.Second

// leaderClock follows the clock by which the leader dates block tokens, so that this
// machine's clock does not matter. The zero value is ready for use.
type leaderClock struct{ last atomic.Pointer[leaderTime] }

// leaderTime is the time that one message of the leader gave.
type leaderTime struct {
	reading  clock.Reading
	offset   time.Duration // from this machine's clock
	outdated chan struct{} // closed at the next message
}

// set takes the time of the leader's orders, or 0 if they give none. It says whether
// the distance between the leader's clock and this machine's has jumped.
func (c *leaderClock) set(shown int64) (jumped bool) {
	var next *leaderTime
	if shown != 0 {
		reading := clock.Read(shown)
		next = &leaderTime{reading, reading.Offset(time.Now()), make(chan struct{})}
	}
	last := c.last.Swap(next)
	if last == nil {
		return false
	}
	close(last.outdated)
	return next != nil && (next.offset-last.offset).Abs() > clock.Tolerance
}

func (c *leaderClock) now() time.Time {
	if last := c.last.Load(); last != nil {
		return time.Unix(0, last.reading.Now())
	}
	return time.Now()
}

// verifyToken returns what a block token allows. Before it refuses a token for its date, it
// sends a heartbeat to learn the leader's time again, because that clock may have just been set.
func (n *node) verifyToken(ctx context.Context, secret rpc.Secret, token []byte) (rpc.Permit, error) {
	leader := &n.cluster.clock
	known := leader.last.Load()
	if known == nil {
		return secret.Verify(token, time.Now())
	}
	permit, err := secret.VerifyStrictly(token, leader.now())
	if !errors.Is(err, rpc.ErrTokenDate) {
		return permit, err
	}
	n.heartbeatNow.Raise()
	sleepOrWake(ctx, leaderWait, known.outdated)
	return secret.VerifyStrictly(token, leader.now())
}
