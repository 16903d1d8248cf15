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
	"sync/atomic"
	"time"

	"dfs/client"
	"dfs/internal/retry"
	"dfs/internal/settings"
	"dfs/rpc"
)

// datanodeWait gives a datanode time to reconnect, before a request is told that there is none.
const datanodeWait = 2 * time.Second

var errNoDatanode = rpc.Errorf(rpc.Code_NO_DATANODES, "no live datanode has a web server that this client can reach: see dfs status")

// Datanodes chooses the datanode whose web server moves a request's bytes.
// Its methods may be called concurrently.
type Datanodes struct {
	dfs   *client.Client
	live  atomic.Pointer[liveList]
	hosts hostNames
}

// Choose returns the base URL of a datanode. It prefers one that holds the start of the layout,
// which may be nil, and then one on the peer's machine. It skips the hosts and host:ports in avoid.
func (d *Datanodes) Choose(ctx context.Context, r *http.Request, layout *rpc.Layout, avoid []string) (string, error) {
	var holding []*rpc.Datanode
	if locations := layout.GetLocations(); len(locations) > 0 {
		for _, holder := range locations[0].Holders {
			if !holder.Stale {
				holding = append(holding, holder.Node)
			}
		}
	}
	if node := d.nearest(ctx, r, holding, avoid); node != nil {
		return node.Http, nil
	}
	const pause = 100 * time.Millisecond
	backoff := retry.Backoff{First: pause, Longest: pause, Start: time.Now()}
	for {
		live, err := d.listLive(ctx)
		if err != nil {
			return "", err
		}
		nodes := slices.Clone(live.nodes)
		rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		if node := d.nearest(ctx, r, nodes, avoid); node != nil {
			return node.Http, nil
		}
		backoff.Limit = datanodeWait
		if live.starting {
			backoff.Limit = settings.IOTimeout.Get(d.dfs.Settings())
		}
		if err := backoff.Wait(ctx, errNoDatanode); err != nil {
			return "", err
		}
	}
}

// Several returns the base URLs of up to limit datanodes. The first is what Choose returns.
func (d *Datanodes) Several(ctx context.Context, r *http.Request, limit int) ([]string, error) {
	first, err := d.Choose(ctx, r, nil, nil)
	if err != nil {
		return nil, err
	}
	urls, live := []string{first}, d.live.Load().nodes // Choose has loaded them
	for _, i := range rand.Perm(len(live)) {
		if len(urls) < limit && live[i].Http != first && d.nearest(ctx, r, live[i:i+1], nil) != nil {
			urls = append(urls, live[i].Http)
		}
	}
	return urls, nil
}

// nearest returns the first of the nodes that is on the peer's machine, else the
// first that the peer can use, else nil.
func (d *Datanodes) nearest(ctx context.Context, r *http.Request, nodes []*rpc.Datanode, avoid []string) (first *rpc.Datanode) {
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	onLoopback := net.ParseIP(peer).IsLoopback()
	for _, node := range nodes {
		address, err := url.Parse(node.Http)
		if err != nil || slices.Contains(avoid, address.Host) || slices.Contains(avoid, address.Hostname()) {
			continue
		}
		// Plain HTTP listens on loopback, so only a peer on that machine can use it.
		// A peer that came by HTTPS is never sent to plain HTTP.
		here := onLoopback && node.Place.GetMachine() == rpc.Machine()
		if address.Scheme != "https" && (address.Scheme != "http" || !here || r.TLS != nil) {
			continue
		}
		if here || d.hosts.match(ctx, peer, address.Hostname()) {
			return node
		}
		if first == nil {
			first = node
		}
	}
	return first
}

// liveList is the datanodes that were serving a moment ago.
type liveList struct {
	nodes    []*rpc.Datanode
	starting bool // the cluster is starting, so more nodes may register soon
	expires  time.Time
}

func (d *Datanodes) listLive(ctx context.Context) (*liveList, error) {
	if known := d.live.Load(); known != nil && time.Now().Before(known.expires) {
		return known, nil
	}
	status, err := d.dfs.Admin().Status(ctx, &rpc.Empty{})
	if rpc.IsNoLeader(err) {
		return &liveList{starting: true}, nil
	}
	if err != nil {
		return nil, err
	}
	// Most clients fail on a redirect to a dead node, so the list expires quickly.
	// A longer list costs more to fetch, and is kept longer.
	fresh := &liveList{
		starting: status.SafeMode == rpc.SafeMode_SAFE_MODE_STARTING,
		expires:  time.Now().Add(time.Duration(len(status.Datanodes)) * time.Millisecond),
	}
	for _, node := range status.Datanodes {
		if node.State == "live" {
			fresh.nodes = append(fresh.nodes, node.Node)
		}
	}
	d.live.Store(fresh)
	return fresh, nil
}

const (
	lookupTimeout = time.Second
	namesLifetime = 10 * time.Minute
	maxPeers      = 1 << 14
)

// hostNames caches the reverse DNS names of peers' addresses. The mutex guards both other fields.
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
		return strings.HasPrefix(strings.ToLower(name)+".", strings.ToLower(host)+".") // the name may also have a domain
	})
}

func (h *hostNames) lookup(ctx context.Context, peer string) []string {
	h.mu.Lock()
	if time.Now().After(h.expires) || len(h.names) >= maxPeers {
		h.names, h.expires = map[string][]string{}, time.Now().Add(namesLifetime)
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
