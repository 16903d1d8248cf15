package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"dfs/client/internal/datanodes"
	"dfs/client/internal/memory"
	"dfs/rpc"
)

// table is a client's open files, and what they share. It owns every goroutine
// that reads or writes for them.
type table struct {
	memory    *memory.Budget
	datanodes *datanodes.Set
	versions  atomic.Uint64
	fetches   *semaphore.Weighted // pages being read ahead, each on a connection

	ctx     context.Context // ends when the client closes
	stop    context.CancelCauseFunc
	tenure  atomic.Pointer[tenure]
	workers sync.WaitGroup

	// mu may be taken while an inode's lock is held, and not the other way round.
	mu       sync.Mutex
	inodes   map[inodeKey]*inode
	creating map[chan struct{}]bool // each closes once its new file has its lease
	// written is a ring of the latest files to be closed after writes, and closes counts all.
	written [256]inodeKey
	closes  atomic.Uint64
}

// tenure ends when the session expires. Leases and writers last no longer.
type tenure struct {
	ctx context.Context
	end context.CancelCauseFunc
}

func newTable(c *Client) *table {
	t := &table{
		memory:   memory.NewBudget(c.config.MemoryLimit),
		fetches:  semaphore.NewWeighted(maxFetches),
		inodes:   map[inodeKey]*inode{},
		creating: map[chan struct{}]bool{},
	}
	t.ctx, t.stop = context.WithCancelCause(context.Background())
	t.datanodes = datanodes.NewSet(c.pool, c.meter, func(report *rpc.ReportCorrupt) {
		c.config.Logger.Warn("a replica is corrupt", "block", report.Block, "datanode", report.Node)
		c.start(t.ctx, &rpc.Request{Op: &rpc.Request_ReportCorrupt{ReportCorrupt: report}})
	})
	t.newTenure()
	return t
}

var errExpired = rpc.Errorf(rpc.Code_SESSION_EXPIRED,
	"the client was out of touch for longer than lease_timeout, and lost the bytes that it had not committed")

// newTenure ends every lease and writer. It takes no lock.
func (t *table) newTenure() {
	ctx, end := context.WithCancelCause(t.ctx)
	if old := t.tenure.Swap(&tenure{ctx, end}); old != nil {
		old.end(errExpired)
	}
}

// spawn runs work, which must return soon after t.ctx ends.
func (t *table) spawn(work func()) {
	dismiss := t.enlist()
	go func() {
		defer dismiss()
		work()
	}()
}

// enlist has close wait until dismiss is called, which must be soon after t.ctx ends.
func (t *table) enlist() (dismiss func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return func() {}
	}
	t.workers.Add(1)
	return t.workers.Done
}

// close commits what it can before ctx ends, and stops everything.
func (t *table) close(ctx context.Context) error {
	t.mu.Lock()
	open := slices.Collect(maps.Values(t.inodes))
	t.mu.Unlock()
	var errs []error
	for _, n := range open {
		errs = append(errs, n.flush(ctx))
	}
	t.mu.Lock()
	t.stop(errClosed)
	t.mu.Unlock()
	t.workers.Wait()
	return errors.Join(errs...)
}

// enter returns a file's state, with a reference that the caller must drop.
func (c *Client) enter(attr *rpc.Attr) *inode {
	t, key := c.files, keyOf(attr)
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.inodes[key]
	if n == nil {
		n = &inode{client: c, key: key, turn: make(chan struct{}, 1), attr: attr, floorsAt: attr.Version}
		t.inodes[key] = n
	}
	n.refs++
	return n
}

// find is enter for a file that is open. It returns nil for any other.
func (t *table) find(key inodeKey) *inode {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.inodes[key]
	if n != nil {
		n.refs++
	}
	return n
}

func (t *table) isEmpty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.inodes) == 0
}

// drop gives up a reference.
func (n *inode) drop() {
	t := n.client.files
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.refs--; n.refs > 0 {
		return
	}
	delete(t.inodes, n.key)
	if n.version != 0 {
		t.written[(t.closes.Add(1)-1)%uint64(len(t.written))] = n.key
	}
	if n.held.Load() { // under the lock, so that it goes before the hold of a later open
		n.client.letGo(n.key.inode)
	}
}

// overtaken says whether a reply may tell of a file that has been written and
// closed since closes had some value.
func (t *table) overtaken(reply *rpc.Reply, closes uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closes.Load()-closes > uint64(len(t.written)) {
		return true
	}
	for ; closes < t.closes.Load(); closes++ {
		key := t.written[closes%uint64(len(t.written))]
		listed := slices.ContainsFunc(reply.Entries, func(entry *rpc.Entry) bool { return keyOf(entry.Attr) == key })
		if listed || reply.Attr != nil && keyOf(reply.Attr) == key {
			return true
		}
	}
	return false
}

// dropAfterTurn is drop for a descriptor, whose last write may still be under way.
func (n *inode) dropAfterTurn() {
	if len(n.turn) == 0 {
		n.drop()
		return
	}
	n.client.files.spawn(func() {
		if n.takeTurn(n.client.files.ctx) == nil {
			<-n.turn
		}
		n.drop()
	})
}

func (c *Client) letGo(inode uint64) {
	c.post(c.files.ctx, &rpc.Request{Op: &rpc.Request_LetGo{LetGo: &rpc.LetGo{Inode: inode}}})
}

// beginCreate announces a create that may bring a lease. Call done once the
// lease is in the file's state.
func (t *table) beginCreate() (done func()) {
	finished := make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.creating[finished] = true
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.creating, finished)
		close(finished)
	}
}

// awaitCreates waits for the creates under way. One of them may have made the
// file that the caller is about to write. Were the caller to take the lease and
// give it up first, the creator would go on with a lease that is no more.
func (t *table) awaitCreates(ctx context.Context) error {
	t.mu.Lock()
	creating := slices.Collect(maps.Keys(t.creating))
	t.mu.Unlock()
	for _, finished := range creating {
		select {
		case <-finished:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
