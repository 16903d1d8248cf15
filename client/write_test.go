package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/rpc"
)

// setUp runs a test beside the others, on a cluster of its own.
func setUp(t *testing.T, datanodes int, assignments ...string) (*cluster, *client.Client) {
	t.Parallel()
	c := newCluster(t, datanodes, assignments...)
	return c, c.client(0)
}

func write(t *testing.T, f *client.File, data []byte) {
	t.Helper()
	_, err := f.Write(data)
	check(t, err)
}

func writeAt(f *client.File, text string, offset int64) error {
	_, err := f.WriteAt([]byte(text), offset)
	return err
}

func TestBlocksComeOutExactlyBlockSize(t *testing.T) {
	c, m := setUp(t, 3, "block_size=3MiB")
	data, f := randomBytes(1, 9*miB+100), must(m.Create(ctx, "/f"))
	for piece := range slices.Chunk(data, 77777) {
		write(t, f, piece)
	}
	check(t, f.Close())
	c.expect("/f", data)
	var lengths []uint64
	for _, extent := range c.layout("/f").Extents {
		lengths = append(lengths, extent.Length)
	}
	// A machine so busy that a datanode seemed to hang would seal a block early.
	if want := []uint64{3 * miB, 3 * miB, 3 * miB, 100}; !slices.Equal(lengths, want) && !c.warned.Load() {
		t.Fatalf("the extents are %v, want %v", lengths, want)
	}
}

