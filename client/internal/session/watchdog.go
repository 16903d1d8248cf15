package session

import (
	"context"
	"sync"
	"time"

	"dfs/internal/retry"
	"dfs/internal/settings"
	"dfs/rpc"
)

const (
	// checkInterval is how often the leader is pinged while calls wait.
	checkInterval = 200 * time.Millisecond
	// After maxSilentChecks without an answer, the client looks for another leader. Checks
	// are counted, not time, so that a client which was paused does not blame the leader.
	maxSilentChecks = 5
	// After maxSilentChecksAlone, it dials again even if there is no other namenode.
	maxSilentChecksAlone = 100
)

var errStarting = rpc.Errorf(rpc.Code_UNAVAILABLE, "the cluster is still starting: see dfs status")

// watchdog pings the leader, which renews the session. It closes the stream of a leader
// that is silent or has been replaced, and fails the calls that have waited for io_timeout.
type watchdog struct {
	dispatcher *dispatcher
	finder     *leaderFinder
	cluster    func() *rpc.ClusterInfo
	tasks      sync.WaitGroup // pings and searches, which may block
}

// run returns when ctx ends. While the client is idle, it wakes only to renew the session.
func (w *watchdog) run(ctx context.Context) {
	defer w.tasks.Wait()
	for {
		if w.dispatcher.beginIdle() {
			select {
			case <-w.dispatcher.activity:
			case <-time.After(min(settings.LeaseTimeout.Get(w.cluster().GetSettings())/10, 3*time.Second)):
			case <-ctx.Done():
			}
		}
		if retry.Sleep(ctx, checkInterval) != nil {
			return
		}
		w.failOverdueCalls()
		if stream := w.dispatcher.currentStream(); stream != nil {
			w.check(ctx, stream)
		}
	}
}

func (w *watchdog) failOverdueCalls() {
	timeout := settings.IOTimeout.Get(w.cluster().GetSettings())
	if timeout <= 0 {
		return
	}
	reason := errStarting
	if w.dispatcher.currentStream() == nil {
		reason = explainNoLeader(w.finder.lastFailure())
	}
	w.dispatcher.failStartedBefore(time.Now().Add(-timeout), reason)
}

func (w *watchdog) check(ctx context.Context, stream *stream) {
	limit := int32(maxSilentChecksAlone)
	if len(w.cluster().GetNamenodes()) > 1 {
		limit = maxSilentChecks
	}
	if stream.silentChecks.Add(1) > limit {
		stream.cancel()
		return
	}
	if stream.unconfirmedChecks.Add(1) > maxSilentChecks && len(stream.others) > 0 && !stream.searching.Swap(true) {
		w.tasks.Go(func() { w.closeIfReplaced(ctx, stream) })
	}
	w.tasks.Go(w.dispatcher.ping)
}

// closeIfReplaced is for a leader that answers, but cannot show that a majority follows it.
// The stream is closed only if another namenode leads. If it were closed sooner, a leader
// with a slow disk would log the same changes for each new stream, and answer none of them.
func (w *watchdog) closeIfReplaced(ctx context.Context, current *stream) {
	defer current.searching.Store(false)
	ctx, cancel := context.WithTimeout(ctx, maxSilentChecks*checkInterval)
	defer cancel()
	if w.finder.findAmong(ctx, current.others) != nil {
		current.cancel()
	}
}
