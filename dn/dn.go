// Package dn is the datanode. It serves the block protocol from a store, tells
// every namenode what it holds, and carries out the leader's orders.
//
//   - It acknowledges only bytes that it has verified and synced.
//   - It serves a block only against a token.
//   - It deletes only on the order of the newest leader that it has heard from, and
//     has that leader's term on disk first.
//   - It never waits for a peer while holding a lock.
//   - A hung disk holds up no heartbeat or report, and no work on other disks.
//
// Its folder holds three files of package memo: "identity" (who it is, its cluster,
// the newest position), "disks" (where it has disks) and "scrub" (how far the
// scrubber has come). A fourth file, "revoked-tokens", is described in revoked.go.
package dn

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"dfs/dn/buffer"
	"dfs/dn/store"
	"dfs/internal/disk"
	"dfs/internal/monitor"
	"dfs/internal/settings"
	"dfs/internal/wake"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// maxBuffers bounds the packets in memory.
const maxBuffers = 512

// node is a running datanode.
type node struct {
	config  Config
	logger  *slog.Logger
	self    *rpc.Datanode
	store   *store.Store
	buffers *buffer.Pool
	peers   *transport.Pool
	cluster *cluster

	sessions     sessions
	heartbeatNow wake.Signal // brings the next heartbeat forward
	hot          hotBlocks

	streams                 atomic.Int32
	readBytes, writtenBytes atomic.Uint64
	timings                 timings

	scrubber  scrubber
	suspects  chan *rpc.Replica // replicas that wait to be verified
	taskSlots *semaphore.Weighted
	repairs   *throttle

	drainNow wake.Signal
	diskWork sync.WaitGroup // calls that may hang on a disk: see unlessHung
}

// Run serves until ctx ends, and then returns nil once everything has stopped.
func Run(ctx context.Context, config Config) error {
	if config.Name == "" || config.Socket == "" && config.Listen == "" {
		return rpc.Errorf(rpc.Code_INVALID, "a datanode needs a name, and a socket or an address to listen on")
	}
	// Listen first. If this datanode is already running, that fails before the disks are touched.
	listeners, endpoint, err := transport.Listen(config.Socket, config.Listen)
	if err != nil {
		return err
	}
	closeListeners := func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
	}
	defer closeListeners()
	n, err := open(config, endpoint)
	if err != nil {
		return err
	}
	defer n.store.Close()
	defer n.peers.Close()
	defer n.diskWork.Wait()

	ctx, stop := context.WithCancel(ctx)
	var work sync.WaitGroup
	defer work.Wait()
	defer stop()
	work.Go(func() { n.watchDisks(ctx) })
	if err := n.setDisks(config.Disks, config.Reserve); err != nil {
		return err
	}
	connections := make(chan struct{}, maxConnections)
	for _, listener := range listeners {
		work.Go(func() { n.accept(ctx, listener, connections) })
	}
	work.Go(func() { n.sendHeartbeats(ctx) })
	work.Go(func() { n.cluster.keepSaved(ctx) })
	work.Go(func() { n.verifySuspects(ctx) })
	work.Go(func() { n.scrubber.run(ctx) })
	work.Go(func() { n.drainDisks(ctx) })
	work.Go(func() { n.giveBackMemory(ctx) })
	config.Monitor.Watch(n.ready, n.timings.all, monitor.Collector(n.collect))
	if config.Ready != nil {
		config.Ready()
	}
	n.followReloads(ctx)
	closeListeners()
	return nil
}

func open(config Config, endpoint *rpc.Endpoint) (*node, error) {
	config.FS = cmp.Or(config.FS, disk.OS)
	if endpoint.Address != "" {
		endpoint.Address = cmp.Or(config.Advertise, endpoint.Address)
	}
	place := config.Place
	n := &node{
		config: config,
		logger: cmp.Or(config.Logger, slog.Default()),
		self: &rpc.Datanode{Name: config.Name, Endpoint: endpoint, Http: config.HTTP, Place: &rpc.Place{
			Rack: place.GetRack(), Host: place.GetHost(), Machine: cmp.Or(place.GetMachine(), rpc.Machine()),
		}},
		buffers:      buffer.NewPool(maxBuffers),
		peers:        transport.NewPool(config.Keys),
		timings:      newTimings(),
		heartbeatNow: wake.New(),
		drainNow:     wake.New(),
		suspects:     make(chan *rpc.Replica, maxSuspects),
		taskSlots:    semaphore.NewWeighted(taskSlots),
	}
	var err error
	n.cluster, err = openCluster(config.FS, config.Dir, n.logger)
	if err != nil {
		return nil, err
	}
	n.repairs = newThrottle(func() int64 { return settings.RepairBandwidth.Get(n.cluster.config().settings) })
	n.store = store.New(store.Config{FS: config.FS, Dir: config.Dir, Node: n.cluster.identity, Logger: n.logger, Changed: n.sessions.changed})
	n.scrubber.node = n
	return n, nil
}

// followReloads keeps the datanode attached to its namenodes and applies reloads, until ctx ends.
func (n *node) followReloads(ctx context.Context) {
	attached := attachments{node: n}
	defer attached.set(ctx, nil)
	attached.set(ctx, n.config.Namenodes)
	for reloads := n.config.Reload; ; {
		select {
		case <-ctx.Done():
			return
		case reload, ok := <-reloads:
			if !ok {
				reloads = nil
				continue
			}
			attached.set(ctx, reload.Namenodes)
			if err := n.setDisks(reload.Disks, reload.Reserve); err != nil {
				n.logger.Error("cannot change the disks", "error", err)
			}
			n.heartbeatNow.Raise()
		}
	}
}

// sleepOrWake waits for a time or a wake-up, and says whether ctx is still live.
func sleepOrWake(ctx context.Context, duration time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
