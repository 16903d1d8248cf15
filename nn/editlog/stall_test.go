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
		if synctest.Wait(); old.log.AbandonIfStuck(term) || old.log.Delay() < time.Second-tickInterval {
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
		if time.Sleep(electionTimeout); c.leader().leads() == term || old.log.Delay() > 0 {
			t.Errorf("the term goes on, or the delay of %v", old.log.Delay())
		}
	})
}

func TestAnOnlyVoterIsNeverAbandoned(t *testing.T) {
	withCluster(t, three[:1], func(t *testing.T, c *cluster) {
		leader := c.leader()
		_, release := holdSyncs(c.disks[leader.name()])
		outcome := leader.propose(edit(0))
		if time.Sleep(2 * maxStall); leader.log.AbandonIfStuck(leader.leads()) || leader.log.Delay() == 0 {
			t.Error("it was abandoned, or has no delay")
		}
		must(t, leader.log.Barrier(t.Context()))
		release()
		must(t, <-outcome)
	})
}
