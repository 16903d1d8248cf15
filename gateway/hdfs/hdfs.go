// Package hdfs serves Hadoop's own protocols, hdfs://, to the programs of one machine. It poses as the
// namenode and as every datanode on one loopback port, and turns each call into calls of the Go
// client. Package wire has the messages, and gateway/hadoop what they mean. docs/hadoop.md is the manual.
//
//   - connection reads from a program: calls (ipc.go, with the table in calls.go) and transfers of blocks.
//   - accounts says whom a program may act as.
//   - blockName is all that the gateway needs to know of a block. Clients keep it, and send it back.
//   - writers has a writer for each file that is open for writing. A blockReceiver feeds one.
//
// Invariants:
//
//   - The kernel says who is calling. Nothing that a program sends gives it any right, and the
//     namenode checks every request as that user's.
//   - A packet is acknowledged only once its bytes are committed.
//   - So the gateway has no state that a program needs. After a restart, a writer is rebuilt from the name of its block,
//     unless the file's lease has been recovered.
//   - A user's connections, and the memory of their calls, are bounded.
package hdfs

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"dfs/client"
	"dfs/gateway"
	"dfs/internal/monitor"
	"dfs/internal/retry"
	"dfs/rpc"
)

const (
	// DefaultLeaseTimeout is HDFS's soft limit. Java renews its leases twice as often.
	DefaultLeaseTimeout = time.Minute
	// stopTimeout is how long a gateway that is stopping waits for the calls that it has begun.
	stopTimeout = 10 * time.Second
)

// Config says what a gateway serves, and to whom.
type Config struct {
	Client  *client.Client
	Sockets *Sockets
	// OnlyUser is whom the cluster takes the client for, if the client may not act for other users.
	// The gateway then serves only the user who runs it.
	OnlyUser *rpc.Credential
	// ProxyUsers are the uids that may act for any user but root. Root may act for anyone.
	ProxyUsers []uint32
	// LeaseTimeout is how long a silent writer keeps its files. It defaults to DefaultLeaseTimeout.
	LeaseTimeout time.Duration
	// PeerTimeout is how long a program may take over one message. It defaults to 30 s.
	// A connection may be idle for ten times as long.
	PeerTimeout time.Duration
	Logger      *slog.Logger
	Monitor     *monitor.Monitor // may be nil
}

// server is what the connections share.
type server struct {
	Config
	accounts *accounts
	shares   *shares
	writers  *writers
	programs *programs
	metrics  *metrics
	uploads  gateway.Uploads

	stopping    context.Context // ends when no new call may begin
	connections sync.WaitGroup
	warnings    rate.Sometimes
}

// Serve serves until ctx ends. Then it finishes the calls that have begun, tells writers that
// it is restarting, commits their files, and closes the sockets.
func Serve(ctx context.Context, config Config) {
	config.PeerTimeout = cmp.Or(config.PeerTimeout, 30*time.Second)
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	s := &server{
		Config: config, accounts: newAccounts(config.OnlyUser, config.ProxyUsers), shares: newShares(),
		writers:  newWriters(work, config.Client, cmp.Or(config.LeaseTimeout, DefaultLeaseTimeout), config.Logger),
		programs: newPrograms(), metrics: newMetrics(),
		uploads:  gateway.NewUploads(config.Client),
		stopping: ctx, warnings: rate.Sometimes{First: 10, Interval: time.Second},
	}
	config.Monitor.Watch(config.Client.Connected, s.metrics.calls, s.metrics.failures, monitor.Collector(s.collect))
	s.connections.Go(func() { s.programs.report(ctx, config.Client) })
	for _, kept := range config.Sockets.kept {
		s.connections.Go(func() { s.serve(work, kept.conn, kept.state) })
	}
	var accepting sync.WaitGroup
	for _, listener := range config.Sockets.listeners {
		accepting.Go(func() { s.accept(work, listener) })
	}
	accepting.Wait()

	defer time.AfterFunc(stopTimeout, abort).Stop()
	s.connections.Wait()
	s.writers.closeAll()
}

// accept starts serving connections, until the gateway is stopping.
func (s *server) accept(ctx context.Context, listener *net.TCPListener) {
	context.AfterFunc(s.stopping, func() { _ = listener.Close() }) // its only failure is being closed already
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as running out of descriptors
			s.warn("cannot accept a connection", "cause", err)
			_ = retry.Sleep(s.stopping, 100*time.Millisecond)
			continue
		}
		s.connections.Go(func() { s.serve(ctx, conn, connectionState{}) })
	}
}

// warn logs something that a program can cause at will, but not often.
func (s *server) warn(message string, args ...any) {
	s.warnings.Do(func() { s.Logger.Warn(message, args...) })
}

func (s *server) idleTimeout() time.Duration { return 10 * s.PeerTimeout }

func uriOf(port int) string { return "hdfs://localhost:" + strconv.Itoa(port) }
