package delegations

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"dfs/internal/require"
	"dfs/test/cluster"
)

// trips are round trips that a program waits for. Those to the three datanodes of a write are made at once, and count as one.
type trips struct{ namenode, datanodes int }

func (m mount) trips() trips {
	return trips{m.metric("dfs_mount_namenode_round_trips_total"), m.metric("dfs_mount_datanode_round_trips_total")}
}

// expect has a step, which comes after prepare, cost exactly some round trips. On a loaded machine the
// mount's timer can run out, which costs more. So the step is tried again until it has once cost no more.
func (m mount) expect(c *cluster.Cluster, what string, want trips, prepare, step func(dir string)) {
	m.t.Helper()
	var got trips
	defer func() { m.t.Logf("%s took %+v", what, got) }()
	c.WaitFor(fmt.Sprintf("%s to take %+v", what, want), func() bool {
		dir, err := os.MkdirTemp(m.Dir, "")
		require.OK(m.t, err)
		prepare(dir)
		before := m.trips()
		step(dir)
		after := m.trips()
		got = trips{after.namenode - before.namenode, after.datanodes - before.datanodes}
		return got == want
	})
}

func TestRoundTrips(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Namenodes: 3})
	m, contents := newMount(t, c), []byte("a small file")
	write := func(dir string) { require.OK(t, os.WriteFile(dir+"/file", contents, 0o644)) }
	read := func(dir string) {
		got, err := os.ReadFile(dir + "/file")
		if require.OK(t, err); string(got) != string(contents) {
			t.Fatalf("read %q", got)
		}
	}
	// A change after a close goes with the release of the file's lease, and waits for it.
	writeAndRelease := func(dir string) {
		write(dir)
		require.OK(t, os.Mkdir(dir+"/sub", 0o755))
	}
	list := func(dir string) {
		require.OK(t, filepath.Walk(dir, func(_ string, _ fs.FileInfo, err error) error { return err }))
	}
	writeAndRead := func(dir string) {
		writeAndRelease(dir)
		read(dir)
	}
	lookForMissing := func(dir string) {
		for i := range 10 {
			if _, err := os.Stat(fmt.Sprint(dir, "/missing", i)); !os.IsNotExist(err) {
				t.Fatal(err)
			}
		}
	}
	rename := func(dir string) { require.OK(t, os.Rename(dir+"/file", dir+"/sub/moved")) }
	remove := func(dir string) { require.OK(t, os.Remove(dir+"/file")) }

	m.expect(c, "a small file", trips{2, 1}, list, write)
	m.expect(c, "a repeated open and read", trips{}, writeAndRead, read)
	m.expect(c, "missing names", trips{}, writeAndRelease, lookForMissing)
	m.expect(c, "a listing", trips{}, writeAndRelease, list)
	m.expect(c, "a rename", trips{namenode: 1}, writeAndRelease, rename)
	m.expect(c, "a delete", trips{namenode: 1}, writeAndRelease, remove)

	plain := newMount(t, c, "-o", "nodelegations")
	plain.expect(c, "missing names without delegations", trips{namenode: 10}, list, lookForMissing)
	if hits := plain.metric("dfs_mount_delegation_hits_total"); hits != 0 {
		t.Errorf("with nodelegations, %d queries were answered from memory", hits)
	}
}

func TestANewMountReadsATreeInFewRoundTrips(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	c.Shell(`for d in {1..4}; do mkdir -p $M/tree/$d; for f in {1..50}; do echo $d.$f >$M/tree/$d/$f; done; done`)
	c.WaitFor("a mount to read 200 files in 50 round trips", func() bool {
		m := newMount(t, c)
		defer c.Stop(m.Name)
		c.Shell(`cd ` + m.Dir + `/tree; test $(grep -r . | grep -cE '^(.+)/(.+):\1\.\2$') = 200`)
		got := m.trips()
		t.Logf("%+v", got)
		return got.namenode+got.datanodes <= 50
	})
}
