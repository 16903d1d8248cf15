package repair

import (
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

func (c *cluster) powerCut() {
	for _, dn := range c.datanodes {
		dn.kill()
	}
	c.restartNamenode(c.leader)
}

func (c *cluster) progress() string {
	ready, progress := c.leader.Reported()
	expect(c, "ready", ready, progress == "")
	return progress
}

func TestReadyAtAThousandthMissing(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "a")
	for range 1997 {
		c.writeOn(1, 100, 0)
	}
	c.writeOn(1, 100, 1)
	c.writeOn(1, 100, 2)
	c.writeOn(1, 100, 2)
	c.powerCut()
	c.datanodes[0].up = true
	c.run(heartbeat)
	expect(c, "progress", c.progress(), "1997 of 2000 blocks are reported; waiting for dn2, dn3")
	c.datanodes[1].up = true
	c.run(heartbeat)
	expect(c, "progress", c.progress(), "")
	expect(c, "missing", c.leader.Health().Missing, 2)
}

func TestLostBlockDoesNotHoldUpTheStartForEver(t *testing.T) {
	c := newCluster(t, 1, "a")
	id := c.write(1, 100)
	c.powerCut()
	c.lose(c.datanodes[0], replicaKey{id, 0}, false)
	expect(c, "progress", c.progress(), "0 of 1 blocks are reported; waiting for dn1")
	c.datanodes[0].up = true
	c.run(heartbeat)
	expect(c, "progress", c.progress(), "")
	expect(c, "verdict", c.leader.Judge(id).Verdict, rpc.FileHealth_UNREADABLE)
}

func TestRestartingEverythingCopiesNothing(t *testing.T) {
	for _, namenodeToo := range []bool{true, false} {
		c := newCluster(t, 1, "a", "a", "a", "b", "b", "b")
		c.writeMany(100, 3, mib)
		for _, dn := range c.datanodes {
			dn.kill()
		}
		c.run(2 * deadAfter)
		if namenodeToo {
			c.restartNamenode(c.leader)
		}
		for _, dn := range c.datanodes {
			dn.up = true
			c.run(2 * heartbeat)
		}
		expect(c, "tasks", len(c.ordered), 0)
		c.checkPerfect()
	}
}

func TestAbsentNodeDelaysOnlyOldShortages(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b", "b")
	old, raised := c.writeOn(2, mib, 0, 2), c.writeOn(2, mib, 1, 3)
	c.powerCut()
	for _, dn := range c.datanodes[1:] {
		dn.up = true
	}
	c.run(heartbeat)
	c.setReplication(raised, 3)
	c.run(heartbeat)
	expect(c, "live replicas after a change", c.leader.Judge(raised).Live, 3)
	expect(c, "live replicas of the other", c.leader.Judge(old).Live, 1)
	c.run(deadAfter)
	expect(c, "live replicas once the node is dead", c.leader.Judge(old).Live, 2)
}

func TestEmptyNamenodeDeletesNothing(t *testing.T) {
	c := newCluster(t, 1, "a", "a", "b")
	c.writeMany(10, 3, mib)
	c.history = nil
	c.restartNamenode(c.leader)
	c.run(2 * deadAfter)
	expect(c, "unknown replicas", c.leader.Health().UnknownReplicas, 30)

	c.datanodes[0].kill()
	c.discarded = true
	c.leader.DiscardUnknown()
	c.run(heartbeat)
	c.datanodes[0].up = true
	c.run(heartbeat)
	expect(c, "unknown replicas on the node that was away", c.leader.Health().UnknownReplicas, 10)
}

func TestImageReplacesAFollowersState(t *testing.T) {
	c := newCluster(t, 1, "a", "b")
	ids := c.writeMany(3, 2, mib)
	follower := c.addNamenode()
	c.run(5 * heartbeat)
	follower.log.blocks = map[uint64]namespace.Block{
		ids[0]:     c.block(ids[0]),
		ids[2] + 1: {ID: ids[2] + 1, Length: mib, Replication: 2, State: namespace.Sealed},
	}
	follower.log.last, follower.applied = ids[2]+1, len(c.history)
	follower.Reset()
	c.run(TickInterval)
	expect(c, "missing", follower.Health().Missing, 1)
	expect(c, "replicas, which a follower never deletes", len(c.datanodes[0].replicas), 3)
}

