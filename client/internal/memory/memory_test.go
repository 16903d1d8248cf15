package memory

import (
	"testing"
	"testing/synctest"
)

func TestReadAheadGivesWayToWriters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(1)
		held := []*Buffer{budget.TryAhead(MaxBuffer), budget.TryAhead(MaxBuffer)}
		if budget.TryAhead(1) != nil {
			t.Fatal("read-ahead got more than half")
		}
		held = append(held, budget.Try(MaxBuffer), budget.Try(MaxBuffer/2+1))
		waited := make(chan *Buffer)
		go func() {
			buffer, _ := budget.Wait(t.Context(), MaxBuffer)
			waited <- buffer
		}()
		synctest.Wait()
		held = append(held, budget.Now(1))
		if budget.Used() != budget.Limit() {
			t.Fatalf("%d bytes are lent", budget.Used())
		}
		held[0].Free()
		if budget.TryAhead(1) != nil {
			t.Fatal("read-ahead got in before a writer")
		}
		for _, buffer := range append(held[1:], <-waited) {
			buffer.Free()
		}
		if budget.Used() != 0 {
			t.Fatalf("%d bytes are still lent", budget.Used())
		}
	})
}
