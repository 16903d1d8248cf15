package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"dfs/client"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

func TestWriteOutlivesADatanode(t *testing.T) {
	failures := map[string]func(c *cluster, name string){
		"stops": (*cluster).cut,
		"hangs": func(c *cluster, name string) { c.hang(name, faultdisk.Write, faultdisk.Sync) },
	}
	// With three nodes and three replicas, each place in the chain fails once, and there is no spare.
	for how, fail := range failures {
		for _, name := range []string{"dn1", "dn2", "dn3"} {
			t.Run(name+" "+how, func(t *testing.T) {
				c, m := setUp(t, 3, "block_size=8MiB")
				data, f := randomBytes(1, 6*miB), must(m.Create(ctx, "/f"))
				write(t, f, data[:miB+5])
				check(t, f.Sync())
				write(t, f, data[miB+5:3*miB])
				fail(c, name)
				write(t, f, data[3*miB:])
				check(t, f.Close())
				c.expect("/f", data)
			})
		}
	}
}

func TestSlowDisksAreNoFailure(t *testing.T) {
	c, m := setUp(t, 3)
	for _, name := range []string{"dn1", "dn2", "dn3"} {
		c.nodes[name].disk.Inject(func(op faultdisk.Op) error {
			if op.Kind == faultdisk.Sync {
				time.Sleep(1600 * time.Millisecond)
			}
			return nil
		})
		defer c.nodes[name].disk.Inject(nil)
	}
	check(t, m.WriteFile(ctx, "/f", []byte("patience"), 0o644))
	c.expect("/f", []byte("patience"))
}

func TestSyncNeedsTwoReplicas(t *testing.T) {
	c, m := setUp(t, 3)
	f := must(m.Create(ctx, "/f"))
	write(t, f, []byte("safe"))
	check(t, f.Sync())
	bystander := must(m.OpenFile(ctx, "/f", os.O_WRONLY|os.O_APPEND, 0))
	for _, name := range []string{"dn2", "dn3"} {
		c.nodes[name].disk.Inject(func(op faultdisk.Op) error {
			if op.Kind == faultdisk.Sync {
				return errors.New("broken")
			}
			return nil
		})
	}
	write(t, f, []byte("lost"))
	c.setIOTimeout(m, time.Second)
	failure := f.Sync()
	c.setIOTimeout(c.admin, time.Hour)
	if failure == nil {
		t.Fatal("one replica was enough")
	}
	_, err := f.WriteString("later")
	for _, err := range []error{err, f.Sync(), f.Close()} {
		fails(t, err, rpc.CodeOf(failure))
	}
	check(t, bystander.Close())
	c.expect("/f", []byte("safe"))
}

func TestWhatIsKnownEarlyFailsTheWrite(t *testing.T) {
	c, m := setUp(t, 2)
	check(t, m.WriteFile(ctx, "/old", []byte("a"), 0o644))
	old := must(m.OpenFile(ctx, "/old", os.O_WRONLY|os.O_APPEND, 0))
	must(c.admin.Admin().SetSafeMode(ctx, &rpc.SafeModeChange{Action: rpc.SafeModeChange_ENTER}))
	_, err := old.WriteString("b")
	fails(t, err, rpc.Code_READ_ONLY)
	must(c.admin.Admin().SetSafeMode(ctx, &rpc.SafeModeChange{Action: rpc.SafeModeChange_LEAVE}))

	c.cut("dn1")
	c.cut("dn2")
	c.awaitLive(0)
	_, err = must(m.Create(ctx, "/new")).WriteString("x")
	fails(t, err, rpc.Code_NO_DATANODES)

	c.start("dn1")
	c.start("dn2")
	c.awaitLive(2)
	write(t, old, []byte("b"))
	check(t, old.Close())
	c.expect("/old", []byte("ab"))
}

func TestClosedBytesSurviveAPowerCutOfEverything(t *testing.T) {
	c, m := setUp(t, 3)
	data := randomBytes(1, 2*miB+7)
	check(t, m.WriteFile(ctx, "/closed", data, 0o644))
	open := must(m.Create(ctx, "/open"))
	write(t, open, data)
	for name := range c.nodes {
		c.cut(name)
	}
	syncing := inBackground(open.Sync)
	for name := range c.nodes {
		c.start(name)
	}
	check(t, syncing())
	c.expect("/closed", data)
	c.expect("/open", data)
}

