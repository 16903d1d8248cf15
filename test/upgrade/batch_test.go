package upgrade

import (
	"bytes"
	"fmt"
	"log/slog"
	"testing"

	"golang.org/x/sync/errgroup"

	"dfs/client"
	"dfs/internal/require"
	"dfs/test/cluster"
)

func TestSmallWritesOfManyThreadsReachReleasedDatanodes(t *testing.T) {
	c := cluster.New(t, cluster.Options{Datanodes: 3})
	c.UseProgram(cluster.Release(t, released))
	c.Up()
	c.UseProgram(cluster.Binary(t))
	c.Stop("dn1") // so each write goes to one datanode that knows batches, and two that do not
	c.Restart("dn1")
	c.WaitForState("dn1", "live")

	config, err := client.LoadConfig(c.ClientFile())
	require.OK(t, err)
	var log bytes.Buffer
	config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	dfs, err := client.New(config)
	require.OK(t, err)
	defer dfs.Close()
	var writing errgroup.Group
	for i := range 100 {
		writing.Go(func() error {
			name := fmt.Sprint("/file-", i)
			if err := dfs.WriteFile(t.Context(), name, []byte(name), 0o644); err != nil {
				return err
			}
			got, err := dfs.ReadFile(t.Context(), name)
			if err == nil && string(got) != name {
				return fmt.Errorf("%s holds %q", name, got)
			}
			return err
		})
	}
	require.OK(t, writing.Wait())
	require.OK(t, dfs.Close())
	if bytes.Contains(log.Bytes(), []byte("token")) {
		t.Fatalf("the refusal of a batch was taken for a failure:\n%s", log.Bytes())
	}
}
