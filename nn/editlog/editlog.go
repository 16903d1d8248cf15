// Package editlog is the namenode's edit log: a Raft log of opaque edits, with one voter
// or several, and the images (snapshots of the state) that let old parts of it be removed.
//
// Log is the API. Behind it, loop drives Raft, writes and syncs each batch, and applies entries.
// Edits that are proposed during a sync share the next batch. The loop runs on whichever goroutine
// holds the loop lock (loopLock): Run's, or that of a caller who finds the loop idle. Other
// goroutines zero-fill segments, write images and send to peers. Package store has the files,
// and package transport has the network.
//
// Invariants:
//   - An entry is applied only after it is synced here and on a majority of voters.
//   - What is committed of one leadership's proposals is a prefix of them.
//   - A failed sync ends Run. A full disk does not: writing waits for room.
//   - A member that may have lost entries does not help to elect a leader that may lack them (lossGuard).
//   - Only Create, Rebuild and Salvage make a log that can elect a leader by itself.
package editlog

import (
	"io"
	"log/slog"
	"path/filepath"
	"time"

	"dfs/internal/disk"
	"dfs/nn/editlog/store"
	"dfs/nn/editlog/transport"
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
	// HTTP is the base URL of its web server, for Members to show. It is not stored in the log.
	HTTP string
	// Peers, if set, has the endpoints of other members by name. They override those in the log.
	Peers  map[string]*rpc.Endpoint
	Keys   rpc.Keys
	Logger *slog.Logger

	// Tests replace these.
	limits *limits
	dial   transport.DialFunc
}

type limits struct {
	// segment is the size of a segment. The first has an eighth of it, to start quickly.
	segment int64
	// checkpoint is the least amount of log that is worth an image.
	checkpoint int64
	// cache is how many bytes of applied entries are kept for members that lag.
	cache int
	// keepFirst lets a test refill an empty member entry by entry, instead of from an image.
	keepFirst bool
}

var defaultLimits = limits{segment: 8 << 20, checkpoint: 64 << 20, cache: 32 << 20}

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
	c.Endpoint = stableEndpoint(c.Endpoint)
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
		c.dial = transport.Dialer(c.Keys)
	}
	return c
}

func (c Config) folder() store.Folder { return store.Folder{FS: c.FS, Dir: c.Dir} }

// Machine is the state that the log's edits change. T is what a proposer
// attaches to an edit. The methods are called one at a time, by Open and then
// by the holder of the loop lock. They may call Propose, Leader, Members and Full, and
// nothing else of the Log.
type Machine[T any] interface {
	// Apply makes the changes of a committed entry. It may fail only if the entry has
	// no Local and it cannot understand the entry. The failure ends Open or Run.
	Apply(entry Entry[T]) error
	// Image returns the state as it is now, at once. Another goroutine writes it out.
	Image() io.WriterTo
	// Restore replaces the state with an image's. It must fail if reading r fails, and
	// must then leave the state as it was. On a follower it can be called at any time.
	Restore(r io.Reader) error
	// Lead says that this member leads, and has applied all entries of earlier terms. No
	// earlier leader has passed a Barrier that began after lastLed.
	Lead(term uint64, lastLed time.Time)
	// Follow ends what Lead began, also when Run returns. It is given, in order, the
	// payloads of the proposals that were not applied. A prefix of those proposals may
	// have been committed even so. They come to Apply later, without Local.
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
	errNoState   = rpc.Errorf(rpc.Code_UNAVAILABLE, "this namenode has not yet been given the edit log by a leader")
)
