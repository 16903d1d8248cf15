// Package editlog is the namenode's edit log: a Raft log of opaque edits, with
// one voter or several, and the images that let old parts of it go.
//
// One goroutine at a time has the turn: it drives Raft, writes and syncs each batch,
// and applies entries. That is Run's, or one that stands in for it (assist.go). What
// is proposed during a sync shares the next. Other goroutines zero-fill segments,
// write images and talk to peers.
//
// Invariants:
//   - An entry is applied only after it is synced here and on a majority of voters.
//   - What is committed of one leadership's proposals is a prefix of them.
//   - A failed sync ends Run. A full disk does not: writing waits for room.
//   - A member that may have forgotten what it told others does not vote as if it had not (doubt.go).
//   - Only Create, Rebuild and Salvage make a log that can elect a leader by itself.
package editlog

import (
	"context"
	"io"
	"log/slog"
	"path/filepath"
	"time"

	"dfs/internal/disk"
	"dfs/nn/editlog/store"
	"dfs/rpc"
)

// MaxEdit bounds an edit, in bytes.
const MaxEdit = 6 << 20

// Config describes one member.
type Config struct {
	FS disk.FS
	// Dir is the log's own folder. Create, Join and Rebuild make it, but not its
	// parent. A log that is replaced is moved to Dir.old-N, so Dir holds nothing
	// else and is not a mount point.
	Dir  string
	Name string
	// Endpoint is where other members reach this one's gRPC server.
	Endpoint *rpc.Endpoint
	// HTTP is the base URL of its web server, for Members to show. It is not logged.
	HTTP string
	// Peers, if set, says by name where other members are now, whatever the log says.
	Peers  map[string]*rpc.Endpoint
	Keys   rpc.Keys
	Logger *slog.Logger

	// Tests replace these.
	limits *limits
	dial   dialFunc
}

type limits struct {
	// segment is the size of a segment. The first has an eighth of it, to start quickly.
	segment int64
	// checkpoint is the least amount of log that is worth an image.
	checkpoint int64
	// memory is how many bytes of applied entries are kept for members that lag.
	memory int
	// keepFirst refills an empty member entry by entry, as a leader of an older version may.
	keepFirst bool
}

var defaultLimits = limits{segment: 8 << 20, checkpoint: 64 << 20, memory: 32 << 20}

// Raft's clock. A voter campaigns after 0.6 to 1.2 s without a heartbeat.
const (
	tickInterval    = 50 * time.Millisecond
	heartbeatTicks  = 2
	electionTicks   = 12
	electionTimeout = electionTicks * tickInterval
	// idleInterval is the tick of a member that has no peers.
	idleInterval = time.Second
)

func (c Config) withDefaults() Config {
	c.Dir = filepath.Clean(c.Dir)
	c.Endpoint = lasting(c.Endpoint)
	if c.FS == nil {
		c.FS = disk.OS
	}
	if c.Logger == nil {
		c.Logger = slog.Default()
	}
	if c.limits == nil {
		c.limits = &defaultLimits
	}
	if c.dial == nil {
		c.dial = dialNamenode(c.Keys)
	}
	return c
}

func (c Config) folder() store.Folder { return store.Folder{FS: c.FS, Dir: c.Dir} }

// Machine is the state that the log's edits change. T is what a proposer
// attaches to an edit. The methods are called one at a time, by Open and then
// by whoever has the turn. They may call Propose, Leader, Members and Full, and
// nothing else of the Log.
type Machine[T any] interface {
	// Apply makes the changes of a committed entry. It may fail only on one without
	// Local that it cannot understand, which ends Open or Run.
	Apply(entry Entry[T]) error
	// Image returns the state as it is now, at once. Another goroutine writes it out.
	Image() io.WriterTo
	// Restore replaces the state with an image's. If it fails, as it must when r
	// does, it leaves the state as it was. It can come at any time on a follower.
	Restore(r io.Reader) error
	// Lead says that this member leads, and has applied all of earlier terms.
	Lead(term uint64)
	// Follow ends what Lead began, also when Run returns. It brings, in order, the
	// payloads of the proposals that were not applied. Some first few of them may
	// have been committed even so, and those come to Apply later, without Local.
	Follow(abandoned []T)
}

// Entry is a run of edits that share a place in the log. Its slices are valid
// until Apply returns.
type Entry[T any] struct {
	Index, Term uint64
	Edits       [][]byte
	// Local has a payload for each edit if this leadership proposed them, and is otherwise nil.
	Local []T
}

// ErrNoLog is what Open's error wraps when the folder is missing or empty.
var ErrNoLog = store.ErrNoLog

var (
	errNotLeader = rpc.Errorf(rpc.Code_NOT_LEADER, "this namenode is not the leader")
	errStopped   = rpc.Errorf(rpc.Code_UNAVAILABLE, "this namenode is stopping")
)

// await returns the outcome of something that Run's goroutine is doing.
func await(ctx context.Context, outcome <-chan error, stopped <-chan struct{}) error {
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-stopped:
		return errStopped
	}
}
