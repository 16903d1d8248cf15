package replicated

import (
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// upgrade is the namespace as it was when an upgrade started. Every member keeps
// it, and no block is freed, until the upgrade is finalized or rolled back.
type upgrade struct {
	started int64
	before  *namespace.State
}

// Apply applies an edit of the log entry at index. The edits that start, finalize and roll
// back an upgrade are handled here. The namespace handles all others.
func (w Writer) Apply(index uint64, edit *rpc.Edit) *rpc.Reply {
	s := w.state
	keep, rollback := edit.GetKeepBlocks(), edit.GetRollBack() != nil
	switch {
	case keep == nil && !rollback:
		return s.namespace.Apply(index, edit)
	case keep.GetKeep() && s.upgrade != nil:
		return &rpc.Reply{Error: rpc.Errorf(rpc.Code_EXISTS, "an upgrade has been under way since %s: finalize it, or roll it back",
			time.Unix(0, s.upgrade.started).UTC().Format(time.RFC3339))}
	case keep.GetKeep():
		reply := s.namespace.Apply(index, edit)
		s.upgrade = &upgrade{edit.Time, s.namespace.Clone()}
		return reply
	case s.upgrade == nil:
		return &rpc.Reply{Error: rpc.Errorf(rpc.Code_INVALID, "no upgrade is under way")}
	}
	before := s.upgrade.before
	s.upgrade = nil
	if !rollback {
		return s.namespace.Apply(index, edit)
	}
	s.namespace.RollBack(before, index, edit)
	return &rpc.Reply{}
}

// UpgradeStarted returns when the upgrade that is under way started, or 0 if there is none.
func (s *State) UpgradeStarted() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.upgrade == nil {
		return 0
	}
	return s.upgrade.started
}
