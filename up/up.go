// Package up runs a whole cluster on one machine, each node a child process, and
// mounts it. It also runs an hdfs gateway.
//
// Invariants:
//
//   - The options and the data folder are checked before anything is written.
//   - The mount and the gateway stop before the nodes, so that they can commit, even when this process is killed.
//   - A child that dies is reported, and is not restarted.
package up

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"dfs/internal/config"
	"dfs/internal/settings"
	"dfs/mount"
)

// The shape of a new cluster, and its bounds.
const (
	DefaultDatanodes = 4
	DefaultRacks     = 2

	maxNamenodes = 7
	maxDatanodes = 256
)

// Options describes a cluster. A count of zero keeps what the data folder has,
// or for a new one takes the default.
type Options struct {
	Mountpoint string
	// Data defaults to config.DataFolder.
	Data                        string
	Namenodes, Datanodes, Racks int
	Settings                    settings.Values

	// Log takes the children's logs, and this package's own messages.
	// Several goroutines write to it.
	Log io.Writer
	// Ready is called once the cluster is mounted.
	Ready func(Summary)
	// When Kill ends, children that are stopping are killed at once.
	Kill context.Context
}

// Summary says where a running cluster is.
type Summary struct {
	Mountpoint, Data, ClientFile string
	Namenodes, Datanodes, Racks  int
	// Pages is the base URL of the web pages. Token, unless it is empty, logs in to them.
	Pages, Token string
	// HDFS is the URI of the hdfs gateway. It is empty if that could not start.
	HDFS string
	// Default says that commands find the cluster without a flag.
	Default bool
}

// Run runs the cluster until ctx ends, and returns once all of it has stopped.
func Run(ctx context.Context, options Options) error {
	folder, err := prepare(ctx, &options)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder.dir, 0o755); err != nil {
		return fmt.Errorf("%w: name another data folder with --data", err)
	}
	lock, err := config.LockFolder(folder.dir)
	if err != nil {
		return err
	}
	defer lock.Release()
	if err := folder.write(); err != nil {
		return err
	}

	cluster, err := newCluster(options, folder, lock)
	if err != nil {
		return err
	}
	defer cluster.stop()
	if err := cluster.start(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	options.Ready(Summary{
		Mountpoint: options.Mountpoint, Data: folder.dir, ClientFile: folder.clientFile(),
		Namenodes: len(folder.namenodes), Datanodes: len(folder.datanodes), Racks: len(folder.racks()),
		Pages: cluster.pages, Token: cluster.token, HDFS: cluster.hdfs, Default: isDefault(folder),
	})
	<-ctx.Done()
	return nil
}

// prepare completes the options, and makes every check that needs no running node.
func prepare(ctx context.Context, options *Options) (f *folder, err error) {
	if err := options.checkCounts(); err != nil {
		return nil, err
	}
	if options.Data == "" {
		if options.Data, err = config.DataFolder(); err != nil {
			return nil, err
		}
	}
	dir, err := config.RealPath(options.Data)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be a data folder (%w): name another with --data", options.Data, err)
	}
	if err := awaitFolder(ctx, dir); err != nil {
		return nil, err
	}
	if f, err = readFolder(dir); err != nil {
		return nil, err
	}
	if err := f.plan(*options); err != nil {
		return nil, err
	}
	if f.isNew() {
		if err := options.Settings.Check(); err != nil {
			return nil, err
		}
	}
	if options.Mountpoint, err = filepath.Abs(options.Mountpoint); err != nil {
		return nil, err
	}
	if err := checkMountpoint(options.Mountpoint, f); err != nil {
		return nil, err
	}
	return f, mount.Check(options.Mountpoint)
}

func (o *Options) checkCounts() error {
	check := func(flag string, count, most int) error {
		if count < 0 || count > most {
			return fmt.Errorf("--%s: %d is not between 1 and %d", flag, count, most)
		}
		return nil
	}
	return cmp.Or(
		check("namenodes", o.Namenodes, maxNamenodes),
		check("datanodes", o.Datanodes, maxDatanodes),
		check("racks", o.Racks, maxDatanodes))
}

// checkMountpoint refuses a mount that would hide the cluster's own files from it.
func checkMountpoint(mountpoint string, f *folder) error {
	if resolved, err := config.RealPath(mountpoint); err == nil { // it fails on a dead mount
		mountpoint = resolved
	}
	inside := func(path, dir string) bool { return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/") }
	overlaps := inside(f.dir, mountpoint) || inside(mountpoint, f.mountFolder()) || inside(mountpoint, f.gatewayFolder())
	for _, node := range f.nodes() {
		overlaps = overlaps || inside(mountpoint, node.Dir)
	}
	if overlaps {
		return fmt.Errorf("a mount on %s would hide the cluster's own files in %s: choose another mount point", mountpoint, f.dir)
	}
	return nil
}

func isDefault(f *folder) bool {
	found, err := config.LoadCluster("")
	return err == nil && config.SameCluster(found.Endpoints(), f.client.Endpoints())
}
