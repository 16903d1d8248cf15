package nn

import (
	"sync"

	"dfs/internal/settings"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// sharedState lets many goroutines read the namespace while one applies edits.
// It is the keeper's repair.Source.
type sharedState struct {
	mu      sync.RWMutex
	state   *namespace.State
	upgrade *upgrade // nil unless one is under way
}

// view returns what look finds in the namespace.
func view[T any](s *sharedState, look func(*namespace.State) T) T {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return look(s.state)
}

func (s *sharedState) Block(id uint64) (namespace.Block, namespace.Liveness) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.state.Block(id)
}

func (s *sharedState) AppendBlocks(blocks []namespace.Block, from uint64, limit int) []namespace.Block {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for block := range s.state.Blocks(from) {
		if len(blocks) == limit {
			break
		}
		blocks = append(blocks, block)
	}
	return blocks
}

func (s *sharedState) BlockCount() uint64        { return view(s, (*namespace.State).BlockCount) }
func (s *sharedState) Settings() settings.Values { return view(s, (*namespace.State).Settings) }
func (s *sharedState) level() rpc.Level          { return view(s, (*namespace.State).Level) }
func (s *sharedState) cluster() string           { return view(s, (*namespace.State).Cluster) }
func (s *sharedState) secret() rpc.Secret        { return view(s, (*namespace.State).Secret) }

func (s *sharedState) query(request *rpc.Request) *rpc.Reply {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.state.Query(request)
}

func (s *sharedState) record(table, key string) ([]byte, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.state.Record(table, key)
}

// owns says whether a session is live, and was started by the principal.
func (s *sharedState) owns(principal string, session uint64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	owner, live := s.state.Session(session)
	return live && owner == principal
}

// answered says whether a change has been made already. Its retry must then get the
// same reply, whatever would refuse it now.
func (s *sharedState) answered(edit *rpc.ClientEdit) bool {
	return view(s, func(state *namespace.State) bool { return state.Answered(edit) })
}

func (s *sharedState) position(term uint64) *rpc.Position {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return &rpc.Position{Lineage: s.state.Lineage(), Term: term, Epoch: s.state.Epoch(), Index: s.state.Index()}
}

func (s *sharedState) usage() (live, trash *rpc.Usage) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.state.Usage()
}
