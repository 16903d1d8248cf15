package retry

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const ms = time.Millisecond

var errFailed = errors.New("failed")

func TestPausesDoubleUpToTheLongestUntilReset(t *testing.T) {
	for first, want := range map[time.Duration][]time.Duration{
		0:      {0, ms, 2 * ms, 4 * ms, 5 * ms},
		2 * ms: {2 * ms, 4 * ms, 5 * ms, 5 * ms},
		5 * ms: {5 * ms, 5 * ms},
	} {
		backoff := Backoff{First: first, Longest: 5 * ms}
		for range 2 {
			var got []time.Duration
			for range want {
				got = append(got, backoff.Next())
			}
			if !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			backoff.Reset()
		}
	}
}

func TestWaitReturnsTheFailureAtTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff, start := Backoff{First: 10 * ms, Longest: 10 * ms, Limit: time.Second}, time.Now()
		var err error
		for err == nil {
			err = backoff.Wait(t.Context(), errFailed)
		}
		if !errors.Is(err, errFailed) || time.Since(start) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errFailed)
		defer cancel()
		backoff, start := Backoff{First: time.Hour, Longest: time.Hour}, time.Now()
		if err := backoff.Wait(ctx, nil); !errors.Is(err, errFailed) || time.Since(start) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
