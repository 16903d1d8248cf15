package frontend

import (
	"slices"
	"testing"
	"time"
)

func TestOnlySilenceExpiresASession(t *testing.T) {
	var timer sessionTimer
	now, live := time.Now(), []uint64{1, 2}
	tick := func(step time.Duration) []uint64 {
		now = now.Add(step)
		return timer.tick(now, live, 3*time.Second)
	}
	tick(0)
	if expired := tick(time.Hour); len(expired) > 0 {
		t.Fatalf("the namenode's own pause expired %v", expired)
	}
	timer.renew(1)
	tick(time.Second)
	if expired := tick(time.Second); !slices.Equal(expired, []uint64{2}) {
		t.Fatalf("expired %v, want only the silent one", expired)
	}
	if expired := timer.tick(now, live, time.Second); len(expired) > 0 {
		t.Fatalf("a shorter timeout expired %v before they could hear of it", expired)
	}
}
