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
	// once runs a step that cannot be repeated, or that the site has taken already.
	once := func(name string, step func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			if b.N > 1 {
				b.Fatal("this benchmark needs -benchtime 1x")
			}
			defer s.process.profile(name)()
			step(b)
			b.ReportMetric(s.process.residentBytes()/float64(s.files), "B/file")
			b.ReportMetric(s.process.peakBytes()/float64(s.files), "peak-B/file")
			b.ReportMetric(0, "ns/op")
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

func reportDelays(b *testing.B, kind string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, kind+"-p99-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, kind+"-max-ms")
}
