package client_test

import (
	"fmt"
	"slices"
	"testing"

	"dfs/client"
	"dfs/rpc"
)

// A restore walks as a diff does, and an admin's would change whatever it met.
func TestAWalkOfASnapshotIsNotLedOutOfItsTree(t *testing.T) {
	_, m := setUp(t, 3)
	check(t, m.MkdirAll(ctx, "/tree/d", 0o755))
	check(t, m.MkdirAll(ctx, "/elsewhere/private", 0o700))
	check(t, m.CreateSnapshot(ctx, "/tree", "s"))
	check(t, m.Chmod(ctx, "/tree/d", 0o700))

	var met []string
	check(t, m.DiffSnapshots(ctx, "/tree", "s", "", func(difference client.Difference) {
		if met = append(met, difference.Path); difference.Path == "d" { // which is about to be listed
			check(t, m.Rename(ctx, "/tree/d", "/moved"))
			check(t, m.Symlink(ctx, "/elsewhere", "/tree/d"))
		}
	}))
	if !slices.Equal(met, []string{"d"}) {
		t.Errorf("the walk met %q", met)
	}
}

func TestARestoreDisplacesALargeTreeOfOtherOwners(t *testing.T) {
	c, m := setUp(t, 3)
	owner := client.WithCaller(ctx, &rpc.Caller{Uid: 1000, Gid: 1000, Name: "owner"})
	check(t, m.Chmod(ctx, "/", 0o777))
	check(t, m.Mkdir(owner, "/tree", 0o755))
	check(t, m.CreateSnapshot(owner, "/tree", "s"))
	check(t, c.admin.MkdirAll(ctx, "/tree/new", 0o777))
	for i := range 1100 { // more than the namenode checks in one request
		check(t, m.Symlink(ctx, "x", fmt.Sprint("/tree/new/", i)))
	}
	if done := must(m.RestoreSnapshot(owner, "/tree", "s")); done.Displaced != 1 || len(must(m.ReadDir(ctx, "/tree"))) > 0 {
		t.Errorf("got %+v", done)
	}
}

func TestATreeWithSnapshotsIsNotEmptiedByWhateverPathItIsNamed(t *testing.T) {
	_, m := setUp(t, 3)
	check(t, m.MkdirAll(ctx, "/real/tree", 0o755))
	check(t, m.Symlink(ctx, "real", "/link"))
	check(t, m.CreateSnapshot(ctx, "/real/tree", "s"))
	check(t, m.Mkdir(ctx, "/real/tree/newer", 0o755))
	for _, name := range []string{"/real/tree", "/link/tree"} {
		fails(t, m.RemoveWith(ctx, name, client.RemoveOptions{Tree: true, SkipTrash: true}), rpc.Code_NOT_EMPTY)
		_, err := m.Stat(ctx, "/real/tree/newer")
		check(t, err)
	}
}
