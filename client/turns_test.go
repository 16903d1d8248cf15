package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"dfs/client"
	"dfs/rpc"
)

func openLog(c *client.Client) *client.File {
	return must(c.OpenFile(ctx, "/log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))
}

func TestAppendersTakeTurnsThroughAFailover(t *testing.T) {
	t.Parallel()
	const writers, lines = 5, 40
	c := newFailoverCluster(t, 3, 3)
	var group errgroup.Group
	var written atomic.Int32
	for writer := range writers {
		f := openLog(c.client(0))
		t.Cleanup(func() { f.Close() }) // no lease is passed by a close
		group.Go(func() error {
			for line := range lines {
				if _, err := fmt.Fprintln(f, writer, line); err != nil {
					return err
				}
				written.Add(1)
				time.Sleep(3 * time.Millisecond)
			}
			return f.Sync()
		})
	}
	eventually(t, "some lines", func() bool { return written.Load() > lines })
	c.failOver()
	check(t, group.Wait())

	next := make([]int, writers)
	for text := range strings.Lines(string(must(c.admin.ReadFile(ctx, "/log")))) {
		var writer, line int
		if _, err := fmt.Sscanln(text, &writer, &line); err != nil || line != next[writer] {
			t.Fatalf("%q follows %v", text, next)
		}
		next[writer]++
	}
	if got, want := fmt.Sprint(next), fmt.Sprint([]int{lines, lines, lines, lines, lines}); got != want {
		t.Fatalf("the writers have %s lines, want %s", got, want)
	}
}

func TestBusyAppendersStarveNobody(t *testing.T) {
	c, busy := setUp(t, 3)
	var group errgroup.Group
	var done atomic.Bool
	for range 4 {
		group.Go(func() (err error) {
			for err == nil && !done.Load() {
				f := openLog(busy)
				_, err = f.WriteString("busy\n")
				err = errors.Join(err, f.Close())
			}
			return err
		})
	}
	other := c.client(0)
	for range 20 {
		f := openLog(other)
		write(t, f, []byte("other\n"))
		check(t, f.Close())
	}
	done.Store(true)
	check(t, group.Wait())
	if got := bytes.Count(must(c.admin.ReadFile(ctx, "/log")), []byte("other\n")); got != 20 {
		t.Fatalf("%d lines of 20 are there", got)
	}
}

func TestAnAppendInPartsOrWithKeepLeaseIsNotInterleaved(t *testing.T) {
	c, m := setUp(t, 3)
	other := openLog(c.client(0))
	interrupt := func(text string) (wait func() error) {
		wait = inBackground(func() error {
			_, err := other.WriteString(text)
			return errors.Join(err, other.Sync())
		})
		time.Sleep(50 * time.Millisecond) // for the namenode to ask for the lease
		return wait
	}
	kept := must(m.OpenAt(ctx, client.PathRef("/log"), client.OpenOptions{Flag: os.O_WRONLY | os.O_APPEND, KeepLease: true}))
	write(t, kept, []byte("a"))
	wait := interrupt("1")
	write(t, kept, []byte("b"))
	check(t, errors.Join(kept.Close(), wait()))
	c.expect("/log", []byte("ab1"))

	f := openLog(m)
	began := time.Now()
	_, _, err := f.AppendPart(ctx, []byte("c"))
	wait = interrupt("2")
	write(t, f, []byte("d"))
	inTime := time.Since(began) < 500*time.Millisecond
	check(t, errors.Join(err, wait(), f.Close(), other.Close()))
	if inTime { // as it is unless the machine is overloaded
		c.expect("/log", []byte("ab1cd2"))
	}
}

func TestALockPassesTheLease(t *testing.T) {
	c, m := setUp(t, 3)
	files := []*client.File{must(m.Create(ctx, "/f")), must(c.client(0).OpenFile(ctx, "/f", os.O_RDWR, 0))}
	var want []byte
	for i, after := range []rpc.Lock_Kind{rpc.Lock_UNLOCK, rpc.Lock_UNLOCK, rpc.Lock_SHARED} {
		f := files[i%2]
		check(t, f.SetLock(ctx, &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE}, true))
		check(t, writeAt(f, "abc", int64(len(want))))
		check(t, f.SetLock(ctx, &rpc.Lock{Kind: after}, true))
		want = append(want, "abc"...)
		c.expect("/f", want)
	}
	check(t, errors.Join(writeAt(files[1], "d", 9), files[1].Close(), files[0].Close()))
}