func TestAppendsMakeOneExtent(t *testing.T) {
	c, m := setUp(t, 3)
	var want []byte
	for i := range 500 {
		f := must(m.OpenFile(ctx, "/log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))
		line := fmt.Appendln(nil, "line", i)
		write(t, f, line)
		check(t, errors.Join(f.Sync(), f.Close()))
		want = append(want, line...)
	}
	c.expect("/log", want)
	if n := len(c.layout("/log").Extents); n != 1 && !c.warned.Load() {
		t.Fatalf("%d extents", n)
	}
}

func TestSmallFileTakesACreateAndACommit(t *testing.T) {
	c, m := setUp(t, 3)
	then := time.Unix(1e9, 5)
	// On a busy machine a timer may get in between, but not every time.
	eventually(t, "a file that costs two requests", func() bool {
		check(t, m.RemoveAll(ctx, "/f"))
		before := m.Requests()
		f := must(m.OpenFile(ctx, "/f", os.O_WRONLY|os.O_CREATE, 0o600))
		write(t, f, []byte("hello"))
		change := &rpc.AttrChange{Mode: new(uint32(0o644)), Mtime: new(then.UnixNano())}
		reply := must(m.Call(ctx, &rpc.Request{Op: &rpc.Request_SetAttr{SetAttr: &rpc.SetAttr{Ref: &rpc.Ref{Inode: f.Attr().Inode}, Change: change}}}))
		if attr := reply.Attr; attr.Size != 5 || attr.Mode&0o777 != 0o644 || attr.Mtime != then.UnixNano() {
			t.Fatalf("the client shows %v", attr)
		}
		check(t, f.Close())
		return m.Requests()-before == 2
	})
	if info := must(c.admin.Stat(ctx, "/f")); info.Mode() != 0o644 || !info.ModTime().Equal(then) || info.Size() != 5 {
		t.Fatalf("the namenode has %v", info.Attr)
	}
}

func TestAttributeChangesKeepTheirOrder(t *testing.T) {
	c, m := setUp(t, 3)
	f, then := must(m.Create(ctx, "/f")), time.Unix(1e9, 0)
	write(t, f, []byte("secret"))
	check(t, m.Chmod(ctx, "/f", 0o666))
	check(t, m.Chmod(ctx, "/f", 0o600))
	if mode := must(c.admin.Stat(ctx, "/f")).Mode(); mode != 0o600 {
		t.Fatalf("a chmod that narrows has returned, and the mode is %v", mode)
	}
	write(t, f, []byte("more"))
	check(t, m.Chtimes(ctx, "/f", then, then))
	write(t, f, []byte("later"))
	check(t, f.Close())
	info := must(c.admin.Stat(ctx, "/f"))
	if info.Mode() != 0o600 || !info.ModTime().After(then) || info.Attr.Atime != then.UnixNano() {
		t.Fatalf("the namenode has %v", info.Attr)
	}
}

func TestBytesAreWrittenOnce(t *testing.T) {
	c, m := setUp(t, 3)
	check(t, m.WriteFile(ctx, "/f", []byte("0123"), 0o644))
	blind, f := must(m.OpenFile(ctx, "/f", os.O_WRONLY, 0)), must(m.OpenFile(ctx, "/f", os.O_RDWR, 0))
	fails(t, writeAt(f, "x", 3), rpc.Code_NOT_PERMITTED)
	fails(t, writeAt(f, "34", 3), rpc.Code_NOT_PERMITTED)
	fails(t, writeAt(blind, "12", 1), rpc.Code_NOT_PERMITTED)
	check(t, writeAt(f, "12", 1))

	other := must(c.client(0).OpenFile(ctx, "/f", os.O_WRONLY|os.O_APPEND, 0))
	write(t, other, []byte("45"))
	check(t, other.Close())
	fails(t, writeAt(f, "x", 4), rpc.Code_NOT_PERMITTED)
	check(t, errors.Join(f.Close(), blind.Close()))

	blind, f = must(m.OpenFile(ctx, "/f", os.O_WRONLY, 0)), must(m.OpenFile(ctx, "/f", os.O_RDWR, 0))
	check(t, errors.Join(writeAt(f, "abc", 6), f.Sync(), writeAt(f, "6", 6), writeAt(blind, "78", 7)))
	check(t, errors.Join(f.Close(), blind.Close()))
	c.expect("/f", []byte("012345678"))
}

func TestHolesTakeNoSpace(t *testing.T) {
	_, m := setUp(t, 3)
	f := must(m.Create(ctx, "/f"))
	check(t, errors.Join(writeAt(f, "a", 1<<40), f.Truncate(1<<41), writeAt(f, "b", 10)))
	for _, want := range []struct {
		whence   int
		from, to int64
	}{{unix.SEEK_DATA, 0, 10}, {unix.SEEK_HOLE, 10, 11}, {unix.SEEK_DATA, 11, 1 << 40}, {unix.SEEK_HOLE, 1 << 40, 1<<40 + 1}} {
		if got := must(f.Seek(want.from, want.whence)); got != want.to {
			t.Fatalf("%v: got %d", want, got)
		}
	}
	_, err := f.SeekData(ctx, 1<<40+1)
	fails(t, err, rpc.Code_NO_DATA)
	_, err = f.SeekHole(ctx, 1<<41)
	fails(t, err, rpc.Code_NO_DATA)
	fails(t, writeAt(f, "ab", rpc.MaxFileSize-1), rpc.Code_FILE_TOO_LARGE)
	check(t, f.Close())
	if stored := must(m.Stat(ctx, "/f")).Attr.Stored; stored != 2 {
		t.Fatalf("%d bytes are stored", stored)
	}
}

func TestOpenFileIsCommittedAndFollowed(t *testing.T) {
	c, m := setUp(t, 3)
	f := must(m.Create(ctx, "/f"))
	follower := must(c.admin.Open(ctx, "/f"))
	for _, line := range []string{"one\n", "two\n"} {
		write(t, f, []byte(line))
		var got []byte
		eventually(t, "the line", func() bool {
			got = must(io.ReadAll(follower))
			return len(got) > 0
		})
		same(t, got, []byte(line))
	}
}

func TestAWriterWaitsForAnotherClientsLease(t *testing.T) {
	c, m := setUp(t, 3)
	first := must(m.Create(ctx, "/f"))
	second := must(c.client(0).OpenFile(ctx, "/f", os.O_WRONLY|os.O_APPEND, 0))
	write(t, first, []byte("a"))
	check(t, first.Sync())
	_, err := second.WriteString("x")
	fails(t, err, rpc.Code_BUSY)

	waiting := inBackground(func() error { return second.Truncate(2) })
	write(t, first, []byte("bc"))
	check(t, errors.Join(first.Close(), waiting()))
	write(t, second, []byte("d"))
	check(t, second.Close())
	c.expect("/f", []byte("abd"))
}

func TestUnusedLeaseIsGivenBack(t *testing.T) {
	c, m := setUp(t, 3)
	idle := must(m.OpenFile(ctx, "/f", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o444))
	other := must(c.admin.OpenFile(ctx, "/f", os.O_WRONLY, 0))
	write(t, other, []byte("a"))
	check(t, other.Close())
	write(t, idle, []byte("b"))
	check(t, idle.Close())
	c.expect("/f", []byte("ab"))
}

func TestConcurrentAppendersLoseNothing(t *testing.T) {
	c, m := setUp(t, 3)
	var group errgroup.Group
	for i := range 8 {
		group.Go(func() error {
			for round := range 20 {
				f, err := m.OpenFile(ctx, fmt.Sprint("/log", round), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
				if err != nil {
					return err
				}
				_, err = f.Write([]byte{byte(i)})
				if err := errors.Join(err, f.Close()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(t, group.Wait())
	for round := range 20 {
		got := must(c.admin.ReadFile(ctx, fmt.Sprint("/log", round)))
		slices.Sort(got)
		same(t, got, []byte{0, 1, 2, 3, 4, 5, 6, 7})
	}
}

func TestQuotaFailsTheWriteThatCrossesIt(t *testing.T) {
	c, m := setUp(t, 3)
	check(t, m.Mkdir(ctx, "/d", 0o755))
	check(t, c.admin.SetXattr(ctx, "/d", "user.dfs.quota.bytes", []byte("10")))
	f := must(m.Create(ctx, "/d/f"))
	write(t, f, []byte("12345678"))
	_, err := f.WriteString("9ab")
	fails(t, err, rpc.Code_QUOTA)
	fails(t, f.Truncate(11), rpc.Code_QUOTA)
	check(t, c.admin.SetXattr(ctx, "/d", "user.dfs.quota.bytes", []byte("11")))
	write(t, f, []byte("9ab"))
	check(t, f.Close())
	c.expect("/d/f", []byte("123456789ab"))
}

func TestOpenFilesOutliveTheirNames(t *testing.T) {
	c, m := setUp(t, 3, "trash_retention=0")
	check(t, m.WriteFile(ctx, "/f", []byte("kept"), 0o644))
	own, foreign := must(m.Open(ctx, "/f")), must(c.admin.Open(ctx, "/f"))
	check(t, m.Remove(ctx, "/f"))
	must(own.Stat())
	same(t, must(io.ReadAll(own)), []byte("kept"))
	check(t, own.Close())
	eventually(t, "the file to be stale", func() bool {
		_, err := foreign.ReadAt(make([]byte, 1), 0)
		return rpc.CodeOf(err) == rpc.Code_STALE
	})

	unnamed := must(m.OpenFile(ctx, "/", os.O_RDWR|unix.O_TMPFILE, 0o600))
	write(t, unnamed, []byte("born late"))
	must(m.Call(ctx, &rpc.Request{Op: &rpc.Request_Link{Link: &rpc.Link{From: &rpc.Ref{Inode: unnamed.Attr().Inode}, To: client.LinkRef("/g")}}}))
	check(t, unnamed.Close())
	c.expect("/g", []byte("born late"))
}

func TestMisuseIsRefused(t *testing.T) {
	_, m := setUp(t, 3)
	f := must(m.OpenFile(ctx, "/f", os.O_WRONLY|os.O_CREATE, 0o644))
	write(t, f, []byte("kept"))
	_, err := f.Read(make([]byte, 1))
	fails(t, err, rpc.Code_BAD_DESCRIPTOR)
	fails(t, writeAt(must(m.Open(ctx, "/f")), "x", 9), rpc.Code_BAD_DESCRIPTOR)
	fails(t, writeAt(f, "x", -1), rpc.Code_INVALID)
	fails(t, f.Truncate(-1), rpc.Code_INVALID)
	_, err = m.OpenFile(ctx, "/f", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	fails(t, err, rpc.Code_EXISTS)
	_, err = m.Create(ctx, "/")
	fails(t, err, rpc.Code_IS_DIRECTORY)
	_, err = m.OpenAt(ctx, client.PathRef("/f"), client.OpenOptions{Flag: os.O_WRONLY | os.O_TRUNC, Inode: f.Attr().Inode + 1})
	fails(t, err, rpc.Code_STALE)
	check(t, f.Close())
	if !errors.Is(f.Close(), fs.ErrClosed) || !errors.Is(writeAt(f, "x", 9), fs.ErrClosed) {
		t.Fatal("a closed file can be used")
	}
	same(t, must(m.ReadFile(ctx, "/f")), []byte("kept"))
}

func TestManyWritersShareTheMemoryLimit(t *testing.T) {
	c, _ := setUp(t, 3)
	m, data := c.client(4*miB), randomBytes(1, 1500*kiB)
	var group errgroup.Group
	for i := range 24 {
		group.Go(func() error {
			f := must(m.Create(ctx, fmt.Sprint("/f", i)))
			_, err := f.ReadFrom(bytes.NewReader(data))
			if used := m.MemoryUsed(); used > 4*miB {
				err = fmt.Errorf("%d bytes are in use", used)
			}
			return errors.Join(err, f.Close())
		})
	}
	check(t, group.Wait())
	for i := range 24 {
		c.expect(fmt.Sprint("/f", i), data)
	}
}

func TestLocksHoldAcrossClients(t *testing.T) {
	c, m := setUp(t, 3)
	f := must(m.Create(ctx, "/f"))
	other := must(c.admin.Open(ctx, "/f"))
	lock := &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE, End: 9, Owner: 7}
	check(t, f.SetLock(ctx, lock, false))
	fails(t, other.SetLock(ctx, lock, false), rpc.Code_LOCKED)
	if must(other.TestLock(ctx, lock)) == nil {
		t.Fatal("nothing is in the way")
	}
	brief, cancel := context.WithCancel(ctx)
	waiting := inBackground(func() error { return other.SetLock(brief, lock, true) })
	cancel()
	fails(t, waiting(), rpc.Code_INTERRUPTED)

	waiting = inBackground(func() error { return other.SetLock(ctx, lock, true) })
	write(t, f, []byte("under the lock"))
	check(t, errors.Join(f.Unlock(ctx, 7, false), waiting()))
	got := make([]byte, 99)
	same(t, got[:must(other.Read(got))], []byte("under the lock"))

	before := c.admin.Requests()
	check(t, other.Unlock(ctx, 8, false))
	if c.admin.Requests() != before {
		t.Fatal("an owner without locks cost a request")
	}
	check(t, errors.Join(other.Close(), f.SetLock(ctx, lock, false)))
}

// Each rewrite cuts an extent of its own in two, which makes the largest commits.
func TestVeryScatteredRewritesFitInCommits(t *testing.T) {
	const pieces, gap = 3 * rpc.MaxSplices, 8
	c, m := setUp(t, 3)
	f, want := must(m.Create(ctx, "/f")), make([]byte, pieces*gap-gap+3)
	for _, pass := range []struct {
		at   int
		data string
	}{{0, "abc"}, {1, "X"}} {
		for at := pass.at; at < len(want); at += gap {
			must(f.WriteAt([]byte(pass.data), int64(at)))
			copy(want[at:], pass.data)
		}
		check(t, f.Sync())
	}
	check(t, f.Close())
	c.expect("/f", want)
}
