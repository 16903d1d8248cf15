package nn

import (
	"sync"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// sharedSessions are those that were live when a leader found that a newer log exists. That log
// may have them too, and would never hear of a lock that is taken here, or of a file that is closed.
type sharedSessions struct {
	mu  sync.Mutex
	ids map[uint64]bool
}

func (s *sharedSessions) load(state *sharedState) {
	ids := view(state, func(state *namespace.State) map[uint64]bool {
		ids := map[uint64]bool{}
		for id := range state.Sessions() {
			ids[id] = true
		}
		return ids
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ids = ids
}

// take says whether a session is shared, and forgets it.
func (s *sharedSessions) take(id uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	shared := s.ids[id]
	delete(s.ids, id)
	return shared
}

// expireIfShared expires a shared session ahead of a change to what it holds. Its client then
// knows that it holds nothing, whichever log wins, and goes on under a new session.
func (t *term) expireIfShared(mode rpc.SafeMode, edit *rpc.ClientEdit) error {
	if mode != rpc.SafeMode_SAFE_MODE_RESTORED || !edit.Request.Is(rpc.ChangesHoldings) {
		return nil
	}
	if !t.state.owns(edit.Principal, edit.Session) || !t.restoreCheck.sessions.take(edit.Session) {
		return nil
	}
	expiry := &rpc.Edit{Op: &rpc.Edit_ExpireSession{ExpireSession: &rpc.ExpireSession{Session: edit.Session}}}
	return t.propose(expiry, func(*rpc.Edit, *rpc.Reply) {})
}
