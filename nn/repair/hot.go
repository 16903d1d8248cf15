package repair

import (
	"time"

	"dfs/internal/settings"
	"dfs/nn/namespace"
	"dfs/rpc"
)

const (
	maxHotBlocks = 1 << 14
	// coolingHeartbeats is for how many heartbeats extra replicas stay after their readers have gone.
	coolingHeartbeats = 20
)

// hotBlocks gives extra replicas to blocks that many clients read. They are not in the
// edit log: a new leader deletes them, and adds them again if the readers are still there.
type hotBlocks struct {
	env     *env
	nodes   *registry
	timers  *timers
	byBlock map[uint64]hotBlock
}

type hotBlock struct {
	replicas  int // wanted in all, the extra ones included
	until     time.Time
	nextCheck time.Time // when its timer is due
}

func (h *hotBlocks) reset() { h.byBlock = map[uint64]hotBlock{} }

// matters says that a report may make a block hot, or keep it so. A block becomes hot
// when one replica has hot_readers, and stays hot while any has half as many.
func (h *hotBlocks) matters(report *rpc.HotBlock) bool {
	threshold, readers := settings.HotReaders.Get(h.env.settings), int(report.GetReaders())
	if threshold == 0 || !h.env.mayAct() {
		return false
	}
	if _, hot := h.byBlock[report.GetBlock()]; hot {
		return 2*readers >= threshold
	}
	return readers >= threshold && len(h.byBlock) < maxHotBlocks
}

// noteReaders takes a report that matters, and says whether the block is hot. The block
// gets one more replica if it has all that it should, and one of them still has hot_readers.
func (h *hotBlocks) noteReaders(s *survey, report *rpc.HotBlock) bool {
	if s.liveness != namespace.Live || s.stored.coding != nil {
		return false // shards spread the load already
	}
	block := h.byBlock[s.block.ID]
	if int(report.GetReaders()) >= settings.HotReaders.Get(h.env.settings) && s.count(s.target, safe) >= s.target.Copies {
		block.replicas = min(s.target.Copies+1, len(h.nodes.serving), settings.MaxReplication.Get(h.env.settings))
	}
	block.until = h.env.now.Add(coolingHeartbeats * h.env.heartbeat())
	h.byBlock[s.block.ID] = block
	return true
}

// expire forgets a hot block whose readers have gone. Otherwise it makes sure that a timer is set.
func (h *hotBlocks) expire(s *survey) {
	block, hot := h.byBlock[s.block.ID]
	switch {
	case !hot:
	case s.liveness != namespace.Live || !h.env.now.Before(block.until):
		delete(h.byBlock, s.block.ID)
	case !h.env.now.Before(block.nextCheck):
		block.nextCheck = h.timers.set(s.block.ID, block.until.Sub(h.env.now))
		h.byBlock[s.block.ID] = block
	}
}
