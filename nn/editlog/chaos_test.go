package editlog

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"dfs/rpc"
)

// chaos makes random trouble for a cluster, and keeps what its clients were told.
type chaos struct {
	*cluster
	random   *rand.Rand
	names    []string
	proposed map[uint64]int // by term
	clients  sync.WaitGroup
	syncs    callerSyncs

	told         sync.Mutex
	acknowledged []string
}

func (c *chaos) acknowledgedSoFar() []string {
	c.told.Lock()
	defer c.told.Unlock()
	return slices.Clip(c.acknowledged)
}

func missing(edits, from []string) []string {
	has := map[string]bool{}
	for _, edit := range from {
		has[edit] = true
	}
	return slices.DeleteFunc(slices.Clone(edits), func(edit string) bool { return has[edit] })
}

// use writes and reads through a node that believes that it leads.
func (c *chaos) use(n *node, term uint64) {
	if c.random.IntN(2) == 0 {
		c.write(n, term)
	} else {
		// The work may wait for the disk, and the faults must go on meanwhile.
		c.clients.Go(n.log.Assist(func() { c.write(n, term) }))
	}
	before := c.acknowledgedSoFar()
	c.clients.Go(func() {
		if n.log.Barrier(context.Background()) == nil && len(missing(before, n.all())) > 0 {
			c.t.Errorf("a read in term %d is stale", term)
		}
	})
}

func (c *chaos) write(n *node, term uint64) {
	for range c.random.IntN(6) {
		edit, outcome := fmt.Sprintf("%d/%d/%0*d", term, c.proposed[term], c.random.IntN(3000), 0), make(fate, 1)
		if n.log.Propose(term, []byte(edit), outcome) != nil {
			return
		}
		c.proposed[term]++
		c.clients.Go(func() {
			if <-outcome == nil {
				c.told.Lock()
				defer c.told.Unlock()
				c.acknowledged = append(c.acknowledged, edit)
			}
		})
	}
}

func (c *chaos) disturb() {
	name := c.names[c.random.IntN(len(c.names))]
	n, leader := c.running()[name], c.leading()
	switch choice := c.random.IntN(14); {
	case n == nil:
		c.start(name)
	case n.stopped():
		if !c.disks[name].Down() {
			c.t.Fatalf("%s stopped: %v", name, n.err)
		}
		c.crash(name)
	case choice == 0:
		c.disks[name].CutAt(1 + c.random.IntN(8))
	case choice == 1 && !c.disks[name].Down():
		c.stop(name)
		c.disks[name] = c.disks[name].Kill()
	case choice == 2:
		c.isolate(name, true)
	case choice < 5 && leader != nil:
		c.clients.Go(func() {
			// A member that is added again has a new id, and needs a new folder.
			if choice == 3 {
				_ = leader.log.RemoveMember(context.Background(), "extra")
			} else {
				_ = leader.log.AddMember(context.Background(), &rpc.Member{Name: "extra", Endpoint: &rpc.Endpoint{Socket: "extra"}})
			}
		})
		if leader.status("extra") == nil && leader.log.Barrier(c.t.Context()) == nil && leader.status("extra") == nil {
			c.renewExtra()
		}
	default:
		c.isolate(name, false)
	}
}

func (c *chaos) renewExtra() {
	if c.running()["extra"] != nil {
		c.crash("extra")
	}
	c.join("extra")
}

func (c *chaos) heal() {
	for _, name := range c.names {
		if c.running()[name] != nil {
			c.crash(name)
		}
		c.isolate(name, false)
		c.start(name)
	}
}

func (c *chaos) check() {
	eventually(c.t, "an edit is committed", func() bool { return c.leader().commit("0/0/") == nil })
	c.clients.Wait()
	history := c.leader().all()
	if lost := missing(c.acknowledged, history); len(lost) > 0 || len(c.acknowledged) < 20 {
		c.t.Fatalf("%d of %d acknowledged edits are lost", len(lost), len(c.acknowledged))
	}
	if proposers, receivers := c.syncs.byProposers.Load(), c.syncs.byReceivers.Load(); proposers == 0 || receivers == 0 {
		c.t.Errorf("callers hardly ran the loop: proposers made %d syncs, and receivers %d", proposers, receivers)
	}
	next := map[uint64]int{}
	for _, edit := range history {
		var term uint64
		var place int
		if _, err := fmt.Sscanf(edit, "%d/%d/", &term, &place); err != nil || term != 0 && place != next[term] {
			c.t.Fatalf("proposal %d of term %d follows %d of them (%v)", place, term, next[term], err)
		}
		next[term]++
	}
	for _, name := range c.names {
		eventually(c.t, name+" agrees", func() bool { return slices.Equal(c.running()[name].all(), history) })
	}
}

func TestRandomFaultsLoseAndReorderNothing(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			names := []string{"nn1", "nn2", "nn3", "nn4"}[:3+seed%2]
			withCluster(t, names, func(_ *testing.T, cluster *cluster) {
				c := &chaos{cluster: cluster, random: rand.New(rand.NewPCG(seed, 0)), names: names, proposed: map[uint64]int{}}
				for range 300 {
					running := c.running()
					for _, name := range slices.Sorted(maps.Keys(running)) {
						c.disks[name].Inject(c.syncs.observe)
						if term := running[name].leads(); term != 0 {
							c.use(running[name], term)
						}
					}
					c.disturb()
					time.Sleep(time.Duration(c.random.IntN(4)*c.random.IntN(200)) * time.Millisecond)
				}
				c.heal()
				c.check()
			})
		})
	}
}
