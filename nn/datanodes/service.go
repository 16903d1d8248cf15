// Package datanodes serves the datanodes' streams, and keeps their records in the registry.
// Reports go to the repair engine, and its orders come back on the same stream.
//
// Invariants:
//   - Every namenode takes reports, so that a follower is ready to lead. A follower logs nothing.
//   - A datanode gets the leader's position only once the leader has checked that its own log
//     has everything that the datanode has seen (package restore).
package datanodes

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"dfs/internal/wake"
	"dfs/nn/clocks"
	"dfs/nn/leader"
	"dfs/nn/repair"
	"dfs/nn/replicated"
	"dfs/nn/restore"
	"dfs/nn/trust"
	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	// A message costs far more than an order in it. Beyond messageRate a second, to all
	// datanodes together, a stream waits before it sends, and gathers more orders meanwhile.
	messageRate, messageBurst = 1000, 100

	// maxListing bounds the parts of full reports that are decoded at once. A decoded part is
	// several times its size on the wire, and the keeper takes only one at a time.
	maxListing = 3
	// listingTimeout is how long a datanode that sends nothing counts against maxListing.
	listingTimeout = 100 * time.Millisecond
)

// Leader is what the service uses of a term. Each term has one, so its address identifies the term.
type Leader struct {
	Term    *leader.Term
	Restore *restore.Check
	Trust   *trust.Leader
	// RaiseLevel raises the feature level, if every node is ready for that.
	RaiseLevel func() error
}

// Config is what a Service depends on.
type Config struct {
	Name    string // of this namenode
	State   *replicated.State
	Keeper  *repair.Keeper
	Clock   *clocks.Agreed
	Trust   *trust.Node
	Restore *restore.Record
	// Elected returns the member that leads the edit log, or nil.
	Elected func() *rpc.Member
	// Leading returns nil unless this namenode serves as the leader.
	Leading func() *Leader
	// ClusterChanged is raised when the leader changes, or anything else that orders tell.
	ClusterChanged *wake.Broadcast
	Logger         *slog.Logger
}

// Service serves rpc.Datanodes.
type Service struct {
	rpc.UnimplementedDatanodesServer
	Config
	messages *rate.Limiter
	listing  *semaphore.Weighted
}

// NewService returns the service of one namenode.
func NewService(config Config) *Service {
	return &Service{Config: config, messages: rate.NewLimiter(messageRate, messageBurst), listing: semaphore.NewWeighted(maxListing)}
}

// connection serves one datanode. One goroutine receives its reports, and another sends its orders.
type connection struct {
	*Service
	stream       grpc.BidiStreamingServer[rpc.Report, rpc.Orders]
	registration *rpc.Registration
	repair       *repair.Stream
	replicas     restore.Replicas
	// obeyed takes the position that the datanode obeys, from its latest report, to the sender.
	obeyed chan *rpc.Position

	// The rest belongs to the sender.
	seen           *rpc.Position // the newest that the datanode is known to have seen
	registeredWith *Leader
	// sentRevocations is the revocations as of the last orders that had a position.
	sentRevocations *trust.Revocations
}

// Attach serves one datanode until its stream breaks.
func (s *Service) Attach(stream grpc.BidiStreamingServer[rpc.Report, rpc.Orders]) error {
	identity := transport.Peer(stream.Context())
	if err := identity.Require(rpc.RoleDatanode); err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	d := &connection{Service: s, stream: stream, registration: first.Registration, obeyed: make(chan *rpc.Position, 1)}
	if err := d.awaitCluster(stream.Context()); err != nil {
		return err
	}
	if err := d.checkRegistration(identity); err != nil {
		s.Logger.Warn("refused a datanode", "error", err)
		return err
	}
	d.seen = d.registration.Seen
	// Its position is checked before its replicas count, because they may end the safe mode of the start.
	if l := s.Leading(); l != nil {
		if err := d.register(l); err != nil {
			return err
		}
	}
	d.repair, err = s.Keeper.Attach(d.registration, time.Now())
	if err != nil {
		return err
	}
	defer s.Keeper.Detach(d.repair)
	// This may be the last node to be upgraded. The first clients should have the new level.
	if l := s.Leading(); l != nil {
		leader.WarnIfFailed(s.Logger, "raising the feature level", l.RaiseLevel())
	}

	defer d.watchAddress()()

	// This goroutine cannot be waited for: its Recv ends only when Attach has returned.
	broken := make(chan error, 1)
	go func() { broken <- d.receive(first) }()
	return d.sendOrders(broken)
}

