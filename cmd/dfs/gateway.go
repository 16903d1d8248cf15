package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/gateway/hdfs"
	"dfs/internal/config"
	"dfs/internal/monitor"
	"dfs/internal/owners"
	"dfs/internal/pki"
	"dfs/internal/tune"
	"dfs/rpc"
	"dfs/web"
)

type gatewayFlags struct {
	port            int
	sparePort       bool
	folder, metrics string
	proxyUsers      []string
	memory          sizeFlag
	leaseTimeout    durationFlag
}

func (a *app) gatewayCommand() *cobra.Command {
	flags := gatewayFlags{leaseTimeout: durationFlag{hdfs.DefaultLeaseTimeout}}
	command := &cobra.Command{
		Use:   "hdfs",
		Short: "Serve hdfs://localhost:8020 to the programs of this machine",
		Long: `Serve hdfs://localhost:8020 to the programs of this machine, each as the user that runs it.
Hadoop, Spark, HBase and native clients need only that URI. With a mount's certificate, or
as root on the cluster of dfs up, it serves every user. Otherwise it serves only the one who runs it.`,
		Example: "  dfs gateway hdfs\n  dfs gateway hdfs --port 9000 --proxy-user yarn --folder /var/lib/dfs/gateway",
		Args:    takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if flags.port < 1 || flags.port > math.MaxUint16 {
				return fmt.Errorf("--port: %d is not between 1 and %d", flags.port, math.MaxUint16)
			}
			ctx, stop := untilHangup(command.Context())
			defer stop()
			return a.runGateway(ctx, flags)
		},
	}
	set := command.Flags()
	set.IntVar(&flags.port, "port", hdfs.DefaultPort, "the port on loopback, unless systemd passes a socket")
	set.BoolVar(&flags.sparePort, "spare-port", false, "take another port if that one is in use; dfs status --json shows it")
	set.StringSliceVar(&flags.proxyUsers, "proxy-user", nil, "a `user`, such as yarn, who may act for any other but root")
	set.StringVar(&flags.folder, "folder", "", "a `folder` for a pid file, and for letting writers go on at once after a crash")
	set.Var(&flags.leaseTimeout, "lease-timeout", "how long a silent writer keeps its files")
	set.Var(&flags.memory, "memory", "the most that readers and writers buffer")
	set.Lookup("memory").DefValue = ""
	set.StringVar(&flags.metrics, "metrics", "", "serve /metrics, /healthz and /readyz over HTTP at this `host:port`")
	return group("gateway", "Serve another file system's protocol", "  dfs gateway hdfs", command)
}

func (a *app) runGateway(ctx context.Context, flags gatewayFlags) error {
	gateway := hdfs.Config{LeaseTimeout: flags.leaseTimeout.Duration}
	file, err := config.LoadMountCluster(a.clusterFile)
	if err != nil {
		return err
	}
	cluster, err := client.LoadConfig(file.Path)
	if err != nil {
		return err
	}
	if gateway.OnlyUser, err = onlyUser(cluster); err != nil {
		return err
	}
	if gateway.ProxyUsers, err = flags.proxyUIDs(gateway.OnlyUser); err != nil {
		return err
	}
	if flags.folder != "" {
		lock, err := config.LockFolder(flags.folder)
		if err != nil {
			return err
		}
		defer lock.Release()
		cluster.SessionFile = filepath.Join(flags.folder, "session")
	}
	if gateway.Sockets, err = hdfs.Listen(flags.ports()...); err != nil {
		return err
	}
	defer gateway.Sockets.Close()

	gateway.Logger = a.serverLog(nodeLog{a.parent}, "gateway")
	cluster.Name, cluster.HDFS = "hdfs gateway", gateway.Sockets.URI()
	cluster.Logger, cluster.MemoryLimit, cluster.Delegations = gateway.Logger, int64(flags.memory.Size), true
	// Under systemd a program is already waiting, and waits on for a cluster that is down.
	if gateway.Client, err = (mountFlags{wait: gateway.Sockets.IsActivated()}).connect(ctx, cluster); err != nil {
		return err
	}
	defer gateway.Client.Close()
	if flags.metrics != "" {
		metrics, err := monitor.Listen(flags.metrics)
		if err != nil {
			return err
		}
		defer metrics.Close()
		gateway.Monitor = monitor.New("gateway", cluster.HDFS)
		metrics.Start(gateway.Monitor, gateway.Client.Trust(), web.HeaderToken)
	}
	tune.Runtime()
	a.ready(gateway.Logger.With("uri", cluster.HDFS))()
	hdfs.Serve(ctx, gateway)
	return nil
}

// onlyUser returns whom the cluster takes this process for, or nil if it may act for the machine's users.
func onlyUser(cluster client.Config) (*rpc.Credential, error) {
	if keys, ok := cluster.Keys.(*pki.Keys); ok {
		if credential := keys.Credential(); credential.GetRole() != string(rpc.RoleMount) {
			return credential, nil
		}
		return nil, nil
	}
	if uid := os.Geteuid(); uid != 0 { // as with the mount, an ordinary user's cluster is not for others
		account, _, err := owners.Account(uint32(uid))
		return account, err
	}
	return nil, nil
}

func (f gatewayFlags) proxyUIDs(onlyUser *rpc.Credential) (uids []uint32, err error) {
	if onlyUser != nil && len(f.proxyUsers) > 0 {
		return nil, errors.New("--proxy-user needs a mount's certificate, or root under dfs up: this gateway can act only as " + onlyUser.Name)
	}
	for _, name := range f.proxyUsers {
		uid, err := owners.UserID(name)
		if err != nil {
			return nil, fmt.Errorf("--proxy-user: %w", err)
		}
		uids = append(uids, *uid)
	}
	return uids, nil
}

func (f gatewayFlags) ports() []int {
	if f.sparePort {
		return append([]int{f.port}, config.SparePorts(f.folder)...)
	}
	return []int{f.port}
}
