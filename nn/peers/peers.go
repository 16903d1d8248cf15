// Package peers lets the leader ask the other namenodes to describe themselves: their feature
// level, the hash of their state, and their clock. The answers are not logged, and a new term starts with none.
package peers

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
	// Interval is how often the leader asks.
	Interval = time.Second
	timeout  = 2 * time.Second
)

// Service answers the leader's questions.
type Service struct {
	rpc.UnimplementedNamenodesServer
	// Own returns this namenode's report.
	Own func() *rpc.NamenodeReport
}

// Describe returns this namenode's report.
func (s Service) Describe(ctx context.Context, _ *rpc.Empty) (*rpc.NamenodeReport, error) {
	if err := transport.Peer(ctx).Require(rpc.RoleNamenode); err != nil {
		return nil, err
	}
	return s.Own(), nil
}

// Reports has what each namenode answered when it was last asked.
type Reports struct {
	self string
	own  func() *rpc.NamenodeReport

	mu     sync.Mutex                     // guards others
	others map[string]*rpc.NamenodeReport // by name
}

// NewReports takes the leader's name, and a function that returns its report.
func NewReports(self string, own func() *rpc.NamenodeReport) *Reports {
	return &Reports{self: self, own: own, others: map[string]*rpc.NamenodeReport{}}
}

// Of returns nil for a namenode that did not answer.
func (r *Reports) Of(name string) *rpc.NamenodeReport {
	if name == r.self {
		return r.own()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.others[name]
}

func (r *Reports) set(name string, report *rpc.NamenodeReport) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.others[name] = report
}

// Poller asks the other namenodes, and keeps its connections between rounds. It is for one goroutine.
type Poller struct {
	keys        rpc.Keys
	hearClock   func(role rpc.Role, name string, shown int64)
	connections connections
}

// NewPoller returns a poller that passes each answer's time to hearClock.
func NewPoller(keys rpc.Keys, hearClock func(role rpc.Role, name string, shown int64)) *Poller {
	return &Poller{keys: keys, hearClock: hearClock, connections: connections{}}
}

// Disconnect closes the connections. The next Poll opens new ones.
func (p *Poller) Disconnect() { p.connections.keepOnly(nil) }

// Poll asks all other members at once, and waits until each has answered or timed out.
func (p *Poller) Poll(ctx context.Context, members []*rpc.NamenodeStatus, into *Reports) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var asking sync.WaitGroup
	defer asking.Wait()
	p.connections.keepOnly(members)
	for _, member := range members {
		if member.Name == into.self {
			continue
		}
		conn, err := p.connections.to(member, p.keys)
		if err != nil || !member.Live {
			into.set(member.Name, nil)
			continue
		}
		asking.Go(func() {
			report := ask(ctx, conn, member.Name)
			p.hearClock(rpc.RoleNamenode, member.Name, report.GetTime())
			into.set(member.Name, report)
		})
	}
}

// ask returns nil if the namenode does not answer.
func ask(ctx context.Context, conn *grpc.ClientConn, name string) *rpc.NamenodeReport {
	report, err := rpc.NewNamenodesClient(conn).Describe(ctx, &rpc.Empty{})
	if rpc.CodeOf(err) == rpc.Code_UNSUPPORTED { // a program of the first level has no such call
		return &rpc.NamenodeReport{Name: name, Level: uint32(rpc.FirstLevel)}
	}
	if report.GetName() != name {
		return nil
	}
	return report
}

// connections has a connection to each other namenode, by name.
type connections map[string]connection

type connection struct {
	*grpc.ClientConn
	endpoint *rpc.Endpoint
}

func (p connections) to(member *rpc.NamenodeStatus, keys rpc.Keys) (*grpc.ClientConn, error) {
	if known, ok := p[member.Name]; ok {
		return known.ClientConn, nil
	}
	conn, err := transport.ConnectNamenode(keys, member.Endpoint)
	if err == nil {
		p[member.Name] = connection{conn, member.Endpoint}
	}
	return conn, err
}

// keepOnly closes the connections to namenodes that have gone, or have moved.
func (p connections) keepOnly(members []*rpc.NamenodeStatus) {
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