func TestCancelledWaitsLoseNothing(t *testing.T) {
	c, m := setUp(t, 3)
	check(t, m.WriteFile(ctx, "/other", nil, 0o644))
	f, other := must(m.Create(ctx, "/f")), must(m.OpenFile(ctx, "/other", os.O_WRONLY, 0))
	write(t, f, []byte("kept"))
	resume := c.hang("nn", faultdisk.Sync)
	interrupt := func(work func(context.Context) error) {
		brief, cancel := context.WithCancel(ctx)
		defer time.AfterFunc(20*time.Millisecond, cancel).Stop()
		fails(t, work(brief), rpc.Code_INTERRUPTED)
	}
	interrupt(func(ctx context.Context) error {
		_, _, err := other.Append(ctx, []byte("never"))
		return err
	})
	interrupt(func(ctx context.Context) error {
		_, err := m.Create(ctx, "/abandoned")
		return err
	})
	interrupt(func(ctx context.Context) error {
		_, _, err := f.Append(ctx, []byte(" too"))
		return errors.Join(err, f.Flush(ctx))
	})
	resume()
	check(t, f.Close())
	if got := string(must(c.admin.ReadFile(ctx, "/f"))); got != "kept too" && got != "kept" {
		t.Fatalf("the file holds %q", got)
	}
	// The leases that came too late have been given back.
	for _, name := range []string{"/other", "/abandoned"} {
		check(t, c.admin.WriteFile(ctx, name, []byte("free"), 0o644))
		c.expect(name, []byte("free"))
	}
}

func TestExpiryFailsOnlyUncommittedBytes(t *testing.T) {
	c, m := setUp(t, 3)
	synced, unsynced := must(m.Create(ctx, "/synced")), must(m.Create(ctx, "/unsynced"))
	write(t, synced, []byte("a"))
	write(t, unsynced, []byte("a"))
	check(t, errors.Join(synced.Sync(), unsynced.Sync()))
	var resumes []func()
	for _, name := range []string{"dn1", "dn2", "dn3"} {
		resumes = append(resumes, c.hang(name, faultdisk.Sync))
	}
	write(t, unsynced, []byte("lost"))
	must(m.Do(ctx, &rpc.Request{Op: &rpc.Request_EndSession{EndSession: &rpc.EndSession{}}}))
	check(t, m.Mkdir(ctx, "/by-the-next-session", 0o755))
	for _, resume := range resumes {
		resume()
	}
	fails(t, unsynced.Close(), rpc.Code_SESSION_EXPIRED)
	write(t, synced, []byte("b"))
	check(t, synced.Close())
	c.expect("/synced", []byte("ab"))
	c.expect("/unsynced", []byte("a"))
}

func TestIdleBlockDoesNotHoldUpRepair(t *testing.T) {
	c, m := setUp(t, 4)
	f := must(m.Create(ctx, "/f"))
	write(t, f, []byte("a"))
	check(t, f.Sync())
	check(t, c.admin.SetReplication(ctx, "/f", 4))
	eventually(t, "a fourth replica", func() bool { return len(c.holders("/f")) == 4 })
	write(t, f, []byte("b"))
	check(t, f.Close())
	c.expect("/f", []byte("ab"))
}

func TestReadMovesToAnotherReplica(t *testing.T) {
	data := randomBytes(1, 300*kiB)
	for how, fail := range map[string]func(c *cluster, name string){
		"stops":      (*cluster).cut,
		"hangs":      func(c *cluster, name string) { c.hang(name, faultdisk.Read) },
		"is corrupt": func(c *cluster, name string) { c.corrupt(name, data[200*kiB:][:32]) },
	} {
		t.Run(how, func(t *testing.T) {
			c, m := setUp(t, 3)
			check(t, m.WriteFile(ctx, "/f", data, 0o644))
			f, holders := must(m.Open(ctx, "/f")), c.holders("/f")
			for _, name := range holders[:len(holders)-1] {
				fail(c, name)
			}
			same(t, must(io.ReadAll(f)), data)
		})
	}
}

func TestReadOfCorruptCopies(t *testing.T) {
	c, m := setUp(t, 2, "replication=2", "io_timeout=0")
	for i, name := range []string{"/apart", "/together"} {
		data := randomBytes(uint64(i), 300*kiB)
		check(t, m.WriteFile(ctx, name, data, 0o644))
		c.corrupt("dn1", data[200*kiB:][:32])
		c.corrupt("dn2", data[(100+100*i)*kiB:][:32])
		got, err := m.ReadFile(ctx, name)
		if name == "/apart" {
			check(t, err)
			same(t, got, data)
			continue
		}
		fails(t, err, rpc.Code_CORRUPT)
		same(t, got, data[:len(got)])
	}
}

func TestReadWaitsForItsHolders(t *testing.T) {
	c, m := setUp(t, 2)
	check(t, m.WriteFile(ctx, "/f", []byte("back"), 0o644))
	c.cut("dn1")
	c.cut("dn2")
	before := m.Requests()
	var got []byte
	reading := inBackground(func() (err error) {
		got, err = m.ReadFile(ctx, "/f")
		return err
	})
	eventually(t, "some tries", func() bool { return m.Requests() > before+3 })
	c.start("dn2")
	check(t, reading())
	same(t, got, []byte("back"))

	c.cut("dn2")
	c.setIOTimeout(m, time.Second)
	if _, err := m.ReadFile(ctx, "/f"); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v, want EIO", err)
	}
}

