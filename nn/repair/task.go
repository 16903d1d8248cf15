package repair

import (
	"slices"
	"time"

	"dfs/internal/settings"
	"dfs/rpc"
)

const (
	// A node's window limits the tasks that it runs, and again the tasks that read from it.
	// It is two seconds' worth of bytes, within these bounds, and at most maxTasks tasks.
	leastWindow, mostWindow = 8 << 20, 512 << 20
	maxTasks                = 128

	// avoidTime is how long other nodes are preferred to one whose task failed.
	avoidTime = 5 * time.Second
)

// task is a fetch, an encoding or an assembly that a datanode was ordered to do.
type task struct {
	id, block uint64
	bytes     int64       // that it stores in all
	encodes   *rpc.Coding // nil for any other work
	charges   []charge
	outcome   chan<- error // of an assembly; it has room for the one value that it gets
}

// charge is an amount that a task adds to a field of some node's pendingWork.
type charge struct {
	account *int64
	amount  int64
}

// charge adds an amount to an account until the task ends.
func (t *task) charge(account *int64, amount int64) {
	*account += amount
	t.charges = append(t.charges, charge{account, amount})
}

// report tells whoever waits for the task how it has ended.
func (t *task) report(err error) {
	if t.outcome != nil {
		t.outcome <- err
	}
}

var errTaskAbandoned = rpc.Errorf(rpc.Code_UNAVAILABLE, "the datanode has gone, or this namenode no longer leads")

// taskTable tracks the tasks that are under way. Each is also in its worker's stream.
// However a task ends, its charges are taken back exactly once.
type taskTable struct {
	env       *env
	queue     *workQueue
	backoffs  *backoffs
	encodings *encodings

	perBlock    map[uint64]int // how many are under way
	running     int
	copiedBytes uint64 // by the tasks that succeeded in this term
}

func (tt *taskTable) reset() { tt.perBlock, tt.running, tt.copiedBytes = map[uint64]int{}, 0, 0 }

func (tt *taskTable) anyFor(block uint64) bool { return tt.perBlock[block] > 0 }

func (tt *taskTable) window() int64 {
	if bandwidth := settings.RepairBandwidth.Get(tt.env.settings); bandwidth > 0 {
		return max(2*min(bandwidth, mostWindow/2), leastWindow)
	}
	return mostWindow
}

// windowFor keeps half of each window for blocks that are at risk.
func (tt *taskTable) windowFor(p priority) int64 {
	if p > toCopy {
		return tt.window() / 2
	}
	return tt.window()
}

// costOf returns how much of a window it takes to move some bytes.
func (tt *taskTable) costOf(bytes uint64) int64 { return max(int64(bytes), tt.window()/maxTasks) }

// start sends an order to a node that obeys this leader. The caller charges the task.
func (tt *taskTable) start(worker *node, s *survey, order *rpc.Task) *task {
	// The id is random, so that an outcome from before a restart is not taken for this task's.
	order.Id, order.Block, order.BlockLength = tt.env.random.Uint64(), s.block.ID, s.block.Length
	outbox := worker.stream.outbox()
	outbox.Tasks = append(outbox.Tasks, order)
	t := &task{id: order.Id, block: order.Block}
	worker.stream.orders.tasks = append(worker.stream.orders.tasks, t)
	tt.perBlock[t.block]++
	tt.running++
	return t
}

// finish takes a task's outcome, and returns its block for the caller to examine.
// It ignores an outcome of a task that is not under way.
func (tt *taskTable) finish(stream *Stream, outcome *rpc.Outcome) (block uint64, known bool) {
	o := &stream.orders
	index := slices.IndexFunc(o.tasks, func(t *task) bool { return t.id == outcome.GetTask() })
	if index < 0 {
		return 0, false
	}
	t := o.tasks[index]
	o.tasks = slices.Delete(o.tasks, index, index+1)
	o.taskProgress = tt.env.now
	tt.release(t)

	err := outcome.Error.Err()
	if err == nil && t.encodes != nil {
		err = tt.encodings.add(t.block, t.encodes, outcome.ShardCrcs)
	}
	if err == nil {
		tt.copiedBytes += uint64(t.bytes)
	} else {
		tt.noteFailure(stream.node, t.block, err)
	}
	t.report(err)
	return t.block, true
}

func (tt *taskTable) noteFailure(worker *node, block uint64, err error) {
	if tt.env.now.After(worker.avoidUntil) {
		tt.env.logger.Warn("a copy failed, and will be tried again", "datanode", worker.name(), "block", blockName(block), "error", err)
		worker.avoidUntil = tt.env.now.Add(avoidTime)
	}
	tt.backoffs.start(block)
}

// abandon gives up the tasks of a node that has gone stale. The scan that follows finds their blocks.
func (tt *taskTable) abandon(stream *Stream) {
	o := &stream.orders
	for _, t := range o.tasks {
		tt.release(t)
		t.report(errTaskAbandoned)
	}
	o.tasks = nil
	if o.unsent != nil {
		o.unsent.Tasks = nil
	}
}

func (tt *taskTable) release(t *task) {
	for _, c := range t.charges {
		*c.account -= c.amount
	}
	tt.perBlock[t.block]--
	if tt.perBlock[t.block] == 0 {
		delete(tt.perBlock, t.block)
	}
	tt.running--
	tt.queue.wakeIfWaiting()
}
