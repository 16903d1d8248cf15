package editlog

import (
	"testing"
	"testing/synctest"
	"time"

	"dfs/rpc"
)

func TestAStuckLeaderIsAbandonedWithoutItsDisk(t *testing.T) {
	withCluster(t, three, func(t *testing.T, c *cluster) {
		old := c.leader()
		term := old.leads()
		time.Sleep(2 * idleInterval)
		_, release := holdSyncs(c.disks[old.name()])
		old.propose(edit(0))
		time.Sleep(time.Second)
		barrier := make(chan error, 1)
		go func() { barrier <- old.log.Barrier(t.Context()) }()
		synctest.Wait()
		if old.log.AbandonIfStuck(term) || old.log.Delay() < time.Second-tickInterval {
			t.Errorf("after one second, it is abandoned or has a delay of %v", old.log.Delay())
		}

		time.Sleep(maxStall)
		if !old.log.AbandonIfStuck(term) {
			t.Error("it was not abandoned")
		}
		wantCode(t, <-barrier, rpc.Code_NOT_LEADER)
		wantCode(t, old.log.Barrier(t.Context()), rpc.Code_NOT_LEADER)
		release()
		c.converge(1)
		time.Sleep(electionTimeout)
		if c.leader().leads() == term || old.log.Delay() > 0 {
			t.Errorf("the term goes on, or the delay of %v", old.log.Delay())
		}
	})
}

func TestAnOnlyVoterIsNeverAbandoned(t *testing.T) {
	withCluster(t, three[:1], func(t *testing.T, c *cluster) {
		leader := c.leader()
		_, release := holdSyncs(c.disks[leader.name()])
		outcome := leader.propose(edit(0))
		time.Sleep(2 * maxStall)
		if leader.log.AbandonIfStuck(leader.leads()) || leader.log.Delay() == 0 {
			t.Error("it was abandoned, or has no delay")
		}
		must(t, leader.log.Barrier(t.Context()))
		release()
		must(t, <-outcome)
	})
}

func TestALeaderHandsOverAfterSeveralSlowStallsButNotOften(t *testing.T) {
	var s stallDetector
	now := time.Unix(1e6, 0)
	for i, step := range []struct {
		after, stall time.Duration
		want         bool
	}{
		{0, slowStall, false}, {slowPeriod, slowStall, false}, {time.Second, slowStall, false}, // too far apart
		{time.Second, slowStall - 1, false}, {time.Second, slowStall, true},
		{time.Second, slowStall, false}, // too soon after the hand-over
		{slowPause, slowStall, false}, {time.Second, slowStall, false}, {time.Second, slowStall, true},
	} {
		now = now.Add(step.after)
		if got := s.tooSlowToLead(step.stall, now); got != step.want {
			t.Fatalf("step %d: got %v", i, got)
		}
		if step.want {
			s.noteHandOver(now)
		}
	}
}