func TestCodedFilesAreReadAndAppendedTo(t *testing.T) {
	c, m := setUp(t, 5, "block_size=4MiB")
	data := randomBytes(1, 4*miB)
	check(t, m.WriteFile(ctx, "/f", data, 0o644))
	early := must(m.Open(ctx, "/f"))
	check(t, m.SetXattr(ctx, "/f", "user.dfs.ec", []byte("rs-3-2")))
	eventually(t, "the block to be coded", func() bool {
		location := c.layout("/f").Locations[0]
		return location.Coding != nil && !slices.ContainsFunc(location.Holders, func(h *rpc.Holder) bool { return h.Shard == 0 })
	})
	same(t, must(io.ReadAll(early)), data)
	for _, name := range c.holders("/f")[:2] {
		c.cut(name)
	}
	c.expect("/f", data)
	f := must(m.OpenFile(ctx, "/f", os.O_WRONLY|os.O_APPEND, 0))
	check(t, f.Truncate(3*miB))
	write(t, f, []byte("more"))
	check(t, f.Close())
	c.expect("/f", append(data[:3*miB], "more"...))
}

func TestRandomReadsFetchOnlyWhatTheyAskFor(t *testing.T) {
	c, _ := setUp(t, 1, "replication=1", "block_size=8MiB")
	m, data := c.client(4*miB), randomBytes(1, 8*miB)
	check(t, m.WriteFile(ctx, "/f", data, 0o644))
	var read atomic.Int64
	c.nodes["dn1"].disk.Inject(func(op faultdisk.Op) error {
		if op.Kind == faultdisk.Read {
			read.Add(op.Length)
		}
		return nil
	})
	var files []*client.File
	got := make([]byte, 4*kiB)
	for i := range 500 {
		files = append(files, must(m.Open(ctx, "/f")))
		offset := (1 + i*37%2000) * 4 * kiB
		must(files[i].ReadAt(got, int64(offset)))
		same(t, got, data[offset:][:4*kiB])
	}
	if m.MemoryUsed() != 0 || read.Load() > 500*16*kiB {
		t.Fatalf("the client holds %d bytes, and the datanode read %d", m.MemoryUsed(), read.Load())
	}
	// All of them reading ahead at once still leave room for a writer.
	for _, f := range files {
		must(io.ReadFull(f, got))
		same(t, got, data[:4*kiB])
	}
	if used := m.MemoryUsed(); used > 2*miB {
		t.Fatalf("read-ahead holds %d bytes", used)
	}
	check(t, m.WriteFile(ctx, "/g", data, 0o644))
	eventually(t, "idle pages to go", func() bool { return m.MemoryUsed() == 0 })
}

func TestANearlyFullNamenodeStillReadsAndDeletes(t *testing.T) {
	c, m := setUp(t, 1)
	check(t, m.WriteFile(ctx, "/old", []byte("old"), 0o644))
	awaitMode := func(capacity int64, mode rpc.SafeMode) {
		c.nodes["nn"].disk.SetCapacity(capacity)
		eventually(t, mode.String(), func() bool { return c.status().GetSafeMode() == mode })
	}
	awaitMode(30*miB, rpc.SafeMode_SAFE_MODE_DISK_FULL)
	fails(t, m.WriteFile(ctx, "/new", []byte("new"), 0o644), rpc.Code_NO_SPACE)
	c.expect("/old", []byte("old"))
	check(t, m.Remove(ctx, "/old"))

	awaitMode(1<<30, rpc.SafeMode_SAFE_MODE_OFF)
	check(t, m.WriteFile(ctx, "/new", []byte("new"), 0o644))
}

// A descriptor that kept EINTR would have its program repeat the call for ever.
func TestExpiryWhileAWriterAsksForABlockIsNoInterrupt(t *testing.T) {
	c, m := setUp(t, 3)
	var files []*client.File
	for i := range 20 {
		files = append(files, must(m.Create(ctx, fmt.Sprint("/f", i))))
		write(t, files[i], []byte("safe"))
	}
	for _, name := range []string{"dn2", "dn3"} {
		c.nodes[name].disk.Inject(func(op faultdisk.Op) error {
			if op.Kind == faultdisk.Sync {
				return errors.New("broken")
			}
			return nil
		})
	}
	for _, f := range files {
		write(t, f, []byte("lost"))
	}
	time.Sleep(time.Second) // by now each writer is asking for another block, again and again
	resume := c.hang("nn", faultdisk.Sync)
	ending := inBackground(func() error {
		_, err := m.Do(ctx, &rpc.Request{Op: &rpc.Request_EndSession{EndSession: &rpc.EndSession{}}})
		return err
	})
	time.Sleep(time.Second) // and now each is waiting for the answer
	resume()
	check(t, ending())
	for _, f := range files {
		fails(t, f.Sync(), rpc.Code_SESSION_EXPIRED)
		fails(t, f.Close(), rpc.Code_SESSION_EXPIRED)
	}
}
