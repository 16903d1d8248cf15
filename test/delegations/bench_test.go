package delegations

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"dfs/client"
	"dfs/internal/require"
	"dfs/internal/retry"
	"dfs/test/cluster"
)

// BenchmarkLostHolder reports how long changes wait for a mount that holds their directories and cannot
// answer: the first change, and the slowest of those in its other directories afterwards.
func BenchmarkLostHolder(b *testing.B) {
	for _, fault := range []string{"killed", "frozen"} {
		b.Run(fault, func(b *testing.B) {
			c := cluster.Start(b, cluster.Options{Namenodes: 3})
			var first, later time.Duration
			for round := 0; b.Loop(); round++ {
				c.Shell(fmt.Sprintf("mkdir -p $M/%d/{0..9}; sleep 1", round))
				m := newMount(b, c)
				c.Shell(fmt.Sprintf("ls -R %s/%d", m.Dir, round))
				time.Sleep(rand.N(time.Second))
				if fault == "killed" {
					c.Kill(m.Name)
				} else {
					c.Pause(m.Name)
				}
				var waits []time.Duration
				for dir := range 10 {
					began := time.Now()
					require.OK(b, os.Mkdir(fmt.Sprintf("%s/%d/%d/new", c.Mount, round, dir), 0o755))
					waits = append(waits, time.Since(began))
				}
				first, later = max(first, waits[0]), max(later, slices.Max(waits[1:]))
			}
			b.ReportMetric(first.Seconds(), "worst-first-s")
			b.ReportMetric(later.Seconds(), "worst-later-s")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkCrowd has one mount create files in a directory that a thousand clients look in, once a second each.
// The clients are Go clients, whose cache is the mount's. It runs with and without delegations, by turns.
func BenchmarkCrowd(b *testing.B) {
	c := cluster.Start(b, cluster.Options{Namenodes: 3})
	rates := map[bool]float64{}
	for round := 0; b.Loop(); round++ {
		for _, delegations := range []bool{round%2 == 0, round%2 != 0} {
			rates[delegations] += writeAmongReaders(b, c, fmt.Sprint("/", round, "-", delegations), delegations)
		}
	}
	b.ReportMetric(rates[true]/float64(b.N), "with/s")
	b.ReportMetric(rates[false]/float64(b.N), "without/s")
	b.ReportMetric(rates[true]/rates[false], "ratio")
	b.ReportMetric(0, "ns/op")
}

// writeAmongReaders returns the writer's files a second. With delegations, all readers hold the directory when it begins.
func writeAmongReaders(b *testing.B, c *cluster.Cluster, dir string, delegations bool) float64 {
	const readers, duration = 1000, 8 * time.Second
	m := newMount(b, c, "-o", map[bool]string{true: "defaults", false: "nodelegations"}[delegations])
	defer c.Stop(m.Name)
	c.Shell(fmt.Sprintf("mkdir %s; touch %[1]s/{0..99}; sleep 1", m.Dir+dir))
	config, err := client.LoadConfig(c.ClientFile())
	require.OK(b, err)
	config.Delegations = delegations

	ctx, stop := context.WithCancel(b.Context())
	var reading sync.WaitGroup
	defer reading.Wait()
	defer stop()
	var ready atomic.Int32
	for range readers {
		dfs, err := client.Connect(ctx, config)
		require.OK(b, err)
		reading.Go(func() {
			defer dfs.Close()
			for reads := 0; retry.Sleep(ctx, rand.N(2*time.Second)) == nil; reads++ {
				if _, err := dfs.Stat(ctx, fmt.Sprint(dir, "/", rand.IntN(100))); err != nil && ctx.Err() == nil {
					b.Error(err)
				}
				if reads == 0 {
					ready.Add(1)
				}
			}
		})
	}
	c.WaitFor("every reader to have read", func() bool { return ready.Load() == readers })

	files, began := 0, time.Now()
	for ; time.Since(began) < duration; files++ {
		require.OK(b, os.WriteFile(fmt.Sprint(m.Dir, dir, "/new", files), []byte("contents"), 0o644))
	}
	return float64(files) / time.Since(began).Seconds()
}
