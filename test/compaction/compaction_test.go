// Package compaction shows, with real processes and mounts, that the cluster gives dead bytes back.
package compaction

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"dfs/client"
	"dfs/internal/health"
	"dfs/internal/require"
	"dfs/test/cluster"
)

const miB = 1 << 20

var ctx = context.Background()

// rig is a cluster of at least three datanodes that compacts soon.
type rig struct {
	*cluster.Cluster
	t   *testing.T
	dfs *client.Client
}

func start(t *testing.T, options cluster.Options) *rig {
	t.Parallel()
	options.Datanodes = max(options.Datanodes, 3)
	options.Settings = append([]string{"compact_after=250ms", "heartbeat_interval=250ms"}, options.Settings...)
	c := cluster.Start(t, options)
	return &rig{c, t, c.Client()}
}

func randomBytes(seed byte, length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // it never fails
	return data
}

func (r *rig) put(name string, data []byte) {
	r.t.Helper()
	require.OK(r.t, os.WriteFile(filepath.Join(r.Mount, name), data, 0o644))
}

// expect reads a file past the kernel's cache.
func (r *rig) expect(name string, want []byte) {
	r.t.Helper()
	got, err := r.dfs.ReadFile(ctx, "/"+name)
	require.OK(r.t, err)
	if !bytes.Equal(got, want) {
		r.t.Fatalf("%s has %d bytes that are not the %d that were written", name, len(got), len(want))
	}
}

// waitForUse waits until the datanodes together hold an amount in a range, and no block lacks a copy.
func (r *rig) waitForUse(least, most uint64) {
	r.t.Helper()
	r.WaitForStatus(fmt.Sprintf("the datanodes to hold %d to %d bytes", least, most), func(s health.Status) bool {
		return s.UsedBytes >= least && s.UsedBytes <= most && s.UnderReplicated+s.Missing+s.Converting+s.Copying == 0
	})
}

// metric returns a sample of the leader's that has no labels.
func (r *rig) metric(name string) float64 {
	r.t.Helper()
	reply, err := http.Get(r.Status().HTTP + "/metrics")
	require.OK(r.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.OK(r.t, err)
	_, rest, _ := strings.Cut(string(body), "\n"+name+" ")
	sample, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(sample, 64)
	require.OK(r.t, err)
	return value
}

func (r *rig) waitForMetric(name string, want float64) {
	r.t.Helper()
	r.WaitFor(fmt.Sprint(name, " to be ", want), func() bool { return r.metric(name) == want })
}

const (
	copiedBytes = "dfs_namenode_compaction_copied_bytes_total"
	freedBytes  = "dfs_namenode_compaction_freed_bytes_total"
	sharedFiles = "dfs_cluster_compaction_shared_files"
)

func TestACutFileIsCompactedOnceNothingSharesItsBlock(t *testing.T) {
	r := start(t, cluster.Options{})
	data := randomBytes(1, 100*miB)
	r.Shell("mkdir $M/d")
	r.put("d/f", data)
	r.Shell("dfs fs -truncate 10 /d/f; dfs snapshot create /d s; dfs trash empty")
	before := r.Shell("stat -c '%y %z' $M/d/f")
	r.waitForMetric(sharedFiles, 1)
	r.waitForUse(300*miB, 300*miB)
	if copied := r.metric(copiedBytes); copied != 0 {
		t.Fatalf("%v bytes were copied out of a block that a snapshot has", copied)
	}

	r.Restart("nn1")
	r.Shell("dfs snapshot rm /d s")
	r.waitForUse(30, 30)
	r.expect("d/f", data[:10])
	if after := r.Shell("stat -c '%y %z' $M/d/f"); after != before {
		t.Errorf("the file's times went from %s to %s", before, after)
	}
}

func TestAppendsThatAreCutOffAgainLeaveLittle(t *testing.T) {
	r := start(t, cluster.Options{})
	data := randomBytes(1, 901_000)
	var want []byte
	for i := range 100 {
		file, err := os.OpenFile(filepath.Join(r.Mount, "f"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		require.OK(t, err)
		_, err = file.Write(data[10*i:][:900_000])
		require.OK(t, err)
		require.OK(t, file.Sync())
		want = data[:10*(i+1)]
		require.OK(t, file.Truncate(int64(len(want))))
		require.OK(t, file.Close())
	}
	r.waitForUse(3000, 3*(2000+miB))
	r.expect("f", want)
}

func TestACodedFileStaysCoded(t *testing.T) {
	r := start(t, cluster.Options{Datanodes: 5})
	data := randomBytes(1, 12*miB)
	r.Shell("mkdir $M/cold; setfattr -n user.dfs.ec -v rs-3-2 $M/cold")
	r.put("cold/f", data)
	r.waitForUse(20*miB, 20*miB)
	r.Shell(fmt.Sprintf("dfs fs -truncate %d /cold/f; dfs trash empty", 3*miB))
	r.waitForUse(5*miB, 5*miB)
	r.Kill("dn1", "dn2")
	r.expect("cold/f", data[:3*miB])
}

func TestCompactionWaitsForUpgradesSafeModeAndEveryReplica(t *testing.T) {
	r := start(t, cluster.Options{Settings: []string{"trash_retention=0"}})
	data := randomBytes(1, 4*miB)
	r.put("f", data)
	r.Kill("dn3")
	r.Shell("dfs fs -truncate 10 /f")
	r.WaitFor("a compaction to be given up", func() bool { return r.metric("dfs_namenode_abandoned_compactions_total") > 0 })
	r.Shell("dfs admin upgrade start")
	r.Restart("dn3")
	r.waitForUse(12*miB, 12*miB)
	r.Shell("sleep 0.5; dfs admin config compact_after=0; dfs admin upgrade finalize; sleep 0.5")
	if copied := r.metric(copiedBytes); copied != 0 {
		t.Fatalf("%v bytes were copied", copied)
	}
	r.Shell("dfs admin config compact_after=250ms")
	r.waitForUse(30, 30)
	r.expect("f", data[:10])
}

func TestALeaderThatDiesWhileCopyingLeavesNothingBehind(t *testing.T) {
	r := start(t, cluster.Options{Namenodes: 3, Settings: []string{"trash_retention=0", "repair_bandwidth=1KiB"}})
	data := randomBytes(1, 8*miB)
	r.put("f", data)
	r.Shell(fmt.Sprintf("dfs fs -truncate %d /f", 2*miB))
	r.WaitForStatus("the copy to start", func(s health.Status) bool { return s.Copying > 0 })
	r.Kill(r.Status().Leader)
	r.WaitFor("the limit to be lifted", func() bool { return r.Try("dfs", "admin", "config", "repair_bandwidth=0").Status == 0 })
	r.waitForUse(6*miB, 6*miB)
	r.WaitForStatus("one block to be left", func(s health.Status) bool { return s.Blocks == 1 })
	r.expect("f", data[:2*miB])
}
