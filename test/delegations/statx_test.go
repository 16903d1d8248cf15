package delegations

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/internal/require"
	"dfs/test/cluster"
)

func TestBirthTimesCostNoRoundTrips(t *testing.T) {
	t.Parallel()
	const files = 10
	c := cluster.Start(t, cluster.Options{})
	m, dfs := newMount(t, c, "-o", "nodelegations"), c.Client()
	statx := func(path string) (found unix.Statx_t) {
		require.OK(t, unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_ALL, &found))
		return found
	}
	makeElsewhere := func(dir string) {
		for i := range files {
			require.OK(t, dfs.Mkdir(t.Context(), fmt.Sprint(dir[len(m.Dir):], "/", i), 0o755))
		}
		statx(dir)
	}
	statAll := func(dir string) {
		for i := range files {
			statx(fmt.Sprint(dir, "/", i))
		}
	}
	listAndStatAll := func(dir string) {
		_, err := os.ReadDir(dir)
		require.OK(t, err)
		statAll(dir)
	}
	m.expect(c, "stat", trips{namenode: files}, makeElsewhere, statAll)
	m.expect(c, "a listing and stat", trips{namenode: 1}, makeElsewhere, listAndStatAll)

	path := m.Dir + "/f"
	require.OK(t, os.WriteFile(path, nil, 0o644))
	_, err := os.ReadDir(m.Dir)
	require.OK(t, err)
	require.OK(t, os.WriteFile(path, []byte("new"), 0o644))
	if size := statx(path).Size; size != 3 {
		t.Errorf("after a write of 3 bytes, the size is %d", size)
	}
}
