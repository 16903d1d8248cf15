package namespace

import (
	"testing"
	"time"

	"dfs/rpc"
)

func TestTrashOfTheFirstLevelExpiresBySteadyTime(t *testing.T) {
	const day = int64(24 * time.Hour)
	c := newFirstLevelCluster(t)
	u, start := c.login(0), c.now
	for _, date := range []int64{start, start + 1000*day} {
		c.now = date
		u.ok(mkdir("/d", 0o755))
		u.ok(rmTree("/d"))
	}
	c.mustEdit(&rpc.RaiseLevel{Level: 2})
	for _, step := range []struct {
		steady int64
		left   int
	}{{start + day, 2}, {start + 3*day + day/2, 1}, {start + 4*day, 0}} {
		c.Apply(c.index+1, &rpc.Edit{Time: start + 2000*day, SteadyTime: step.steady, Op: &rpc.Edit_Maintenance{Maintenance: &rpc.Maintenance{}}})
		equal(t, "deletions", c.tables[deletions].Len(), step.left)
	}
	equal(t, "deletions that were reported", len(c.TakeExpired()), 2)
}
