package posix

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/internal/filelock"
	"dfs/internal/require"
	"dfs/test/cluster"
)

// Where overwriting is on the mount grants the locks itself, which keeps this test short.
func TestALockPastTheLimitIsRefusedWithoutWaiting(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Datanodes: 1})
	c.Shell("touch $M/f; setfattr -n user.dfs.overwrite -v on $M/f")
	file, err := os.OpenFile(filepath.Join(c.Mount, "f"), os.O_RDWR, 0)
	require.OK(t, err)
	defer file.Close()
	for i := range int64(filelock.Max) {
		require.OK(t, lockRange(file, unix.F_SETLK, unix.F_WRLCK, 2*i, 1))
	}
	if err := lockRange(file, unix.F_SETLKW, unix.F_WRLCK, 2*filelock.Max, 1); !errors.Is(err, unix.ENOLCK) {
		t.Errorf("one more lock: %v", err)
	}
	require.OK(t, lockRange(file, unix.F_SETLK, unix.F_WRLCK, 1, 1)) // it joins two others
}
