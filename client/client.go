// Package client reads and writes a dfs cluster. It is used like package os, with
// a context on each call that may wait, and its errors match fs.ErrNotExist, the
// errnos and the like through errors.Is.
//
// A restart of a namenode or the failure of a datanode is a pause, not an error:
// calls wait for the cluster for as long as its io_timeout setting says. A change
// applies once, however often it had to be sent.
//
// This package holds only the API. Package internal/session talks to the namenode, and
// internal/openfile keeps the open files.
package client

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/datanodes"
	"dfs/client/internal/openfile"
	"dfs/client/internal/session"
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
	// HDFS is the URI that an hdfs gateway serves, for the cluster's status.
	HDFS string
	// SessionFile, if set, is where the client notes its session. The next client
	// with that file frees its leases and locks at its first change, without waiting
	// for lease_timeout. No two clients may use one file at a time.
	SessionFile string
	// MemoryLimit bounds the bytes that all readers and writers buffer. It defaults to 256 MiB.
	MemoryLimit int64
	// Delegations lets the client answer lookups, listings and opens from memory, and fetch small files
	// ahead. Answers are as new as the namenode's. But if the process is killed or stopped, another
	// client's change to a directory that it has read may wait for a second. The directories take up to an eighth of MemoryLimit more.
	Delegations bool
	// BearersOnly is for a web server. A request whose caller has no token is then
	// refused, where it would have been made as the client's own user.
	BearersOnly bool
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

// Client is a connection to a cluster. Its methods may be called concurrently.
type Client struct {
	config      Config
	session     *session.Session
	pool        *transport.Pool
	meter       *datanodes.Meter
	files       *openfile.Table
	delegations *delegations // nil without Config.Delegations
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
	connection := session.Config{
		Namenodes: config.Namenodes, Cluster: config.Cluster, Keys: config.Keys,
		ClientFile: config.File, OnNamenodes: config.OnNamenodes,
		Place: config.Place, Name: config.Name, Metrics: config.Metrics, HDFS: config.HDFS,
		SessionFile: config.SessionFile, BearersOnly: config.BearersOnly, Logger: config.Logger,
		Transferred: c.Transferred, OnExpired: c.sessionExpired,
		OnWanted: func(leases, locks []uint64) { c.files.GiveUp(leases, locks) },
	}
	files := openfile.Config{
		Pool: c.pool, Meter: c.meter,
		MemoryLimit: config.MemoryLimit, HasCertificate: config.Keys != nil, Logger: config.Logger,
	}
	if config.Delegations && !config.BearersOnly {
		c.delegations = newDelegations(config.MemoryLimit)
		connection.Holder, files.Cache, files.Neighbours = c.delegations.cache, c.delegations.cache, c.delegations.cache
	}
	c.session = session.New(connection)
	files.Session = c.session
	c.files = openfile.NewTable(files)
	c.delegations.start(c.session)
	c.session.Connect()
	return c, nil
}

// Connect is New, but fails within seconds if no namenode leads.
func Connect(ctx context.Context, config Config) (*Client, error) {
	c, err := New(config)
	if err != nil {
		return nil, err
	}
	if err := c.session.AwaitLeader(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Close gives up the client's leases and locks. Close its files first: those that
// are still open get only a few seconds to commit.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), session.ConnectTimeout)
	defer cancel()
	err := c.files.Close(ctx)
	c.delegations.leave(ctx)
	c.session.Close()
	c.delegations.wait()
	c.pool.Close()
	return err
}

func (c *Client) sessionExpired() {
	c.files.SessionExpired()
	c.config.Logger.Warn("the client was out of touch for too long, and has lost its leases and locks")
}

// Settings returns the cluster's settings, as last heard.
func (c *Client) Settings() settings.Values { return c.session.Cluster().GetSettings() }

// Level returns the cluster's feature level, as last heard. Requests that need a later one are refused.
func (c *Client) Level() rpc.Level { return rpc.LevelOf(c.session.Cluster().GetLevel()) }

// Admin returns the leading namenode's admin service. A call that is not idempotent is
// sent at most once: if the leader fails during it, the error is UNAVAILABLE, and says
// that the call may have been done.
func (c *Client) Admin() rpc.AdminClient { return rpc.NewAdminClient(c.session.Services()) }

// Trust returns the leading namenode's service for invitations and certificates. Its calls
// are repeated as those of Admin are.
func (c *Client) Trust() rpc.TrustClient { return rpc.NewTrustClient(c.session.Services()) }

// WithCaller has the calls made with the context act for another user. The
// namenode accepts that only from a mount, an admin or the cluster's owner.
func WithCaller(ctx context.Context, caller *rpc.Caller) context.Context {
	return session.WithCaller(ctx, caller)
}

// CallerOf returns what WithCaller was given, or nil for the client's own user.
func CallerOf(ctx context.Context) *rpc.Caller { return session.CallerOf(ctx) }

// Do sends a request to the namenode as it is, and waits for the reply. If ctx
// ends first, a change may still apply.
func (c *Client) Do(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	return c.session.Do(ctx, request)
}

// Call is Do, kept coherent with this client's open files. The attributes in the reply,
// and in its entries, show uncommitted changes. A SetAttr of a file that has uncommitted
// bytes may be sent later, with their commit.
//
// Set the Hold of a Remove or a Rename to the inode that the name is thought to mean, open
// or not. Call keeps the Hold only if the file is open, and ends it at the file's last
// close. With no Hold, Call first looks the name up, if any file is open.
func (c *Client) Call(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	return c.files.Call(ctx, request)
}

// Settle waits for the changes that the client has made in the background, such as
// the release of a closed file's lease, so that other clients see them.
func (c *Client) Settle(ctx context.Context) error { return asError(c.session.AwaitChanges(ctx)) }

// Transferred returns how many bytes the client has read from datanodes, and sent
// to them. A byte that is sent counts once, however many replicas it gets.
func (c *Client) Transferred() (read, written uint64) {
	return c.meter.Read.Load(), c.meter.Written.Load()
}

// Connected returns nil while the client has a stream to the leading namenode,
// and otherwise says why it has none.
func (c *Client) Connected() error { return c.session.Connected() }
