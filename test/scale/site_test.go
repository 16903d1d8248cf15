package scale

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"dfs/client"
	"dfs/internal/config"
	"dfs/internal/require"
	"dfs/nn"
	"dfs/rpc"
	"dfs/test/cluster"
)

const namenode = "nn1"

// site is a real namenode with a generated namespace, and its simulated datanodes.
type site struct {
	*cluster.Cluster
	shape
	tb    testing.TB
	fleet *fleet

	// These are set by start.
	process process
	dfs     *client.Client
}

// newSite restores a generated image into a namenode's folder. Nothing runs yet.
func newSite(tb testing.TB, shape shape) *site {
	s := &site{Cluster: cluster.New(tb, cluster.Options{Timeout: time.Hour}), shape: shape, tb: tb}
	dir := s.Folder(namenode)
	socket, owner := config.Socket(dir), uint32(os.Geteuid())
	require.OK(tb, os.MkdirAll(dir, 0o700))
	require.OK(tb, (&config.Cluster{Namenodes: []config.Namenode{{Socket: socket, Owner: owner}}}).Save(s.ClientFile()))
	require.OK(tb, (&config.Node{Role: rpc.RoleNamenode, Name: namenode, ClusterFile: s.ClientFile()}).Save(dir))
	require.OK(tb, nn.Restore(nn.Config{Dir: dir, Name: namenode, Socket: socket}, shape.image(tb)))
	s.fleet = newFleet(tb, shape, &rpc.Endpoint{Socket: socket, Owner: owner})
	return s
}

// start runs the namenode afresh, and then has all the datanodes report at once. It returns
// the seconds from the start of the process until it served, and until it left safe mode.
func (s *site) start() (loaded, ready float64) {
	s.fleet.detachAll()
	if s.Running(namenode) {
		s.Kill(namenode)
	}
	uncache(s.tb, filepath.Join(s.Folder(namenode), "edits"))
	loaded = seconds(func() { s.process = process{s.tb, s.Restart(namenode).Pid()} })
	defer s.process.profile("safe-mode")()
	return loaded, loaded + seconds(func() {
		for _, d := range s.fleet.nodes {
			d.attach()
		}
		s.dfs = s.Client()
		s.await("safe mode to end", func(status *rpc.ClusterStatus) bool { return status.SafeMode == rpc.SafeMode_SAFE_MODE_OFF })
	})
}

func (s *site) await(what string, condition func(*rpc.ClusterStatus) bool) {
	s.tb.Helper()
	s.WaitFor(what, func() bool {
		status, err := s.dfs.Admin().Status(s.tb.Context(), &rpc.Empty{})
		return err == nil && condition(status)
	})
}

func allLive(status *rpc.ClusterStatus) bool {
	return !slices.ContainsFunc(status.Datanodes, func(node *rpc.DatanodeStatus) bool { return node.State != "live" })
}

// awaitHealth waits until the namenode has so many blocks, each with its replicas, and is idle.
func (s *site) awaitHealth(blocks int) {
	s.tb.Helper()
	s.await("every block to be healthy", func(status *rpc.ClusterStatus) bool {
		h := status.Health
		return allLive(status) && h.Blocks == uint64(blocks) && h.Missing+h.UnderReplicated+h.OverReplicated+h.Misplaced == 0
	})
	s.awaitIdle()
}

// awaitIdle waits until the namenode uses under a quarter of a core.
func (s *site) awaitIdle() {
	const moment = 200 * time.Millisecond
	s.WaitFor("the namenode to be idle", func() bool {
		before := s.process.cpu()
		time.Sleep(moment)
		return s.process.cpu()-before < moment/4
	})
}

func (s *site) checkpoint() {
	require.OK(s.tb, s.dfs.Chmod(s.tb.Context(), "/", 0o755)) // or there may be nothing to write
	_, err := s.dfs.Admin().Checkpoint(s.tb.Context(), &rpc.Empty{})
	require.OK(s.tb, err)
}

// reportAgain has a rack's datanodes, among them the dense one, reconnect and name all their replicas.
func (s *site) reportAgain() {
	rack := s.fleet.nodes[:rackSize]
	for _, d := range rack {
		d.detach()
	}
	s.await("the rack to be missed", func(status *rpc.ClusterStatus) bool {
		return status.Datanodes[0].State == "stale"
	})
	for _, d := range rack {
		d.attach()
	}
	s.await("the rack to be back", func(status *rpc.ClusterStatus) bool { return allLive(status) && status.Health.UnderReplicated == 0 })
}

// deleteTree removes a tenth of the files for good, and waits until their replicas are deleted.
func (s *site) deleteTree(tree int) {
	wanted := s.fleet.deleted.Load() + int64(replicas*s.treeFiles())
	require.OK(s.tb, s.dfs.RemoveWith(s.tb.Context(), treePath(tree), client.RemoveOptions{Tree: true, SkipTrash: true}))
	s.WaitFor("the replicas to be deleted", func() bool { return s.fleet.deleted.Load() >= wanted })
}
