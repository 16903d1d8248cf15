package client_test

import (
	"errors"
	"io"
	"testing"
	"testing/fstest"
)

func TestFS(t *testing.T) {
	_, m := setUp(t, 3)
	check(t, errors.Join(
		m.MkdirAll(ctx, "/a/b/empty", 0o755),
		m.WriteFile(ctx, "/a/b/text", []byte("some text"), 0o644),
		m.WriteFile(ctx, "/a/large", randomBytes(1, 40*kiB), 0o600),
		m.WriteFile(ctx, "/nothing", nil, 0o644),
		m.Symlink(ctx, "b/text", "/a/link"),
	))
	check(t, fstest.TestFS(m.FS(ctx), "a/b/text", "a/large", "a/b/empty", "a/link", "nothing"))
}

func TestSnapshotKeepsWhatAnOpenFileHeld(t *testing.T) {
	_, m := setUp(t, 3)
	check(t, m.Mkdir(ctx, "/d", 0o755))
	f := must(m.Create(ctx, "/d/f"))
	write(t, f, []byte("before"))
	check(t, f.Sync())
	check(t, m.CreateSnapshot(ctx, "/d", "s"))
	old := must(m.Open(ctx, "/d/.snapshot/s/f"))
	check(t, writeAt(f, "BEFORE and after", 0))
	same(t, must(io.ReadAll(old)), []byte("before"))
	check(t, f.Close())
	same(t, must(m.ReadFile(ctx, "/d/.snapshot/s/f")), []byte("before"))
}
