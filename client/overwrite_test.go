package client_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"dfs/client"
	"dfs/internal/filelock"
	"dfs/rpc"
)

func (c *cluster) setOverwrite(name, value string) {
	check(c.t, c.admin.SetXattr(ctx, name, rpc.OverwriteXattr, []byte(value)))
}

func TestOverwritingCanBeTurnedOnAndOffUnderAnOpenFile(t *testing.T) {
	c, m := setUp(t, 3)
	f := openOld(t, m, "/f", "old")
	check(t, writeAt(f, "er", 3))
	fails(t, f.PunchHole(ctx, 0, 1), rpc.Code_UNSUPPORTED)
	if err := writeAt(f, "O", 0); !strings.Contains(err.Error(), rpc.OverwriteXattr) {
		t.Fatalf("the refusal names no cure: %v", err)
	}
	c.setOverwrite("/", "on")
	check(t, errors.Join(writeAt(f, "O", 0), f.PunchHole(ctx, 1, 1), f.Truncate(4)))
	c.expect("/f", []byte("O\x00de"))
	c.expectTrashed("/f")

	c.setOverwrite("/f", "off")
	check(t, errors.Join(writeAt(f, "s", 4), f.Sync()))
	fails(t, writeAt(f, "x", 0), rpc.Code_NOT_PERMITTED)
	check(t, f.Close())
}

func TestOverwritersTakeTurns(t *testing.T) {
	c, m := setUp(t, 3)
	c.setOverwrite("/", "on")
	one := openOld(t, m, "/f", "......")
	two := must(c.client(0).OpenFile(ctx, "/f", os.O_WRONLY, 0))
	for i := range int64(3) {
		check(t, errors.Join(writeAt(one, "1", 2*i), writeAt(two, "2", 2*i+1)))
	}
	check(t, one.Truncate(5))
	c.expect("/f", []byte("12121"))
	check(t, errors.Join(two.Truncate(0), one.Close(), two.Close()))
	c.expectTrashed("/f", "12121")
}

// Whether a client or the namenode decides, and however often that changes, locks obey one list.
func TestCachedLocksAgreeWithAModel(t *testing.T) {
	c, m := setUp(t, 1, "replication=1")
	c.setOverwrite("/", "on")
	clients, random := []*client.Client{m, c.client(0)}, rand.New(rand.NewPCG(1, 2))
	for round := range 30 {
		name := "/" + strings.Repeat("f", round+1)
		files := []*client.File{must(clients[0].Create(ctx, name)), must(clients[1].OpenFile(ctx, name, os.O_RDWR, 0))}
		var model filelock.List
		who := random.IntN(2)
		for range 25 {
			if random.IntN(8) == 0 {
				who = 1 - who
			}
			start := random.Uint64N(6)
			lock := &rpc.Lock{Kind: rpc.Lock_Kind(random.IntN(3)), Owner: random.Uint64N(2), Start: start, End: start + random.Uint64N(3)}
			asked, want := filelock.From(uint64(who), lock), rpc.Code_OK
			for _, l := range model {
				if lock.Kind != rpc.Lock_UNLOCK && l.Blocks(asked) {
					want = rpc.Code_LOCKED
				}
			}
			if conflict := must(files[who].TestLock(ctx, lock)); (conflict != nil) != (want == rpc.Code_LOCKED) {
				t.Fatalf("%v meets %v, but the locks are %v", lock, conflict, model)
			}
			fails(t, files[who].SetLock(ctx, lock, false), want)
			if lock.Kind == rpc.Lock_UNLOCK {
				model = model.Without(asked)
			} else if want == rpc.Code_OK {
				model = model.With(asked)
			}
		}
		check(t, errors.Join(files[0].Close(), files[1].Close()))
	}
}

