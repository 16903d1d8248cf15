package repair

import (
	"slices"
	"testing"
	"time"

	"dfs/rpc"
)

func TestAReplicaOnAHungDiskProvesNothing(t *testing.T) {
	c := newCluster(t, 1, "a", "a")
	id := c.writeOn(2, mib, 0, 1)
	c.datanodes[0].pace = rpc.Disk_HUNG
	c.run(2 * heartbeat)
	c.setReplication(id, 1)
	c.run(5 * time.Second)
	if len(c.datanodes[1].replicas) != 1 {
		t.Fatal("the replica on the sound disk was deleted")
	}
	if first := c.leader.Locate(id, c.datanodes[0].info.Place)[0]; first.Node.Name != "dn2" {
		t.Fatalf("a reader is sent to %v first", first)
	}
	c.datanodes[0].pace = rpc.Disk_PROMPT
	c.run(5 * time.Second)
	if left := len(c.datanodes[0].replicas) + len(c.datanodes[1].replicas); left != 1 {
		t.Fatalf("%d replicas are left", left)
	}
}

func TestChainsAvoidDisksThatAreSlowerThanTheRest(t *testing.T) {
	const hung = -1
	for _, test := range []struct {
		delays  []int // in ms
		want    []string
		refusal rpc.Code
	}{
		{delays: []int{2000, 0, 100}, want: []string{"dn2", "dn3"}},
		{delays: []int{8000, 1000, 1000}, want: []string{"dn1", "dn2", "dn3"}},
		{delays: []int{2000, 0}, want: []string{"dn1", "dn2"}},
		{delays: []int{hung, 1000, 1000}, want: []string{"dn2", "dn3"}},
		{delays: []int{hung, hung, 0}, refusal: rpc.Code_UNAVAILABLE},
	} {
		c := newCluster(t, 1, slices.Repeat([]string{"a"}, len(test.delays))...)
		for i, dn := range c.datanodes {
			dn.delayMs = uint32(test.delays[i])
			if test.delays[i] == hung {
				dn.delayMs, dn.pace = 9000, rpc.Disk_HUNG
			}
		}
		c.run(2 * heartbeat)
		grant := c.grant(3, nil)
		if got := slices.Sorted(slices.Values(names(grant.Chain))); !slices.Equal(got, test.want) || grant.Refusal.GetCode() != test.refusal {
			t.Errorf("with the delays %v, the chain is %v: %v", test.delays, got, grant.Refusal)
		}
	}
}

func TestADrainingDiskTakesFreeSpaceFromTheOthers(t *testing.T) {
	var d diskSet
	for _, test := range []struct{ draining, free, overflow int64 }{{30, 10, 0}, {70, 0, 30}} {
		d.set([]*rpc.Disk{
			{CapacityBytes: 100, UsedBytes: 60, FreeBytes: 40},
			{CapacityBytes: 100, UsedBytes: uint64(test.draining), FreeBytes: 30, Removal: rpc.Disk_DRAINING},
			{CapacityBytes: 100, FreeBytes: 100, Failure: "I/O error"},
		})
		same(t, "capacity, used, free and overflow", [4]int64{d.capacity, d.used, d.free, d.overflow}, [4]int64{100, 60 + test.draining, test.free, test.overflow})
	}
}
