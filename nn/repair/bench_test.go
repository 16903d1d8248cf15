package repair

import (
	"flag"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dfs/internal/settings"
	"dfs/nn/namespace"
	"dfs/rpc"
)

var benchBlocks = flag.Uint64("blocks", 1_000_000, "how many blocks the benchmarks' cluster has")

const benchNodes = 1000

// uniformLog has so many sealed blocks, and takes no memory.
type uniformLog uint64

func (l uniformLog) Block(id uint64) (namespace.Block, namespace.Liveness) {
	if id > loggedEpoch+uint64(l) {
		return namespace.Block{ID: id, Replication: 3}, namespace.Live
	}
	return namespace.Block{ID: id, Length: mib, State: namespace.Sealed, Replication: 3}, namespace.Live
}

func (l uniformLog) AppendBlocks(blocks []namespace.Block, from uint64, limit int) []namespace.Block {
	for id := max(from, loggedEpoch+1); id <= loggedEpoch+uint64(l) && len(blocks) < limit; id++ {
		block, _ := l.Block(id)
		blocks = append(blocks, block)
	}
	return blocks
}

func (l uniformLog) BlockCount() uint64 { return uint64(l) }
func (uniformLog) Settings() settings.Values {
	return settings.Values{"dead_after": int64(time.Second)}
}

// cpuTime is the process's, with its garbage collector's. Unlike the time on the
// clock, it leaves out the machine's other work.
func cpuTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now)
	return time.Duration(now.Nano())
}

// bigCluster has a thousand datanodes on fifty racks report their blocks, and
// returns how long the Keeper took over it.
func bigCluster(b *testing.B, blocks uint64) (k *Keeper, streams []*Stream, spent time.Duration) {
	now, position := time.Unix(1e9, 0), &rpc.Position{Term: 1}
	k = New(uniformLog(blocks), slog.New(slog.DiscardHandler), now)
	k.Lead(position)
	held := make([][]uint32, benchNodes)
	for counter := range uint32(blocks) {
		first := k.env.random.IntN(benchNodes)
		second := first + 1 + k.env.random.IntN(49)
		for _, index := range []int{first, second, second + 50} {
			held[index%benchNodes] = append(held[index%benchNodes], counter+1)
		}
	}
	for index, counters := range held {
		report := &rpc.Report{Number: 1, Complete: true, Obeys: position, Disks: []*rpc.Disk{{CapacityBytes: 1 << 44, FreeBytes: 1 << 44}}}
		for _, counter := range counters {
			report.Replicas = append(report.Replicas, &rpc.Replica{Block: loggedEpoch + uint64(counter), Length: mib})
		}
		name := fmt.Sprint("dn", index)
		info := &rpc.Datanode{Name: name, Place: &rpc.Place{Rack: fmt.Sprint("/rack", index%50), Machine: name}}
		start := cpuTime()
		stream, err := k.Attach(&rpc.Registration{Node: info}, now)
		if err != nil || k.Report(stream, report, now) != nil {
			b.Fatal("a datanode was refused")
		}
		spent += cpuTime() - start
		streams = append(streams, stream)
	}
	return k, streams, spent
}

// settle ticks until there is no more to do, and returns how long each Tick took.
func settle(k *Keeper, now time.Time) (ticks []time.Duration) {
	for busy := true; busy; {
		start := cpuTime()
		_, busy = k.Tick(now, false)
		ticks = append(ticks, cpuTime()-start)
	}
	return ticks
}

func reportTicks(b *testing.B, ticks []time.Duration) {
	var total time.Duration
	for _, tick := range ticks {
		total += tick
	}
	slices.Sort(ticks)
	b.ReportMetric(total.Seconds(), "ticking-s")
	b.ReportMetric(float64(ticks[len(ticks)/2].Microseconds()), "median-tick-µs")
	b.ReportMetric(float64(ticks[len(ticks)*99/100].Microseconds()), "p99-tick-µs")
}

func heapBytes() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkStartUp(b *testing.B) {
	for b.Loop() {
		before := heapBytes()
		k, _, spent := bigCluster(b, *benchBlocks)
		reportTicks(b, settle(k, k.env.now))
		b.ReportMetric(spent.Seconds(), "reporting-s")
		b.ReportMetric((heapBytes()-before)/float64(*benchBlocks), "bytes/block")
		if health := k.Health(); health.Missing+health.UnderReplicated+health.Misplaced > 0 {
			b.Fatal(health)
		}
	}
}

func BenchmarkDeadNode(b *testing.B) {
	for b.Loop() {
		k, streams, _ := bigCluster(b, *benchBlocks)
		settle(k, k.env.now)
		k.Detach(streams[0])
		reportTicks(b, settle(k, k.env.now.Add(time.Second)))
		b.ReportMetric(float64(k.Health().Tasks), "tasks")
	}
}

// BenchmarkWrite is a small file's whole cost here: a chain, a commit, three reports and a read.
func BenchmarkWrite(b *testing.B) {
	k, _, _ := bigCluster(b, 0)
	writer, id := &rpc.Place{Machine: "dn7"}, uint64(loggedEpoch)
	b.ReportAllocs()
	for b.Loop() {
		id++
		grant := &rpc.Grant{Block: id, Limit: 128 * mib, Replication: 3}
		k.Chain(grant, writer, nil)
		block := namespace.Block{ID: id, Length: 100, State: namespace.Closed, Replication: 3}
		k.Changed([]namespace.BlockChange{{Block: block, Holders: names(grant.Chain)}})
		for _, info := range grant.Chain {
			stream := k.nodes.byName[info.Name].stream
			if err := k.Report(stream, &rpc.Report{Number: stream.number + 1, Replicas: []*rpc.Replica{{Block: id, Length: 100}}}, k.env.now); err != nil {
				b.Fatal(err)
			}
		}
		k.Locate(id, writer)
	}
}
