package fuseops

import (
	"context"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/prometheus/client_golang/prometheus"

	"dfs/client"
	"dfs/rpc"
)

const (
	// watchInterval is how often waiting requests are checked for signals.
	watchInterval = 50 * time.Millisecond
	// graceChecks is how many checks pass before a fatal signal can end a request. So a
	// program that handles SIGTERM sees no EINTR from a healthy cluster.
	graceChecks = 10
	// unseenChecks is graceChecks for a caller whose signals /proc does not show. The kernel does not say which
	// signal came, nor that a second one did, so any signal must end the request. These 12 s outlast
	// a failover and the wait for a lease.
	unseenChecks = 240
)

// giveUp says when a waiting request is abandoned. The kernel reports an
// interrupt for any signal. Ignoring them makes callers unkillable, and obeying
// them all fails calls on SIGCHLD and on the SIGURG of Go's runtime.
type giveUp int

const (
	// onFatalSignal needs an interrupt, and a pending signal that asks the caller to end.
	onFatalSignal giveUp = iota
	// onExit is like onFatalSignal, but needs no interrupt. The kernel sends none for
	// the files that it closes when a process dies.
	onExit
	// onAnySignal is for a wait that POSIX lets any signal end.
	onAnySignal
)

// request is the context of one request of the kernel.
type request struct {
	context.Context
	cancel      context.CancelFunc
	table       *requestTable
	id          uint64 // the kernel's
	interrupted bool   // guarded by the table's lock
	caller      fuse.Caller
	rule        giveUp
	checks      int // guarded by the table's lock
	began       time.Time
	timing      prometheus.Observer
}

// requestTable has one goroutine watch all the requests that are being served,
// as one for each would cost every request two hand-offs.
type requestTable struct {
	busy    chan struct{} // wakes the watcher
	stop    context.CancelFunc
	watcher sync.WaitGroup
	// exiting has the unseen callers that have just been given up on. If that signal was fatal, their files are being closed.
	exiting *expiringCache[fuse.Caller, bool]

	mu       sync.Mutex
	serving  map[*request]struct{}
	watching bool
	aborted  bool
}

func newRequestTable() *requestTable {
	ctx, stop := context.WithCancel(context.Background())
	t := &requestTable{busy: make(chan struct{}, 1), stop: stop, serving: map[*request]struct{}{}}
	t.exiting = newExpiringCache[fuse.Caller, bool](time.Second)
	t.watcher.Go(func() { t.watch(ctx) })
	return t
}

// begin starts a request that acts for the calling thread.
func (fs *FS) begin(header *fuse.InHeader) *request {
	return fs.beginAs(header, fs.callers.of(header.Caller), onFatalSignal)
}

// beginDeleting starts a request that may put something in the trash.
func (fs *FS) beginDeleting(header *fuse.InHeader) *request {
	return fs.beginAs(header, fs.callers.deleting(header.Caller), onFatalSignal)
}

// beginAs starts a request that acts for any user.
func (fs *FS) beginAs(header *fuse.InHeader, caller *rpc.Caller, rule giveUp) *request {
	t := fs.requests
	r := &request{table: t, id: header.Unique, caller: header.Caller, rule: rule, began: time.Now(), timing: fs.metrics.timing(header.Opcode)}
	r.Context, r.cancel = context.WithCancel(client.WithCaller(context.Background(), caller))
	if rule == onExit && isUnseen(r.caller) {
		if exiting, _ := t.exiting.get(r.caller); exiting {
			r.interrupted, r.checks = true, unseenChecks-graceChecks
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.aborted {
		r.cancel()
	}
	t.serving[r] = struct{}{}
	if !t.watching {
		t.watching = true
		t.busy <- struct{}{}
	}
	return r
}

// end does not cancel the context, which holds nothing: work that the client has
// started for the request may outlive it.
func (r *request) end() {
	r.timing.Observe(time.Since(r.began).Seconds())
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
	delete(r.table.serving, r)
}

func (t *requestTable) watch(ctx context.Context) {
	for {
		select {
		case <-t.busy:
		case <-ctx.Done():
			return
		}
		for watching := true; watching; watching = t.check() {
			select {
			case <-time.After(watchInterval):
			case <-ctx.Done():
				return
			}
		}
	}
}

// check cancels the requests whose callers have been told to end, and says whether any is being served.
func (t *requestTable) check() bool {
	suspects := map[*request]bool{} // true if a caller that /proc does not show has waited long enough
	t.mu.Lock()
	for r := range t.serving {
		r.checks++
		due := r.rule == onAnySignal || r.checks > graceChecks
		if due && (r.rule == onExit || r.interrupted) && r.Err() == nil {
			suspects[r] = r.interrupted && r.checks > unseenChecks
		}
	}
	watching := len(t.serving) > 0
	t.watching = watching
	t.mu.Unlock()

	for r, overdue := range suspects {
		if r.abandoned(overdue) {
			r.cancel()
		}
	}
	return watching
}

// Interrupt notes that a request's caller has had a signal, if the request is being served.
func (fs *FS) Interrupt(id uint64) (found bool) {
	t := fs.requests
	t.mu.Lock()
	defer t.mu.Unlock()
	for r := range t.serving {
		if r.id == id {
			r.interrupted, found = true, true
		}
	}
	return found
}

func (r *request) abandoned(overdue bool) bool {
	if r.rule == onAnySignal {
		return true
	}
	status, err := readThreadStatus(r.caller.Pid)
	if err == nil {
		return status.toldToEnd()
	}
	if overdue {
		r.table.exiting.put(r.caller, true)
	}
	return overdue
}

// abort fails every request, now and from now on.
func (t *requestTable) abort() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.aborted = true
	for r := range t.serving {
		r.cancel()
	}
}

func (t *requestTable) close() {
	t.abort()
	t.stop()
	t.watcher.Wait()
}
