package repair

import (
	"time"

	"dfs/internal/settings"
	"dfs/nn/namespace"
	"dfs/rpc"
)

const (
	maxHotBlocks = 1 << 14
	// coolingHeartbeats is how long extra replicas outlast their readers.
	coolingHeartbeats = 20
)

// heat is the extra replicas of a block that many clients read. It is not logged:
// a new leader trims them, and adds them again if the readers are still there.
type heat struct {
	replicas     int // in all
	until, alarm time.Time
}

// noteReaders gives a block one more replica when one of its replicas has
// hot_readers, and keeps its extra ones while any has half as many.
func (k *Keeper) noteReaders(report *rpc.HotBlock) (work int) {
	threshold, readers := settings.HotReaders.Get(k.settings), int(report.GetReaders())
	current, hot := k.hot[report.GetBlock()]
	if threshold == 0 || !k.mayAct() || 2*readers < threshold || !hot && (readers < threshold || len(k.hot) >= maxHotBlocks) {
		return 1
	}
	s := k.survey(report.GetBlock())
	if s.fate != namespace.Live || s.stored.coding != nil {
		return 1 // shards spread the load already
	}
	if readers >= threshold && s.count(s.target, safe) >= s.target.Copies {
		current.replicas = min(s.target.Copies+1, len(k.serving), settings.MaxReplication.Get(k.settings))
	}
	current.until = k.now.Add(coolingHeartbeats * settings.HeartbeatInterval.Get(k.settings))
	k.hot[s.block.ID] = current
	return k.examine(s)
}

func (k *Keeper) expireHeat(s *survey) {
	current, hot := k.hot[s.block.ID]
	switch {
	case !hot:
	case s.fate != namespace.Live || !k.now.Before(current.until):
		delete(k.hot, s.block.ID)
	case !k.now.Before(current.alarm):
		current.alarm = k.remind(s.block.ID, current.until.Sub(k.now))
		k.hot[s.block.ID] = current
	}
}

// spreadHeat makes a hot block's extra replicas.
func (k *Keeper) spreadHeat(s *survey) result {
	copies := s.count(s.target, settled)
	if copies < s.stored.Copies {
		return impossible
	}
	return k.addCopies(s, s.target, shortfall{s.target.Copies - copies, settled}, toSpread)
}
