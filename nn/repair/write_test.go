package repair

import (
	"slices"
	"strings"
	"testing"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

func racksOf(chain []*rpc.Datanode) (racks []string) {
	for _, info := range chain {
		racks = append(racks, info.Place.Rack)
	}
	return racks
}

func describeHolders(holders []*rpc.Holder) string {
	var list []string
	for _, holder := range holders {
		list = append(list, holder.Node.Name)
		if holder.Stale {
			list[len(list)-1] += "?"
		}
	}
	return strings.Join(list, " ")
}

func TestChainStartsAtHomeAndCrossesRacksOnce(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b", "c", "c")
	for i := range 60 {
		home := c.datanodes[i%6].info
		grant := c.grant(3, home.Place)
		racks := racksOf(grant.Chain)
		if grant.Chain[0] != home || racks[1] == racks[0] || racks[2] != racks[1] || grant.Required != 2 {
			t.Fatalf("a writer on %s got %v on %v", home.Name, names(grant.Chain), racks)
		}
	}
}

func TestOneMachineSpreadsEvenly(t *testing.T) {
	for _, layout := range []string{"abab", "ababa", "aaaa", "abcabc"} {
		c := newCluster(t, 1, strings.Split(layout, "")...)
		for _, dn := range c.datanodes {
			dn.info.Place.Machine = "here"
		}
		c.leader.nodes.regroup()
		counts := map[string]int{}
		for range 300 {
			chain := c.grant(3, &rpc.Place{Machine: "here"}).Chain
			expect(c, "racks entered", len(slices.Compact(racksOf(chain))), min(2, 1+strings.Count(layout, "b")))
			for _, info := range chain {
				counts[info.Name]++
			}
		}
		for name, count := range counts {
			if mean := 900 / len(layout); count < mean*95/100 || count > mean*105/100 {
				t.Errorf("%s: %s got %d replicas, and the mean is %d", layout, name, count, mean)
			}
		}
	}
}

func TestChainSkipsUnfitNodes(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "a", "a", "a", "a", "a", "a")
	c.datanodes[0].kill()
	c.datanodes[1].capacity = mib
	c.setDuty(c.datanodes[2], rpc.Duty_DUTY_MAINTENANCE, time.Time{})
	busy := c.datanodes[3]
	busy.send(busy.streams[0], &rpc.Report{Load: &rpc.Load{Streams: 500}})
	c.run(2 * heartbeat)
	for range 20 {
		got := names(c.grant(3, busy.info.Place, "dn5").Chain)
		slices.Sort(got)
		expect(c, "chain", strings.Join(got, " "), "dn6 dn7 dn8")
	}
}

func TestAvoidedNodesAreUsedOnlyIfNeeded(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b")
	expect(c, "nodes with one avoided", len(c.grant(3, nil, "dn1").Chain), 2)
	expect(c, "nodes with all avoided", len(c.grant(3, nil, "dn1", "dn2", "dn3", "dn3").Chain), 2)
}

func TestOpenBlocksGrowthSteersButNeverRefuses(t *testing.T) {
	c := newCluster(t, 1, "a", "a")
	c.datanodes[0].capacity, c.datanodes[1].capacity = 200*mib, 1500*mib
	c.run(2 * heartbeat)
	onSmall := 0
	for range 12 {
		if c.grant(1, nil).Chain[0].Name == "dn1" {
			onSmall++
		}
	}
	expect(c, "open blocks on the small node", onSmall, 1)
	for range 500 {
		expect(c, "refusal", c.grant(2, nil).Refusal, nil)
	}
}

