package scale

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"dfs/dn/buffer"
	"dfs/dn/memo"
	"dfs/dn/store"
	"dfs/internal/disk"
	"dfs/internal/health"
	"dfs/internal/require"
	"dfs/rpc"
	"dfs/test/cluster"
)

const filledNode = "dn1"

// BenchmarkDatanode restarts a real datanode with a million replicas on one disk, each in a
// file of its own, until the namenode has heard of them all.
func BenchmarkDatanode(b *testing.B) {
	c := newFilledCluster(b, 1_000_000)
	var loaded float64
	for b.Loop() {
		b.StopTimer()
		if c.Running(filledNode) {
			c.Kill(filledNode)
		}
		c.WaitForState(filledNode, "stale")
		uncache(b, filepath.Join(c.Folder(filledNode), "data", "packs"))
		b.StartTimer()
		loaded += seconds(func() { c.Restart(filledNode) })
		c.WaitForState(filledNode, "live")
	}
	b.ReportMetric(loaded/float64(b.N), "loaded-s")
	b.ReportMetric(process{b, c.Pid(filledNode)}.peakBytes()/mib, "peak-MiB")
}

func TestFilledDatanode(t *testing.T) {
	const count = 100
	c := newFilledCluster(t, count)
	c.Restart(filledNode)
	c.WaitForStatus("sound replicas of unknown blocks", func(s health.Status) bool {
		return s.UnknownReplicas == count && s.CorruptReplicas == 0
	})
}

// newFilledCluster returns a cluster whose one datanode is stopped, and has replicas of zeros.
func newFilledCluster(tb testing.TB, count int) *cluster.Cluster {
	c := cluster.Start(tb, cluster.Options{Datanodes: 1, Racks: 1, Timeout: time.Hour})
	c.Stop(filledNode)
	dir := c.Folder(filledNode)
	node, err := memo.File[struct{ Identity uint64 }]{FS: disk.OS, Path: filepath.Join(dir, "identity"), Kind: "datanode", Version: 1}.Read()
	require.OK(tb, err)
	replicas := store.New(store.Config{FS: sparseDisk{disk.OS}, Dir: dir, Node: node.Identity, Logger: slog.Default(), Changed: func(store.Key) {}})
	defer replicas.Close()
	require.OK(tb, replicas.SetDisks([]string{filepath.Join(dir, "data")}, 0))

	zeros := buffer.New(512 << 10)
	packet := &rpc.Packet{Data: zeros, Sums: rpc.AppendSums(nil, 0, zeros)}
	var writers errgroup.Group
	writers.SetLimit(256) // they share the syncs of the log
	for file := range count {
		writers.Go(func() error {
			w, err := replicas.Append(store.Key{Block: blockOf(10 * file)}, 0)
			if err != nil {
				return err
			}
			defer w.Close()
			if err := w.Write(packet); err != nil {
				return err
			}
			return w.Sync()
		})
	}
	require.OK(tb, writers.Wait())
	return c
}

// sparseDisk keeps replicas of zeros as holes, and does not sync them.
type sparseDisk struct{ disk.FS }

func (sparseDisk) SyncDir(string) error { return nil }

func (d sparseDisk) OpenFile(path string, flag int) (disk.File, error) {
	file, err := d.FS.OpenFile(path, flag)
	if err == nil && strings.Contains(path, "/data/blocks/") {
		file = sparseFile{file}
	}
	return file, err
}

type sparseFile struct{ disk.File }

func (sparseFile) Sync() error { return nil }

func (f sparseFile) WriteAt(zeros []byte, offset int64) (int, error) {
	return len(zeros), f.Truncate(offset + int64(len(zeros)))
}
