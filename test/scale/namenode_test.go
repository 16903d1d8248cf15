package scale

import (
	"slices"
	"testing"
	"time"
)

// BenchmarkNamenode takes one namenode through its life. Run it with -benchtime 1x.
func BenchmarkNamenode(b *testing.B) {
	s := newSite(b, shape{*manyFiles, *manyNodes})
	loaded, ready := s.start()
	settled := ready + seconds(func() { s.awaitHealth(s.files) })
	once := func(name string, step func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			runsOnce(b)
			defer s.process.profile(name)()
			step(b)
			b.ReportMetric(s.process.residentBytes()/float64(s.files), "B/file")
			b.ReportMetric(s.process.peakBytes()/float64(s.files), "peak-B/file")
		})
	}
	once("start", func(b *testing.B) {
		b.ReportMetric(loaded, "loaded-s")
		b.ReportMetric(ready, "ready-s")
		b.ReportMetric(settled, "settled-s")
	})

	beside := func(name string, work func()) {
		once(name, func(b *testing.B) {
			took := s.probe(func() { b.ReportMetric(seconds(work), "s") })
			reportDelays(b, "open", took.opens)
			reportDelays(b, "change", took.changes)
			s.awaitIdle()
		})
	}
	beside("rest", func() { time.Sleep(2 * time.Second) })
	beside("checkpoint", s.checkpoint)
	beside("report", s.reportAgain)

	for _, op := range operations {
		once(op.name, func(b *testing.B) {
			const count = 50_000
			before := s.process.cpu()
			b.ReportMetric(count/seconds(func() { s.load(op, count) }), "op/s")
			s.awaitIdle()
			b.ReportMetric(float64((s.process.cpu()-before).Microseconds())/count, "cpu-µs/op")
		})
	}
	beside("delete", func() { s.deleteTree(0) })
	once("crash", func(b *testing.B) {
		loaded, ready := s.start()
		s.awaitIdle()
		b.ReportMetric(loaded, "loaded-s")
		b.ReportMetric(ready, "ready-s")
	})
}

// BenchmarkGrowth compares the cost of operations with their cost at a tenth of the files.
// Two namenodes take short turns, as the machine's own speed drifts. Run it with -benchtime 1x.
func BenchmarkGrowth(b *testing.B) {
	const turns = 16
	count := *manyFiles / 125 // ten for each directory that the smaller may use
	sites := [2]*site{newSite(b, shape{*manyFiles / 10, *manyNodes}), newSite(b, shape{*manyFiles, *manyNodes})}
	for _, s := range sites {
		s.start()
		s.awaitHealth(s.files)
		s.load(operations[0], 2*count) // the first touch of memory is slow
	}
	for _, op := range operations {
		b.Run(op.name, func(b *testing.B) {
			runsOnce(b)
			var elapsed, cpu [len(sites)]float64
			for turn := range turns {
				for i, s := range sites {
					before := s.process.cpu()
					elapsed[i] += seconds(func() { s.loadPart(op, turn*count/turns, (turn+1)*count/turns, count) })
					cpu[i] += (s.process.cpu() - before).Seconds()
				}
			}
			b.ReportMetric(float64(count)/elapsed[0], "small-op/s")
			b.ReportMetric(float64(count)/elapsed[1], "large-op/s")
			b.ReportMetric(elapsed[1]/elapsed[0], "time-ratio")
			b.ReportMetric(cpu[1]/cpu[0], "cpu-ratio")
		})
	}
}

// runsOnce marks a step that cannot be repeated, and reports only figures of its own.
func runsOnce(b *testing.B) {
	if b.N > 1 {
		b.Fatal("this benchmark needs -benchtime 1x")
	}
	b.ReportMetric(0, "ns/op")
}

func reportDelays(b *testing.B, kind string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, kind+"-p99-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, kind+"-max-ms")
}
