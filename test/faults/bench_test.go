package faults

import (
	"bytes"
	"flag"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"dfs/internal/health"
	"dfs/test/cluster"
)

var bigMiB = flag.Int("mib", 2048, "the size of the benchmarks' file")

// bigCluster has six datanodes, and the default blocks and heartbeats.
func bigCluster(b *testing.B, settings ...string) *rig {
	return start(b, cluster.Options{Datanodes: 6, Settings: append(settings, "block_size=128MiB", "heartbeat_interval=3s")})
}

// pieces calls step with each 128 KiB of the benchmarks' file. No two are the same.
func pieces(step func(offset int, piece []byte)) {
	const size = 128 * kiB
	count := *bigMiB * miB / size
	pool := randomBytes(seeded(1), size+count)
	for i := range count {
		step(i*size, pool[i:][:size])
	}
}

// copyIn writes a big file as cp does, and returns the longest that any call took.
func (r *rig) copyIn(name string, halfway func()) (longest time.Duration) {
	file, err := open(filepath.Join(r.Mount, name), os.O_WRONLY|os.O_CREATE)
	r.must(err)
	timed := func(call func() error) {
		began := time.Now()
		r.must(call())
		longest = max(longest, time.Since(began))
	}
	pieces(func(offset int, piece []byte) {
		if offset == (*bigMiB/2+32)*miB { // within a block
			halfway()
		}
		timed(func() error {
			_, err := file.Write(piece)
			return err
		})
	})
	timed(file.Close)
	return longest
}

func (r *rig) expectBig(name string) {
	file, err := open(filepath.Join(r.NewMount().Dir, name), os.O_RDONLY)
	r.must(err)
	defer file.Close()
	got := make([]byte, 128*kiB)
	pieces(func(offset int, want []byte) {
		if _, err := io.ReadFull(file, got); err != nil || !bytes.Equal(got, want) {
			r.t.Fatalf("%s differs at offset %d (%v)", name, offset, err)
		}
	})
}

// writing returns a datanode that is receiving a block: one with a short replica.
func (r *rig) writing() (found string) {
	r.WaitFor("a block to be under way", func() bool {
		for _, name := range datanodes[:6] {
			for _, path := range largeReplicas(filepath.Join(r.Folder(name), "data")) {
				if sizeOf([]string{path}) < 128*miB {
					found = name
				}
			}
		}
		return found != ""
	})
	return found
}

// BenchmarkStall copies 2 GiB in, while a datanode of the chain dies or hangs.
func BenchmarkStall(b *testing.B) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		b.Run(name, func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				r := bigCluster(b)
				longest = max(longest, r.copyIn("f", func() { r.Signal(r.writing(), signal) }))
				r.says(r.Logs(), "a write goes on in a new block")
				r.expectBig("f")
			}
			b.ReportMetric(longest.Seconds(), "s/stall")
		})
	}
}

// BenchmarkRepair times the copying of a dead datanode's blocks, with no limit.
func BenchmarkRepair(b *testing.B) {
	var copied uint64
	var took time.Duration
	for b.Loop() {
		r := bigCluster(b, "repair_bandwidth=0")
		r.copyIn("f", func() {})
		r.WaitForHealth()
		victim := r.holders("f")[0]
		r.Kill(victim)
		r.WaitForStatus("replicas to be missed", func(s health.Status) bool { return s.UnderReplicated > 0 })
		before, began := r.copied(), time.Now()
		r.Run("dfs", "admin", "forget", victim)
		r.WaitForHealth()
		copied, took = copied+r.copied()-before, took+time.Since(began)
		r.expectBig("f")
	}
	b.ReportMetric(float64(copied)/miB/took.Seconds(), "MiB/s")
}
