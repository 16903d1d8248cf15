package client_test

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/rpc"
)

// trashed returns the contents of the trash's files that have a name, oldest deletion first.
func (c *cluster) trashed(name string) (contents []string) {
	err := fs.WalkDir(c.admin.FS(ctx), rpc.TrashName, func(found string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() == path.Base(name) {
			contents = append(contents, string(must(c.admin.ReadFile(ctx, found))))
		}
		return err
	})
	check(c.t, err)
	return contents
}

func (c *cluster) expectTrashed(name string, want ...string) {
	c.t.Helper()
	if got := c.trashed(name); !slices.Equal(got, want) {
		c.t.Fatalf("the trash has %.40q of %s, want %.40q", got, name, want)
	}
}

func openOld(t *testing.T, c *client.Client, name, contents string) *client.File {
	t.Helper()
	check(t, c.WriteFile(ctx, name, []byte(contents), 0o644))
	return must(c.OpenFile(ctx, name, os.O_RDWR, 0))
}

func TestACutKeepsTheOldContents(t *testing.T) {
	c, m := setUp(t, 3)
	f := openOld(t, m, "/f", "0123")
	check(t, errors.Join(writeAt(f, "4567", 4), f.Truncate(6), f.Truncate(4), f.Truncate(9), f.Truncate(4)))
	c.expectTrashed("/f")
	check(t, errors.Join(writeAt(f, "ab", 4), f.Truncate(3), writeAt(f, "x", 3), f.Truncate(3), f.Truncate(2), writeAt(f, "yz", 2), f.Close()))
	c.expectTrashed("/f", "0123ab", "012")
	c.expect("/f", []byte("01yz"))

	// What another descriptor added is not this one's own, on any client.
	for name, other := range map[string]*client.Client{"/here": m, "/there": c.admin} {
		f, appender := openOld(t, m, name, ""), must(other.OpenFile(ctx, name, os.O_WRONLY, 0))
		check(t, errors.Join(writeAt(appender, "theirs", 0), appender.Close(), f.Truncate(1), f.Close()))
		c.expectTrashed(name, "theirs")
	}

	unnamed := must(m.OpenFile(ctx, "/", os.O_RDWR|unix.O_TMPFILE, 0o600))
	write(t, unnamed, []byte("scratch"))
	must(m.TruncateAt(ctx, &rpc.Ref{Inode: unnamed.Attr().Inode}, nil, 1))
	check(t, unnamed.Close())
}

func TestAfterARefusal(t *testing.T) {
	c, m := setUp(t, 3)
	refuse := func(f *client.File, text string, offset int64) {
		t.Helper()
		fails(t, writeAt(f, text, offset), rpc.Code_NOT_PERMITTED)
	}
	f := openOld(t, m, "/f", "old")
	refuse(f, "new", 0)
	check(t, errors.Join(writeAt(f, "+one", 3), writeAt(f, "+two", 7), writeAt(f, "old+", 0), f.Truncate(7)))
	refuse(f, "gap", 8)
	refuse(f, "own", 4)
	for _, size := range []int64{0, 2, 8} {
		fails(t, f.Truncate(size), rpc.Code_NOT_PERMITTED)
	}
	fails(t, f.Allocate(ctx, 0, 8), rpc.Code_NOT_PERMITTED)
	check(t, f.Close())
	c.expect("/f", []byte("old+one"))

	// A copy in small pieces, of which one is the same as the old file's.
	f = openOld(t, m, "/small", "aabb")
	refuse(f, "AA", 0)
	check(t, writeAt(f, "bb", 2))
	refuse(f, "CC", 4)
	refuse(f, "DD", 6)
	check(t, f.Close())
	c.expect("/small", []byte("aabb"))

	piece := strings.Repeat("x", 16*kiB)
	f = openOld(t, m, "/large", piece)
	refuse(f, strings.ToUpper(piece), 0)
	refuse(f, "last piece", 16*kiB)
	_, _, err := f.Append(ctx, []byte("appended"))
	check(t, errors.Join(err, f.Close()))
	c.expect("/large", []byte(piece+"appended"))
}

func TestAMappedStoreOutwaitsAnotherWriter(t *testing.T) {
	c, m := setUp(t, 3, "io_timeout=10m")
	check(t, m.WriteFile(ctx, "/f", []byte("old"), 0o644))
	holder := must(c.client(0).OpenFile(ctx, "/f", os.O_WRONLY, 0))
	check(t, writeAt(holder, "er", 3))
	f := must(m.OpenFile(ctx, "/f", os.O_RDWR, 0))
	stored := make(chan error, 1)
	go func() {
		_, err := f.WriteMapped(ctx, []byte("OLD"), 0)
		stored <- err
	}()
	stillWaits := func() {
		select {
		case err := <-stored:
			t.Fatalf("the store ended while another client had the file: %v", err)
		case <-time.After(500 * time.Millisecond):
		}
	}
	stillWaits()
	_, _, err := f.Append(ctx, []byte("refused"))
	fails(t, err, rpc.Code_BUSY)
	stillWaits()
	check(t, errors.Join(holder.Close(), <-stored, f.Close()))
	c.expect("/f", []byte("OLDer"))
}

func TestAMappedStoreKeepsTheOldContentsOnce(t *testing.T) {
	c, m := setUp(t, 3)
	store := func(f *client.File, page string) {
		t.Helper()
		if n, err := f.WriteMapped(ctx, []byte(page), 0); err != nil || n != len(page) {
			t.Fatal(n, err)
		}
	}
	first := openOld(t, m, "/f", "old")
	check(t, first.Allocate(ctx, 0, 6))
	store(first, "Old\x00\x00\x00")
	store(first, "OLDnew, and the page's rest")
	c.expectTrashed("/f", "old")
	fails(t, writeAt(first, "x", 0), rpc.Code_NOT_PERMITTED)

	second := must(m.OpenFile(ctx, "/f", os.O_RDWR, 0))
	check(t, second.Allocate(ctx, 0, 7))
	store(second, "OLDnew!")
	c.expectTrashed("/f", "old")
	store(second, "OLDNEW!")
	check(t, errors.Join(first.Close(), second.Close()))
	c.expect("/f", []byte("OLDNEW!"))
	if kept := c.trashed("/f"); len(kept) != 2 || !strings.HasPrefix(kept[1], "OLDnew") {
		t.Fatalf("the trash has %q", kept)
	}
}
