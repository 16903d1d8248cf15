package datanodes

import (
	"context"
	"crypto/tls"
	"fmt"
	"sync"
	"time"

	"dfs/internal/retry"
	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	// dialInterval is how often the leader connects to a datanode that it could reach last time.
	dialInterval = 30 * time.Second
	dialTimeout  = 5 * time.Second
	// dialAttempts is how many connections in a row must fail for a datanode to be unreachable.
	dialAttempts = 3
)

// watchAddress has the leader check that the datanode answers at the address which clients are given.
// Its stream proves nothing of that: it goes on from a new address, and through a firewall.
func (d *connection) watchAddress() (stop func()) {
	node := d.registration.Node
	if d.Trust.Keys == nil || node.GetEndpoint().GetAddress() == "" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(d.stream.Context())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		failures := 0
		for pause := time.Second; retry.Sleep(ctx, pause) == nil; {
			pause = time.Second
			if d.Leading() == nil {
				continue
			}
			if err := dial(ctx, d.Trust.Keys, node); err == nil {
				failures, pause = 0, dialInterval
				d.Keeper.SetUnreachable(d.repair, "")
			} else if failures++; failures >= dialAttempts {
				d.Keeper.SetUnreachable(d.repair, err.Error())
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

// dial connects to a datanode as a client on another machine does, and hangs up.
func dial(ctx context.Context, keys rpc.Keys, node *rpc.Datanode) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := transport.Dial(ctx, keys, &rpc.Endpoint{Address: node.Endpoint.Address}, rpc.RoleDatanode)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if secured, ok := conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
		if name := secured.ConnectionState().PeerCertificates[0].Subject.CommonName; name != node.Name {
			return fmt.Errorf("%s answers there", name)
		}
	}
	return nil
}
