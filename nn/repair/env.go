package repair

import (
	"log/slog"
	"math/rand/v2"
	"time"

	"dfs/internal/settings"
	"dfs/rpc"
)

// env is what the Keeper's callers have told it about the time, the settings and
// the namenode's role. Every part reads it. Only the Keeper changes it.
type env struct {
	logger *slog.Logger
	random *rand.Rand

	started  time.Time
	now      time.Time       // the latest time that a caller gave
	settings settings.Values // as of the latest Tick
	safeMode bool            // as of the latest Tick
	position *rpc.Position   // this leader's term; nil on a follower
}

func newEnv(logger *slog.Logger, now time.Time) *env {
	random := rand.New(rand.NewPCG(uint64(now.UnixNano()), 0))
	return &env{logger: logger, random: random, started: now, now: now, safeMode: true}
}

// advance moves the time forward. Callers read the clock before they get the lock,
// so their times may arrive out of order.
func (e *env) advance(now time.Time) {
	if now.After(e.now) {
		e.now = now
	}
}

// mayAct says that copies and deletions may be ordered.
func (e *env) mayAct() bool { return e.position != nil && !e.safeMode }

func (e *env) heartbeat() time.Duration { return settings.HeartbeatInterval.Get(e.settings) }

// staleAfter is how long a node may be silent and still count as live.
func (e *env) staleAfter() time.Duration { return 3 * e.heartbeat() }

// reportDelay is longer than a live node takes to report a new replica.
func (e *env) reportDelay() time.Duration { return e.staleAfter() + time.Second }

func sameTerm(a, b *rpc.Position) bool {
	return a != nil && b != nil && a.Lineage == b.Lineage && a.Term == b.Term
}
