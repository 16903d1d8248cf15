package client

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/extents"
	"dfs/client/internal/pending"
	"dfs/rpc"
)

// inode is what a client's descriptors of one file share. The file, as they see
// it, is the committed layout with the queue's batches laid over it.
type inode struct {
	client *Client
	key    inodeKey
	refs   int // guarded by the lock of the client's table
	// held says that the file may have lost a name, and that the session may hold it.
	held atomic.Bool

	// turn is taken by whoever changes the file or its lease, also across waits.
	// Readers never need it.
	turn chan struct{}

	// mu is never held across a wait.
	mu      sync.Mutex
	attr    *rpc.Attr // as last heard; replaced, never changed
	checked time.Time // when that was
	layout  extents.Map
	files   []*File
	// floorsAt is the version that the descriptors' floors are right for. A later
	// one that this client did not commit is the work of another.
	floorsAt uint64
	locks    map[lockOwner]*heldLocks

	lease   *lease
	writer  *writer // runs while there are batches or an open block
	writing bool    // the holder of the turn needs the lease and the writer to stay
	queue   pending.Queue
	// The mtime and the version to show while the queue holds batches.
	modified time.Time
	version  uint64
}

type inodeKey struct {
	inode    uint64
	snapshot uint32
}

func keyOf(attr *rpc.Attr) inodeKey { return inodeKey{attr.Inode, attr.Snapshot} }

func (n *inode) ref() *rpc.Ref { return &rpc.Ref{Inode: n.key.inode, Snapshot: n.key.snapshot} }

func (n *inode) takeTurn(ctx context.Context) error {
	select {
	case n.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case n.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// endTurn lets the writer end, and the lease go, if nothing else needs them.
func (n *inode) endTurn() {
	n.mu.Lock()
	n.writing = false
	n.review()
	n.mu.Unlock()
	<-n.turn
}

// The methods below need mu.

func (n *inode) size() uint64 { return n.queue.Size(n.attr.Size) }

// learn takes in what a reply said of the file, unless it is old news.
func (n *inode) learn(attr *rpc.Attr, layout *rpc.Layout) {
	if attr.Version < n.attr.Version {
		return
	}
	if attr.Version > n.attr.Version {
		n.layout = extents.Map{}
	}
	if n.checked = time.Now(); attr.Version == n.attr.Version && attr.Ctime < n.attr.Ctime {
		n.checked = time.Time{} // replies have crossed, or a clock went back
	}
	n.attr = attr
	n.layout.Learn(layout)
	if n.writer == nil && n.floorsAt != attr.Version {
		n.floorsAt = attr.Version
		for _, f := range n.files {
			f.floor, f.ownFrom = attr.Size, attr.Size
		}
	}
}

// localVersion marks the versions of files with uncommitted changes.
const localVersion = 1 << 63

// modify notes a change that has joined the queue.
func (n *inode) modify(f *File, now time.Time) {
	n.modified, n.version = now, localVersion|n.client.files.versions.Add(1)
	n.writer.provisional = false
	if f != nil {
		f.batch, f.leases = n.queue.Last(), !f.closed
	}
}

// noteWriter notes that bytes below end are one descriptor's, and so not the others'
// own. Without a descriptor, the bytes were only moved.
func (n *inode) noteWriter(writer *File, end uint64) {
	for _, f := range n.files {
		if writer != nil && f != writer {
			f.ownFrom = max(f.ownFrom, end)
		}
	}
}

// currentAttr returns a copy of the attributes, as the queue will leave them.
func (n *inode) currentAttr() *rpc.Attr {
	attr := proto.CloneOf(n.attr)
	if n.queue.Len() == 0 || n.writer.lease.rewrite {
		return attr
	}
	attr.Size, attr.Version = n.size(), n.version
	attr.Mtime, attr.Ctime = n.modified.UnixNano(), n.modified.UnixNano()
	for b := range n.queue.All() {
		attr.Stored += uint64(len(b.Data()))
	}
	attr.Stored = min(attr.Stored, attr.Size)
	if change, _ := mergeChanges(slices.Collect(n.queue.All())); change != nil {
		applyChange(attr, change)
	}
	return attr
}
