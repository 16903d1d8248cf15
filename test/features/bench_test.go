package features

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"dfs/client"
	"dfs/internal/health"
	"dfs/rpc"
	"dfs/test/cluster"
)

var manyFiles = flag.Int("files", 1_000_000, "how many files the snapshots are of")

// BenchmarkCoding has the default settings, nine datanodes and a file of 1 GiB.
func BenchmarkCoding(b *testing.B) {
	const mib = 1024
	c := startWithFile(b, mib, cluster.Options{Datanodes: 9, Racks: 3, Timeout: time.Hour})
	dfs := c.Client()
	read := func(form string) {
		b.Run("read/client/"+form, func(b *testing.B) {
			for b.SetBytes(mib << 20); b.Loop(); {
				file, err := dfs.Open(b.Context(), "/f")
				must(b, err)
				_, err = file.WriteTo(io.Discard)
				must(b, err)
				must(b, file.Close())
			}
		})
		b.Run("read/mount/"+form, func(b *testing.B) {
			for b.SetBytes(mib << 20); b.Loop(); {
				c.Shell("dd if=$M/f iflag=nocache count=0 status=none; cat $M/f > /dev/null")
			}
		})
	}
	// convert lasts until the new form is logged and the old is ordered away.
	convert := func(policy string) {
		must(b, dfs.SetXattr(b.Context(), "/f", "user.dfs.ec", []byte(policy)))
		c.WaitForStatus("the conversion", func(s health.Status) bool { return s.Converting+s.Copying == 0 && isStoredAs(b, dfs, policy) })
	}

	read("replicated")
	b.Run("convert", func(b *testing.B) {
		for b.SetBytes(mib << 20); b.Loop(); {
			b.StopTimer()
			convert("none")
			c.awaitHolders(3)
			b.StartTimer()
			convert("rs-6-3")
		}
	})
	convert("rs-6-3")
	c.awaitHolders(9)
	read("coded")
	c.Kill(c.firstHolders()[0])
	read("node-down")
}

func isStoredAs(b *testing.B, dfs *client.Client, policy string) bool {
	reply, err := dfs.Do(b.Context(), &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: client.PathRef("/f")}}})
	must(b, err)
	return !slices.ContainsFunc(reply.Layout.Locations, func(l *rpc.Location) bool { return l.Coding.Name() != policy })
}

// BenchmarkSnapshots takes a hundred, with a hundred changes after each. The files are
// empty, which makes the namenode as small as it can be, and so its growth as large.
func BenchmarkSnapshots(b *testing.B) {
	c := cluster.Start(b, cluster.Options{Datanodes: 1, Racks: 1, Timeout: time.Hour})
	dfs, ctx := c.Client(), b.Context()
	name := func(i int) string { return fmt.Sprintf("/tree/%d/%07d.dat", i/1000, i) }
	createFiles(b, dfs, name)
	restarted := func() float64 {
		c.Run("dfs", "admin", "checkpoint")
		c.Restart("nn1")
		c.WaitForHealth()
		return residentMiB(b, c.Pid("nn1"))
	}
	running, loaded := residentMiB(b, c.Pid("nn1")), restarted()

	var times []time.Duration
	random := rand.New(rand.NewPCG(1, 1))
	for b.Loop() {
		for range 100 {
			start := time.Now()
			must(b, dfs.CreateSnapshot(ctx, "/tree", fmt.Sprint(len(times))))
			times = append(times, time.Since(start))
			for range 100 {
				must(b, dfs.Chtimes(ctx, name(random.IntN(*manyFiles)), start, start))
			}
		}
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "slowest-ms")
	b.ReportMetric(running, "running-MiB")
	b.ReportMetric(residentMiB(b, c.Pid("nn1")), "running-after-MiB")
	b.ReportMetric(loaded, "restarted-MiB")
	b.ReportMetric(restarted(), "restarted-after-MiB")
}

func createFiles(b *testing.B, dfs *client.Client, name func(int) string) {
	const threads = 256
	group, ctx := errgroup.WithContext(context.Background())
	for thread := range threads {
		group.Go(func() (err error) {
			for i := thread; i < *manyFiles && err == nil; i += threads {
				create := &rpc.Create{Ref: client.PathRef(name(i)), Mode: 0o644, Parents: true}
				_, err = dfs.Do(ctx, &rpc.Request{Op: &rpc.Request_Create{Create: create}})
			}
			return err
		})
	}
	must(b, group.Wait())
}

func residentMiB(b *testing.B, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(b, err)
	_, rest, _ := strings.Cut(string(status), "VmRSS:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	must(b, err)
	return kib / 1024
}
