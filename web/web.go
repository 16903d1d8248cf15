// Package web is the HTTP server that runs beside each namenode and datanode.
// WebHDFS and the web pages are handlers on it. What they do to files is in package gateway.
//
// It serves HTTPS unless it is bound to loopback. Handlers reach the cluster
// through a client that acts only for the bearer of a token, never as the node,
// so the namenode judges every request. Tokens travel in URLs, so no URL is logged.
package web

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"dfs/client"
	"dfs/gateway"
	"dfs/internal/config"
	"dfs/internal/pki"
	"dfs/rpc"
)

const (
	maxConnections = 4096
	// maxHeader has room for the longest path, or the largest xattr, in a URL.
	maxHeader     = 1 << 20
	headerTimeout = 30 * time.Second
	idleTimeout   = time.Minute
)

// Config describes the server of one node.
type Config struct {
	Node *config.Node
	// Keys is nil in a cluster of one machine.
	Keys   *pki.Keys
	Logger *slog.Logger
	// OnNamenodes is as in client.Config.
	OnNamenodes func([]*rpc.Endpoint)
}

// Server is a node's web server.
type Server struct {
	Config
	// URL is the base URL by which others reach it, without a final slash.
	URL string
	// Client refuses a request whose context did not come from gateway.Authenticate. Of the
	// admin and trust services it allows only Status, Activity, Fsck, and the calls on tokens and tickets.
	// Status needs no token, so a handler must authenticate before it shows the result.
	Client *client.Client
	// Uploads and Leases write through Client.
	Uploads gateway.Uploads
	Leases  *gateway.Leases
	// Datanodes chooses where to redirect a transfer.
	Datanodes *Datanodes
	Namenodes *Namenodes
	// Mux takes the handlers, before Serve.
	Mux *http.ServeMux

	listener net.Listener
}

// Listen binds the node's address. The caller must go on to Serve.
func Listen(config Config) (*Server, error) {
	cluster, err := config.Node.Cluster()
	if err != nil {
		return nil, err
	}
	s := &Server{Config: config, Mux: http.NewServeMux()}
	if err := s.listen(); err != nil {
		return nil, err
	}
	node := config.Node
	s.Client, err = client.New(client.Config{
		Namenodes: cluster.Endpoints(), Cluster: cluster.ID, File: cluster.Path, OnNamenodes: config.OnNamenodes,
		Keys: config.Keys.Wire(), BearersOnly: true,
		Name: "web server of " + node.Name, Place: node.Place(), Logger: config.Logger,
	})
	if err != nil {
		return nil, errors.Join(err, s.listener.Close())
	}
	s.Uploads, s.Leases, s.Datanodes = gateway.NewUploads(s.Client), gateway.NewLeases(s.Client), &Datanodes{dfs: s.Client}
	s.Namenodes = &Namenodes{dfs: s.Client}
	return s, nil
}

// Serve serves until ctx ends. It then cancels the requests that are under
// way, waits for their handlers, and closes the client.
func (s *Server) Serve(ctx context.Context) error {
	defer s.Client.Close()
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	server := &http.Server{
		Handler:           http.HandlerFunc(s.serveHTTP),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
		ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelDebug), // mostly failed TLS handshakes
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				connections.Add(1)
			case http.StateClosed, http.StateHijacked:
				connections.Done()
			}
		},
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	err := server.Serve(s.secure(netutil.LimitListener(s.listener, maxConnections)))
	if ctx.Err() == nil {
		return err
	}
	return nil
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	defer s.logPanic()
	header := w.Header()
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	s.Mux.ServeHTTP(w, withDeadlines(w, r))
}

// logPanic logs a handler's panic as an error. The log of net/http has only the debug level.
func (s *Server) logPanic() {
	cause := recover()
	switch cause {
	case nil:
		return
	case http.ErrAbortHandler:
	default:
		s.Logger.Error("a web request crashed", "cause", cause, "stack", string(debug.Stack()))
	}
	panic(http.ErrAbortHandler)
}

// HeaderToken returns the token in a request's Authorization header, or "".
func HeaderToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
