package hdfs

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dfs/client"
	"dfs/rpc"
)

const (
	maxWriters     = 1 << 16
	maxUserWriters = 8192
	// maxWriterName is far longer than the names that clients give themselves.
	maxWriterName = 512
	// leasePatience is how long an append waits for a file's lease. HDFS refuses at once. But a
	// mount's appender passes the lease on when it is asked, and a closed file's is released a moment later.
	leasePatience = 2 * time.Second
)

// appending is how a writer's file is opened.
var appending = client.OpenOptions{Flag: os.O_WRONLY | os.O_APPEND, KeepLease: true}

// holderKey is a program that writes: its user, and the name that it has given itself.
type holderKey struct {
	uid  uint32
	name string
}

// holder has a program's writers, whose leases it renews all at once.
type holder struct {
	key     holderKey
	renewed atomic.Pointer[time.Time]
	writers map[*writer]bool // writers.mu guards it
}

func (h *holder) renew() { h.renewed.Store(new(time.Now())) }

// writers lets one program at a time write a file. The namenode's lease cannot do that
// among the gateway's programs, because they share its session. Its methods may be called concurrently.
type writers struct {
	ctx     context.Context // ends when the gateway gives up waiting for the cluster
	dfs     *client.Client
	timeout time.Duration
	logger  *slog.Logger
	expired atomic.Uint64

	mu      sync.Mutex
	byInode map[uint64]*writer
	holders map[holderKey]*holder
	perUser map[uint32]int // how many writers each uid has
}

func newWriters(ctx context.Context, dfs *client.Client, timeout time.Duration, logger *slog.Logger) *writers {
	return &writers{
		ctx: ctx, dfs: dfs, timeout: timeout, logger: logger,
		byInode: map[uint64]*writer{}, holders: map[holderKey]*holder{}, perUser: map[uint32]int{},
	}
}

var (
	errBeingWritten = rpc.Errorf(rpc.Code_BUSY, "another client of this gateway is writing it")
	errRecovered    = errLeaseLost("it has expired, or another client has recovered it")
)

// start makes a writer of a file that was opened for appending, or closes the file. For a program that
// had the file before the gateway started, resumes is the id that it got then, and is otherwise 0.
func (ws *writers) start(ctx context.Context, key holderKey, f *client.File, path string, resumes fileID) (*writer, error) {
	recoveries, err := f.HoldLease(ctx, leasePatience)
	attr := f.Attr()
	w := &writer{id: newFileID(attr.Inode, recoveries), path: path, file: f, ctx: client.WithCaller(ws.ctx, client.CallerOf(ctx))}
	if resumes != 0 {
		w.resumedAt = attr.Size
	}
	switch {
	case err != nil:
	case resumes != 0 && resumes != w.id:
		err = errRecovered
	default:
		ws.dropFenced(w.id)
		err = ws.add(key, w)
	}
	if err != nil {
		_ = f.CloseContext(ctx) // it has written nothing
		return nil, err
	}
	return w, nil
}

// checkRoom refuses a program that may not have another writer. It reserves nothing.
func (ws *writers) checkRoom(key holderKey) error {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.checkRoomLocked(key)
}

func (ws *writers) checkRoomLocked(key holderKey) error {
	switch {
	case len(key.name) > maxWriterName:
		return rpc.Errorf(rpc.Code_INVALID, "a client's name has %d bytes at most", maxWriterName)
	case ws.perUser[key.uid] >= maxUserWriters:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "uid %d has %d files open for writing, the most allowed", key.uid, maxUserWriters)
	case len(ws.byInode) >= maxWriters:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "the gateway has %d files open for writing, the most allowed", maxWriters)
	}
	return nil
}

func (ws *writers) add(key holderKey, w *writer) error {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if old := ws.byInode[w.id.inode()]; old != nil {
		if old.failure.Load() == nil {
			return errBeingWritten
		}
		ws.removeLocked(old)
	}
	if err := ws.checkRoomLocked(key); err != nil {
		return err
	}
	ws.perUser[key.uid]++
	w.end = w.file.Attr().Size // not sooner: the writer before may have just added to it
	if ws.holders[key] == nil {
		ws.holders[key] = &holder{key: key, writers: map[*writer]bool{}}
	}
	w.holder = ws.holders[key]
	w.holder.renew()
	w.holder.writers[w], ws.byInode[w.id.inode()] = true, w
	w.timer = time.AfterFunc(ws.timeout, func() { ws.checkExpiry(w) })
	return nil
}

