package repair

import (
	"slices"
	"time"

	"dfs/internal/settings"
	"dfs/rpc"
)

const (
	// A node has a window of tasks, as a worker and again as a source: two
	// seconds' worth of bytes within these bounds, and at most maxTasks of them.
	leastWindow, mostWindow = 8 << 20, 512 << 20
	maxTasks                = 128

	firstBackoff, longestBackoff = 250 * time.Millisecond, time.Minute
	// shunTime is how long other nodes are preferred to one whose task failed.
	shunTime = 5 * time.Second
)

// task is a fetch or an encoding that a datanode was ordered to do.
type task struct {
	id, block uint64
	bytes     int64       // that it stores in all
	encodes   *rpc.Coding // nil for a fetch
	charges   []charge
}

// charge is an amount that a task adds to one of a node's commitments.
type charge struct {
	account *int64
	amount  int64
}

func (t *task) charge(account *int64, amount int64) {
	*account += amount
	t.charges = append(t.charges, charge{account, amount})
}

// backoff is the rest that a block gets after a failure.
type backoff struct {
	pause time.Duration
	until time.Time
}

func (k *Keeper) window() int64 {
	if bandwidth := settings.RepairBandwidth.Get(k.settings); bandwidth > 0 {
		return max(2*min(bandwidth, mostWindow/2), leastWindow)
	}
	return mostWindow
}

// costOf returns how much of a window it takes to move some bytes.
func (k *Keeper) costOf(bytes uint64) int64 { return max(int64(bytes), k.window()/maxTasks) }

// windowFor keeps half of each window for blocks that are at risk.
func (k *Keeper) windowFor(l level) int64 {
	if l > toCopy {
		return k.window() / 2
	}
	return k.window()
}

// assign sends an order to a trusted node, and returns its task to be charged.
func (k *Keeper) assign(worker *node, s *survey, order *rpc.Task) *task {
	// Random, so that an outcome from before a restart is not taken for this one's.
	order.Id, order.Block, order.BlockLength = k.random.Uint64(), s.block.ID, s.block.Length
	outbox := worker.link.outbox()
	outbox.Tasks = append(outbox.Tasks, order)
	t := &task{id: order.Id, block: order.Block}
	worker.link.tasks = append(worker.link.tasks, t)
	k.working[t.block]++
	k.taskCount++
	return t
}

func (k *Keeper) release(t *task) {
	for _, c := range t.charges {
		*c.account -= c.amount
	}
	if k.working[t.block]--; k.working[t.block] == 0 {
		delete(k.working, t.block)
	}
	k.taskCount--
	k.capacityFreed()
}

// abandonTasks gives up on the tasks of a node that has gone stale. The audit
// that follows finds their blocks.
func (k *Keeper) abandonTasks(link *Stream) {
	for _, t := range link.tasks {
		k.release(t)
	}
	link.tasks = nil
	if link.unsent != nil {
		link.unsent.Tasks = nil
	}
}

func (k *Keeper) finishTask(link *Stream, outcome *rpc.Outcome) (work int) {
	index := slices.IndexFunc(link.tasks, func(t *task) bool { return t.id == outcome.GetTask() })
	if index < 0 {
		return 1
	}
	t := link.tasks[index]
	link.tasks, link.finished = slices.Delete(link.tasks, index, index+1), k.now
	k.release(t)
	for _, source := range outcome.Corrupt {
		k.suspect(t.block, source.GetShard(), source.GetNode().GetName())
	}
	err := outcome.Error.Err()
	if err == nil && t.encodes != nil {
		err = k.noteEncoded(t, outcome.ShardCrcs)
	}
	if err == nil {
		k.copiedBytes += uint64(t.bytes)
	} else {
		k.backOff(link.node, t.block, err)
	}
	return k.reexamine(t.block)
}

func (k *Keeper) backOff(worker *node, block uint64, err error) {
	if k.now.After(worker.shunUntil) {
		k.logger.Warn("a copy failed, and will be tried again", "datanode", worker.name(), "block", blockName(block), "error", err)
		worker.shunUntil = k.now.Add(shunTime)
	}
	k.rest(block)
}

func (k *Keeper) rest(block uint64) {
	if last := k.backoffs[block]; !k.now.Before(last.until) {
		pause := min(max(2*last.pause, firstBackoff), longestBackoff)
		k.backoffs[block] = backoff{pause, k.remind(block, pause)}
	}
}
