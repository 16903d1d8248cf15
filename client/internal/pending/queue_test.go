package pending

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"dfs/client/internal/memory"
)

func put(q *Queue, budget *memory.Budget, p []byte, offset uint64) {
	for {
		taken, need := q.Write(p, offset)
		p, offset = p[taken:], offset+uint64(taken)
		if len(p) == 0 {
			return
		}
		q.Supply(budget.Now(need), 0, time.Time{})
	}
}

func TestQueueMatchesAModel(t *testing.T) {
	for seed := range uint64(30) {
		random, budget := rand.New(rand.NewPCG(seed, 0)), memory.NewBudget(0)
		var q Queue
		var want []byte
		resize := func(size int) { want = append(want[:min(size, len(want))], make([]byte, max(size-len(want), 0))...) }
		for step := range 400 {
			offset := random.IntN(len(want) + 100)
			if random.IntN(150) == 0 {
				q.Truncate(uint64(offset), time.Time{})
				resize(offset)
				continue
			}
			data := bytes.Repeat([]byte{byte(step)}, 1+random.IntN(1<<random.IntN(1+int(seed%21))))
			put(&q, budget, data, uint64(offset))
			resize(max(len(want), offset+len(data)))
			copy(want[offset:], data)
		}
		got := make([]byte, q.Size(0))
		for at := uint64(0); at < uint64(len(got)); {
			extent, _ := q.At(at, uint64(len(got)))
			copy(got[at:], extent.Data)
			at = extent.End()
		}
		if q.Drop(q.Last()); !bytes.Equal(got, want) || budget.Used() != 0 {
			t.Fatalf("seed %d: the bytes differ, or %d are not freed", seed, budget.Used())
		}
	}
}

func TestBatchAbsorbsRewritesAndSortsItself(t *testing.T) {
	var q Queue
	budget := memory.NewBudget(0)
	put(&q, budget, []byte("body"), 4)
	put(&q, budget, []byte("????"), 0)
	put(&q, budget, []byte("head"), 0)
	batch := q.Open()
	if batch.Freeze(); q.Len() != 1 || string(batch.Data()) != "headbody" {
		t.Fatalf("%d batches, the last with %q", q.Len(), batch.Data())
	}
}
