package scale

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"

	"dfs/client"
	"dfs/internal/require"
	"dfs/test/cluster"
)

func (p process) descriptors() int {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.pid))
	require.OK(p.tb, err)
	return len(entries)
}

// writeAtOnce opens files, and then writes and closes them all at the same time.
func writeAtOnce(t *testing.T, c *cluster.Cluster, count, size int) {
	dfs, data := c.Client(), make([]byte, size)
	files := make([]*client.File, count)
	var opening, writing errgroup.Group
	opening.SetLimit(64)
	for i := range files {
		opening.Go(func() (err error) {
			files[i], err = dfs.Create(t.Context(), fmt.Sprint("/", size, "-", i))
			return err
		})
	}
	require.OK(t, opening.Wait())
	for _, file := range files {
		writing.Go(func() error {
			_, err := file.Write(data)
			return errors.Join(err, file.Close())
		})
	}
	require.OK(t, writing.Wait())
}

func TestThousandsOfWritersLeaveADatanodeSmall(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Datanodes: 3})
	datanode := process{t, c.Pid("dn1")}
	idle, descriptors := datanode.residentBytes(), datanode.descriptors()

	writeAtOnce(t, c, 8000, 100)
	// A client keeps up to 32 idle connections to a datanode, each of which takes two descriptors there.
	grown, opened := datanode.peakBytes()-idle, datanode.descriptors()-descriptors
	t.Logf("tiny writes took %.0f MiB and %d descriptors beyond %.0f MiB", grown/mib, opened, idle/mib)
	if grown > 48*mib || opened > 40 {
		t.Error("that is too much")
	}

	writeAtOnce(t, c, 200, 300<<10)
	t.Logf("streams took %.0f MiB", (datanode.peakBytes()-idle)/mib)
	c.WaitFor("the datanode to give its memory back", func() bool { return datanode.residentBytes() < idle+24*mib })
	t.Logf("%.0f MiB stay", (datanode.residentBytes()-idle)/mib)
}
