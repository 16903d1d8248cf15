package up

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dfs/client"
	"dfs/internal/config"
	"dfs/rpc"
)

const (
	// reportAfter is how long a start may take before it says what it waits for.
	reportAfter = time.Second
	// lateNodeTimeout is how long a cluster that can serve waits for its last nodes.
	lateNodeTimeout = 10 * time.Second
)

// start brings the cluster up. The namenodes start first, because they may refuse their
// folders or the settings. It also lets the datanodes connect at their first try.
func (c *cluster) start(ctx context.Context) error {
	namenodes, err := c.startNodes(ctx, c.folder.namenodes, len(c.folder.namenodes)/2+1)
	if err != nil {
		return err
	}
	dfs, err := c.connect()
	if err != nil {
		return err
	}
	defer dfs.Close()
	if err := c.configure(ctx, dfs.Admin()); err != nil {
		return err
	}

	datanodes, err := c.startNodes(ctx, c.folder.datanodes, 1)
	if err != nil {
		return err
	}
	since := time.Now()
	status, err := c.await(ctx, dfs.Admin(), func(status *rpc.ClusterStatus) string {
		if status.SafeMode == rpc.SafeMode_SAFE_MODE_STARTING {
			return "safe mode to end: " + status.SafeModeReason
		}
		if time.Since(since) > lateNodeTimeout {
			return ""
		}
		return absent(status, slices.Concat(namenodes, datanodes))
	})
	if err != nil {
		return err
	}
	if status.SafeMode != rpc.SafeMode_SAFE_MODE_OFF {
		c.say("the cluster is in safe mode and takes no changes (%s): see dfs status", status.SafeModeReason)
	}
	c.issueLogin(ctx, dfs, status)
	clientFile := c.publish()
	if err := c.startGateway(clientFile); err != nil {
		return err
	}
	if err := c.startMount(ctx, clientFile); err != nil {
		return err
	}
	return c.awaitGateway(ctx, dfs.Admin(), clientFile)
}

func (c *cluster) connect() (*client.Client, error) {
	return client.New(client.Config{Namenodes: c.folder.client.Endpoints(), Cluster: c.folder.client.ID, Name: "dfs up"})
}

func (c *cluster) anyNamenodeRuns() bool {
	return slices.ContainsFunc(c.folder.namenodes, func(node *config.Node) bool { return config.InUse(node.Dir) })
}

// configure waits for a leader, applies the settings, and records a new cluster's id.
func (c *cluster) configure(ctx context.Context, admin rpc.AdminClient) error {
	status, err := c.await(ctx, admin, func(*rpc.ClusterStatus) string { return "" })
	if err != nil {
		return err
	}
	if c.folder.isNew() {
		c.folder.client.ID = status.Cluster
		if err := c.folder.client.Save(c.folder.clientFile()); err != nil {
			return err
		}
	}
	if len(c.options.Settings) > 0 {
		_, err = admin.SetSettings(ctx, &rpc.SettingsChange{Settings: c.options.Settings})
	}
	return err
}

// await asks for the status until `missing` names nothing more to wait for.
func (c *cluster) await(ctx context.Context, admin rpc.AdminClient, missing func(*rpc.ClusterStatus) string) (*rpc.ClusterStatus, error) {
	reported, nextReport := "", time.Now().Add(reportAfter)
	backoff := polling()
	for {
		status, err := admin.Status(ctx, &rpc.Empty{})
		what := "a namenode to lead"
		switch {
		case err == nil:
			what = missing(status)
		case rpc.IsNoLeader(err):
			if !c.anyNamenodeRuns() {
				return nil, fmt.Errorf("no namenode is left running: %w", err)
			}
		default:
			return nil, err
		}
		if what == "" {
			return status, nil
		}
		if what != reported && time.Now().After(nextReport) {
			c.say("waiting for %s", what)
			reported, nextReport = what, time.Now().Add(reportAfter)
		}
		if err := backoff.Wait(ctx, err); err != nil {
			return nil, err
		}
	}
}

// absent names the nodes that have yet to join.
func absent(status *rpc.ClusterStatus, names []string) string {
	present := map[string]bool{}
	for _, node := range status.Namenodes {
		present[node.Name] = node.Live && node.Voter
	}
	for _, node := range status.Datanodes {
		present[node.Node.GetName()] = node.State != "stale" && node.State != "dead"
	}
	return strings.Join(slices.DeleteFunc(names, func(name string) bool { return present[name] }), ", ")
}

// publish copies the client file of root's default cluster out of root's home, so that
// every user can find it. It returns the copy's path or, without a copy, the original's.
func (c *cluster) publish() string {
	standard, err := config.DataFolder()
	if err == nil {
		standard, err = config.RealPath(standard)
	}
	if err != nil || standard != c.folder.dir || os.Geteuid() != 0 {
		return c.folder.clientFile()
	}
	dir := filepath.Dir(config.RunningCluster)
	if err = os.MkdirAll(dir, 0o755); err == nil {
		err = os.Chmod(dir, 0o755) // whatever the umask
	}
	if err == nil {
		err = c.folder.client.Save(config.RunningCluster)
	}
	if err != nil {
		c.say("other users will need --cluster and a copy of %s: %v", c.folder.clientFile(), err)
		return c.folder.clientFile()
	}
	c.published = true
	return config.RunningCluster
}
