// Package clocks tests clusters in which a wall clock is wrong.
package clocks

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dfs/internal/health"
	"dfs/internal/require"
	"dfs/test/cluster"
)

const day = 24 * time.Hour

// letSweep gives the leader the time in which it would expire what it takes to be due.
func letSweep(c *cluster.Cluster) {
	c.WaitForStatus("safe mode to end", func(s health.Status) bool { return !s.SafeMode })
	time.Sleep(time.Second)
}

func trashHolds(t *testing.T, c *cluster.Cluster, when string, want uint64) {
	t.Helper()
	if got := c.Status().TrashFiles; got != want {
		t.Fatalf("%s, the trash holds %d files, want %d", when, got, want)
	}
}

func stateOf(c *cluster.Cluster, name string) string {
	nodes := c.Status().Datanodes
	return nodes[slices.IndexFunc(nodes, func(node health.Datanode) bool { return node.Name == name })].State
}

// get returns the status and the body of a page of the leader's web server.
func get(t *testing.T, c *cluster.Cluster, path, token string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, c.Status().HTTP+path, nil)
	require.OK(t, err)
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	reply, err := http.DefaultClient.Do(request)
	require.OK(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.OK(t, err)
	return reply.StatusCode, string(body)
}

func works(t *testing.T, c *cluster.Cluster, token string) bool {
	t.Helper()
	code, _ := get(t, c, "/webhdfs/v1/?op=LISTSTATUS", token)
	return code == http.StatusOK
}

// waitForOffsets waits until dfs status names just these clocks as wrong, by that much.
func waitForOffsets(t *testing.T, c *cluster.Cluster, want map[string]time.Duration) {
	t.Helper()
	c.WaitFor(fmt.Sprint("the status to show the offsets ", want), func() bool {
		type node struct {
			Name   string
			State  string
			Offset *float64 `json:"clock_offset_seconds"`
		}
		var status struct {
			Health               health.Report
			Namenodes, Datanodes []node
		}
		if json.Unmarshal([]byte(c.Try("dfs", "status", "--json").Stdout), &status) != nil {
			return false
		}
		return !slices.ContainsFunc(append(status.Namenodes, status.Datanodes...), func(n node) bool {
			named := slices.ContainsFunc(status.Health.Problems, func(p health.Problem) bool {
				return p.Level == health.Warning && strings.HasPrefix(p.What, "the clock of "+n.Name)
			})
			return n.State != "down" && (n.Offset == nil || math.Abs(*n.Offset-want[n.Name].Seconds()) > 30 || named != (want[n.Name] != 0))
		})
	})
}

func TestALeaderFourDaysAheadExpiresNothing(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Clocks: true, Namenodes: 3})
	c.Shell("echo precious > $M/a; rm $M/a; dfs admin maintenance dn1 --for 1h")
	token := c.Shell("dfs token --expires 1h")
	open, err := os.Create(filepath.Join(c.Mount, "open"))
	require.OK(t, err)
	defer open.Close()
	_, err = open.WriteString("under a lease")
	require.OK(t, err)

	check := func(when string) {
		t.Helper()
		letSweep(c)
		trashHolds(t, c, when, 1)
		if state := stateOf(c, "dn1"); !strings.HasSuffix(state, "maintenance") {
			t.Errorf("%s, dn1 is %s", when, state)
		}
		waitForOffsets(t, c, map[string]time.Duration{c.Status().Leader: 4 * day})
		if !works(t, c, token) {
			t.Errorf("%s, the bearer token is refused", when)
		}
		c.Shell(`mkdir $M/d; test $(stat -c %Y $M/d) -lt $(date -d '1 hour' +%s); rmdir $M/d; ls $M/.trash/* | tail -1 | grep -v $(date -ud '4 days' +%F)`)
	}
	first := c.Status().Leader
	c.SetClock(first, 4*day)
	check("after the jump")

	// Whichever takes over is ahead as well, from before it leads.
	followers := slices.DeleteFunc([]string{"nn1", "nn2", "nn3"}, func(name string) bool { return name == first })
	for _, name := range followers {
		c.SetClock(name, 4*day)
	}
	c.Kill(first)
	second := c.Status().Leader
	c.SetClock(followers[1-slices.Index(followers, second)], 0)
	check("after a failover")
	require.OK(t, open.Close())
	c.Shell("dfs trash restore dfs:///a; grep precious $M/a; grep lease $M/open")
}

