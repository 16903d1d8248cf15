// Package upgrade starts, finalizes and rolls back upgrades, and raises the feature level (rpc.Level).
// Package replicated keeps the namespace that a rollback returns to.
//
// Invariants:
//   - The level rises only when every node supports the new one.
//   - It does not rise while the old version must be able to come back: during an upgrade,
//     after a rollback, or while a newer log may exist.
package upgrade

import (
	"log/slog"

	"dfs/internal/health"
	"dfs/internal/settings"
	"dfs/nn/leader"
	"dfs/nn/replicated"
	"dfs/nn/restore"
	"dfs/rpc"
)

// levelHeld is logged at a rollback. Every node then still runs the new version, and no
// upgrade is under way, so without this record the level would rise at once.
const levelHeld replicated.ClusterKey = "level-held"

// LevelIsHeld says whether a rollback keeps the level from rising.
func LevelIsHeld(state *replicated.State) bool { return levelHeld.Exists(state) }

// Leader logs the steps of upgrades during one term.
type Leader struct {
	Term    *leader.Term
	State   *replicated.State
	Restore *restore.Check
	// Namenodes and Datanodes return the nodes, with the levels that they support.
	Namenodes func() []*rpc.NamenodeStatus
	Datanodes func() []*rpc.DatanodeStatus
	// BeginLineage logs an edit after which the datanodes forget the positions that they have seen.
	BeginLineage func(*rpc.Edit) error
	Logger       *slog.Logger
}

// RaiseLevel logs the latest feature level, if the cluster is ready for it.
func (l *Leader) RaiseLevel() error {
	if l.State.Level() == rpc.LatestLevel {
		return nil
	}
	l.Term.RegistryMu.Lock()
	defer l.Term.RegistryMu.Unlock()
	return l.raiseLevelLocked()
}

// raiseLevelLocked needs RegistryMu, which keeps an upgrade from starting meanwhile.
func (l *Leader) raiseLevelLocked() error {
	if l.State.Level() == rpc.LatestLevel || l.State.UpgradeStarted() != 0 || LevelIsHeld(l.State) || l.Restore.Behind() {
		return nil
	}
	if old, silent := health.Below(rpc.LatestLevel, l.Namenodes(), l.Datanodes()); len(old)+len(silent) > 0 {
		return nil
	}
	raise := &rpc.RaiseLevel{Level: uint32(rpc.LatestLevel), Defaults: settings.Defaults()}
	if err := l.Term.Commit(&rpc.Edit{Op: &rpc.Edit_RaiseLevel{RaiseLevel: raise}}); err != nil {
		return err
	}
	l.Logger.Debug("the feature level has risen", "level", rpc.LatestLevel)
	return nil
}

// Do carries out an admin's step. The caller holds RegistryMu.
func (l *Leader) Do(step rpc.UpgradeChange_Step) error {
	if l.Restore.Provisional() { // a rollback begins a lineage, which would hide the datanodes' later changes
		return rpc.Errorf(rpc.Code_READ_ONLY, "the cluster is in safe mode: %s", l.Restore.Explain())
	}
	switch step {
	case rpc.UpgradeChange_START:
		return l.keepBlocks(true)
	case rpc.UpgradeChange_FINALIZE:
		return l.finalize()
	case rpc.UpgradeChange_ROLL_BACK:
		return l.rollBack()
	}
	return rpc.Errorf(rpc.Code_UNSUPPORTED, "this namenode does not know that step")
}

func (l *Leader) keepBlocks(keep bool) error {
	return l.Term.Commit(&rpc.Edit{Op: &rpc.Edit_KeepBlocks{KeepBlocks: &rpc.KeepBlocks{Keep: keep}}})
}

// finalize ends an upgrade that is under way, and the hold on the level that a rollback left.
func (l *Leader) finalize() error {
	if LevelIsHeld(l.State) {
		if err := levelHeld.Remove(l.Term); err != nil {
			return err
		}
		if l.State.UpgradeStarted() == 0 {
			return l.raiseLevelLocked()
		}
	}
	if err := l.keepBlocks(false); err != nil {
		return err
	}
	return l.raiseLevelLocked()
}

func (l *Leader) rollBack() error {
	// The hold comes first. Otherwise a failure between the two edits would let the level rise.
	if l.State.UpgradeStarted() != 0 && l.State.Level() != rpc.LatestLevel {
		if err := levelHeld.Put(l.Term, nil); err != nil {
			return err
		}
	}
	return l.BeginLineage(&rpc.Edit{Op: &rpc.Edit_RollBack{RollBack: &rpc.RollBack{}}})
}
