package dn

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestThrottleKeepsToItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pace, began := newThrottle(func() int64 { return 10 << 20 }), time.Now()
		check(t, pace.wait(t.Context(), 101<<20))
		if took := time.Since(began).Round(10 * time.Millisecond); took != 10*time.Second {
			t.Fatalf("100 MiB beyond the burst took %v of fake time", took)
		}
	})
}
