package editlog

import (
	"fmt"
	"testing"
	"time"
)

func benchmarkCluster(b *testing.B, voters int) []*served {
	config := realConfig(b, "nn1")
	must(b, Create(config))
	return addVoters(b, []*served{serve(b, config)}, three[1:voters]...)
}

func anyLeader(*served) error { return nil }

// BenchmarkCommit commits edits of 100 bytes, on the real disk and over real sockets.
func BenchmarkCommit(b *testing.B) {
	for _, voters := range []int{1, 3} {
		for _, inFlight := range []int{1, 512} {
			b.Run(fmt.Sprintf("voters=%d/inflight=%d", voters, inFlight), func(b *testing.B) {
				leader := withLeader(b, benchmarkCluster(b, voters), anyLeader)
				term, edit, outcomes := leader.leads(), make([]byte, 100), make(fate, inFlight)
				for range inFlight {
					outcomes <- nil
				}
				b.ReportAllocs()
				for b.Loop() {
					if err := <-outcomes; err != nil {
						b.Fatal(err)
					}
					if err := leader.log.Propose(term, edit, outcomes); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "edits/s")
			})
		}
	}
}

func BenchmarkBarrier(b *testing.B) {
	for _, voters := range []int{1, 3} {
		b.Run(fmt.Sprintf("voters=%d", voters), func(b *testing.B) {
			leader := withLeader(b, benchmarkCluster(b, voters), anyLeader)
			for b.Loop() {
				if err := leader.log.Barrier(b.Context()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkFirstStart runs from an empty folder to the first committed edit.
func BenchmarkFirstStart(b *testing.B) {
	for b.Loop() {
		config := realConfig(b, "nn1")
		must(b, Create(config))
		n, err := start(config)
		must(b, err)
		for n.commit("first") != nil {
			time.Sleep(100 * time.Microsecond)
		}
		b.StopTimer()
		must(b, n.stop())
		b.StartTimer()
	}
}

// BenchmarkFailover runs from the leader's silent end to the next committed edit.
func BenchmarkFailover(b *testing.B) {
	var longest time.Duration
	for b.Loop() {
		b.StopTimer()
		members := benchmarkCluster(b, 3)
		leader := withLeader(b, members, anyLeader)
		must(b, leader.log.tasks.call(b.Context(), func(outcome chan<- error) {
			leader.log.loop.fail(errStopped)
			outcome <- nil
		}))
		<-leader.done
		leader.err = nil
		b.StartTimer()
		began := time.Now()
		withLeader(b, members, func(next *served) error { return next.commit("next") })
		longest = max(longest, time.Since(began))
		b.StopTimer()
		for _, member := range members {
			member.close()
		}
		b.StartTimer()
	}
	b.ReportMetric(longest.Seconds(), "longest-s")
}
