package gateway

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"dfs/internal/require"
	"dfs/rpc"
)

func TestAnInodeHasOneHolderAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks inodeLocks
		unlock, err := locks.lock(t.Context(), 1)
		require.OK(t, err)
		_, err = locks.lock(t.Context(), 2)
		require.OK(t, err)

		start := time.Now()
		_, err = locks.lock(t.Context(), 1)
		require.Code(t, err, rpc.Code_BUSY)
		if waited := time.Since(start); waited != leaseWait {
			t.Errorf("gave up after %v", waited)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := locks.lock(ctx, 1); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a wait whose context ends gives %v", err)
		}

		start = time.Now()
		time.AfterFunc(time.Second, unlock)
		_, err = locks.lock(t.Context(), 1)
		require.OK(t, err)
		if waited := time.Since(start); waited != time.Second {
			t.Errorf("got the lock after %v", waited)
		}
	})
}
