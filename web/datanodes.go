package web

import (
	"context"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"dfs/internal/settings"
	"dfs/rpc"
)

// datanodeWait rides out a datanode's reconnecting, before a request is told that there is none.
const datanodeWait = 2 * time.Second

// Datanode returns the base URL of the datanode that should move a request's
// bytes. If possible that holds the start of the layout, which may be nil, and is on
// the peer's own machine. It avoids those named by host or host:port.
func (s *Server) Datanode(ctx context.Context, r *http.Request, layout *rpc.Layout, avoid []string) (string, error) {
	var holding []*rpc.Datanode
	if locations := layout.GetLocations(); len(locations) > 0 {
		for _, holder := range locations[0].Holders {
			if !holder.Stale {
				holding = append(holding, holder.Node)
			}
		}
	}
	if node := s.nearest(ctx, r, holding, avoid); node != nil {
		return node.Http, nil
	}
	for start := time.Now(); ; {
		roster, err := s.liveDatanodes(ctx)
		if err != nil {
			return "", err
		}
		nodes := slices.Clone(roster.nodes)
		rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		if node := s.nearest(ctx, r, nodes, avoid); node != nil {
			return node.Http, nil
		}
		if roster.starting && s.outwaited(start) || !roster.starting && time.Since(start) > datanodeWait {
			return "", rpc.Errorf(rpc.Code_NO_DATANODES, "no live datanode has a web server that this client can reach: see dfs status")
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func (s *Server) outwaited(since time.Time) bool {
	limit := settings.IOTimeout.Get(s.Client.Settings())
	return limit > 0 && time.Since(since) > limit
}

// nearest returns the first of the nodes that is on the peer's machine, else the
// first that the peer can use, else nil.
func (s *Server) nearest(ctx context.Context, r *http.Request, nodes []*rpc.Datanode, avoid []string) (first *rpc.Datanode) {
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	beside := net.ParseIP(peer).IsLoopback()
	for _, node := range nodes {
		address, err := url.Parse(node.Http)
		if err != nil || slices.Contains(avoid, address.Host) || slices.Contains(avoid, address.Hostname()) {
			continue
		}
		// Plain HTTP is on loopback. It is of no use from afar, and no step down from HTTPS.
		here := beside && node.Place.GetMachine() == rpc.Machine()
		if address.Scheme != "https" && (address.Scheme != "http" || !here || r.TLS != nil) {
			continue
		}
		if here || s.hosts.match(ctx, peer, address.Hostname()) {
			return node
		}
		if first == nil {
			first = node
		}
	}
	return first
}

// roster is the datanodes that were serving a moment ago.
type roster struct {
	nodes    []*rpc.Datanode
	starting bool // more may be on their way
	expires  time.Time
}

func (s *Server) liveDatanodes(ctx context.Context) (*roster, error) {
	if known := s.roster.Load(); known != nil && time.Now().Before(known.expires) {
		return known, nil
	}
	status, err := s.Client.Admin().Status(ctx, &rpc.Empty{})
	if transient(err) {
		return &roster{starting: true}, nil
	}
	if err != nil {
		return nil, err
	}
	// A list is kept in proportion to its cost: a redirect to a dead node is an error to most clients.
	fresh := &roster{
		starting: status.SafeMode == rpc.SafeMode_SAFE_MODE_STARTING,
		expires:  time.Now().Add(time.Duration(len(status.Datanodes)) * time.Millisecond),
	}
	for _, node := range status.Datanodes {
		if node.State == "live" {
			fresh.nodes = append(fresh.nodes, node.Node)
		}
	}
	s.roster.Store(fresh)
	return fresh, nil
}

const (
	lookupTimeout = time.Second
	namesLast     = 10 * time.Minute
	maxPeers      = 1 << 14
)

// hostNames remembers the names of peers' addresses.
type hostNames struct {
	mu      sync.Mutex
	names   map[string][]string
	expires time.Time
}

// match says whether a host, by name or by address, is the one that has a peer's address.
func (h *hostNames) match(ctx context.Context, peer, host string) bool {
	if net.ParseIP(host) != nil {
		return host == peer
	}
	return slices.ContainsFunc(h.lookup(ctx, peer), func(name string) bool {
		return strings.HasPrefix(strings.ToLower(name)+".", strings.ToLower(host)+".") // it may be the longer form
	})
}

func (h *hostNames) lookup(ctx context.Context, peer string) []string {
	h.mu.Lock()
	if time.Now().After(h.expires) || len(h.names) >= maxPeers {
		h.names, h.expires = map[string][]string{}, time.Now().Add(namesLast)
	}
	names, known := h.names[peer]
	h.mu.Unlock()
	if known {
		return names
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	names, _ = net.DefaultResolver.LookupAddr(ctx, peer) // a peer without a name is near no node
	h.mu.Lock()
	defer h.mu.Unlock()
	h.names[peer] = names
	return names
}
