// Package client reads and writes a dfs cluster. It feels like package os, with
// a context on each call that may wait, and its errors match fs.ErrNotExist, the
// errnos and their kin through errors.Is.
//
// A restart of a namenode or the failure of a datanode is a pause, not an error:
// calls wait for the cluster for as long as its io_timeout setting says. A change
// applies once, however often it had to be sent.
package client

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/datanodes"
	"dfs/internal/settings"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// Config says where a cluster is, and who is calling it.
type Config struct {
	Namenodes []*rpc.Endpoint
	// Cluster is the id that the namenodes must have. Empty accepts any.
	Cluster string
	// Keys is needed to reach other machines.
	Keys rpc.Keys
	// File is the client file, if there is one. With Keys, the client rewrites it,
	// and calls OnNamenodes if that is set, when the cluster's namenodes change.
	File        string
	OnNamenodes func([]*rpc.Endpoint)
	// Place picks the nearest replicas. Its host and machine default to this one.
	Place *rpc.Place
	// Name is how admins see this client. It defaults to the program's name.
	Name string
	// Metrics is the base URL at which a mount serves its metrics, for the cluster to list.
	Metrics string
	// SessionFile, if set, is where the client notes its session. The next client
	// with that file frees its leases and locks at its first change, without waiting
	// for lease_timeout. No two clients may use one file at a time.
	SessionFile string
	// MemoryLimit bounds the bytes that all readers and writers buffer. It defaults to 256 MiB.
	MemoryLimit int64
	// BearersOnly is for a web server. A request whose caller has no token is then
	// refused, where it would have been made as the client's own user.
	BearersOnly bool
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

// Client is a connection to a cluster. Its methods may be called concurrently.
type Client struct {
	config  Config
	session *session
	pool    *transport.Pool
	meter   *datanodes.Meter
	files   *table
}

// New returns a client at once. It connects in the background, and its calls
// wait for a cluster that is not yet up.
func New(config Config) (*Client, error) {
	if len(config.Namenodes) == 0 {
		return nil, errors.New("no namenodes are given")
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.Name == "" {
		config.Name = filepath.Base(os.Args[0])
	}
	host, _ := os.Hostname()
	place := &rpc.Place{Host: host, Machine: rpc.Machine()}
	if config.Place != nil {
		proto.Merge(place, config.Place)
	}
	config.Place = place

	c := &Client{config: config, pool: transport.NewPool(config.Keys), meter: new(datanodes.Meter)}
	c.files = newTable(c)
	c.session = newSession(config, c.meter, c.sessionExpired)
	return c, nil
}

// connectTimeout outlasts an election, and is short enough for someone at a terminal.
const connectTimeout = 4 * time.Second

// Connect is New, but fails within seconds if no namenode leads.
func Connect(ctx context.Context, config Config) (*Client, error) {
	c, err := New(config)
	if err != nil {
		return nil, err
	}
	if _, err := c.session.leader(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Close gives up the client's leases and locks. Close its files first: those that
// are still open get only a few seconds to commit.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	err := c.files.close(ctx)
	c.session.close()
	c.pool.Close()
	return err
}

// sessionExpired is told that the client has lost its leases, locks and held
// files. It runs before any later reply is delivered, so it must not wait for one.
func (c *Client) sessionExpired() {
	c.files.newTenure()
	c.config.Logger.Warn("the client was out of touch for too long, and has lost its leases and locks")
}

// Settings returns the cluster's settings, as last heard.
func (c *Client) Settings() settings.Values { return c.session.cluster.Load().GetSettings() }

// Level returns the cluster's feature level, as last heard. Requests that need a later one are refused.
func (c *Client) Level() rpc.Level { return rpc.LevelOf(c.session.cluster.Load().GetLevel()) }

// Admin returns the leading namenode's admin service.
func (c *Client) Admin() rpc.AdminClient { return rpc.NewAdminClient(c.services()) }

// Trust returns the leading namenode's service for invitations and certificates.
func (c *Client) Trust() rpc.TrustClient { return rpc.NewTrustClient(c.services()) }

type callerKey struct{}

// WithCaller has the calls made with the context act for another user. The
// namenode heeds it only from a mount, an admin or the cluster's owner.
func WithCaller(ctx context.Context, caller *rpc.Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns what WithCaller was given, or nil for the client's own user.
func CallerOf(ctx context.Context) *rpc.Caller {
	caller, _ := ctx.Value(callerKey{}).(*rpc.Caller)
	return caller
}

// Do sends a request to the namenode as it is, and waits for the reply. If ctx
// ends first, a change may still apply.
func (c *Client) Do(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	return c.start(ctx, request).waitOrAbandon(ctx)
}

// start sends a request without waiting. Changes apply in the order started. The
// call goes on whatever becomes of ctx, and owns the request.
func (c *Client) start(ctx context.Context, request *rpc.Request) *call {
	return c.session.start(withCaller(ctx, request), false, requiredSession(ctx))
}

// post is start for a change that is in no hurry: it shares the next change's
// sync, or goes alone after a few milliseconds.
func (c *Client) post(ctx context.Context, request *rpc.Request) *call {
	return c.session.start(withCaller(ctx, request), true, requiredSession(ctx))
}

// Settle waits for the changes that the client has made in the background, such as
// the release of a closed file's lease, so that other clients see them.
func (c *Client) Settle(ctx context.Context) error {
	s := c.session
	s.mu.Lock()
	started := slices.Clone(s.changes)
	s.urgent = len(s.changes)
	s.flushAndUnlock()
	for _, call := range started {
		if call.done == nil { // a gap in the queue
			continue
		}
		if _, _ = call.wait(ctx); ctx.Err() != nil { // a failure is for whoever started the call
			return asError(ctx.Err())
		}
	}
	return nil
}

func withCaller(ctx context.Context, request *rpc.Request) *rpc.Request {
	if request.Caller == nil {
		request.Caller = CallerOf(ctx)
	}
	return request
}
