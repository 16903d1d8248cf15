// Package replicated holds the state that the edit log makes the same on every namenode: the
// namespace with its registry (registry.go) and, during an upgrade, the namespace as it was
// before (upgrade.go).
//
// Invariants:
//   - Only the edit log changes the state, through Update and Replace. Any goroutine may read it.
//   - The repair engine reads the state while it holds its own lock. So a function that is
//     passed to View or Update must not call the repair engine.
package replicated

import (
	"iter"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"dfs/internal/settings"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// State lets many goroutines read the namespace while one applies edits. It is a repair.Source.
type State struct {
	mu        sync.RWMutex // guards the rest
	namespace *namespace.State
	upgrade   *upgrade // nil unless one is under way
}

// New returns the state of an empty log.
func New() *State { return &State{namespace: namespace.New()} }

// View calls read under the read lock, and returns its result.
func View[T any](s *State, read func(*namespace.State) T) T {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return read(s.namespace)
}

// Frozen returns, in constant time, a copy of the namespace that may be read for long without a lock.
func (s *State) Frozen() *namespace.State { return s.Image().state }

// Writer changes a State. It is valid only during the Update that gave it out.
type Writer struct{ state *State }

// Update calls change under the write lock.
func (s *State) Update(change func(Writer)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(Writer{s})
}

// Namespace returns the current namespace. Edits must go through Apply, and not directly to it.
func (w Writer) Namespace() *namespace.State { return w.state.namespace }

// DecodeEdit decodes an edit of the log entry at index. It fails if this program cannot
// apply the edit: a namenode that skipped it would differ from the others.
func DecodeEdit(index uint64, encoded []byte) (*rpc.Edit, error) {
	edit := new(rpc.Edit)
	err := proto.Unmarshal(encoded, edit)
	if level := rpc.Level(edit.GetRaiseLevel().GetLevel()); level > rpc.LatestLevel {
		return nil, rpc.Errorf(rpc.Code_UNSUPPORTED, "the cluster has feature level %d, and this version of dfs supports up to %d: upgrade this namenode", level, rpc.LatestLevel)
	}
	if err != nil || edit.Op == nil || (edit.GetClient() != nil && edit.GetClient().GetRequest().GetOp() == nil) {
		return nil, rpc.Errorf(rpc.Code_UNSUPPORTED, "entry %d of the edit log was written by a newer version of dfs: upgrade this namenode", index)
	}
	return edit, nil
}

// Block returns what the log says of a block.
func (s *State) Block(id uint64) (namespace.Block, namespace.Liveness) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.namespace.Block(id)
}

// AppendBlocks appends blocks in the order of their ids, starting at from, until the slice has limit of them.
func (s *State) AppendBlocks(blocks []namespace.Block, from uint64, limit int) []namespace.Block {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for block := range s.namespace.Blocks(from) {
		if len(blocks) == limit {
			break
		}
		blocks = append(blocks, block)
	}
	return blocks
}

// BlockCount returns how many blocks there are.
func (s *State) BlockCount() uint64 { return View(s, (*namespace.State).BlockCount) }

// Settings returns the cluster's settings. Do not change them.
func (s *State) Settings() settings.Values { return View(s, (*namespace.State).Settings) }

// Level returns the cluster's feature level.
func (s *State) Level() rpc.Level { return View(s, (*namespace.State).Level) }

// Cluster returns the cluster's id, or "" before the first edit.
func (s *State) Cluster() string { return View(s, (*namespace.State).Cluster) }

// Secret returns the cluster's secret, which only namenodes have.
func (s *State) Secret() rpc.Secret { return View(s, (*namespace.State).Secret) }

// Index returns that of the last log entry that was applied.
func (s *State) Index() uint64 { return View(s, (*namespace.State).Index) }

// Query answers a request that changes nothing.
func (s *State) Query(request *rpc.Request) *rpc.Reply {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.namespace.Query(request)
}

// QueryThen is namespace.State.QueryThen. No edit is applied until then has returned.
func (s *State) QueryThen(request *rpc.Request, then func(*rpc.Reply, namespace.Viewer)) *rpc.Reply {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.namespace.QueryThen(request, then)
}

// Sessions returns the ids of the live sessions.
func (s *State) Sessions() []uint64 {
	return View(s, func(state *namespace.State) []uint64 { return slices.Collect(state.Sessions()) })
}

// OwnsSession says whether a session is live, and was started by the principal.
func (s *State) OwnsSession(principal string, session uint64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	owner, live := s.namespace.Session(session)
	return live && owner == principal
}

// Answered says whether a client's change has been applied already.
func (s *State) Answered(edit *rpc.ClientEdit) bool {
	return View(s, func(state *namespace.State) bool { return state.Answered(edit) })
}

// Position returns how far the log has come, as the leader of a term tells it to datanodes.
func (s *State) Position(term uint64) *rpc.Position {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return &rpc.Position{Lineage: s.namespace.Lineage(), Term: term, Epoch: s.namespace.Epoch(), Index: s.namespace.Index()}
}

// KnowsPosition says whether a position that a datanode saw is in this log's past.
func (s *State) KnowsPosition(seen *rpc.Position) bool {
	return View(s, func(state *namespace.State) bool { return state.KnowsPosition(seen) })
}

// Usage returns the totals of the files outside the trash, and of those in it.
func (s *State) Usage() (live, trash *rpc.Usage) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.namespace.Usage()
}

// ReadAccess is the value of rpc.Open.Access that asks to read.
const ReadAccess = 4

// RefTo names the file that has these attributes.
func RefTo(attr *rpc.Attr) *rpc.Ref { return &rpc.Ref{Inode: attr.Inode, Snapshot: attr.Snapshot} }

// Extents yields a file's extents, and checks no permission. It reads a page at a time, so
// that edits are not held up. It ends early if the file is deleted meanwhile.
func (s *State) Extents(file *rpc.Attr) iter.Seq[*rpc.Extent] {
	return func(yield func(*rpc.Extent) bool) {
		open := &rpc.Open{Ref: RefTo(file), Access: ReadAccess}
		request := &rpc.Request{Caller: &rpc.Caller{Admin: true}, Op: &rpc.Request_Open{Open: open}}
		for {
			reply := s.Query(request)
			for _, extent := range reply.Layout.GetExtents() {
				if extent.End() > open.Offset && !yield(extent) {
					return
				}
			}
			if reply.Layout.GetEnd() >= reply.Attr.GetSize() {
				return
			}
			open.Offset = reply.Layout.GetEnd()
		}
	}
}
