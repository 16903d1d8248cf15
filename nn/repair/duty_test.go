package repair

import (
	"math"
	"testing"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

func TestDecommission(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b")
	ids := c.writeMany(20, 3, mib)
	leaving := c.datanodes[0]
	c.setDuty(leaving, rpc.Duty_DUTY_DECOMMISSION, time.Time{})
	expect(c, "state at once", c.state(leaving), "decommissioning")
	c.run(10 * heartbeat)
	expect(c, "state with nowhere to go", c.state(leaving), "decommissioning")
	expect(c, "blocks to move", c.leader.Nodes()[0].BlocksToMove, 20)

	c.addDatanode("b")
	c.run(heartbeat)
	expect(c, "state", c.state(leaving), "decommissioned")
	expect(c, "holders", describeHolders(c.leader.Judge(ids[0]).Holders), "dn2 dn3 dn4")

	leaving.kill()
	c.datanodes, c.records = c.datanodes[1:], c.records[1:]
	c.leader.SetNodes(c.records, c.now)
	c.run(TickInterval)
	c.checkPerfect()
	expect(c, "nodes", len(c.leader.Nodes()), 3)
}

func TestNewLeaderNeedsItsOwnProofToDecommission(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b")
	follower, leaving := c.addNamenode(), c.datanodes[0]
	c.writeOn(2, mib, 0, 2)
	c.setDuty(leaving, rpc.Duty_DUTY_DECOMMISSION, time.Time{})
	c.run(heartbeat)
	c.datanodes[1].paused = true
	c.elect(follower)
	c.run(heartbeat)
	expect(c, "state", c.state(leaving), "decommissioning")
	c.datanodes[1].paused = false
	c.run(heartbeat)
	expect(c, "state", c.state(leaving), "decommissioned")
}

func TestDecommissionWaitsForWriters(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b")
	grant := c.grant(3, nil)
	leaving := c.datanode(grant.Chain[0])
	c.setDuty(leaving, rpc.Duty_DUTY_DECOMMISSION, time.Time{})
	c.run(heartbeat)
	expect(c, "state", c.state(leaving), "decommissioning")
	c.commit(grant.Block, mib, namespace.Closed, grant.Chain)
	c.run(heartbeat)
	expect(c, "state", c.state(leaving), "decommissioned")
	expect(c, "copies", len(c.copies(grant.Block)), 4)
}

func TestMaintenanceCopiesOnlyWhatWouldBeUnreadable(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b")
	c.writeMany(20, 2, mib)
	lone, dn := c.writeOn(1, mib, 0), c.datanodes[0]
	c.setDuty(dn, rpc.Duty_DUTY_MAINTENANCE, c.now.Add(3*deadAfter))
	c.run(TickInterval)
	expect(c, "state", c.state(dn), "entering-maintenance")
	c.run(heartbeat)
	expect(c, "state", c.state(dn), "maintenance")
	dn.kill()
	c.run(2 * deadAfter)
	expect(c, "tasks", len(c.ordered), 1)
	expect(c, "verdict", c.leader.Judge(lone).Verdict, rpc.FileHealth_HEALTHY)

	c.run(deadAfter)
	expect(c, "state once its time is up", c.state(dn), "dead")
	expect(c, "under-replicated", c.leader.Health().UnderReplicated, 0)
}

func TestBalancerFillsANewNode(t *testing.T) {
	for _, rack := range []string{"a", "c"} {
		c := newCluster(t, 1, "a", "a", "b", "b")
		c.writeMany(200, 3, 4*mib)
		for _, dn := range c.datanodes {
			dn.capacity = 1000 * mib
		}
		c.run(2 * heartbeat)
		expect(c, "tasks in a balanced cluster", len(c.ordered), 0)
		c.addDatanode(rack).capacity = 1000 * mib
		c.run(2 * TickInterval)
		if c.leader.Health().UnbalancedBytes < 300*mib {
			t.Errorf("health is %v", c.leader.Health())
		}
		c.run(10 * heartbeat)
		c.checkPerfect()
		for _, dn := range c.datanodes {
			if fill := float64(dn.used()) / float64(dn.capacity); math.Abs(fill-0.48) > stopGap {
				t.Errorf("%s is %.2f full", dn.info.Name, fill)
			}
		}
		if len(c.ordered) > 130 {
			t.Errorf("%d moves put at most 120 blocks on the new node", len(c.ordered))
		}
	}
}

func TestBalancerKeepsTheRackRule(t *testing.T) {
	c := newCluster(t, 1, "a", "b", "b", "b", "b")
	c.writeMany(50, 2, 8*mib)
	for _, dn := range c.datanodes {
		dn.capacity = 500 * mib
	}
	c.run(10 * heartbeat)
	expect(c, "replicas on the lone node of its rack", len(c.datanodes[0].replicas), 50)
	moves := len(c.ordered)
	c.run(10 * heartbeat)
	expect(c, "moves once nothing can be gained", len(c.ordered), moves)
}

func TestHotBlockGainsAndLosesReplicas(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "a", "b", "b", "b")
	id := c.writeMany(1, 2, mib)[0]
	for range 10 {
		holders := c.holders(id)
		for _, dn := range holders {
			dn.hot = []*rpc.HotBlock{{Block: id, Readers: uint32(60 / len(holders))}}
		}
		c.run(5 * heartbeat / 2)
	}
	if copies := len(c.copies(id)); copies < 4 || copies > 5 {
		t.Fatalf("60 readers have %d copies", copies)
	}
	expect(c, "over-replicated", c.leader.Health().OverReplicated, 0)
	for _, dn := range c.datanodes {
		dn.hot = nil
	}
	c.run((coolingHeartbeats + 1) * heartbeat)
	c.checkPerfect()
}
