package nn

import (
	"dfs/internal/health"
	"dfs/internal/settings"
	"dfs/rpc"
)

// raiseLevel logs the latest feature level, if the cluster is ready for it.
func (t *term) raiseLevel() error {
	if t.state.level() == rpc.LatestLevel {
		return nil
	}
	t.registry.Lock()
	defer t.registry.Unlock()
	return t.raiseLevelLocked()
}

// raiseLevelLocked needs t.registry, which keeps an upgrade from starting meanwhile.
func (t *term) raiseLevelLocked() error {
	if t.state.level() == rpc.LatestLevel || t.state.upgradeStarted() != 0 || t.levelIsHeld() || t.ahead.Load() != nil {
		return nil
	}
	if old, silent := health.Below(rpc.LatestLevel, t.namenodes(), t.keeper.Nodes()); len(old)+len(silent) > 0 {
		return nil
	}
	raise := &rpc.RaiseLevel{Level: uint32(rpc.LatestLevel), Defaults: settings.Defaults()}
	if err := t.commit(&rpc.Edit{Op: &rpc.Edit_RaiseLevel{RaiseLevel: raise}}); err != nil {
		return err
	}
	t.logger.Debug("the feature level has risen", "level", rpc.LatestLevel)
	return nil
}

// After a rollback every node still runs the new version, and no upgrade is open. The
// level would rise, and the old version could not come back. This record prevents that.
const levelHoldKey = "level-held"

func (t *term) levelIsHeld() bool {
	_, held := t.state.record(clusterTable, levelHoldKey)
	return held
}

func (t *term) holdLevel() error {
	if t.state.level() == rpc.LatestLevel {
		return nil
	}
	return t.putRecord(&rpc.PutRecord{Table: clusterTable, Key: levelHoldKey})
}

func (t *term) releaseLevel() error {
	return t.putRecord(&rpc.PutRecord{Table: clusterTable, Key: levelHoldKey, Remove: true})
}
