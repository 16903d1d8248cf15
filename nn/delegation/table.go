// Package delegation lets clients answer queries from memory, and still see every change that
// anyone else has seen. The leader keeps a Table for its term. Nothing of it is logged.
//
// A delegation covers one live directory: its attributes, its names, and the attributes and extents of
// those of its files that have no lease. A Holder is one client's stream. It gets notices, which
// grant, update and recall delegations, and it reports how many it has obeyed.
//
// Invariants:
//   - Notices are queued under the namespace's lock, so a holder gets them in the order of the edits.
//     They are sent before any later reply on that stream.
//   - An edit is unsettled while some holder may still answer from what it outdated: until each has
//     obeyed its notice, or its timer has run out. A reply that depends on an unsettled edit waits
//     for those holders, except for the one that it goes to. Nothing else waits, and the log never does.
//   - No notice shows a holder an edit that another holder has yet to obey.
//   - A holder's timer is renewed only after a majority has confirmed the leader, and not past an overdue notice.
//
// Read holder.go and wait.go, then changes.go and grants.go.
package delegation

import (
	"sync"
	"sync/atomic"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// FirstLevel is the feature level from which delegations are granted. At a lower one,
// the next leader might not know that it must wait for their holders.
const FirstLevel rpc.Level = 2

// Lifetime is how long a holder may use its delegations after the leader has received its renewal. It
// allows for clocks that run at different rates.
const Lifetime = rpc.DelegationTime + rpc.DelegationTime/20

// Table has the delegations of one term. It is safe for concurrent use. Its lock comes after that of the namespace.
type Table struct {
	metrics *Metrics
	// inUse is false while there is neither a holder nor an unsettled edit.
	inUse atomic.Bool

	mu        sync.Mutex           // guards the rest, and every Holder
	holders   map[*Holder]struct{} // those whose timer is running, or was a moment ago
	tree      directoryTree
	unsettled unsettled
}

// NewTable returns a table with no holder.
func NewTable(metrics *Metrics) *Table {
	return &Table{metrics: metrics, holders: map[*Holder]struct{}{}, tree: newDirectoryTree(), unsettled: newUnsettled()}
}

// Queried must be told of each query, under the lock that it read the namespace with. It grants the
// holder what the request wishes for, and returns what the reply must wait for.
func (h *Holder) Queried(request *rpc.Request, reply *rpc.Reply, view namespace.Viewer) Wait {
	t := h.table
	if !t.inUse.Load() {
		return Wait{}
	}
	t.mu.Lock()
	wait := t.waitFor(t.unsettled.of(view.Footprint(), time.Now()), h)
	if !wait.IsNone() {
		t.tree.noteWaitingReader(view.Footprint().Read)
	}
	t.mu.Unlock()
	if request.Wish() != nil {
		reply.Viewer = exportViewer(view.User())
		h.grantWish(request, reply, view)
	}
	return wait
}

// AllUnsettled returns the wait for every edit that is unsettled now.
func (h *Holder) AllUnsettled() Wait {
	t := h.table
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.waitFor(t.unsettled.of(&namespace.Footprint{ReadAll: true}, time.Now()), h)
}

// Sweep forgets idle holders, and whatever else has passed. Call it several times a second. No reply waits for it.
func (t *Table) Sweep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for h := range t.holders {
		if h.isGone(now) {
			t.forget(h)
		}
	}
	t.unsettled.sweep(now)
	t.tree.sweep(now)
	t.inUse.Store(len(t.holders) > 0 || !t.unsettled.isEmpty())
}

// forget removes a holder whose timer has run out. It hears of that before any later renewal.
func (t *Table) forget(h *Holder) {
	for _, held := range h.holdings {
		t.tree.release(held)
	}
	h.holdings, h.recalled = nil, nil
	h.queue(notice{recallAll: true})
	delete(t.holders, h)
}
