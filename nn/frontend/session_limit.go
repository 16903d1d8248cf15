package frontend

import (
	"sync"

	"dfs/nn/namespace"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// sessionCounter counts the sessions of each principal. A session counts from when its start is
// proposed, until the first call of update after its end.
type sessionCounter struct {
	mu     sync.Mutex        // guards the rest
	owners map[uint64]string // by session
	counts map[string]int    // by principal
}

// admit refuses to start a session past rpc.MaxSessions. It passes every other edit.
func (c *sessionCounter) admit(edit *rpc.ClientEdit) *rpc.Error {
	if edit.Request.GetStartSession() == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts[edit.Principal] >= rpc.MaxSessions {
		return rpc.Errorf(rpc.Code_QUOTA, "%d clients are writing with this credential, the most allowed: close some, or invite another", rpc.MaxSessions)
	}
	c.add(edit.Session, edit.Principal)
	return nil
}

func (c *sessionCounter) add(session uint64, principal string) {
	if c.owners == nil {
		c.owners, c.counts = map[uint64]string{}, map[string]int{}
	}
	c.owners[session] = principal
	c.counts[principal]++
}

// update counts the live sessions anew. It asks ownerOf about those that it does not know.
func (c *sessionCounter) update(live []uint64, ownerOf func(session uint64) string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.owners
	c.owners, c.counts = make(map[uint64]string, len(live)), map[string]int{}
	for _, session := range live {
		principal, ok := known[session]
		if !ok {
			principal = ownerOf(session)
		}
		c.add(session, principal)
	}
}

func (f *Frontend) sessionOwner(session uint64) string {
	return replicated.View(f.State, func(state *namespace.State) string {
		principal, _ := state.Session(session)
		return principal
	})
}
