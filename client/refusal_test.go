package client_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"dfs/client"
	"dfs/rpc"
)

func TestARefusalUndoesOnlyTheDescriptorsOwnFilling(t *testing.T) {
	c, m := setUp(t, 3)
	const size = 16 * kiB
	ours, theirs := strings.Repeat("o", size), strings.Repeat("t", size)
	// refuseAfter fills the hole at the start of a file, and then meets the bytes that follow it.
	refuseAfter := func(name string, meddle func(creator, copier *client.File)) {
		creator := must(m.Create(ctx, name))
		check(t, errors.Join(writeAt(creator, "end", size), creator.Sync()))
		copier := must(m.OpenFile(ctx, name, os.O_WRONLY, 0))
		check(t, errors.Join(copier.SetLock(ctx, &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE, Flock: true}, false), writeAt(copier, ours, 0)))
		meddle(creator, copier)
		fails(t, writeAt(copier, ours, size), rpc.Code_NOT_PERMITTED)
		check(t, errors.Join(copier.Close(), creator.Close()))
	}

	refuseAfter("/alone", func(_, _ *client.File) {})
	c.expect("/alone", append(make([]byte, size), "end"...))

	refuseAfter("/here", func(creator, _ *client.File) { check(t, writeAt(creator, theirs, 0)) })
	c.expect("/here", []byte(theirs+"end"))

	refuseAfter("/there", func(_, copier *client.File) {
		check(t, copier.Unlock(ctx, 0, true))
		other := must(c.client(0).OpenFile(ctx, "/there", os.O_WRONLY|os.O_TRUNC, 0))
		check(t, errors.Join(writeAt(other, theirs+"new", 0), other.Close()))
	})
	c.expect("/there", []byte(theirs+"new"))
}

func TestAUserWhoMayNotReadFillsAHole(t *testing.T) {
	c, m := setUp(t, 3)
	f := must(m.Create(ctx, "/f"))
	check(t, errors.Join(writeAt(f, "a", 0), writeAt(f, "c", 2), writeAt(f, "e", 4), f.Close(), m.Chmod(ctx, "/f", 0o622)))
	user := client.WithCaller(ctx, &rpc.Caller{Uid: 1000, Gid: 1000, Name: "user"})
	f = must(c.client(0).OpenFile(user, "/f", os.O_WRONLY, 0))
	must(f.WriteAtContext(user, []byte("b"), 1))
	_, err := f.WriteAtContext(user, []byte("C"), 2)
	fails(t, err, rpc.Code_NOT_PERMITTED)
	check(t, f.Close())
	c.expect("/f", []byte("abc\x00e"))
}

func TestOwnerMayWriteServesOnlyTheOwner(t *testing.T) {
	c, m := setUp(t, 1)
	check(t, m.Mkdir(ctx, "/d", 0o777))
	owner := client.WithCaller(ctx, &rpc.Caller{Uid: 1000, Gid: 1000, Name: "owner"})
	other := client.WithCaller(ctx, &rpc.Caller{Uid: 1001, Gid: 1000, Name: "other"})
	first := must(m.OpenFile(owner, "/d/f", os.O_WRONLY|os.O_CREATE, 0o444))
	must(first.WriteAtContext(owner, []byte("one "), 0)) // the client now has the lease, so no namenode checks a later write

	again := client.OpenOptions{Flag: os.O_WRONLY | os.O_APPEND, OwnerMayWrite: true}
	_, err := m.OpenAt(other, client.PathRef("/d/f"), again)
	fails(t, err, rpc.Code_ACCESS_DENIED)
	second := must(m.OpenAt(owner, client.PathRef("/d/f"), again))
	_, _, err = second.Append(owner, []byte("two"))
	check(t, errors.Join(err, second.Close(), first.Close()))
	c.expect("/d/f", []byte("one two"))
}
