package namespace

import (
	"testing"
	"time"

	"dfs/rpc"
)

func BenchmarkSumByOwnerOfAMillionFiles(b *testing.B) {
	f := newFiller(b, 1_000_000)
	var longest time.Duration
	for b.Loop() {
		for reply := (&rpc.Reply{More: true}); reply.More; {
			start := time.Now()
			reply = f.ok(&rpc.SumByOwner{Path: []byte("/data"), Resume: reply.Value})
			longest = max(longest, time.Since(start))
		}
	}
	b.ReportMetric(longest.Seconds()*1000, "ms/longest-step")
}
