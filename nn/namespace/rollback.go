package namespace

import (
	"dfs/rpc"
)

// RollBack applies the edit that returns to a clone, which was taken when KeepBlocks began. Only
// files go back. The registry and the settings stay, so no revoked certificate becomes valid again.
// The counters stay too, so no id is reused, and every block made since is known to be freed.
// Like a restore, it ends every session, seals every block, and reports no BlockChanges.
func (s *State) RollBack(before *State, index uint64, edit *rpc.Edit) {
	earlier := before.Clone()
	for _, kept := range []table{epochs, registry, registryDue} {
		earlier.tables[kept] = s.tables[kept]
	}
	s.tables, s.writer, s.keepBlocks = earlier.tables, nil, false
	t := s.beginEdit(edit.GetTime())
	t.beginLineage(s.lineage + 1)
	t.flush()
	s.index = index
}
