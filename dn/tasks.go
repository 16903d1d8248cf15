package dn

import (
	"context"
	"sync"
	"time"

	"dfs/rpc"
)

const (
	maxQueuedTasks = 1024
	// A task takes a slot for each slotSize bytes, up to maxSlots. So many small
	// tasks run at once, and a few large ones.
	taskSlots = 32
	maxSlots  = 8
	slotSize  = 2 << 20

	// taskTimeout is how long a task waits for another node to send or receive one packet.
	taskTimeout = 20 * time.Second
)

type queuedTask struct {
	*rpc.Task
	leaderCtx context.Context // ends when the leader that gave the task is replaced
}

func (s *session) queue(leaderCtx context.Context, task *rpc.Task) {
	select {
	case s.tasks <- queuedTask{task, leaderCtx}:
	default:
		s.finish(&rpc.Outcome{Task: task.GetId(), Error: errorAt(s.node.self, rpc.Errorf(rpc.Code_BUSY, "it has too many tasks"))})
	}
}

// finish has a task's outcome reported. If no task is queued, the report goes at once,
// because the leader may be waiting for it before it gives more.
func (s *session) finish(outcome *rpc.Outcome) {
	s.mu.Lock()
	s.outcomes = append(s.outcomes, outcome)
	s.mu.Unlock()
	s.toReport.Raise()
	if len(s.tasks) == 0 {
		s.urgent.Raise()
	}
}

// runTasks starts tasks in the order given. A task is cancelled when the session ends,
// or when its leader is replaced.
func (s *session) runTasks(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case task := <-s.tasks:
			slots := int64(min(1+task.GetBlockLength()/slotSize, maxSlots))
			if err := s.node.taskSlots.Acquire(ctx, slots); err != nil {
				return err
			}
			running.Go(func() {
				defer s.node.taskSlots.Release(slots)
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				defer context.AfterFunc(task.leaderCtx, cancel)()
				if task.leaderCtx.Err() != nil {
					cancel()
				}
				defer observeSince(s.node.timings.task, time.Now())
				outcome, err := unlessHung(ctx, s.node, func(ctx context.Context) *rpc.Outcome { return s.node.runTask(ctx, task.Task) })
				if err != nil {
					outcome = &rpc.Outcome{Task: task.GetId(), Error: errorAt(s.node.self, err)}
				}
				s.finish(outcome)
			})
		}
	}
}

func (n *node) runTask(ctx context.Context, task *rpc.Task) *rpc.Outcome {
	outcome := &rpc.Outcome{Task: task.GetId()}
	from := newSources(n, task)
	var err error
	switch work := task.GetWork().(type) {
	case *rpc.Task_Fetch:
		err = n.fetch(ctx, task, work.Fetch, from)
	case *rpc.Task_Encode:
		outcome.ShardCrcs, err = n.encode(ctx, task, work.Encode.GetTargets(), from)
	case *rpc.Task_Assemble:
		from.corrupt, err = n.assemble(ctx, task, work.Assemble)
	default:
		err = rpc.Errorf(rpc.Code_UNSUPPORTED, "the task is of a kind that is unknown here: upgrade this datanode")
	}
	if err != nil {
		outcome.Error = errorAt(n.self, err)
	}
	outcome.Corrupt = from.corrupt
	return outcome
}
