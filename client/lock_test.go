package client_test

import (
	"errors"
	"os"
	"testing"

	"dfs/client"
	"dfs/rpc"
)

// endSession ends a client's session as an expiry does: the client hears of it at its next request.
func endSession(t *testing.T, c *client.Client) {
	t.Helper()
	_, err := c.Do(ctx, &rpc.Request{Op: &rpc.Request_EndSession{EndSession: &rpc.EndSession{}}})
	check(t, err)
}

func TestNothingIsCommittedUnderALostLock(t *testing.T) {
	c, m := setUp(t, 3)
	changes := map[string]func(*client.File) error{
		"append":      func(f *client.File) error { return errors.Join(writeAt(f, "new", 3), f.Sync()) },
		"cut":         func(f *client.File) error { return f.Truncate(1) },
		"cut to zero": func(f *client.File) error { return f.Truncate(0) },
		"store": func(f *client.File) error {
			_, err := f.WriteMapped(ctx, []byte("OLD"), 0)
			return err
		},
		"grow": func(f *client.File) error { return f.Allocate(ctx, 0, 9) },
	}
	for name, change := range changes {
		for _, writing := range []bool{false, true} {
			check(t, m.WriteFile(ctx, name, []byte("ol"), 0o644))
			first := must(m.OpenFile(ctx, name, os.O_WRONLY|os.O_APPEND, 0))
			write(t, first, []byte("d"))
			check(t, first.Sync())
			if !writing {
				check(t, first.Close())
			}
			f := must(m.OpenFile(ctx, name, os.O_RDWR, 0))
			check(t, f.SetLock(ctx, &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE, Flock: true}, false))
			endSession(t, m)
			fails(t, change(f), rpc.Code_SESSION_EXPIRED)

			check(t, f.Unlock(ctx, 0, true))
			fails(t, change(f), rpc.Code_SESSION_EXPIRED)
			_, err := f.Read(make([]byte, 1))
			fails(t, err, rpc.Code_SESSION_EXPIRED)
			_, _ = f.Close(), first.Close()
			c.expect(name, []byte("old"))
		}
	}
}

func TestOnlyALockThatIsStillHeldIsLost(t *testing.T) {
	_, m := setUp(t, 3)
	lock := func(f *client.File, kind rpc.Lock_Kind, start, end uint64) {
		check(t, f.SetLock(ctx, &rpc.Lock{Kind: kind, Start: start, End: end}, false))
	}
	partly, wholly := must(m.Create(ctx, "/partly")), must(m.Create(ctx, "/wholly"))
	for _, f := range []*client.File{partly, wholly} {
		lock(f, rpc.Lock_EXCLUSIVE, 10, 19)
		lock(f, rpc.Lock_UNLOCK, 12, 13)
		lock(f, rpc.Lock_UNLOCK, 14, 30)
		lock(f, rpc.Lock_UNLOCK, 0, 10)
	}
	lock(wholly, rpc.Lock_UNLOCK, 11, 11)
	endSession(t, m)
	later := must(m.Create(ctx, "/later"))
	lock(later, rpc.Lock_SHARED, 0, 0)
	fails(t, partly.CheckLocks(ctx), rpc.Code_SESSION_EXPIRED)
	check(t, errors.Join(wholly.CheckLocks(ctx), later.CheckLocks(ctx)))
}
