// Package editlog is the namenode's edit log: a Raft log of opaque edits, with
// one voter or several, and the images that let old parts of it go.
package editlog

import (
	"context"
	"io"
	"log/slog"

	"google.golang.org/grpc"

	"dfs/internal/disk"
	"dfs/rpc"
)

// MaxEdit bounds an edit, in bytes.
const MaxEdit = 6 << 20

// Config describes one member.
type Config struct {
	FS disk.FS
	// Dir is the log's own folder. Create, Join and Rebuild make it, but not its parent.
	Dir  string
	Name string
	// Endpoint is where this member's gRPC server listens.
	Endpoint *rpc.Endpoint
	// Peers, if set, says by name where other members are now, whatever the log says.
	Peers  map[string]*rpc.Endpoint
	Keys   rpc.Keys
	Logger *slog.Logger
}

// Machine is the state that the log's edits change. T is what a proposer
// attaches to an edit. The methods are called one at a time, by Open and then
// by Run. They may call Propose, Leader, Members and Full, and nothing else of the Log.
type Machine[T any] interface {
	// Apply makes the changes of a committed entry.
	Apply(entry Entry[T])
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
var ErrNoLog = rpc.Errorf(rpc.Code_NOT_FOUND, "there is no edit log")

var errUnbuilt = rpc.Errorf(rpc.Code_UNSUPPORTED, "the edit log is not built")

// Create makes the log of a new cluster, with this member as its one voter. It
// fails with EXISTS if the folder holds a log.
func Create(config Config) error { return errUnbuilt }

// Join makes the folder of a member that gets the log from a leader: one that
// AddMember names, before or after, or one whose folder was lost. It fails with
// EXISTS if the folder holds a log.
func Join(config Config) error { return errUnbuilt }

// Rebuild makes a one-voter log from what Backup wrote, or from one of a
// checkpoint node's dated images. It fails with EXISTS if the folder holds a log.
func Rebuild(config Config, backup io.Reader) error { return errUnbuilt }

// Salvage makes a one-voter log from all that is in a stopped member's folder: a
// checkpoint node's, or the survivor's of a lost quorum. From may be config.Dir.
func Salvage(config Config, from string) error { return errUnbuilt }

// Log is one member's view of the edit log. Its methods may be called concurrently.
type Log[T any] struct{}

// Open loads the newest image into an empty machine, and applies what is known
// to be committed after it. Run must follow.
func Open[T any](config Config, machine Machine[T]) (*Log[T], error) { return nil, errUnbuilt }

// Register adds the service that other members call.
func (l *Log[T]) Register(server grpc.ServiceRegistrar) {}

// Run takes part in the log until ctx ends, when it hands over any leadership
// and returns nil, or until the disk fails. Keep the gRPC server up until it returns.
func (l *Log[T]) Run(ctx context.Context) error { return errUnbuilt }

// Propose queues a copy of an edit for the leadership that Lead(term) began,
// and never waits. After a nil error the payload comes back exactly once, to
// Apply or to Follow. What is committed of a term's proposals is a prefix of
// them. The errors are NOT_LEADER and TOO_BIG.
func (l *Log[T]) Propose(term uint64, edit []byte, payload T) error { return errUnbuilt }

// WaitForRoom waits while too many proposals are unapplied. Calling it before
// each proposal made for a client is what bounds the queue.
func (l *Log[T]) WaitForRoom(ctx context.Context) error { return errUnbuilt }

// Barrier returns once the machine has every edit that any member had applied
// before the call, or fails with NOT_LEADER. With one voter it is an atomic load.
func (l *Log[T]) Barrier(ctx context.Context) error { return errUnbuilt }

// Checkpoint returns once an image holds all that was applied before the call.
func (l *Log[T]) Checkpoint(ctx context.Context) error { return errUnbuilt }

// Backup writes all that was applied before the call, as one self-checking stream.
func (l *Log[T]) Backup(ctx context.Context, w io.Writer) error { return errUnbuilt }

// Full says that the disk has no room for more log. Proposals use up what was
// set aside and then wait for room, so the caller should refuse new changes.
func (l *Log[T]) Full() bool { return false }

// Leader returns the member that is believed to lead, or nil. Do not change it.
func (l *Log[T]) Leader() *rpc.Member { return nil }

// Members describes the members. Only the leader knows their liveness and lag.
func (l *Log[T]) Members() []*rpc.NamenodeStatus { return nil }

// AddMember logs a member, given its name, its endpoint and whether it is a
// checkpoint node. It need not be running yet: the leader makes it a voter once
// it has caught up. Naming a member again changes its endpoint, which with Join
// is how a machine is replaced.
func (l *Log[T]) AddMember(ctx context.Context, member *rpc.Member) error { return errUnbuilt }

// RemoveMember takes a member out, also the leader, unless too few live voters would remain.
func (l *Log[T]) RemoveMember(ctx context.Context, name string) error { return errUnbuilt }
