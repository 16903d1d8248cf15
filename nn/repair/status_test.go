package repair

import (
	"testing"
	"time"

	"dfs/internal/health"
	"dfs/rpc"
)

func (c *cluster) problemOf(datanode int) health.Problem {
	status := &rpc.ClusterStatus{Health: c.leader.Health(), Datanodes: c.leader.Nodes()}
	return health.DatanodeProblem(status, status.Datanodes[datanode])
}

func TestStatusOfADecommissioningThatCannotEnd(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b")
	c.writeMany(5, 3, mib)
	c.setDuty(c.datanodes[0], rpc.Duty_DUTY_DECOMMISSION, time.Time{})
	c.run(2 * heartbeat)
	expect(c, "with two others", c.problemOf(0).What, "dn1 is being decommissioned, with nowhere to copy to")
	c.datanodes[0].kill()
	c.run(heartbeat)
	expect(c, "once killed", c.problemOf(0).What, "dn1 is not answering, while being decommissioned")
}

func TestFsckNamesTheNodeToBringBack(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b")
	id := c.writeOn(1, mib, 1)
	c.run(heartbeat)
	c.datanodes[1].kill()
	for _, silence := range []time.Duration{heartbeat, 11 * time.Minute} {
		c.run(silence)
		expect(c, "problem", c.leader.Judge(id).Problem, "0 of 1 replicas are live; 1 on unreachable datanodes (dn2)")
	}
}

func TestSpaceWithoutADisk(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b")
	c.setCapacity(1000 * mib)
	c.datanodes[0].capacity = 0
	c.run(2 * heartbeat)
	expect(c, "total", c.leader.Space().TotalBytes, 1000*mib)
	expect(c, "free while two can be written to", c.leader.Space().FreeBytes, 989*mib)
	c.datanodes[1].capacity = 0
	c.run(2 * heartbeat)
	expect(c, "free with one", c.leader.Space().FreeBytes, 0)
}

func TestSpaceOfOneSharedDisk(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b")
	for _, dn := range c.datanodes {
		dn.capacity, dn.fileSystem = 1200*mib, "one"
	}
	c.run(2 * heartbeat)
	expect(c, "total", c.leader.Space().TotalBytes, 400*mib)
	expect(c, "free", c.leader.Space().FreeBytes, 400*mib)
}
