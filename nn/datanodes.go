package nn

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"dfs/nn/repair"
	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	// A message costs far more than an order in it. Beyond messageRate a second, to all
	// datanodes together, streams wait for their turns and gather orders meanwhile.
	messageRate, messageBurst = 1000, 100

	// maxListing bounds the parts of full reports that are decoded at once. Each is several
	// times its size on the wire, and the keeper takes one at a time.
	maxListing = 3
	// listingPatience is how long a datanode that sends nothing keeps its place among them.
	listingPatience = 100 * time.Millisecond
)

type datanodeService struct {
	rpc.UnimplementedDatanodesServer
	*server
	messages *rate.Limiter
	listing  *semaphore.Weighted
}

func newDatanodeService(s *server) datanodeService {
	return datanodeService{server: s, messages: rate.NewLimiter(messageRate, messageBurst), listing: semaphore.NewWeighted(maxListing)}
}

// datanodeStream serves one datanode. A follower only listens.
type datanodeStream struct {
	datanodeService
	stream       grpc.BidiStreamingServer[rpc.Report, rpc.Orders]
	registration *rpc.Registration
	link         *repair.Stream
	// heard brings the position that the datanode obeys, with each report.
	heard chan *rpc.Position

	seen *rpc.Position // the newest that the datanode is known to have seen
	// enrolled is the term that has the datanode in its registry, and its history in its log.
	enrolled *term
	// told is the revocations as of the last orders that had a position.
	told *revocations

	replicas replicaCheck
}

func (s datanodeService) Attach(stream grpc.BidiStreamingServer[rpc.Report, rpc.Orders]) error {
	identity := transport.Peer(stream.Context())
	if err := identity.Require(rpc.RoleDatanode); err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	d := &datanodeStream{datanodeService: s, stream: stream, registration: first.Registration, heard: make(chan *rpc.Position, 1)}
	if err := d.awaitCluster(stream.Context()); err != nil {
		return err
	}
	if err := d.checkRegistration(identity); err != nil {
		s.logger.Warn("refused a datanode", "error", err)
		return err
	}
	d.seen = d.registration.Seen
	// Its history comes before its replicas, which may be what ends the start-up.
	if t := s.leading(); t != nil {
		if err := d.enrol(t); err != nil {
			return err
		}
	}
	if d.link, err = s.keeper.Attach(d.registration, time.Now()); err != nil {
		return err
	}
	defer s.keeper.Detach(d.link)
	// This may be the last node to be upgraded. The first clients should have the new level.
	if t := s.leading(); t != nil {
		s.noteFailure("raising the feature level", t.raiseLevel())
	}

	// Returning is the only way to end a Recv, so gRPC owns this goroutine's end.
	broken := make(chan error, 1)
	go func() { broken <- d.receive(first) }()
	return d.command(broken)
}

