package monitor

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"dfs/rpc"
)

const (
	maxConnections = 64
	peerTimeout    = 30 * time.Second
)

// Server is plain HTTP, for a process that has no web server to put its monitor on.
type Server struct {
	// URL is the base URL by which others reach it.
	URL string

	listener net.Listener
	http     http.Server
	serving  sync.WaitGroup
}

// Listen binds an address. The caller must Close the server.
func Listen(address string) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics (%w): give a free address, as in 127.0.0.1:9871", err)
	}
	s := &Server{URL: "http://" + listener.Addr().String(), listener: listener}
	if host, err := os.Hostname(); err == nil && s.bound().IP.IsUnspecified() {
		s.URL = "http://" + net.JoinHostPort(host, strconv.Itoa(s.bound().Port))
	}
	return s, nil
}

func (s *Server) bound() *net.TCPAddr { return s.listener.Addr().(*net.TCPAddr) }

// Start serves a monitor. Profiles need a token, so they are served only on loopback.
func (s *Server) Start(m *Monitor, trust rpc.TrustClient, tokenOf func(*http.Request) string) {
	mux := http.NewServeMux()
	m.Routes(mux)
	if s.bound().IP.IsLoopback() {
		Profiles(mux, trust, tokenOf)
	}
	s.http.Handler, s.http.ReadHeaderTimeout, s.http.IdleTimeout, s.http.WriteTimeout = mux, peerTimeout, peerTimeout, peerTimeout
	s.serving.Go(func() { _ = s.http.Serve(netutil.LimitListener(s.listener, maxConnections)) }) // until Close
}

// Close stops the server, whether it was started or not.
func (s *Server) Close() {
	_ = s.http.Close()
	_ = s.listener.Close()
	s.serving.Wait()
}
