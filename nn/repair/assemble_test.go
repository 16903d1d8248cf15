package repair

import (
	"testing"
	"time"

	"dfs/internal/require"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// openCopy makes an empty block as OpenCopies does, with no chain.
func (c *cluster) openCopy(replicas int) uint64 {
	id := max(c.leader.log.last, loggedEpoch) + 1
	c.log(namespace.BlockChange{Block: namespace.Block{ID: id, Replication: replicas}})
	return id
}

func TestAnAssemblyGetsEveryReplicaOrNone(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b")
	parts := []namespace.Extent{{Block: c.write(3, mib), Length: 100}}
	c.run(time.Second)
	holders, outcome, err := c.leader.Assemble(c.openCopy(5), parts)
	if err != nil || len(holders) != 3 {
		t.Fatalf("on three nodes, five replicas go to %v: %v", holders, err)
	}
	c.leader.Follow()
	require.Code(t, <-outcome, rpc.Code_UNAVAILABLE)

	c.elect(c.leader)
	c.datanodes[2].kill()
	c.run(2 * deadAfter)
	_, _, err = c.leader.Assemble(c.openCopy(3), parts)
	require.Code(t, err, rpc.Code_NO_DATANODES)
}

func TestAnAssemblyWaitsForRepairAndSafeMode(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b")
	source := c.write(2, mib)
	parts := []namespace.Extent{{Block: source, Length: 100}}
	c.run(time.Second)
	c.setReplication(source, 3)
	_, _, err := c.leader.Assemble(c.openCopy(2), parts)
	require.Code(t, err, rpc.Code_BUSY)

	c.run(5 * time.Second)
	c.safeMode = true
	c.run(time.Second)
	_, _, err = c.leader.Assemble(c.openCopy(2), parts)
	require.Code(t, err, rpc.Code_BUSY)

	c.safeMode = false
	c.run(time.Second)
	_, _, err = c.leader.Assemble(c.openCopy(2), parts)
	require.OK(t, err)
}

func TestACopyIsProvenOnlyByReportsFromAllItsNodes(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b", "c")
	block := c.write(3, mib)
	expect := func(when string, coded, want bool) {
		t.Helper()
		if got := c.leader.IsProven(block, coded); got != want {
			t.Fatalf("%s, proven is %v", when, got)
		}
	}
	c.edit(block, func(b *namespace.Block) { b.State = namespace.Sealed })
	expect("before the reports", false, false)
	c.run(2 * time.Second)
	expect("after the reports", false, true)
	c.setCoding(block, "rs-3-2")
	expect("before the coding", true, false)
	c.run(10 * time.Second)
	expect("after the coding", true, true)
	c.datanodes[0].kill()
	c.run(5 * time.Second)
	expect("without a shard", true, false)
}
