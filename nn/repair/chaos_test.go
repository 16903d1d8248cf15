package repair

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"dfs/nn/blockmap"
	"dfs/nn/namespace"
	"dfs/rpc"
)

var seeds = flag.Uint64("seeds", 24, "how many clusters TestChaos simulates")

// TestChaos runs clients, admins and faults at random against two namenodes. The
// cluster checks every order as it goes, and must end perfect once the faults stop.
func TestChaos(t *testing.T) {
	layouts := [][]string{
		{"a", "a", "a", "b", "b", "b", "c", "c", "c", "c"},
		{"a", "a", "a", "a", "a", "a", "a", "b", "b"},
		{"a", "a", "a", "a", "a", "a", "a", "a", "a"},
		{"a", "b", "c", "d", "e", "f", "g", "g", "h", "h", "h"},
	}
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := chaos{cluster: newCluster(t, seed, layouts[seed%uint64(len(layouts))]...)}
			c.maxDelay = 2 * time.Second
			c.addNamenode()
			if seed%3 == 0 {
				c.leader.mu.clients.Add(1) // so that background work is always cut short
			}
			c.datanodes[0].store(replicaKey{foreignEpoch + 1, 0}, &replica{length: mib})
			for range 600 {
				c.act()
				if ticks := c.random.IntN(4); ticks > 0 {
					c.run(time.Duration(ticks) * TickInterval)
					c.checkBeliefs()
				}
			}
			c.calm()
			c.checkPerfect()
			expect(c.cluster, "unknown replicas", c.leader.Health().UnknownReplicas, 1)

			for _, id := range c.blockIDs() {
				c.free(id)
			}
			c.discarded = true
			c.leader.DiscardUnknown()
			c.calm()
			c.checkPerfect()
			c.leader.replicas.Scan(0, func(id uint64, _ *blockmap.Entry) bool {
				t.Fatalf("the block map still has %x", id)
				return false
			})
		})
	}
}

type chaos struct {
	*cluster
	open []*rpc.Grant
}

func pick[T any](c *chaos, items ...T) T { return items[c.random.IntN(len(items))] }

func (c *chaos) act() {
	dn, nn := pick(c, c.datanodes...), pick(c, c.namenodes...)
	switch roll := c.random.IntN(100); {
	case roll < 10:
		c.open = append(c.open, c.grant(2+c.random.IntN(3), dn.info.Place))
	case roll < 28:
		c.continueWrite()
	case roll < 66:
		if ids := c.blockIDs(); len(ids) > 0 {
			c.actOnBlock(c.block(pick(c, ids...)))
		}
	case roll < 69:
		dn.kill()
	case roll < 71:
		dn.paused = dn.up
	case roll < 85:
		dn.up, dn.paused = true, false
	case roll < 87 && len(dn.streams) > 0:
		dn.hangUp(pick(c, dn.streams...))
	case roll < 88:
		for _, key := range dn.keys() {
			c.damage(dn, key, false) // a disk fails
		}
	case roll < 91:
		c.elect(nn)
	case roll < 93 && nn != c.leader:
		c.depose(nn)
	case roll < 94:
		c.restartNamenode(nn)
	case roll < 95:
		c.setDuty(dn, pick(c, rpc.Duty_DUTY_MAINTENANCE, rpc.Duty_DUTY_DECOMMISSION), c.now.Add(deadAfter))
	case roll < 99:
		c.setDuty(dn, rpc.Duty_DUTY_SERVE, time.Time{})
	default:
		c.run(deadAfter / 2)
	}
}

func (c *chaos) actOnBlock(block namespace.Block) {
	copies := c.copies(block.ID)
	if len(copies) == 0 {
		return
	}
	victim := pick(c, copies...)
	switch roll := c.random.IntN(20); {
	case roll < 8:
		c.setReplication(block.ID, 2+c.random.IntN(4))
	case roll < 13:
		c.setCoding(block.ID, pick(c, "none", "none", "rs-3-2", "rs-6-3"))
	case roll < 16:
		c.damage(victim.dn, replicaKey{block.ID, victim.shard}, true)
	case roll < 17:
		victim.dn.hot = []*rpc.HotBlock{{Block: block.ID, Readers: 100}}
	case roll < 18 && block.State != namespace.Open:
		c.free(block.ID)
	case block.State == namespace.Closed:
		c.open = append(c.open, c.reopen(block.ID))
	}
}

