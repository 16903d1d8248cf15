package repair

import (
	"strings"
	"testing"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

func newWideCluster(t *testing.T, racks string) *cluster {
	return newCluster(t, 1, strings.Split(racks, "")...)
}

func (c *cluster) writeCoded(policy string) uint64 {
	id := c.write(3, 6*mib)
	c.setCoding(id, policy)
	c.run(heartbeat)
	c.checkPerfect()
	return id
}

func TestEveryConversion(t *testing.T) {
	c := newWideCluster(t, "aaaabbbbccccdd")
	id := c.write(3, 6*mib)
	for _, policy := range []string{"rs-6-3", "none", "rs-3-2", "rs-10-4", "rs-6-3", "none"} {
		c.setCoding(id, policy)
		expect(c, "converting", c.leader.Health().Converting, 1)
		c.run(2 * heartbeat)
		expect(c, "policy", c.block(id).Coding.Name(), policy)
		expect(c, "problem", c.leader.Judge(id).Problem, "")
		c.checkPerfect()
	}
}

func TestSmallBlocksStayReplicated(t *testing.T) {
	c := newWideCluster(t, "aaabb")
	id := c.write(3, 100_000)
	c.setCoding(id, "rs-3-2")
	c.run(heartbeat)
	expect(c, "state", c.block(id).State, namespace.Closed)
	c.checkPerfect()
}

func TestShardLengthTellsPoliciesApart(t *testing.T) {
	policies := []*rpc.Coding{{Data: 3, Parity: 2}, {Data: 6, Parity: 3}, {Data: 10, Parity: 4}}
	for length := uint64(1); length < 4*mib; length += rpc.ChunkSize {
		for i, narrow := range policies {
			for _, wide := range policies[i+1:] {
				if shard := wide.ShardLength(length); shard >= rpc.LeastShardLength && shard == narrow.ShardLength(length) {
					t.Fatalf("%s and %s cut %d bytes alike", narrow.Name(), wide.Name(), length)
				}
			}
		}
	}
}

func TestPolicyMustFit(t *testing.T) {
	c := newWideCluster(t, "aaabb")
	expect(c, "rs-3-2", c.leader.CheckCoding(&rpc.Coding{Data: 3, Parity: 2}), nil)
	expect(c, "none", c.leader.CheckCoding(nil), nil)
	expect(c, "rs-6-3", rpc.CodeOf(c.leader.CheckCoding(&rpc.Coding{Data: 6, Parity: 3})), rpc.Code_INVALID)

	id := c.writeCoded("rs-3-2")
	expect(c, "problem", c.leader.Judge(id).Problem, "the loss of one rack would be fatal")
	c.setCoding(id, "rs-6-3")
	c.run(5 * heartbeat)
	expect(c, "policy", c.block(id).Coding.Name(), "rs-3-2")
}

func TestReplicasStayUntilShardsAreReported(t *testing.T) {
	c := newWideCluster(t, "aaabb")
	id := c.writeOn(2, 6*mib, 0, 3)
	c.run(heartbeat)
	c.datanodes[4].mute = true
	c.setCoding(id, "rs-3-2")
	c.run(heartbeat)
	expect(c, "copies", len(c.copies(id)), 7)
	expect(c, "policy", c.block(id).Coding.Name(), "none")
	c.datanodes[4].mute = false
	c.run(heartbeat)
	expect(c, "encodings", len(c.ordered), 1)
	c.checkPerfect()
}

func TestShardsAreRebuilt(t *testing.T) {
	c := newWideCluster(t, "aaaabbbbcccc")
	id := c.writeCoded("rs-6-3")
	holders := c.holders(id)
	for _, dn := range holders[:4] {
		dn.kill()
	}
	c.run(heartbeat)
	expect(c, "problem", strings.HasPrefix(c.leader.Judge(id).Problem, "5 of 9 shards are live, and reading takes 6; 4 on unreachable datanodes (dn"), true)
	expect(c, "missing", c.leader.Health().Missing, 1)
	holders[0].up = true
	c.run(deadAfter + heartbeat)
	expect(c, "live shards", c.leader.Judge(id).Live, 9)
	for _, dn := range holders {
		dn.up = true
	}
	c.run(2 * heartbeat)
	c.checkPerfect()
}

func TestDecommissionMovesShards(t *testing.T) {
	c := newWideCluster(t, "aabbcc")
	id := c.writeCoded("rs-3-2")
	leaving := c.holders(id)[0]
	c.setDuty(leaving, rpc.Duty_DUTY_DECOMMISSION, time.Time{})
	c.run(heartbeat)
	expect(c, "state", c.state(leaving), "decommissioned")
	expect(c, "shards elsewhere", c.goodCopies(c.block(id), func(dn *datanode) bool { return dn != leaving }), 5)
}

func TestBalancerMovesShards(t *testing.T) {
	c := newWideCluster(t, "aabbcc")
	for range 20 {
		c.writeCoded("rs-3-2")
	}
	for _, dn := range c.datanodes {
		dn.capacity = 60 * mib
	}
	added := c.addDatanode("d")
	added.capacity = 60 * mib
	c.run(10 * heartbeat)
	c.checkPerfect()
	if mean := 20 * 5 * 2.0 / (7 * 60); float64(added.used())/float64(added.capacity) < mean-stopGap {
		t.Errorf("the new node holds %d bytes", added.used())
	}
}

func TestShardOfAnEarlierPolicyIsNeverUsed(t *testing.T) {
	c := newWideCluster(t, "aaaabbbbcccc")
	id := c.writeCoded("rs-3-2")
	away := c.holders(id)[0]
	away.kill()
	c.run(deadAfter + heartbeat)
	c.setCoding(id, "rs-6-3")
	c.run(2 * heartbeat)
	c.safeMode, away.up = true, true
	c.run(heartbeat)
	expect(c, "copies", len(c.copies(id)), 10)
	for _, holder := range c.leader.Locate(id, nil) {
		if holder.Node == away.info {
			t.Fatal("a reader is offered the old shard")
		}
	}
	c.safeMode = false
	c.run(heartbeat)
	c.checkPerfect()
}

func TestShardsOnOneNodeAreSeparated(t *testing.T) {
	c := newWideCluster(t, "aaaaa")
	id := c.writeCoded("rs-3-2")
	copies := c.copies(id)
	key := replicaKey{id, copies[1].shard}
	copies[1].dn.store(key, nil)
	copies[0].dn.store(key, copies[1].replica)
	c.run(heartbeat)
	c.checkPerfect()
}

func TestLeftoversOfAFailedEncodingGo(t *testing.T) {
	c := newWideCluster(t, "aaabb")
	id := c.write(3, 6*mib)
	coding := &rpc.Coding{Data: 3, Parity: 2}
	c.datanodes[0].store(replicaKey{id, 2}, &replica{length: coding.ShardLength(6 * mib), coding: coding})
	c.run(heartbeat)
	c.checkPerfect()
}

func TestRefusedConversionIsRetriedSlowly(t *testing.T) {
	c := newWideCluster(t, "aaabb")
	id := c.write(3, 6*mib)
	c.refusals = 8
	c.setCoding(id, "rs-3-2")
	c.run(10 * heartbeat)
	expect(c, "copies", len(c.copies(id)), 8)
	c.run(2 * longestBackoff)
	expect(c, "encodings", len(c.ordered), 1)
	c.checkPerfect()
}
