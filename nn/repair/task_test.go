package repair

import (
	"testing"
	"time"

	"dfs/rpc"
)

func newTestBackoffs(e *env) *backoffs {
	b := &backoffs{env: e, timers: &timers{env: e}}
	b.reset()
	return b
}

func TestATaskGivesBackItsChargesOnceHoweverItEnds(t *testing.T) {
	for _, end := range []string{"success", "failure", "abandoned"} {
		t.Run(end, func(t *testing.T) {
			e, worker, s := leaderEnv(), liveNode(), surveyOf(2, soundCopy)
			table := &taskTable{env: e, queue: new(workQueue), backoffs: newTestBackoffs(e)}
			table.reset()
			task := table.start(worker, s, new(rpc.Task))
			task.bytes = mib
			task.charge(&worker.pending.arriving, mib)
			same(t, "the block has a task", table.anyFor(s.block.ID), true)

			outcome := &rpc.Outcome{Task: task.id}
			switch end {
			case "failure":
				outcome.Error = rpc.Errorf(rpc.Code_IO, "the task failed")
			case "abandoned":
				table.abandon(worker.stream)
				same(t, "unsent tasks", len(worker.stream.takeOrders(testLeader).Tasks), 0)
			}
			_, known := table.finish(worker.stream, outcome)
			same(t, "the outcome is known", known, end != "abandoned")
			_, known = table.finish(worker.stream, outcome)
			same(t, "its repeat is known", known, false)

			same(t, "pending work", worker.pending, pendingWork{})
			same(t, "tasks", table.running+len(table.perBlock), 0)
			same(t, "bytes were copied", table.copiedBytes == mib, end == "success")
			same(t, "the block backs off", table.backoffs.active(s.block.ID), end == "failure")
		})
	}
}

func TestBackoffsDoubleUpToALimit(t *testing.T) {
	e := leaderEnv()
	b := newTestBackoffs(e)
	for pause := firstBackoff; pause < 4*longestBackoff; pause *= 2 {
		b.start(7)
		b.start(7) // a second failure during a pause does not lengthen it
		e.advance(e.now.Add(min(pause, longestBackoff) - time.Nanosecond))
		same(t, "paused just before the end", b.active(7) && !b.timers.anyDue(), true)
		e.advance(e.now.Add(time.Nanosecond))
		same(t, "due at the end", !b.active(7) && b.timers.anyDue(), true)
		same(t, "the timer's block", b.timers.pop(), 7)
	}
}