func TestNewStreamSupersedesTheOld(t *testing.T) {
	c := newCluster(t, 1, "a")
	kept, lost := c.write(1, mib), c.write(1, mib)
	c.run(heartbeat)
	k, info, old := c.leader, c.datanodes[0].info, c.datanodes[0].streams[0]
	stream, err := k.Attach(&rpc.Registration{Node: info}, c.now)
	expect(c, "error", err, nil)
	if _, err := k.TakeOrders(old.stream); err == nil || k.Report(old.stream, &rpc.Report{Number: old.number + 1}, c.now) == nil {
		t.Fatal("the old stream goes on")
	}
	k.Detach(old.stream)

	expect(c, "error", k.Report(stream, &rpc.Report{Number: 1, Replicas: []*rpc.Replica{{Block: kept, Length: mib}}}, c.now), nil)
	expect(c, "holders halfway", describeHolders(k.Locate(lost, nil)), "dn1?")
	expect(c, "error", k.Report(stream, &rpc.Report{Number: 2, Complete: true}, c.now), nil)
	expect(c, "holders of what was not named", describeHolders(k.Locate(lost, nil)), "")

	gone := []*rpc.Replica{{Block: kept, State: rpc.Replica_GONE}}
	expect(c, "error for a repeat", k.Report(stream, &rpc.Report{Number: 2, Replicas: gone}, c.now), nil)
	expect(c, "holders", describeHolders(k.Locate(kept, nil)), "dn1")
	expect(c, "error for a gap", rpc.CodeOf(k.Report(stream, &rpc.Report{Number: 4}, c.now)), rpc.Code_INVALID)
}

func TestSenselessReportsAreHarmless(t *testing.T) {
	c := newCluster(t, 1, "a", "b")
	id := c.write(2, mib)
	dn := c.datanodes[0]
	dn.send(dn.streams[0], &rpc.Report{
		Replicas: []*rpc.Replica{{Block: id, Shard: 256}, {Block: id, Length: 1 << 40}, {Block: 1<<64 - 1, State: rpc.Replica_GONE}},
		Outcomes: []*rpc.Outcome{{Task: 5}},
		Hot:      []*rpc.HotBlock{{Block: 1, Readers: 1000}},
	})
	c.leader.Suspect(&rpc.ReportCorrupt{Block: id, Node: "nobody"})
	c.leader.Suspect(&rpc.ReportCorrupt{Block: id, Node: "dn1"})
	c.run(heartbeat)
	c.checkPerfect()
	_, err := c.leader.Attach(&rpc.Registration{}, c.now)
	expect(c, "a node without a name", rpc.CodeOf(err), rpc.Code_INVALID)
}

// A long report lets others in as it goes, among them its node's next stream.
func TestConcurrentStreams(t *testing.T) {
	const blocks = 3 * fullBatch
	now := time.Unix(1e9, 0)
	k := New(uniformLog(blocks), slog.New(slog.DiscardHandler), now)
	report := &rpc.Report{Number: 1, Complete: true}
	for counter := range uint64(blocks) {
		report.Replicas = append(report.Replicas, &rpc.Replica{Block: loggedEpoch + 1 + counter, Length: mib})
	}
	var streams sync.WaitGroup
	for i := range 12 {
		streams.Go(func() {
			stream, err := k.Attach(&rpc.Registration{Node: &rpc.Datanode{Name: fmt.Sprint("dn", i%3)}}, now)
			if err != nil {
				t.Error(err)
				return
			}
			_ = k.Report(stream, report, now) // fails if a newer stream has begun
			k.Locate(loggedEpoch+1, nil)
		})
	}
	streams.Go(func() { settle(k, now) })
	streams.Wait()
	settle(k, now)
	if got := countBlocks(k.replicas).byClass[fine]; got != blocks {
		t.Errorf("%d of %d blocks are fine: %v", got, blocks, k.Health())
	}
}