// damage spoils a copy, if its block is sure to survive that.
func (c *chaos) damage(dn *datanode, key replicaKey, corrupt bool) {
	block, liveness := c.leader.log.Block(key.block)
	losses := c.losses[key.block]
	if liveness != namespace.Live || block.State == namespace.Open || c.goodCopies(block, anywhere) < target(block) ||
		len(losses) > 0 && c.now.Sub(losses[len(losses)-1]) < deadAfter {
		return
	}
	c.lose(dn, key, corrupt)
	if corrupt {
		c.leader.Suspect(&rpc.ReportCorrupt{Block: key.block, Shard: uint32(key.shard), Node: dn.info.Name})
		dn.verify(key)
	}
}

// continueWrite commits more of an open block. A node of the chain may fail, and a
// faulty client may name it as a holder all the same.
func (c *chaos) continueWrite() {
	if len(c.open) == 0 {
		return
	}
	index := c.random.IntN(len(c.open))
	grant := c.open[index]
	block := c.block(grant.Block)
	chain := slices.DeleteFunc(slices.Clone(grant.Chain), func(info *rpc.Datanode) bool {
		r := c.datanode(info).replicas[replicaKey{block.ID, 0}]
		return !c.datanode(info).answers() || block.Length > 0 && (r == nil || !r.isGood(block)) || c.mishap(15)
	})
	next := pick(c, namespace.Open, namespace.Closed, namespace.Closed, namespace.Sealed)
	if len(chain) < max(len(grant.Chain), 2) {
		next = namespace.Sealed
	}
	if len(chain) >= 2 {
		c.commit(block.ID, block.Length+pick[uint64](c, 100, mib, 3*mib), next, chain)
		if c.mishap(5) {
			c.edit(block.ID, func(*namespace.Block) {}, names(grant.Chain)...)
		}
	} else {
		c.abandon(block.ID)
	}
	if next != namespace.Open {
		c.open = slices.Delete(c.open, index, index+1)
	}
}

func (c *chaos) abandon(id uint64) {
	if c.block(id).Length == 0 {
		c.free(id)
	}
	c.edit(id, func(block *namespace.Block) { block.State = namespace.Sealed })
}

// checkBeliefs checks that the marks behind the leader's counters are what a fresh
// look would make them, and that a node that it calls decommissioned can be spared.
func (c *chaos) checkBeliefs() {
	if slices.ContainsFunc(c.leader.nodes.all, func(n *node) bool { return n.stream != nil && !n.stream.complete }) {
		return // the marks follow a full report once it has ended
	}
	var gone []*datanode
	for _, status := range c.leader.Nodes() {
		if status.State == "decommissioned" {
			gone = append(gone, c.datanode(status.Node))
		}
	}
	for _, id := range c.blockIDs() {
		s := c.leader.surveyor.survey(id)
		if fresh, _ := s.diagnose(); counted(fresh) != counted(marks(s.entry.Marks)) {
			c.Fatalf("%+v is marked %08b, and should be %08b", s.block, s.entry.Marks, fresh)
		}
		left := c.goodCopies(s.block, func(dn *datanode) bool { return !slices.Contains(gone, dn) })
		relied := slices.ContainsFunc(s.copies, func(h blockCopy) bool {
			return h.is(s.whole, good) && slices.Contains(gone, c.datanode(h.node.info))
		})
		if relied && s.block.Coding == nil && s.block.Length > 0 && left+c.unknowable(id, c.now) < target(s.block) {
			c.Fatalf("%+v has %d copies without the decommissioned nodes", s.block, left)
		}
	}
}

func counted(m marks) marks {
	if m.class() == irregular {
		m |= marks(fine)
	}
	return m.withPriority(unqueued)
}

// calm ends every fault and duty, and gives the cluster time to heal.
func (c *chaos) calm() {
	for _, grant := range c.open {
		c.abandon(grant.Block)
	}
	c.open, c.maxDelay = nil, 0
	for _, dn := range c.datanodes {
		dn.up, dn.paused, dn.hot = true, false, nil
		c.setDuty(dn, rpc.Duty_DUTY_SERVE, time.Time{})
	}
	c.run(longestBackoff + coolingHeartbeats*heartbeat)
	for _, nn := range c.namenodes {
		if nn != c.leader {
			c.depose(nn)
			c.catchUp(nn, len(c.history))
		}
	}
	c.run(10 * heartbeat)
}
