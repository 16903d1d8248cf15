package web

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"

	"dfs/internal/config"
	"dfs/rpc"
)

// usualPorts are Hadoop's own.
var usualPorts = map[rpc.Role]int{rpc.RoleNamenode: 9870, rpc.RoleDatanode: 9864}

// defaultAddresses lists, best first, where a node listens if its file does not
// say.
func defaultAddresses(node *config.Node) (addresses []string) {
	host := "127.0.0.1"
	if node.Keys != "" && node.Listen != "" {
		host, _, _ = net.SplitHostPort(node.Listen)
	}
	add := func(port int) { addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(port))) }
	if node.Keys != "" || node.Name == "nn1" || node.Name == "dn1" { // the nodes of dfs up must not race for it
		add(usualPorts[node.Role])
	}
	for _, port := range config.SparePorts(node.Dir) {
		add(port)
	}
	return addresses
}

// listen binds the node's address, and works out its URL.
func (s *Server) listen() (err error) {
	addresses := []string{s.Node.HTTP}
	if s.Node.HTTP == "" {
		addresses = defaultAddresses(s.Node)
	}
	for _, address := range addresses {
		if err := s.checkExposure(address); err != nil {
			return err
		}
		s.listener, err = net.Listen("tcp", address)
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("%w: set http to another address in the node's %s", err, config.NodeName)
	}
	s.URL = s.baseURL()
	return nil
}

// checkExposure refuses an address at which tokens would cross a network without TLS.
func (s *Server) checkExposure(address string) error {
	if s.Keys != nil {
		return nil
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err == nil && !resolved.IP.IsLoopback() {
		err = errors.New("this node has no certificate for HTTPS, so it must use loopback, as in \"127.0.0.1:9870\"")
	}
	if err != nil {
		return fmt.Errorf("http = %q in %s: %w", address, config.NodeName, err)
	}
	return nil
}

func (s *Server) bound() *net.TCPAddr { return s.listener.Addr().(*net.TCPAddr) }

func (s *Server) baseURL() string {
	bound := s.bound()
	if bound.IP.IsLoopback() {
		return "http://" + bound.String()
	}
	host, _, _ := net.SplitHostPort(cmp.Or(s.Node.Advertise, s.Node.Listen)) // which the certificate names
	return "https://" + net.JoinHostPort(cmp.Or(host, s.Node.Place().Host), strconv.Itoa(bound.Port))
}

func (s *Server) secure(listener net.Listener) net.Listener {
	if s.bound().IP.IsLoopback() {
		return listener
	}
	return tls.NewListener(listener, s.Keys.HTTPS())
}