// awaitCluster waits until this namenode knows which cluster it is, and who leads it.
func (d *connection) awaitCluster(ctx context.Context) error {
	for {
		changed := d.ClusterChanged.Next()
		elected := d.Elected()
		if d.Leading() != nil || elected != nil && elected.Name != d.Name && d.State.Cluster() != "" {
			return nil
		}
		select {
		case <-changed:
		case <-time.After(repair.TickInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (d *connection) checkRegistration(identity rpc.Identity) error {
	name := d.registration.GetNode().GetName()
	if err := rpc.CheckProtocol("datanode "+name, d.registration.GetProtocol()); err != nil {
		return err
	}
	if name == "" || identity.Role != rpc.RoleOwner && identity.Name != name {
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "the certificate of datanode %q is for %q", name, identity.Name)
	}
	if own, its := d.State.Cluster(), d.registration.Cluster; its != "" && its != own {
		return rpc.Errorf(rpc.Code_INVALID,
			"datanode %s holds blocks of cluster %s, and this namenode is of cluster %s: start the right namenode, or restore it from a backup", name, its, own)
	}
	if known := replicated.Datanodes.Get(d.State, name); known != nil && known.Identity != d.registration.Identity {
		return rpc.Errorf(rpc.Code_EXISTS,
			"another folder has been datanode %s: give this one a new name or, if that one is lost, have an admin forget it", name)
	}
	return nil
}

func (d *connection) receive(first *rpc.Report) error {
	err := d.takeReport(first)
	for complete := first.Complete; err == nil && !complete; {
		complete, err = d.receiveListing()
	}
	for err == nil {
		_, err = d.receiveReport()
	}
	return err
}

// receiveListing is receiveReport for a datanode that is listing all its replicas. A
// thousand datanodes may do that at once, so they take turns.
func (d *connection) receiveListing() (complete bool, err error) {
	if err := d.listing.Acquire(d.stream.Context(), 1); err != nil {
		return false, err
	}
	release := sync.OnceFunc(func() { d.listing.Release(1) })
	defer release()
	defer time.AfterFunc(listingTimeout, release).Stop()
	return d.receiveReport()
}

func (d *connection) receiveReport() (complete bool, err error) {
	report, err := d.stream.Recv()
	if err != nil {
		return false, err
	}
	return report.Complete, d.takeReport(report)
}

func (d *connection) takeReport(report *rpc.Report) error {
	d.Clock.Hear(rpc.RoleDatanode, d.registration.Node.Name, report.Time)
	if err := d.Keeper.Report(d.repair, report, time.Now()); err != nil {
		return err
	}
	d.replicas.Inspect(d.State, d.Restore, report)
	select {
	case <-d.obeyed:
	default:
	}
	d.obeyed <- report.Obeys
	return nil
}

// sendOrders sends orders as they arise, and an answer to each report, while this node leads.
func (d *connection) sendOrders(broken <-chan error) error {
	for {
		changed := d.ClusterChanged.Next()
		l := d.Leading()
		if l != nil {
			if err := d.register(l); err != nil {
				return err
			}
			l.Restore.NoteReplicas(d.registration.Node.Name, &d.replicas)
		}
		orders, err := d.Keeper.TakeOrders(d.repair)
		if err != nil {
			return err
		}
		if l != nil || orders != nil {
			if err := d.stream.Send(d.completeOrders(l, orders)); err != nil {
				return err
			}
		}
		select {
		case <-changed:
			continue
		case <-d.repair.Wake():
		case obeys := <-d.obeyed:
			if obeys.Compare(d.seen) > 0 {
				d.seen = obeys
				if l != nil {
					l.Restore.NoteObeyed(d.registration.Node.Name, obeys)
				}
			}
		case err := <-broken:
			return err
		}
		if err := d.messages.Wait(d.stream.Context()); err != nil {
			return err
		}
	}
}

// register checks the datanode's position against the log, learns the revocations that
// it remembers, and logs its record. It does so once in each term.
func (d *connection) register(l *Leader) error {
	if d.registeredWith == l {
		return nil
	}
	// A deposed leader is behind too, and must not take that for a restore.
	if err := l.Term.Barrier(d.stream.Context()); err != nil {
		return err
	}
	// The datanode's certificate must be in the registry before it gets the block secret. Otherwise
	// revoking the certificate would not change the secret.
	if err := l.Trust.RecordIfUnknown(transport.Peer(d.stream.Context())); err != nil {
		return err
	}
	l.Term.RegistryMu.Lock()
	defer l.Term.RegistryMu.Unlock()
	node, known := d.registration.Node, d.State.KnowsPosition(d.seen)
	if !known {
		l.Restore.NoteAhead(node.Name, d.seen)
	}
	if err := l.Trust.RelearnFromDatanode(node.Name, d.registration.Revocations); err != nil {
		return err
	}
	if err := l.Restore.NoteInformed(); err != nil || !known {
		return err
	}
	record := replicated.Datanodes.Get(d.State, node.Name)
	if record == nil {
		record = &rpc.DatanodeRecord{Identity: d.registration.Identity}
	}
	if !proto.Equal(record.Node, node) {
		record.Node = node
		if err := replicated.Datanodes.Put(l.Term, node.Name, record); err != nil {
			return err
		}
	}
	d.registeredWith = l
	return nil
}

// completeOrders adds what every message has to orders, which may be nil. A provisional
// leader gives no position, so that the datanodes remember the ones that they have.
func (d *connection) completeOrders(l *Leader, orders *rpc.Orders) *rpc.Orders {
	if orders == nil {
		orders = new(rpc.Orders)
	}
	orders.Time = d.Clock.Now().UnixNano()
	orders.Cluster, orders.Settings, orders.Secret = d.State.Cluster(), d.State.Settings(), d.Trust.BlockSecret()
	if l == nil || d.registeredWith != l || l.Restore.Provisional() {
		orders.Position = nil
		return orders
	}
	revocations := d.Trust.Revocations()
	orders.RevokedTokens, d.sentRevocations = revocations.TokensChangedSince(d.sentRevocations), revocations
	now := l.Term.Position()
	if given := orders.Position; given == nil || given.Lineage == now.Lineage && given.Term == now.Term {
		orders.Position = now
	}
	return orders
}
