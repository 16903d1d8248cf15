package repair

import (
	"slices"
	"strings"
	"testing"
	"time"

	"dfs/nn/namespace"
)

func (c *cluster) writeMany(count, replicas int, length uint64) (ids []uint64) {
	for range count {
		ids = append(ids, c.write(replicas, length))
	}
	c.run(heartbeat)
	return ids
}

func TestReplicationFollowsTheTarget(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b", "c", "c")
	ids := c.writeMany(30, 3, mib)
	for _, replicas := range []int{6, 3, 1, 3, 2, 4} {
		for _, id := range ids {
			c.setReplication(id, replicas)
		}
		c.run(5 * TickInterval)
		c.checkPerfect()
		for _, id := range ids {
			if s := c.leader.surveyor.survey(id); s.racks(s.stored, good).Flaw() != 0 {
				t.Fatalf("%d replicas are badly placed", replicas)
			}
		}
	}
}

func TestWidestReplication(t *testing.T) {
	c := newCluster(t, 1, strings.Split(strings.Repeat("abcd", 130), "")...)
	id := c.write(512, 100)
	expect(c, "copies", len(c.copies(id)), 512)
	expect(c, "holders that a reader is told of", len(c.leader.Locate(id, nil)), 32)
	c.setReplication(id, 3)
	c.run(4 * heartbeat)
	c.checkPerfect()
}

func TestNothingHappensToAnOpenBlock(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b")
	grant := c.grant(3, nil)
	c.commit(grant.Block, mib, namespace.Open, grant.Chain[:2])
	c.run(10 * heartbeat)
	expect(c, "tasks", len(c.ordered), 0)
	c.commit(grant.Block, mib, namespace.Closed, grant.Chain[:2])
	c.run(heartbeat)
	c.checkPerfect()
}

func TestBlockIsNotSealedInVain(t *testing.T) {
	c := newCluster(t, 1, "a", "b")
	id := c.write(3, mib)
	c.run(10 * heartbeat)
	expect(c, "under-replicated", c.leader.Health().UnderReplicated, 1)
	expect(c, "state", c.block(id).State, namespace.Closed)
	expect(c, "chain to append", len(c.reopen(id).Chain), 2)
}

func TestDeadNodeIsReplacedMostAtRiskFirst(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b", "b")
	for range 50 {
		c.writeOn(3, 128*mib, 0, 2, 3)
	}
	endangered := c.writeOn(3, 128*mib, 0, 1, 2)
	c.run(heartbeat)
	c.datanodes[0].kill()
	c.datanodes[1].kill()
	expect(c, "state", c.state(c.datanodes[0]), "stale")
	c.run(deadAfter - heartbeat)
	expect(c, "under-replicated", c.leader.Health().UnderReplicated, 51)
	expect(c, "tasks while stale", len(c.ordered), 0)

	c.run(10 * heartbeat)
	expect(c, "state", c.state(c.datanodes[0]), "dead")
	expect(c, "the first block copied", c.ordered[0].Block, endangered)
	expect(c, "under-replicated", c.leader.Health().UnderReplicated, 0)
	expect(c, "copied", c.leader.Health().CopiedBytes, 52*128*mib)

	c.datanodes[0].up, c.datanodes[1].up = true, true
	c.run(2 * heartbeat)
	c.checkPerfect()
}

func TestSilentNodeGoesStaleThenDead(t *testing.T) {
	c := newCluster(t, 1, "a", "b")
	dn := c.datanodes[0]
	for _, step := range []struct {
		paused bool
		time   time.Duration
		state  string
	}{{true, 2 * heartbeat, "live"}, {true, 2 * heartbeat, "stale"}, {false, heartbeat, "live"}, {true, deadAfter + heartbeat, "dead"}, {false, heartbeat, "live"}} {
		dn.paused = step.paused
		c.run(step.time)
		expect(c, "state", c.state(dn), step.state)
	}
}

func TestPausedNamenodeBlamesNobody(t *testing.T) {
	c := newCluster(t, 1, "a", "b")
	c.now = c.now.Add(2 * deadAfter)
	c.tick(c.leader)
	expect(c, "state", c.state(c.datanodes[0]), "live")
}

