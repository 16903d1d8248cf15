// Package scale measures dfs at sizes for which one machine has no disks: a real
// namenode process, with a generated namespace and simulated datanodes that speak the
// real protocol.
//
//	go test ./test/scale -run '^$' -bench . -benchtime 1x -timeout 1h -files 10000000 -cache DIR
//
// Ten million files take two minutes to generate, and 1 GB in the cache.
package scale

import (
	"flag"
	"slices"
	"testing"
	"time"

	"dfs/internal/require"
	"dfs/rpc"
	"dfs/rpc/transport"
)

var (
	manyFiles = flag.Int("files", 1_000_000, "how many files the namenode has")
	manyNodes = flag.Int("datanodes", 1000, "how many datanodes are simulated")
	cache     = flag.String("cache", "", "a folder that keeps generated images for later runs")
	profiles  = flag.String("perf", "", "a folder for what perf(1) records of the namenode in each step")
)

// TestSmallSite takes the steps of BenchmarkNamenode at a size that tells nothing of speed.
func TestSmallSite(t *testing.T) {
	shape := shape{files: 3000, datanodes: 3 * rackSize}
	s := newSite(t, shape)
	s.start()
	s.awaitHealth(shape.files)
	s.walk()

	for _, work := range []func(){s.checkpoint, s.reportAgain, func() { s.deleteTree(0) }} {
		if delays := s.probe(work); len(delays.opens) == 0 || len(delays.changes) == 0 {
			t.Fatal("no request was timed")
		}
	}
	const count = 100
	for _, operation := range operations {
		s.load(operation, count)
	}
	s.awaitHealth(shape.files - shape.treeFiles() + count)
	if deleted := s.fleet.deleted.Load(); deleted != int64(replicas*shape.treeFiles()) {
		t.Errorf("the datanodes were told to delete %d replicas of %d files", deleted, shape.treeFiles())
	}
}

func TestSilentDatanodesHoldUpNoOthers(t *testing.T) {
	s := newSite(t, shape{files: 100, datanodes: 2 * rackSize})
	s.Restart(namenode)
	s.dfs = s.Client()
	conn, err := transport.ConnectNamenode(nil, s.fleet.namenode)
	require.OK(t, err)
	defer conn.Close()
	silent, others := s.fleet.nodes[:10], s.fleet.nodes[10:]
	for _, d := range silent {
		stream, err := rpc.NewDatanodesClient(conn).Attach(t.Context())
		require.OK(t, err)
		require.OK(t, stream.Send(&rpc.Report{Number: 1, Registration: d.registration()}))
	}
	awaitCount := func(what string, count int, counts func(*rpc.DatanodeStatus) bool) {
		s.await(what, func(status *rpc.ClusterStatus) bool {
			return len(status.Datanodes)-len(slices.DeleteFunc(status.Datanodes, counts)) == count
		})
	}
	awaitCount("some to register", len(silent), func(node *rpc.DatanodeStatus) bool { return node.LastHeard != 0 })
	for _, d := range others {
		d.attach()
	}
	awaitCount("the others to report", len(others), func(node *rpc.DatanodeStatus) bool { return node.State == "live" })
}

// seconds returns how long some work takes.
func seconds(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}
