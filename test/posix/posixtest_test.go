package posix

import (
	"errors"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"
	"golang.org/x/sys/unix"

	"dfs/test/cluster"
)

func wantErrno(t *testing.T, what string, err error, want unix.Errno) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

// open returns a file that is closed when the test ends.
func open(t *testing.T, name string, flag int) *os.File {
	t.Helper()
	file, err := os.OpenFile(name, flag, 0o644)
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func wantContents(t *testing.T, name, want string) {
	t.Helper()
	got, err := os.ReadFile(name)
	must(t, err)
	if string(got) != want {
		t.Fatalf("%s holds %.100q, want %.100q", name, got, want)
	}
}

func TestGoFusePosixSuite(t *testing.T) {
	cases := maps.Clone(posixtest.All)
	// It overwrites closed bytes, and ignores the result.
	cases["ParallelFileOpen"] = func(t *testing.T, dir string) {
		posixtest.ParallelFileOpen(t, dir)
		_, err := open(t, dir+"/file", os.O_RDWR).WriteAt([]byte("x"), 2)
		wantErrno(t, "overwrite", err, unix.EPERM)
		wantContents(t, dir+"/file", "content")
	}
	// It wants a process's own fcntl locks to conflict, which POSIX rules out and a
	// local disk does not do. Those of an open file description do conflict.
	cases["FcntlFlockLocksFile"] = func(t *testing.T, dir string) {
		first, second := open(t, dir+"/file", os.O_RDWR|os.O_CREATE), open(t, dir+"/file", os.O_RDWR)
		must(t, lockRange(first, unix.F_SETLK, unix.F_WRLCK, 0, 0))
		wantErrno(t, "another owner's lock", lockRange(second, unix.F_OFD_SETLK, unix.F_RDLCK, 0, 0), unix.EAGAIN)
		must(t, lockRange(second, unix.F_SETLK, unix.F_RDLCK, 0, 0))
	}
	c := startTwoMounts(t, cluster.Options{})
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		c.run(t, name, func(t *testing.T, dir folder) {
			defer func() {
				if t.Skipped() {
					t.Error("the suite skips what a file system lacks")
				}
			}()
			cases[name](t, dir.m)
		})
	}
}