func TestTasksAreManyButBounded(t *testing.T) {
	for length, perNode := range map[uint64]uint64{100: maxTasks, 128 * mib: 4} {
		c := newCluster(t, 1, "a", "a", "b", "b")
		for _, dn := range c.datanodes {
			dn.idle = true
		}
		for _, id := range c.writeMany(1500, 1, length) {
			c.setReplication(id, 2)
		}
		c.run(heartbeat)
		expect(c, "tasks", c.leader.Health().Tasks, 4*perNode)
	}
}

func TestDamagedReplicaStaysUntilReplaced(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b")
	id := c.write(3, mib)
	c.run(heartbeat)
	for _, dn := range c.datanodes {
		dn.idle = true
	}
	key := replicaKey{id, 0}
	c.lose(c.datanodes[0], key, true)
	c.datanodes[0].verify(key)
	c.datanodes[1].store(key, &replica{length: 100})
	c.run(5 * heartbeat)
	expect(c, "copies", len(c.copies(id)), 3)
	expect(c, "corrupt", c.leader.Health().CorruptReplicas, 1)
	expect(c, "problem", c.leader.Judge(id).Problem, "1 of 3 replicas are live; 1 corrupt")
	for _, dn := range c.datanodes {
		dn.idle = false
	}
	c.run(heartbeat)
	c.checkPerfect()
}

func TestCorruptSourceIsFoundAndPassedOver(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b")
	id := c.writeOn(2, mib, 0, 2)
	c.lose(c.datanodes[0], replicaKey{id, 0}, true)
	c.setReplication(id, 3)
	c.run(2 * heartbeat)
	c.checkPerfect()
}

func TestUnreachableReplicaIsNoSurvivor(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b")
	id := c.write(3, mib)
	c.run(heartbeat)
	c.datanodes[2].kill()
	c.setReplication(id, 2)
	c.run(5 * heartbeat)
	expect(c, "copies", len(c.copies(id)), 3)
}

// The old leader's order to delete is held up until the new one has had every
// chance to choose another victim.
func TestDelayedDeleteAcrossFailover(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "a")
	follower, old := c.addNamenode(), c.leader
	id := c.write(3, mib)
	c.run(heartbeat)
	c.setReplication(id, 2)
	c.tick(old)
	c.tick(old)
	victim := c.datanodes[slices.IndexFunc(c.datanodes, func(dn *datanode) bool { return len(dn.streams[0].orders) > 0 })]
	victim.paused = true
	for _, dn := range c.datanodes {
		if dn != victim {
			dn.capacity /= 2 // so that the new leader would choose differently
		}
	}
	c.run(heartbeat + TickInterval)
	c.elect(follower)
	c.depose(old)
	c.run(heartbeat)
	victim.paused = false
	c.run(heartbeat)
	c.checkPerfect()
}

func TestPendingDeleteIsNoSurvivor(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "a")
	id := c.write(3, mib)
	c.run(heartbeat)
	c.setReplication(id, 2)
	c.tick(c.leader)
	c.tick(c.leader)
	for _, n := range c.leader.nodes.all {
		if len(n.stream.orders.deleting) == 0 {
			n.disks.used = n.disks.capacity
		}
	}
	c.setReplication(id, 2)
	c.tick(c.leader)
	c.run(heartbeat)
	c.checkPerfect()
}

func TestNodeThatIgnoresOrdersStartsAfresh(t *testing.T) {
	c := newCluster(t, 1, "a")
	c.free(c.writeMany(1, 1, mib)[0])
	c.tick(c.leader)
	c.datanodes[0].streams[0].orders = nil
	c.run(orderTimeout + 2*heartbeat)
	c.checkPerfect()
}

func TestMisplacedBlocksMoveWhenARackAppears(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "a")
	c.writeMany(20, 3, mib)
	c.checkPerfect()
	c.safeMode = true
	c.addDatanode("b")
	c.run(heartbeat)
	expect(c, "misplaced", c.leader.Health().Misplaced, 20)
	expect(c, "tasks in safe mode", len(c.ordered), 0)
	c.safeMode = false
	c.run(heartbeat)
	c.checkPerfect()
}
