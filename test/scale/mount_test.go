package scale

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"dfs/test/cluster"
)

// BenchmarkWalk has find(1) look at each of a million files through a new mount.
func BenchmarkWalk(b *testing.B) {
	s := newSite(b, shape{files: 1_000_000, datanodes: 3 * rackSize})
	s.start()
	for b.Loop() {
		b.ReportMetric(s.walk().peakBytes()/mib, "peak-MiB")
	}
}

// walk returns the process of the mount that it has walked.
func (s *site) walk() process {
	mount := s.NewMount()
	if found := strings.TrimSpace(s.Shell(fmt.Sprintf("find %s -type f -size +0 | wc -l", mount.Dir))); found != fmt.Sprint(s.files) {
		s.tb.Fatalf("found %s files of %d", found, s.files)
	}
	return process{s.tb, mount.Pid()}
}

// BenchmarkUp times a plain dfs up, with new data and with old, and then watches all its
// processes idle.
func BenchmarkUp(b *testing.B) {
	const idleTime = 20 * time.Second
	for b.Loop() {
		c := cluster.New(b, cluster.Options{})
		b.ReportMetric(seconds(func() { c.Up() }), "new-s")
		c.Shell("echo hello > $M/greeting")
		c.Down()
		var up *cluster.Process
		b.ReportMetric(seconds(func() { up = c.Up() }), "again-s")

		cpu := func() time.Duration {
			used := process{b, up.Pid()}.cpu()
			for _, name := range []string{"nn1", "dn1", "dn2", "dn3", "dn4", "mount"} {
				used += process{b, c.Pid(name)}.cpu()
			}
			return used
		}
		time.Sleep(2 * time.Second) // logs are zero-filled ahead at the start
		before := cpu()
		time.Sleep(idleTime)
		b.ReportMetric(100*float64(cpu()-before)/float64(idleTime), "idle-%core")
		c.Down()
	}
}