func TestCachedLocksCostNoRequestAndAreLostWithTheSession(t *testing.T) {
	c, m := setUp(t, 3)
	c.setOverwrite("/", "on")
	f := must(m.Create(ctx, "/f"))
	lock := func(kind rpc.Lock_Kind, at uint64) error {
		return f.SetLock(ctx, &rpc.Lock{Kind: kind, Start: at, End: at}, false)
	}
	check(t, lock(rpc.Lock_SHARED, 0))
	before := m.Requests()
	for range 100 {
		check(t, errors.Join(lock(rpc.Lock_EXCLUSIVE, 1), lock(rpc.Lock_UNLOCK, 1)))
	}
	if made := m.Requests() - before; made > 1 { // the unused lease may be released meanwhile
		t.Fatalf("200 changes of locks took %d requests", made)
	}
	endSession(t, m)
	other := must(c.client(0).OpenFile(ctx, "/f", os.O_RDWR, 0))
	check(t, other.SetLock(ctx, &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE, End: math.MaxInt64}, false))
	fails(t, errors.Join(writeAt(f, "x", 0), f.Sync()), rpc.Code_SESSION_EXPIRED)
	fails(t, lock(rpc.Lock_EXCLUSIVE, 1), rpc.Code_SESSION_EXPIRED)
	f = must(m.OpenFile(ctx, "/f", os.O_RDWR, 0))
	fails(t, lock(rpc.Lock_EXCLUSIVE, 1), rpc.Code_LOCKED)
}

func TestSharedMemoryIsUsedOnOneClientAtATime(t *testing.T) {
	c, m := setUp(t, 3)
	shared, exclusive := &rpc.Lock{Kind: rpc.Lock_SHARED}, &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE}
	open := func(name string) (one, two *client.File) {
		return openOld(t, m, name, "...."), must(c.client(0).OpenFile(ctx, name, os.O_RDWR, 0))
	}

	one, two := open("/claimed")
	check(t, one.SetLock(ctx, exclusive, false))
	must(one.WriteMapped(ctx, []byte("data"), 0))
	check(t, one.SetLock(ctx, shared, false))
	fails(t, two.SetLock(ctx, shared, false), rpc.Code_LOCKED)
	fails(t, two.SetLock(ctx, shared, true), rpc.Code_BUSY)
	check(t, errors.Join(one.Unlock(ctx, 0, false), two.SetLock(ctx, exclusive, false)))

	one, two = open("/contested")
	check(t, errors.Join(one.SetLock(ctx, shared, false), two.SetLock(ctx, shared, false)))
	must(one.WriteMapped(ctx, []byte("data"), 0))
	fails(t, one.SetLock(ctx, &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE, Start: 1, End: 1}, false), rpc.Code_BUSY)
	check(t, one.Close())
	c.expect("/contested", []byte("data"))

	one, two = open("/locked-where-it-is-stored-to")
	check(t, one.SetLock(ctx, &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE, End: 3}, false))
	must(one.WriteMapped(ctx, []byte("data"), 0))
	check(t, errors.Join(one.SetLock(ctx, &rpc.Lock{Kind: rpc.Lock_SHARED, End: 3}, false), two.SetLock(ctx, shared, false)))
	c.expect("/locked-where-it-is-stored-to", []byte("data"))
}

func TestOverwritingReadsNoneOfTheOldBytes(t *testing.T) {
	c, m := setUp(t, 3, "block_size=4MiB")
	c.setOverwrite("/", "on")
	data, random := randomBytes(1, 6*miB), rand.New(rand.NewPCG(1, 2))
	check(t, m.WriteFile(ctx, "/f", data, 0o644))
	f := must(m.OpenFile(ctx, "/f", os.O_RDWR, 0))
	for i := range 600 {
		piece := randomBytes(uint64(i), []int{1, 4096, 9000}[i%3])
		offset := random.IntN(len(data)-len(piece)) &^ []int{0, 4095}[i%2]
		must(f.WriteAt(piece, int64(offset)))
		copy(data[offset:], piece)
		if i%100 == 0 {
			check(t, f.Sync())
		}
	}
	check(t, f.Close())
	if read, _ := m.Transferred(); read > miB { // a few, if compaction gets in between
		t.Errorf("the client read %d bytes", read)
	}
	c.expect("/f", data)
}
