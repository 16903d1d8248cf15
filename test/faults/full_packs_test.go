package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestDeletingSomeSmallFilesMakesRoomOnAFullCluster(t *testing.T) {
	t.Parallel()
	r, _ := startOnSmallDisks(t, 3, 64*miB)
	r.set("heartbeat_interval=250ms")
	data, files := randomBytes(seeded(1), 100_000), 0
	path := func(n int) string { return filepath.Join(r.Mount, fmt.Sprint(n)) }
	for r.appendAsAShell(path(files), data) {
		files++
	}
	deleted := 0
	for n := 0; n < files; n += 4 {
		r.must(os.Remove(path(n)))
		deleted++
	}
	r.Shell("dfs trash empty")
	for n := range deleted * 3 / 4 {
		r.WaitFor(fmt.Sprintf("room for file %d, after %d were deleted", n, deleted), func() bool {
			_ = os.Remove(path(files + n)) // what the last try left
			return r.appendAsAShell(path(files+n), data)
		})
	}
	r.expect("1", data)
}
