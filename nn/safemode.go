package nn

import (
	"context"
	"fmt"

	"dfs/internal/settings"
	"dfs/internal/wake"
	"dfs/rpc"
)

// The registry holds an admin's safe mode, so that it outlasts the leader.
const (
	clusterTable = "cluster"
	safeModeKey  = "safe-mode"
)

// minFreeDisk leaves room to log the deletions that may free some more.
const minFreeDisk = 32 << 20

func (s *server) checkDisk() {
	_, free, err := s.config.FS.Space(s.config.Dir)
	low := err == nil && free < minFreeDisk || s.log.Full()
	if s.diskLow.Swap(low) != low && low {
		s.logger.Warn("the namenode's disk is nearly full", "folder", s.config.Dir, "free", settings.FormatSize(free))
	}
}

// safeMode returns the strongest reason that the leader has to refuse changes.
func (t *term) safeMode() rpc.SafeMode {
	if t.ahead.Load() != nil {
		return rpc.SafeMode_SAFE_MODE_RESTORED
	}
	if _, manual := t.state.record(clusterTable, safeModeKey); manual {
		return rpc.SafeMode_SAFE_MODE_MANUAL
	}
	if !wake.Closed(t.started) {
		return rpc.SafeMode_SAFE_MODE_STARTING
	}
	if t.unaccepted() {
		return rpc.SafeMode_SAFE_MODE_RESTORED
	}
	if t.diskLow.Load() {
		return rpc.SafeMode_SAFE_MODE_DISK_FULL
	}
	return rpc.SafeMode_SAFE_MODE_OFF
}

// awaitsDatanodes says whether changes must go on waiting, as a restore may yet be accepted by itself.
func (s *server) awaitsDatanodes() bool {
	t := s.leading()
	return s.unaccepted() && (t == nil || t.ahead.Load() == nil)
}

// mayTend says whether the leader may repair and delete. It does so with a full
// disk too, which it may share with a datanode.
func (t *term) mayTend() bool {
	mode := t.safeMode()
	return t.open.Load() && !t.split.Load() && (mode == rpc.SafeMode_SAFE_MODE_OFF || mode == rpc.SafeMode_SAFE_MODE_DISK_FULL)
}

func (t *term) explain(mode rpc.SafeMode) string {
	switch mode {
	case rpc.SafeMode_SAFE_MODE_STARTING:
		if t.unaccepted() {
			return t.explainRestore()
		}
		_, progress := t.keeper.Reported()
		return progress
	case rpc.SafeMode_SAFE_MODE_MANUAL:
		return "an admin has entered safe mode; `dfs admin safemode leave` ends it"
	case rpc.SafeMode_SAFE_MODE_DISK_FULL:
		return fmt.Sprintf("the disk of namenode %s is nearly full; free some space on it", t.config.Name)
	case rpc.SafeMode_SAFE_MODE_RESTORED:
		return t.explainRestore()
	}
	return ""
}

// refusal says why a change may not be logged in a safe mode, if it may not.
func (t *term) refusal(mode rpc.SafeMode, request *rpc.Request) *rpc.Error {
	switch {
	case mode == rpc.SafeMode_SAFE_MODE_OFF,
		request.Is(rpc.InAnySafeMode),
		request.Is(rpc.FinishesAWrite) && mode != rpc.SafeMode_SAFE_MODE_RESTORED,
		request.Is(rpc.FreesSpace) && mode == rpc.SafeMode_SAFE_MODE_DISK_FULL:
		return nil
	}
	code := rpc.Code_READ_ONLY
	if mode == rpc.SafeMode_SAFE_MODE_DISK_FULL {
		code = rpc.Code_NO_SPACE
	}
	return rpc.Errorf(code, "the cluster is in safe mode: %s", t.explain(mode))
}

func (a adminService) SetSafeMode(ctx context.Context, change *rpc.SafeModeChange) (*rpc.Empty, error) {
	return a.administer(ctx, func(t *term) error {
		switch change.Action {
		case rpc.SafeModeChange_ENTER:
			return t.putRecord(&rpc.PutRecord{Table: clusterTable, Key: safeModeKey})
		case rpc.SafeModeChange_LEAVE:
			return t.leaveSafeMode()
		case rpc.SafeModeChange_ACCEPT_RESTORE:
			return t.acceptRestore()
		case rpc.SafeModeChange_DISCARD_UNKNOWN:
			if mode := t.safeMode(); mode != rpc.SafeMode_SAFE_MODE_OFF {
				return rpc.Errorf(rpc.Code_READ_ONLY, "nothing is deleted in safe mode: %s", t.explain(mode))
			}
			t.keeper.DiscardUnknown()
			return nil
		}
		return rpc.Errorf(rpc.Code_UNSUPPORTED, "this namenode does not know that action")
	})
}

func (t *term) leaveSafeMode() error {
	switch mode := t.safeMode(); mode {
	case rpc.SafeMode_SAFE_MODE_OFF:
		return nil
	case rpc.SafeMode_SAFE_MODE_MANUAL:
		return t.putRecord(&rpc.PutRecord{Table: clusterTable, Key: safeModeKey, Remove: true})
	case rpc.SafeMode_SAFE_MODE_STARTING:
		if heard, _ := t.restoreCheck.progress(); t.unaccepted() && len(heard) == 0 {
			return rpc.Errorf(rpc.Code_READ_ONLY, "this safe mode cannot be left by hand: %s", t.explain(mode))
		}
		if t.unaccepted() {
			// No lineage begins, so a late datanode that has seen later changes still stops the cluster.
			if err := t.completeRestore(); err != nil {
				return err
			}
		}
		t.markStarted()
		return nil
	default:
		return rpc.Errorf(rpc.Code_READ_ONLY, "this safe mode cannot be left by hand: %s", t.explain(mode))
	}
}
