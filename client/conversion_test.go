package client_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"

	"dfs/client"
	"dfs/internal/disk/faultdisk"
)

// A step is a call, by any node, that changes a disk.
func TestAPowerCutAtAnyStepOfAConversionLosesNothing(t *testing.T) {
	const lanes = 3
	for _, everyNode := range []bool{false, true} {
		for lane := range lanes {
			t.Run(fmt.Sprintf("every node %t/lane %d", everyNode, lane), func(t *testing.T) {
				t.Parallel()
				c := newCluster(t, 5, "heartbeat_interval=250ms")
				cuts := 0
				for step := 1 + lane; c.convertAndCut(step, everyNode); step += lanes {
					cuts++
				}
				if t.Logf("%d cuts", cuts); cuts < 3 {
					t.Error("the conversions took too few steps to be real")
				}
				c.awaitEmpty()
			})
		}
	}
}

// convertAndCut codes a new file and decodes it again, with a power cut at that step
// of each. It says whether either had so many steps.
func (c *cluster) convertAndCut(step int, everyNode bool) (cut bool) {
	data := randomBytes(uint64(step), 900*kiB+step) // each shard is then a file
	check(c.t, c.admin.WriteFile(ctx, "/f", data, 0o644))
	for _, policy := range []string{"rs-3-2", "none"} {
		converted := func() bool { return c.isSettled() && c.layout("/f").Locations[0].Coding.Name() == policy }
		victims, resume := c.stallAt(step)
		set := inBackground(func() error { return c.admin.SetXattr(ctx, "/f", "user.dfs.ec", []byte(policy)) })
		eventually(c.t, "the step or the end", func() bool { return len(victims) > 0 || converted() })
		if len(victims) > 0 {
			names := []string{<-victims}
			cut = true
			if everyNode {
				names = slices.Sorted(maps.Keys(c.nodes))
			}
			c.cutPower(names, resume)
			c.expect("/f", data)
		}
		resume()
		check(c.t, set())
		eventually(c.t, "the conversion to "+policy, converted)
		c.expect("/f", data)
	}
	check(c.t, c.admin.RemoveWith(ctx, "/f", client.RemoveOptions{SkipTrash: true}))
	return cut
}

// stallAt holds a node just before the cluster's nth step from now, and names it.
func (c *cluster) stallAt(step int) (victim <-chan string, resume func()) {
	var steps atomic.Int64
	victims := make(chan string, 1)
	stalling, resume := context.WithCancel(ctx)
	c.t.Cleanup(resume)
	for name, n := range c.nodes {
		n.disk.Inject(func(op faultdisk.Op) error {
			if op.Kind.Changes() && steps.Add(1) == int64(step) {
				victims <- name
				<-stalling.Done()
			}
			return nil
		})
	}
	return victims, resume
}

// cutPower restarts nodes whose disks go first, so that they do nothing on their way down.
func (c *cluster) cutPower(names []string, resume func()) {
	survived := map[string]*faultdisk.FS{}
	for _, name := range names {
		survived[name] = c.nodes[name].disk.PowerCut()
	}
	resume()
	for name, fs := range survived {
		c.nodes[name].stop()
		c.nodes[name].disk = fs
	}
	for _, name := range names {
		c.start(name)
	}
}