// find returns a program's writer, and renews its leases. If the gateway has none, as after a restart, it opens the file again.
func (ws *writers) find(ctx context.Context, key holderKey, id fileID) (*writer, error) {
	w := ws.of(id.inode())
	if w == nil {
		options := appending
		options.OwnerMayWrite = true // its mode may be 0444
		f, err := ws.dfs.OpenAt(ctx, &rpc.Ref{Inode: id.inode()}, options)
		if err != nil {
			return nil, err
		}
		if w, err = ws.start(ctx, key, f, "", id); errors.Is(err, errBeingWritten) { // perhaps by another call of the program
			w = ws.of(id.inode())
		} else if err != nil {
			return nil, err
		}
	}
	if w == nil || w.id != id || w.holder.key != key {
		return nil, errLeaseLost("another client has the file")
	}
	w.holder.renew()
	return w, w.failure.Load().Err()
}

func (ws *writers) of(inode uint64) *writer {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.byInode[inode]
}

// idAt returns the id of the file that a program has opened by a path, or 0.
func (ws *writers) idAt(key holderKey, path string) fileID {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if h := ws.holders[key]; h != nil {
		for w := range h.writers {
			if w.path == path && w.failure.Load() == nil {
				return w.id
			}
		}
	}
	return 0
}

func (ws *writers) renew(key holderKey) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if h := ws.holders[key]; h != nil {
		h.renew()
	}
}

// close commits a writer's file, and forgets the writer.
func (ws *writers) close(w *writer) error {
	defer ws.remove(w)
	return w.close()
}

func (ws *writers) remove(w *writer) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.removeLocked(w)
}

func (ws *writers) removeLocked(w *writer) {
	if ws.byInode[w.id.inode()] != w {
		return
	}
	w.timer.Stop()
	delete(ws.byInode, w.id.inode())
	uid := w.holder.key.uid
	if ws.perUser[uid]--; ws.perUser[uid] == 0 {
		delete(ws.perUser, uid)
	}
	delete(w.holder.writers, w)
	if len(w.holder.writers) == 0 {
		delete(ws.holders, w.holder.key)
	}
}

// recover takes a file from its writer, whether that is one of these or another client's.
func (ws *writers) recover(ctx context.Context, ref *rpc.Ref) error {
	attr, err := ws.dfs.RecoverLease(ctx, ref)
	if err != nil {
		return err
	}
	ws.dropFenced(newFileID(attr.Inode, attr.Recoveries))
	return nil
}

// dropFenced closes a file's writer, if it is from before the recovery that gave the file an id. That
// drops the bytes that came too late, which this client would otherwise show as a part of the file.
func (ws *writers) dropFenced(current fileID) {
	if w := ws.of(current.inode()); w != nil && w.id.isBefore(current) {
		_ = w.fail(errRecovered)
		ws.remove(w)
	}
}

// checkExpiry takes a file from a program that has stopped renewing. A writer that has
// failed was kept only to tell its program why.
func (ws *writers) checkExpiry(w *writer) {
	ws.mu.Lock()
	left := ws.timeout - time.Since(*w.holder.renewed.Load())
	current := ws.byInode[w.id.inode()] == w
	alive := w.failure.Load() == nil
	if current && alive && left > 0 {
		w.timer.Reset(left)
	}
	ws.mu.Unlock()
	if !current || alive && left > 0 {
		return
	}
	defer ws.remove(w)
	if !alive {
		return
	}
	// If the file has been recovered elsewhere, recovering it again would fence its next writer.
	attr, err := ws.dfs.ByRef().Stat(w.ctx, &rpc.Ref{Inode: w.id.inode()})
	if err == nil && newFileID(attr.Inode, attr.Recoveries) == w.id {
		ws.expired.Add(1)
		err = ws.recover(w.ctx, client.InodeRef(attr))
	}
	ws.logger.Info("a client has stopped renewing its lease, and its file is closed", "client", w.holder.key.name, "inode", w.id.inode(), "error", err)
	_ = w.fail(errLeaseLost("it has expired"))
}

// closeAll commits every file, and fences no program: each may go on with the next gateway.
func (ws *writers) closeAll() {
	ws.mu.Lock()
	all := slices.Collect(maps.Values(ws.byInode))
	ws.mu.Unlock()
	for _, w := range all {
		_ = ws.close(w) // whatever it loses has not been acknowledged
	}
}

func (ws *writers) count() int {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.byInode)
}