func TestJumpsOfOneMachinesClockExpireNothing(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Clocks: true, Datanodes: 3})
	c.Shell("echo 1 > $M/a; rm $M/a; dfs admin maintenance dn1 --for 1h")
	token := c.Shell("dfs token --expires 1h")
	for i, ahead := range []time.Duration{4 * day, -4 * day, 0} {
		c.SetClock(cluster.AllClocks, ahead)
		c.WaitFor("new files to have the new date", func() bool {
			c.Shell("touch $M/")
			info, err := os.Stat(c.Mount)
			return err == nil && (time.Until(info.ModTime())-ahead).Abs() < time.Hour
		})
		c.Shell("echo 2 > $M/b; dfs fs -cat /b; rm $M/b; dfs fs -expunge")
		letSweep(c)
		trashHolds(t, c, fmt.Sprint("with the clock ", ahead, " ahead"), uint64(2+i))
		if i == 1 {
			c.Shell("dfs admin checkpoint") // so that one start is from the log, and one from an image
		}
		c.Down()
		c.Up()
	}
	letSweep(c)
	trashHolds(t, c, "in the end", 4)
	if state := stateOf(c, "dn1"); !strings.HasSuffix(state, "maintenance") {
		t.Errorf("dn1 is %s", state)
	}
	if !works(t, c, token) {
		t.Error("the bearer token is refused")
	}
}

func TestThingsStillExpireUnderAWrongClock(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Clocks: true, Datanodes: 3, Settings: []string{"trash_retention=5s"}})
	c.SetClock(cluster.AllClocks, 60*day)
	c.Down()
	c.Up()
	c.Shell("echo 1 > $M/a; rm $M/a; dfs admin maintenance dn1 --for 5s")
	token := c.Shell("dfs token --expires 2s")
	c.SetClock(cluster.AllClocks, 0)
	// No run of the namenode is as long as the retention.
	c.WaitFor("the trash to expire", func() bool {
		c.Restart("nn1")
		time.Sleep(2500 * time.Millisecond)
		return c.Status().TrashFiles == 0
	})
	c.WaitFor("the expiry to be logged", func() bool { return strings.Contains(c.Logs(), "deletions=1 files=1 bytes=2 first=/.trash/") })
	c.WaitForState("dn1", "live")
	if works(t, c, token) {
		t.Error("the bearer token outlives its lifetime")
	}
}

func TestBlockTokensNeedNoAgreeingClocks(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Clocks: true, Datanodes: 4, Racks: 2})
	c.Shell("echo old > $M/old")
	for i, offsets := range []map[string]time.Duration{
		{"nn1": -time.Hour},
		{"dn1": time.Hour, "dn3": time.Hour},
		{"dn1": time.Hour, "dn2": 2 * time.Hour, "dn3": 3 * time.Hour, "dn4": -time.Hour},
	} {
		for _, name := range []string{"nn1", "dn1", "dn2", "dn3", "dn4"} {
			c.SetClock(name, offsets[name])
		}
		c.Shell("timeout 30 dfs fs -cat /old")
		for n := range 5 {
			holders := c.Shell(fmt.Sprintf("f=$M/%d-%d; echo new > $f; getfattr --only-values -n user.dfs.blocks $f", i, n))
			if strings.Count(holders, "/dn") != 3 || !strings.Contains(holders, "rack1") || !strings.Contains(holders, "rack2") {
				t.Fatalf("with the offsets %v, a new file is on %s", offsets, holders)
			}
		}
		waitForOffsets(t, c, offsets)
	}
	if _, metrics := get(t, c, "/metrics", c.Shell("dfs token")); !strings.Contains(metrics, `dfs_cluster_clock_offset_seconds{node="dn4",role="datanode"} -3`) {
		t.Errorf("the metrics lack the offset of dn4:\n%s", metrics)
	}
	if strings.Contains(c.Logs(), "token has expired") {
		t.Error("a block token was refused")
	}
}
