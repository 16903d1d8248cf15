// Package openfile keeps a client's open files: their leases, locks, uncommitted bytes and read-ahead.
//
//   - Table holds one inode for each open file, and what the files share.
//   - Descriptor is one open of a file. It enforces the write-once rule (write.go), with its
//     exceptions (holes.go, overwrite.go, mapped.go).
//   - writer moves an inode's uncommitted bytes to the cluster. Its schedule decides when,
//     its blockWriter sends to datanodes, and its committer tells the namenode.
//   - leaseWaiter waits for another client's lease, and turns.go passes this client's on.
//   - lockTable and readAhead hold a file's locks and a descriptor's prefetched pages.
//
// Invariants:
//
//   - Descriptors see a file as its committed layout, with the uncommitted batches laid over it.
//   - An inode that has batches has a writer, and an inode that has a writer has a lease.
//   - A batch is freed only when it is committed, or when its loss is recorded in the
//     descriptors that wrote it.
//   - A writer commits under one session id, and ends when that session expires.
//   - Locks are taken in this order: inode.changeLock, readAhead.mu, inode.mu, Table.mu, and
//     the prefetch cache's. Only the first is held across a wait or a write to a socket.
package openfile

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"dfs/client/internal/datanodes"
	"dfs/client/internal/memory"
	"dfs/client/internal/prefetch"
	"dfs/client/internal/session"
	"dfs/internal/retry"
	"dfs/internal/settings"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// Session is what open files need of the connection to the namenode. See session.Session.
// Start may block on the socket. The other methods may be called under a mutex.
type Session interface {
	Start(ctx context.Context, request *rpc.Request) session.Call
	Post(ctx context.Context, request *rpc.Request) session.Call
	ID() uint64
	IsRenewed() bool
	Cluster() *rpc.ClusterInfo
}

// Config is what a Table works with.
type Config struct {
	Session     Session
	Pool        *transport.Pool // of connections to datanodes
	Meter       *datanodes.Meter
	MemoryLimit int64
	// HasCertificate says that the namenode knows the client by a certificate, and not by its uid.
	HasCertificate bool
	Logger         *slog.Logger
	// Neighbours, if it is not nil, lets the table fetch small files before they are read.
	Neighbours prefetch.Neighbours
	// Cache, if it is not nil, answers the queries that delegations cover.
	Cache Cache
}

// Cache is what open files need of a client's delegations. See dircache.Cache.
type Cache interface {
	// Do sends a request, unless it can answer as the namenode would.
	Do(ctx context.Context, request *rpc.Request) (*rpc.Reply, error)
	// Ask always sends it.
	Ask(ctx context.Context, request *rpc.Request) (*rpc.Reply, error)
}

// Table is a client's open files. It is safe for concurrent use.
type Table struct {
	session            Session
	cache              Cache // may be nil
	logger             *slog.Logger
	hasCertificate     bool
	memory             *memory.Budget
	datanodes          *datanodes.Set
	fetches            *semaphore.Weighted // pages being read ahead, each on a connection
	prefetch           *prefetch.Cache     // nil without Config.Neighbours
	localVersions      atomic.Uint64       // counts uncommitted changes
	scope              atomic.Pointer[sessionScope]
	workers            *workers
	creates            pendingCreates
	warnOfSharedMemory rate.Sometimes

	mu     sync.Mutex // guards the rest, and every inode.refs
	inodes map[inodeKey]*inode
	closes recentCloses
}

// sessionScope is a context that ends when the session expires. Leases and writers end with it.
type sessionScope struct {
	ctx context.Context
	end context.CancelCauseFunc
}

// NewTable returns a table with no open file.
func NewTable(config Config) *Table {
	t := &Table{
		session:            config.Session,
		cache:              config.Cache,
		logger:             config.Logger,
		hasCertificate:     config.HasCertificate,
		memory:             memory.NewBudget(config.MemoryLimit),
		fetches:            semaphore.NewWeighted(maxFetches),
		workers:            newWorkers(),
		warnOfSharedMemory: rate.Sometimes{Interval: 10 * time.Second},
		inodes:             map[inodeKey]*inode{},
	}
	t.datanodes = datanodes.NewSet(config.Pool, config.Meter, func(report *rpc.ReportCorrupt) {
		t.logger.Warn("a replica is corrupt", "block", report.Block, "datanode", report.Node)
		t.session.Start(t.workers.ctx, &rpc.Request{Op: &rpc.Request_ReportCorrupt{ReportCorrupt: report}})
	})
	t.startPrefetch(config.Neighbours)
	t.scope.Store(t.newScope())
	return t
}

