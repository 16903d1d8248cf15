package store

import (
	"runtime"
	"testing"

	"dfs/dn/buffer"
	"dfs/internal/disk"
	"dfs/rpc"
)

func openReal(b *testing.B, dir string) *Store {
	s := newStore(disk.OS, dir)
	check(b, s.SetDisks([]string{dir + "/data"}, 0))
	return s
}

func BenchmarkFirstStart(b *testing.B) {
	for b.Loop() {
		openReal(b, b.TempDir()).Close()
	}
}

func BenchmarkStartWithAMillionReplicas(b *testing.B) {
	const replicas = 1_000_000
	dir := b.TempDir()
	s := openReal(b, dir)
	p := packet(0, noise[:100])
	changes := make([]change, 2000)
	for block := uint64(0); block < replicas; {
		for i := range changes {
			block++
			changes[i] = change{record{key: Key{Block: block}, serial: block, kind: kindBytes, end: 100}, p.Sums, p.Data}
		}
		check(b, s.all()[0].commit(changes...))
	}
	for b.Loop() {
		s.Close()
		s = openReal(b, dir)
	}
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc)/float64(s.Disks()[0].Replicas), "B/replica")
	s.Close()
}

func BenchmarkReadAfterSmallAppends(b *testing.B) {
	s := openReal(b, b.TempDir())
	defer s.Close()
	const size, length = 500, 4_000_000
	for end := 0; end < length; end += size {
		check(b, put(s, Key{}, end, noise[end:][:size]))
	}
	space := buffer.New(rpc.MaxPacket)
	b.SetBytes(length)
	for b.Loop() {
		check(b, s.Verify(Key{}, nil, space, unpaced))
	}
}
