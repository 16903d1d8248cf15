package openfile

import (
	"testing"
	"time"

	"dfs/client/internal/memory"
	"dfs/client/internal/pending"
)

var epoch = time.Unix(1e9, 0)

// queueOf returns a queue of small batches, all written at epoch. All but the last are frozen.
func queueOf(batches int) *pending.Queue {
	queue := new(pending.Queue)
	for i := range batches {
		if open := queue.Open(); open != nil {
			open.Freeze()
		}
		queue.Supply(memory.Unlimited(10), 0, epoch)
		queue.Write([]byte("0123456789"), uint64(10*i))
	}
	return queue
}

func TestWhenAWriterSendsAndCommits(t *testing.T) {
	inUse := writerState{now: epoch, needsLease: true}
	for _, test := range []struct {
		name         string
		batches      int
		sent, wanted uint64
		state        writerState
		commit       commitKind
		sleep        time.Duration
	}{
		{"a small write waits for more", 1, 0, 0, inUse, noCommit, commitDelay},
		{"until it is due", 1, 0, 0, writerState{now: epoch.Add(commitDelay), needsLease: true}, commitAndEndExchange, 0},
		{"or is flushed", 1, 0, 1, inUse, commitAndEndExchange, 0},
		{"a close releases the lease in the same commit", 1, 0, 1, writerState{now: epoch}, commitAndRelease, 0},
		{"a frozen batch is sent at once", 2, 0, 0, inUse, noCommit, 0},
		{"a flush does not wait for later batches", 2, 0, 1, inUse, commitInBackground, 0},
		{"a stream commits every few batches", 5, 3, 0, inUse, commitInBackground, 0},
		{"an old block is closed", 2, 0, 0, writerState{now: epoch, needsLease: true, blockIsOld: true}, commitAndCloseBlock, 0},
	} {
		s, queue := schedule{commitBatches: 4, sent: test.sent, wanted: test.wanted}, queueOf(test.batches)
		next, sleep := s.next(queue, test.state)
		if next.commit != test.commit || sleep != test.sleep {
			t.Errorf("%s: got commit %d and sleep %v", test.name, next.commit, sleep)
		}
		if sleep == 0 && (next.batch != queue.Get(test.sent+1) || !next.batch.Frozen) {
			t.Errorf("%s: the next batch is not the one to send, or may still change", test.name)
		}
	}
}

func TestWhenAnIdleWriterEnds(t *testing.T) {
	idleFor := func(idle time.Duration) writerState {
		return writerState{now: epoch.Add(idle), lastCommit: epoch, hasBlocks: true, needsLease: true}
	}
	for _, test := range []struct {
		name     string
		schedule schedule
		state    writerState
		ends     bool
	}{
		{"it keeps its block for a while", schedule{}, idleFor(idleTime - 1), false},
		{"but not for ever", schedule{}, idleFor(idleTime), true},
		{"an unused lease ends sooner", schedule{leaseUnused: true}, idleFor(unusedLeaseTime), true},
		{"it was told to stop", schedule{stopping: true}, idleFor(0), true},
		{"a commit is running", schedule{stopping: true}, writerState{commitRunning: true}, false},
		{"a change needs it", schedule{}, writerState{changing: true, needsLease: true}, false},
		{"nothing needs the lease", schedule{}, writerState{hasBlocks: true}, true},
	} {
		next, sleep := test.schedule.next(queueOf(0), test.state)
		if next != (step{}) || (sleep == 0) != test.ends || sleep > commitDelay {
			t.Errorf("%s: got %v and sleep %v", test.name, next, sleep)
		}
	}
}

func TestSmallBatchesThatAreSentAgainOpenNoStream(t *testing.T) {
	for batches := 1; batches <= 2; batches++ {
		s, queue := schedule{commitBatches: 4, sent: 1, committing: 1}, queueOf(batches)
		queue.Get(1).Freeze()
		s.rewind(0)
		next, _ := s.next(queue, writerState{now: epoch, needsLease: true})
		if next != (step{queue.Get(1), commitAndEndExchange}) {
			t.Errorf("with %d batches, the step is %+v", batches, next)
		}
	}
}
