package nn

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	// peerInterval is how often the leader asks the other namenodes to describe themselves.
	peerInterval = time.Second
	peerTimeout  = 2 * time.Second
)

// peerService answers the leader's questions.
type peerService struct {
	rpc.UnimplementedNamenodesServer
	*server
}

func (p peerService) Describe(ctx context.Context, _ *rpc.Empty) (*rpc.NamenodeReport, error) {
	if err := transport.Peer(ctx).Require(rpc.RoleNamenode); err != nil {
		return nil, err
	}
	return p.describe(), nil
}

func (s *server) describe() *rpc.NamenodeReport {
	report := &rpc.NamenodeReport{Name: s.config.Name, Time: time.Now().UnixNano(), Level: uint32(rpc.LatestLevel)}
	s.hasher.describe(report)
	return report
}

// peerReports has what each other namenode answered when it was last asked.
type peerReports struct {
	mu      sync.Mutex
	reports map[string]*rpc.NamenodeReport // by name
}

// get returns nil for a namenode that did not answer.
func (p *peerReports) get(name string) *rpc.NamenodeReport {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reports[name]
}

func (p *peerReports) set(name string, report *rpc.NamenodeReport) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reports == nil {
		p.reports = map[string]*rpc.NamenodeReport{}
	}
	p.reports[name] = report
}

// reportOf returns nil for a namenode that does not answer.
func (t *term) reportOf(name string) *rpc.NamenodeReport {
	if name == t.config.Name {
		return t.describe()
	}
	return t.peers.get(name)
}

// namenodes describes the members of the log, with what they say of themselves.
func (t *term) namenodes() []*rpc.NamenodeStatus {
	members := t.log.Members()
	for _, member := range members {
		report := t.reportOf(member.Name)
		member.Level, member.State = report.GetLevel(), report.GetState()
		member.Divergence = divergences.get(t.server, member.Name)
	}
	return members
}

// watchPeers asks the other namenodes for reports whenever this one leads, until ctx ends.
func (s *server) watchPeers(ctx context.Context) {
	connections := peerConnections{}
	defer connections.keepOnly(nil)
	ticker := time.NewTicker(peerInterval)
	defer ticker.Stop()
	for {
		news := s.news.next()
		if t := s.leading(); t != nil {
			t.askPeers(ctx, connections)
		} else {
			connections.keepOnly(nil)
		}
		select {
		case <-ticker.C:
		case <-news:
		case <-ctx.Done():
			return
		}
	}
}

func (t *term) askPeers(ctx context.Context, connections peerConnections) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	var asking sync.WaitGroup
	defer asking.Wait()
	members := t.log.Members()
	connections.keepOnly(members)
	for _, member := range members {
		if member.Name == t.config.Name {
			continue
		}
		conn, err := connections.to(member, t.keys.Wire())
		if err != nil || !member.Live {
			t.peers.set(member.Name, nil)
			continue
		}
		asking.Go(func() {
			report := askPeer(ctx, conn, member.Name)
			t.hearClock(rpc.RoleNamenode, member.Name, report.GetTime())
			t.peers.set(member.Name, report)
		})
	}
}

// askPeer returns nil if the namenode does not answer.
func askPeer(ctx context.Context, conn *grpc.ClientConn, name string) *rpc.NamenodeReport {
	report, err := rpc.NewNamenodesClient(conn).Describe(ctx, &rpc.Empty{})
	if rpc.CodeOf(err) == rpc.Code_UNSUPPORTED {
		return &rpc.NamenodeReport{Name: name, Level: uint32(rpc.FirstLevel)}
	}
	if report.GetName() != name {
		return nil
	}
	return report
}

// peerConnections has a connection to each other namenode, by name.
type peerConnections map[string]peerConnection

type peerConnection struct {
	*grpc.ClientConn
	endpoint *rpc.Endpoint
}

func (p peerConnections) to(member *rpc.NamenodeStatus, keys rpc.Keys) (*grpc.ClientConn, error) {
	if known, ok := p[member.Name]; ok {
		return known.ClientConn, nil
	}
	conn, err := transport.ConnectNamenode(keys, member.Endpoint)
	if err == nil {
		p[member.Name] = peerConnection{conn, member.Endpoint}
	}
	return conn, err
}

// keepOnly closes the connections to namenodes that have gone, or have moved.
func (p peerConnections) keepOnly(members []*rpc.NamenodeStatus) {
	endpoints := map[string]*rpc.Endpoint{}
	for _, member := range members {
		endpoints[member.Name] = member.Endpoint
	}
	for name, conn := range p {
		if !proto.Equal(conn.endpoint, endpoints[name]) {
			_ = conn.Close()
			delete(p, name)
		}
	}
}
