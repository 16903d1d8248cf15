// Package upgrade runs the released program beside this one, on real data.
package upgrade

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"dfs/internal/config"
	"dfs/internal/health"
	"dfs/internal/require"
	"dfs/rpc"
	"dfs/rpc/transport"
	"dfs/test/cluster"
)

// released is the commit of feature level 1, and of version 1 of every format.
const released = "1758d52"

var (
	namenodes = []string{"nn1", "nn2", "nn3"}
	datanodes = []string{"dn1", "dn2", "dn3", "dn4", "dn5"}
)

// site is a cluster that the released program made.
type site struct {
	*cluster.Cluster
	t        *testing.T
	old, new string // the two programs
	tree     string // see plant
}

func start(t *testing.T, namenodes int) *site {
	s := &site{t: t, old: cluster.Release(t, released), new: cluster.Binary(t)}
	s.Cluster = cluster.New(t, cluster.Options{
		Namenodes: namenodes, Datanodes: len(datanodes), Racks: len(datanodes),
		Settings: []string{"block_size=1MiB", "heartbeat_interval=250ms"}, Timeout: 8 * time.Minute,
	})
	s.UseProgram(s.old)
	s.Up()
	s.plant()
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	require.OK(s.t, err)
}

// restart does as the manual says: one node at a time, each once the last is back.
func (s *site) restart(program string, names ...string) {
	s.t.Helper()
	s.UseProgram(program)
	for _, name := range names {
		s.Stop(name)
		s.Restart(name)
		s.WaitForStatus(name+" to be back", func(status health.Status) bool {
			return !status.SafeMode &&
				!slices.ContainsFunc(status.Namenodes, func(node health.Namenode) bool { return node.State == "down" || node.Lag > 20 }) &&
				!slices.ContainsFunc(status.Datanodes, func(node health.Datanode) bool { return node.State != "live" })
		})
	}
}

func (s *site) awaitAdvice(phrase string) {
	s.t.Helper()
	s.WaitForStatus(phrase, func(status health.Status) bool {
		return slices.ContainsFunc(status.Health.Problems, func(p health.Problem) bool { return strings.Contains(p.What, phrase) })
	})
}

// awaitEqualHashes waits until all namenodes have hashed the state of now, or a later one, alike.
func (s *site) awaitEqualHashes(level rpc.Level) {
	s.t.Helper()
	var before uint64
	for _, node := range s.Status().Namenodes {
		before = max(before, node.StateIndex)
	}
	s.Shell("touch $M/changed")
	s.WaitForStatus("the hashes to agree", func(status health.Status) bool {
		first := status.Namenodes[0]
		return first.StateIndex > before && !slices.ContainsFunc(status.Namenodes, func(node health.Namenode) bool { return node.StateHash != first.StateHash })
	})
	if got := s.Status().FeatureLevel; rpc.Level(got) != level {
		s.t.Fatalf("the feature level is %d, and should be %d", got, level)
	}
	if strings.Contains(s.Logs(), "state differs") {
		s.t.Fatal("a namenode's state has differed")
	}
}

func (s *site) checkpoint(name string) {
	conn, err := transport.ConnectNamenode(nil, &rpc.Endpoint{Socket: config.Socket(s.Folder(name)), Owner: uint32(os.Geteuid())})
	s.must(err)
	defer conn.Close()
	_, err = rpc.NewAdminClient(conn).Checkpoint(s.t.Context(), &rpc.Empty{})
	s.must(err)
}

// upgradeUnderLoad takes every node to the new program, while an old mount and a new one work.
func (s *site) upgradeUnderLoad(name string) {
	s.Run("dfs", "admin", "upgrade", "start")
	stopOld := s.startLoad(s.Mount, name+"-old")
	s.UseProgram(s.new)
	mount := s.NewMount()
	stopNew := s.startLoad(mount.Dir, name+"-new")
	s.restart(s.new, namenodes...)
	s.awaitAdvice("running an older version")
	s.restart(s.new, datanodes...)
	stopOld()
	stopNew()
	s.Stop(mount.Name)
	s.awaitEqualHashes(rpc.FirstLevel)
}

func TestARollingUpgradeIsRolledBackAndThenFinalized(t *testing.T) {
	t.Parallel()
	s := start(t, len(namenodes))
	s.upgradeUnderLoad("first")
	s.checkTree("during the upgrade")

	// The old program must read an image of an open upgrade, an image of after the rollback, and a log.
	s.checkpoint("nn1")
	s.Run("dfs", "admin", "upgrade", "rollback", "--yes")
	s.awaitAdvice("so that the version of before the rollback can run")
	s.checkpoint("nn2")
	s.restart(s.old, datanodes...)
	s.restart(s.old, namenodes...)
	s.WaitForHealth()
	s.checkTree("in the rollback")
	s.Shell("test ! -e $M/first-old; test ! -e $M/first-new; dfs fsck")

	s.upgradeUnderLoad("second")
	stop := s.startLoad(s.Mount, "across")
	s.Run("dfs", "admin", "upgrade", "finalize")
	s.awaitEqualHashes(rpc.LatestLevel)
	stop()
	s.WaitForHealth()
	s.checkTree("in the upgrade")
	s.Shell("diff -r second-old $M/second-old; diff -r second-new $M/second-new; dfs fsck")
	s.UseProgram(s.old)
	s.checkTree("for an old mount")

	s.Stop("nn3")
	// The old program refuses by a panic, and now and then exits with status 0 before that is printed.
	var result cluster.Result
	s.WaitFor("the old program to fail", func() bool {
		result = s.Try("dfs", "namenode", s.Folder("nn3"))
		return result.Status != 0
	})
	if !strings.Contains(result.Stderr, "upgrade this namenode") {
		t.Fatalf("the old program on a log of the new level: %+v", result)
	}
	s.UseProgram(s.new)
	s.Restart("nn3")
	s.awaitEqualHashes(rpc.LatestLevel)
}

func TestTheLevelWaitsForEveryNode(t *testing.T) {
	t.Parallel()
	s := start(t, len(namenodes))
	s.restart(s.new, slices.Concat(datanodes[1:], namenodes)...)
	s.awaitAdvice("dn1 is running an older version")
	s.Stop("nn3")
	s.WaitForStatus("the leader to forget what nn3 said", func(status health.Status) bool {
		return slices.ContainsFunc(status.Namenodes, func(node health.Namenode) bool { return node.State == "down" && node.StateHash == "" })
	})
	s.Restart("dn1")
	s.awaitAdvice("stays at feature level 1, without the features of level 2, as nn3 is not known to support it")
	s.Restart("nn3")
	s.WaitForStatus("the level to rise", func(status health.Status) bool { return rpc.Level(status.FeatureLevel) == rpc.LatestLevel })
}

func TestUpRaisesTheLevelOfAReleasedFolder(t *testing.T) {
	t.Parallel()
	s := start(t, 1)
	s.Down()
	s.UseProgram(s.new)
	s.Up()
	if level := s.Status().FeatureLevel; rpc.Level(level) != rpc.LatestLevel {
		t.Fatalf("it mounted at level %d", level)
	}
	s.checkTree("with the new program")
}