// awaitCluster waits until this namenode knows which cluster it is, and who leads it.
func (d *datanodeStream) awaitCluster(ctx context.Context) error {
	for {
		news := d.news.next()
		leader := d.log.Leader()
		if d.leading() != nil || leader != nil && leader.Name != d.config.Name && d.state.cluster() != "" {
			return nil
		}
		select {
		case <-news:
		case <-time.After(repair.TickInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (d *datanodeStream) checkRegistration(identity rpc.Identity) error {
	name := d.registration.GetNode().GetName()
	if err := rpc.CheckProtocol("datanode "+name, d.registration.GetProtocol()); err != nil {
		return err
	}
	if name == "" || identity.Role != rpc.RoleOwner && identity.Name != name {
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "the certificate of datanode %q is for %q", name, identity.Name)
	}
	if own, its := d.state.cluster(), d.registration.Cluster; its != "" && its != own {
		return rpc.Errorf(rpc.Code_INVALID,
			"datanode %s holds blocks of cluster %s, and this namenode is of cluster %s: start the right namenode, or restore it from a backup", name, its, own)
	}
	if known := datanodes.get(d.server, name); known != nil && known.Identity != d.registration.Identity {
		return rpc.Errorf(rpc.Code_EXISTS,
			"another folder has been datanode %s: give this one a new name or, if that one is lost, have an admin forget it", name)
	}
	return nil
}

func (d *datanodeStream) receive(first *rpc.Report) error {
	err := d.take(first)
	for complete := first.Complete; err == nil && !complete; {
		complete, err = d.receiveListing()
	}
	for err == nil {
		_, err = d.receiveReport()
	}
	return err
}

// receiveListing is receiveReport for a datanode that is naming all its replicas, as a
// thousand may do at once.
func (d *datanodeStream) receiveListing() (complete bool, err error) {
	if err := d.listing.Acquire(d.stream.Context(), 1); err != nil {
		return false, err
	}
	release := sync.OnceFunc(func() { d.listing.Release(1) })
	defer release()
	defer time.AfterFunc(listingPatience, release).Stop()
	return d.receiveReport()
}

func (d *datanodeStream) receiveReport() (complete bool, err error) {
	report, err := d.stream.Recv()
	if err != nil {
		return false, err
	}
	return report.Complete, d.take(report)
}

func (d *datanodeStream) take(report *rpc.Report) error {
	d.hearClock(rpc.RoleDatanode, d.registration.Node.Name, report.Time)
	if err := d.keeper.Report(d.link, report, time.Now()); err != nil {
		return err
	}
	d.replicas.inspect(d.server, report)
	select {
	case <-d.heard:
	default:
	}
	d.heard <- report.Obeys
	return nil
}

// command sends orders as they arise, and an answer to each report, while this node leads.
func (d *datanodeStream) command(broken <-chan error) error {
	for {
		news := d.news.next()
		t := d.leading()
		if t != nil {
			if err := d.enrol(t); err != nil {
				return err
			}
			t.hearReplicas(d.registration.Node.Name, &d.replicas)
		}
		orders, err := d.keeper.TakeOrders(d.link)
		if err != nil {
			return err
		}
		if t != nil || orders != nil {
			if err := d.stream.Send(d.address(t, orders)); err != nil {
				return err
			}
		}
		select {
		case <-news:
			continue
		case <-d.link.Wake():
		case obeys := <-d.heard:
			if obeys.Compare(d.seen) > 0 {
				d.seen = obeys
				if t != nil {
					t.yieldTo(d.registration.Node.Name, obeys)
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

// enrol checks the datanode's history against the term's log, learns what it
// remembers to be revoked, and registers it.
func (d *datanodeStream) enrol(t *term) error {
	if d.enrolled == t {
		return nil
	}
	// A deposed leader is behind too, and must not take that for a restore.
	if err := t.log.Barrier(d.stream.Context()); err != nil {
		return err
	}
	// It must be listed before it gets the signing key, so that revoking it changes the key.
	if err := t.adopt(transport.Peer(d.stream.Context())); err != nil {
		return err
	}
	t.registry.Lock()
	defer t.registry.Unlock()
	node, known := d.registration.Node, t.knows(d.seen)
	if !known {
		t.noteAhead(node.Name, d.seen)
	}
	if err := t.relearnFromDatanode(node.Name, d.registration.Revocations); err != nil {
		return err
	}
	if err := t.noteInformed(); err != nil || !known {
		return err
	}
	record := datanodes.get(t.server, node.Name)
	if record == nil {
		record = &rpc.DatanodeRecord{Identity: d.registration.Identity}
	}
	if !proto.Equal(record.Node, node) {
		record.Node = node
		if err := datanodes.put(t, node.Name, record); err != nil {
			return err
		}
	}
	d.enrolled = t
	return nil
}

// address completes orders, which may be none. A leader that may be behind the
// datanodes gives no position, so that they remember theirs.
func (d *datanodeStream) address(t *term, orders *rpc.Orders) *rpc.Orders {
	if orders == nil {
		orders = new(rpc.Orders)
	}
	orders.Time = d.clock.Now().UnixNano()
	orders.Cluster, orders.Settings, orders.Secret = d.state.cluster(), d.state.Settings(), d.blockSecret()
	if t == nil || d.enrolled != t || t.provisional() {
		orders.Position = nil
		return orders
	}
	trust := d.trust.Load()
	orders.RevokedTokens, d.told = trust.tokensChangedSince(d.told), trust
	now := d.state.position(t.number)
	if given := orders.Position; given == nil || given.Lineage == now.Lineage && given.Term == now.Term {
		orders.Position = now
	}
	return orders
}