func TestRefusals(t *testing.T) {
	c := newCluster(t, 1)
	code := func(replicas int) rpc.Code { return c.grant(replicas, nil).Refusal.GetCode() }
	expect(c, "a new cluster", code(3), rpc.Code_UNAVAILABLE)
	c.run(arrivalTime)
	expect(c, "an empty cluster", code(3), rpc.Code_NO_DATANODES)

	first := c.addDatanode("a")
	expect(c, "a node that has yet to report", code(3), rpc.Code_UNAVAILABLE)
	c.run(heartbeat)
	expect(c, "required of the only node", c.grant(3, nil).Required, 1)

	second := c.addDatanode("a")
	c.run(heartbeat)
	second.kill()
	expect(c, "one of two", code(3), rpc.Code_NO_DATANODES)
	expect(c, "one of two, for one replica", code(1), rpc.Code_OK)

	second.up, first.capacity = true, mib/2
	c.run(2 * heartbeat)
	expect(c, "one of two is full", code(3), rpc.Code_NO_SPACE)

	c.restartNamenode(c.leader)
	expect(c, "after a restart", code(3), rpc.Code_UNAVAILABLE)
}

func TestReopeningNeedsEveryHolder(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b")
	id := c.writeOn(3, 100, 0, 2, 3)
	for length := uint64(200); length < 2000; length += 100 {
		grant := c.reopen(id) // sometimes before the reports of the last append
		expect(c, "chain", len(grant.Chain), 3)
		c.commit(id, length, namespace.Closed, grant.Chain)
		c.run(time.Duration(length%300) * time.Millisecond)
	}
	expect(c, "state", c.block(id).State, namespace.Closed)
	c.datanodes[2].kill()
	grant := c.reopen(id)
	expect(c, "chain without a holder", len(grant.Chain), 0)
	expect(c, "refusal", grant.Refusal, nil)
}

func TestLocateOrder(t *testing.T) {
	c := newCluster(t, 1, "dc2/r1", "dc1/r2", "dc1/r1", "dc1/r1", "dc1/r1", "dc1/r1")
	id := c.writeOn(6, mib, 0, 1, 2, 3, 4, 5)
	c.safeMode = true
	c.datanodes[4].kill()
	c.lose(c.datanodes[5], replicaKey{id, 0}, true)
	c.leader.Suspect(&rpc.ReportCorrupt{Block: id, Node: "dn6"})
	c.run(heartbeat)
	expect(c, "holders", describeHolders(c.leader.Locate(id, c.datanodes[3].info.Place)), "dn4 dn3 dn2 dn1 dn5? dn6")
}

func TestUnconfirmedReplicasAreGoodForReadingButNoProof(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b")
	for _, dn := range c.datanodes[1:] {
		dn.mute = true
	}
	id := c.writeOn(3, mib, 0, 1, 2)
	expect(c, "holders", len(c.leader.Locate(id, nil)), 3)
	c.run(heartbeat)
	expect(c, "tasks while reports are on the way", len(c.ordered), 0)
	c.setReplication(id, 1)
	c.run(heartbeat)
	expect(c, "state without proof", c.block(id).State, namespace.Closed)
	for _, dn := range c.datanodes {
		dn.mute = false
	}
	c.run(heartbeat)
	c.checkPerfect()
}

func TestFalselyNamedHolderExpires(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b")
	id := c.writeOn(3, mib, 0, 2)
	c.edit(id, func(*namespace.Block) {}, "dn1", "dn3", "dn4")
	c.run(2 * heartbeat)
	expect(c, "copies", len(c.copies(id)), 2)
	c.run(10 * heartbeat)
	c.checkPerfect()
}

func TestReportOlderThanTheCommit(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b")
	id := c.writeOn(3, 100, 0, 1, 2)
	late := c.datanodes[0]
	c.commit(id, 200, namespace.Closed, c.reopen(id).Chain)
	if err := c.leader.Report(late.streams[0].stream, late.streams[0].reports[0].Report, c.now); err != nil {
		t.Fatal(err)
	}
	expect(c, "live replicas", c.leader.Judge(id).Live, 3)
}

func TestSpace(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b")
	for i, capacity := range []uint64{100, 100, 200, 9000} {
		c.datanodes[i].capacity = capacity * mib
	}
	c.run(2 * heartbeat)
	space := c.leader.Space()
	expect(c, "total", space.TotalBytes, 200*mib)
	if space.FreeBytes < 190*mib || space.FreeBytes >= 200*mib {
		t.Errorf("%d bytes are free", space.FreeBytes)
	}
}
