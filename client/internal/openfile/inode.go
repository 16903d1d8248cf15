package openfile

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/extents"
	"dfs/client/internal/pending"
	"dfs/client/internal/session"
	"dfs/rpc"
)

// inode is what a client's descriptors of one file share.
type inode struct {
	table *Table
	key   inodeKey
	refs  int // guarded by Table.mu
	// held says that the file may have lost a name, so that the session may hold it at the namenode.
	held atomic.Bool

	// changeLock is held by whoever changes the file or its lease, also across waits.
	// It is a channel so that a wait for it can be cancelled. Readers never take it.
	changeLock chan struct{}

	// mu guards the rest. It is never held across a wait.
	mu          sync.Mutex
	attr        *rpc.Attr // the namenode's latest; it is replaced, and never changed
	checked     time.Time // when attr was last confirmed; zero forces a new query
	layout      extents.Map
	descriptors []*Descriptor
	// floorsVersion is the contentVersion of the file for which the descriptors' floors are
	// right. A later version that this client did not commit comes from another client.
	floorsVersion uint64
	locks         lockTable
	overwrite     bool // user.dfs.overwrite is on, as last heard

	lease    *lease
	release  session.Call // that ended the last lease, unless a commit did or there is a new one
	turn     turn
	writer   *writer // exists while there are batches or an open block
	changing bool    // the holder of changeLock needs the lease and the writer to stay
	queue    pending.Queue
	local    localChange
}

// localChange has the mtime and the version that a file shows while its queue holds batches.
type localChange struct {
	mtime   time.Time
	version uint64
}

type inodeKey struct {
	inode    uint64
	snapshot uint32
}

func keyOf(attr *rpc.Attr) inodeKey { return inodeKey{attr.Inode, attr.Snapshot} }

func (n *inode) ref() *rpc.Ref { return &rpc.Ref{Inode: n.key.inode, Snapshot: n.key.snapshot} }

// lockChanges takes changeLock. If the lock is free, it succeeds even after ctx has ended.
func (n *inode) lockChanges(ctx context.Context) error {
	select {
	case n.changeLock <- struct{}{}:
		return nil
	default:
	}
	select {
	case n.changeLock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// unlockChanges frees changeLock. The writer and the lease end if nothing else needs them.
func (n *inode) unlockChanges() {
	n.mu.Lock()
	n.changing = false
	n.releaseIfUnused()
	n.mu.Unlock()
	<-n.changeLock
}

// unrefAfterChange is unref for a closed descriptor, whose last write may still hold changeLock.
func (n *inode) unrefAfterChange() {
	if len(n.changeLock) == 0 {
		n.unref()
		return
	}
	n.table.workers.spawn(func() {
		if n.lockChanges(n.table.workers.ctx) == nil {
			<-n.changeLock
		}
		n.unref()
	})
}

// The callers of the methods below hold mu.

// size returns the size of the file with its uncommitted changes.
func (n *inode) size() uint64 { return n.queue.Size(n.attr.Size) }

// update records what a reply said of the file, unless a later version is already known.
func (n *inode) update(attr *rpc.Attr, layout *rpc.Layout) {
	if attr.Version < n.attr.Version {
		return
	}
	if attr.Version > n.attr.Version {
		n.layout = extents.Map{}
	}
	n.checked = time.Now()
	if attr.Version == n.attr.Version && attr.Ctime < n.attr.Ctime {
		n.checked = time.Time{} // two replies came out of order, or a clock went back
	}
	n.attr = attr
	n.layout.Learn(layout)
	if n.writer == nil && n.floorsVersion != contentVersion(attr) {
		n.floorsVersion = contentVersion(attr)
		for _, d := range n.descriptors {
			d.floor, d.ownFrom, d.filled = attr.Size, attr.Size, nil
		}
	}
}

// contentVersion grows with each change of a file, but not when the cluster moves its bytes.
func contentVersion(attr *rpc.Attr) uint64 { return attr.Version - attr.Moves }

// localVersionBit marks the version of a file that has uncommitted changes.
const localVersionBit = 1 << 63

// noteQueued records that a change has been added to the queue.
func (n *inode) noteQueued(now time.Time) {
	n.local.mtime, n.local.version = now, localVersionBit|n.table.localVersions.Add(1)
	n.writer.schedule.leaseUnused = false
}

// noteWrittenBy records that a descriptor has queued some bytes. The other
// descriptors can no longer count any byte before their end as their own. The caller holds changeLock too.
func (n *inode) noteWrittenBy(author *Descriptor, written byteRange) {
	author.lastBatch, author.keepsLease = n.queue.Last(), !author.closed
	if author.fills {
		author.filled.add(byteRange{written.start, min(written.end, author.floor)})
	}
	for _, d := range n.descriptors {
		if d != author {
			d.ownFrom = max(d.ownFrom, written.end)
			d.refusals.noteOthersWrite(written.start)
		}
	}
}

func (n *inode) hasUncommitted() bool { return n.queue.Len() > 0 }

// currentAttr returns a copy of the attributes, as they will be when the queue is committed.
func (n *inode) currentAttr() *rpc.Attr {
	attr := proto.CloneOf(n.attr)
	if !n.hasUncommitted() {
		return attr
	}
	attr.Size, attr.Version = n.size(), n.local.version
	attr.Mtime, attr.Ctime = n.local.mtime.UnixNano(), n.local.mtime.UnixNano()
	for b := range n.queue.All() {
		attr.Stored += uint64(len(b.Data()))
	}
	attr.Stored = min(attr.Stored, attr.Size)
	if change, _ := mergeChanges(slices.Collect(n.queue.All())); change != nil {
		applyChange(attr, change)
	}
	return attr
}
