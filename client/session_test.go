package client_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"dfs/client"
	"dfs/rpc"
)

// Each end stops reading while it cannot send, unless the client keeps the two apart.
func TestABacklogBothWaysDoesNotJamTheStream(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	busy, value := c.client(0), make([]byte, 60*kiB)
	check(t, busy.Mkdir(ctx, "d", 0o755))
	check(t, busy.SetXattr(ctx, "d", "user.a", value))
	c.cut("nn")

	bounded, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	const each = 200
	var calls errgroup.Group
	before := busy.Requests()
	for range each {
		calls.Go(func() error { return busy.SetXattr(bounded, "d", "user.a", value) })
		calls.Go(func() error {
			_, err := busy.GetXattr(bounded, "d", "user.a")
			return err
		})
	}
	eventually(t, "the calls to start", func() bool { return busy.Requests() >= before+2*each })
	c.start("nn")
	check(t, calls.Wait())
}

func TestReadDirPassesTheEmptyPagesOfASnapshot(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	check(t, c.admin.MkdirAll(ctx, "d/old", 0o755))
	check(t, c.admin.CreateSnapshot(ctx, "d", "s"))
	var calls errgroup.Group
	calls.SetLimit(256)
	for i := range 33_000 { // more than one page passes over
		calls.Go(func() error { return c.admin.Symlink(ctx, "x", fmt.Sprint("d/new", i)) })
	}
	check(t, calls.Wait())

	bounded, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	dir := must(c.admin.Open(bounded, client.SnapshotPath("d", "s")))
	defer dir.Close()
	if entries, err := dir.ReadDir(0); err != nil || len(entries) != 1 {
		t.Fatalf("got %v, %v", entries, err)
	}
}

// Protobuf cannot carry such a string, and a send that fails ends the stream for every call.
func TestACallerWhoseNameIsNotUTF8IsServed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	bounded, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	check(t, c.admin.Mkdir(client.WithCaller(bounded, &rpc.Caller{Name: "ren\xe9", Admin: true}), "d", 0o755))
	_, err := c.admin.Stat(client.WithCaller(bounded, &rpc.Caller{Token: new("\xff")}), "d")
	fails(t, err, rpc.Code_UNAUTHENTICATED)
}
