package dn

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"dfs/internal/parallel"
	"dfs/internal/retry"
	"dfs/internal/version"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// The bounds on the pause between two sessions with a namenode.
const (
	minPause = 10 * time.Millisecond
	maxPause = time.Second
)

// attachments keeps the datanode attached to each of its namenodes.
type attachments struct {
	node *node
	all  []*attachment
}

// attachment is the goroutine that keeps the datanode attached to one namenode.
type attachment struct {
	to   *rpc.Endpoint
	stop context.CancelFunc
	done chan struct{}
}

// set attaches to the listed namenodes, and detaches from all others. Sessions with
// namenodes that are still listed go on.
func (as *attachments) set(ctx context.Context, namenodes []*rpc.Endpoint) {
	as.all = slices.DeleteFunc(as.all, func(a *attachment) bool {
		if slices.ContainsFunc(namenodes, func(to *rpc.Endpoint) bool { return proto.Equal(to, a.to) }) {
			return false
		}
		a.stop()
		<-a.done
		return true
	})
	for _, to := range namenodes {
		if slices.ContainsFunc(as.all, func(a *attachment) bool { return proto.Equal(to, a.to) }) {
			continue
		}
		attachCtx, stop := context.WithCancel(ctx)
		a := &attachment{to: to, stop: stop, done: make(chan struct{})}
		as.all = append(as.all, a)
		go func() {
			as.node.stayAttached(attachCtx, to)
			close(a.done)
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
	var logged string // the last error, which is not logged again
	backoff := retry.Backoff{First: minPause, Longest: maxPause}
	for {
		began := time.Now()
		err := rpc.AsError(n.attach(ctx, rpc.NewDatanodesClient(conn)))
		if time.Since(began) > maxPause {
			backoff.Reset()
		}
		if backoff.Wait(ctx, err) != nil {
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
	group, ctx := parallel.WithContext(ctx)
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
		return nil // takeOrders receives the reason why the stream ended
	})
	group.Go(func() error { return s.runTasks(ctx) })
	group.Go(s.takeOrders)
	return group.Wait()
}

func (n *node) registration() *rpc.Registration {
	known := n.cluster.known.Load()
	return &rpc.Registration{
		Protocol:    rpc.Protocol,
		Level:       uint32(rpc.LatestLevel),
		Version:     version.Number,
		Node:        n.self,
		Identity:    known.Identity,
		Cluster:     known.Cluster,
		Seen:        known.position(),
		Revocations: n.revocations(),
	}
}