func (t *Table) newScope() *sessionScope {
	ctx, end := context.WithCancelCause(t.workers.ctx)
	return &sessionScope{ctx, end}
}

// SessionExpired ends every lease and writer. It does not wait.
func (t *Table) SessionExpired() { t.scope.Swap(t.newScope()).end(session.ErrExpired) }

// Close commits what it can before ctx ends, and stops every goroutine.
func (t *Table) Close(ctx context.Context) error {
	t.mu.Lock()
	open := slices.Collect(maps.Values(t.inodes))
	t.mu.Unlock()
	var errs []error
	for _, n := range open {
		errs = append(errs, n.flush(ctx))
	}
	t.workers.stopAndWait(session.ErrClosed)
	t.datanodes.Close()
	return errors.Join(errs...)
}

// IsEmpty says whether no file is open, or still being written.
func (t *Table) IsEmpty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.inodes) == 0
}

// MemoryUsed returns how many bytes the readers and writers buffer.
func (t *Table) MemoryUsed() int64 { return t.memory.Used() }

// findOrAdd returns a file's inode, with a reference that the caller must give up with unref.
func (t *Table) findOrAdd(attr *rpc.Attr) *inode {
	key := keyOf(attr)
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.inodes[key]
	if n == nil {
		n = &inode{table: t, key: key, changeLock: make(chan struct{}, 1), attr: attr, floorsVersion: contentVersion(attr)}
		t.inodes[key] = n
	}
	n.refs++
	return n
}

// find is findOrAdd for a file that is open. It returns nil for any other.
func (t *Table) find(key inodeKey) *inode {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.inodes[key]
	if n != nil {
		n.refs++
	}
	return n
}

// unref gives up a reference. With the last one, the table forgets the file.
func (n *inode) unref() {
	t := n.table
	t.mu.Lock()
	defer t.mu.Unlock()
	n.refs--
	if n.refs > 0 {
		return
	}
	delete(t.inodes, n.key)
	if n.local.version != 0 {
		t.closes.add(n.key)
	}
	if n.held.Load() { // under the lock, so that it is queued before the hold of a later open
		t.LetGo(n.key.inode)
	}
}

// LetGo tells the namenode that the session no longer holds a file that has no name. It does not wait.
func (t *Table) LetGo(inode uint64) {
	t.session.Post(t.workers.ctx, &rpc.Request{Op: &rpc.Request_LetGo{LetGo: &rpc.LetGo{Inode: inode}}})
}

// do sends a request as it is, and waits for the reply.
func (t *Table) do(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	return session.WaitOrAbandon(ctx, t.session.Start(ctx, request))
}

// doCached is do, but a delegation may answer. The locations in such a reply may be out of date.
func (t *Table) doCached(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	if t.cache == nil {
		return t.do(ctx, request)
	}
	return t.cache.Do(ctx, request)
}

// doAndRefresh is do, and also renews what the delegations know of the file.
func (t *Table) doAndRefresh(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	if t.cache == nil {
		return t.do(ctx, request)
	}
	return t.cache.Ask(ctx, request)
}

func (t *Table) hasLevel(level rpc.Level) bool {
	return rpc.LevelOf(t.session.Cluster().GetLevel()) >= level
}

func (t *Table) ioTimeout() time.Duration {
	return settings.IOTimeout.Get(t.session.Cluster().GetSettings())
}

// ioBackoff paces the tries of something that needs datanodes.
func (t *Table) ioBackoff() retry.Backoff {
	return retry.Backoff{Limit: t.ioTimeout(), Longest: 500 * time.Millisecond}
}

// asError is rpc.AsError, but returns a nil interface for no error.
func asError(err error) error { return rpc.AsError(err).Err() }
