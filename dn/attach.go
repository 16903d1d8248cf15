package dn

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"dfs/internal/version"
	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	minPause = 10 * time.Millisecond
	maxPause = time.Second
)

// links keeps the datanode attached to each of its namenodes.
type links struct {
	node *node
	all  []*link
}

type link struct {
	to   *rpc.Endpoint
	stop context.CancelFunc
	done chan struct{}
}

// set leaves alone the links to namenodes that are still listed.
func (ls *links) set(ctx context.Context, namenodes []*rpc.Endpoint) {
	ls.all = slices.DeleteFunc(ls.all, func(l *link) bool {
		if slices.ContainsFunc(namenodes, func(to *rpc.Endpoint) bool { return proto.Equal(to, l.to) }) {
			return false
		}
		l.stop()
		<-l.done
		return true
	})
	for _, to := range namenodes {
		if slices.ContainsFunc(ls.all, func(l *link) bool { return proto.Equal(to, l.to) }) {
			continue
		}
		linked, stop := context.WithCancel(ctx)
		l := &link{to: to, stop: stop, done: make(chan struct{})}
		ls.all = append(ls.all, l)
		go func() {
			defer close(l.done)
			ls.node.stayAttached(linked, to)
		}()
	}
}

// stayAttached runs one session after another with a namenode.
func (n *node) stayAttached(ctx context.Context, to *rpc.Endpoint) {
	conn, err := transport.ConnectNamenode(n.config.Keys, to)
	if err != nil {
		n.logger.Error("cannot use a namenode", "namenode", to.Describe(), "error", err)
		return
	}
	defer func() { _ = conn.Close() }()
	var logged string
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		began := time.Now()
		err := rpc.AsError(n.attach(ctx, rpc.NewDatanodesClient(conn)))
		if time.Since(began) > maxPause {
			pause = minPause
		}
		if !sleep(ctx, pause, nil) {
			return
		}
		if err.Error() != logged {
			logged = err.Error()
			n.logger.Warn("not attached to a namenode", "namenode", to.Describe(), "error", logged)
		}
	}
}

// attach runs a session. When it returns, none of the session's orders is under way,
// except for the last call of one that is stuck on a hung disk.
func (n *node) attach(ctx context.Context, namenode rpc.DatanodesClient) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	stream, err := namenode.Attach(ctx, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	s := newSession(n, stream)
	n.sessions.add(s)
	defer n.sessions.remove(s)
	group.Go(func() error {
		if err := s.report(ctx); !errors.Is(err, io.EOF) {
			return err
		}
		return nil // the receiver learns the reason
	})
	group.Go(func() error { return s.runTasks(ctx) })
	group.Go(s.takeOrders)
	return group.Wait()
}

func (n *node) registration() *rpc.Registration {
	known := n.cluster.known.Load()
	registration := &rpc.Registration{Protocol: rpc.Protocol, Level: uint32(rpc.LatestLevel), Node: n.self, Identity: known.Identity, Cluster: known.Cluster, Seen: known.position()}
	registration.Revocations = n.revocations()
	registration.Version = version.Number
	return registration
}
