package nn

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/nn/namespace"
	"dfs/rpc"
)

var errNotLeader = rpc.Errorf(rpc.Code_NOT_LEADER, "this namenode does not lead")

// term is one leadership of this namenode, and all that ends with it.
type term struct {
	*server
	number uint64
	ctx    context.Context
	end    context.CancelFunc
	// open is set once the term's epoch is logged, and it may serve.
	open   atomic.Bool
	leases leaseClock
	peers  peerReports
	// split is set while this namenode's state is known to differ from another's, and no majority backs it.
	split atomic.Bool
	// delayed is raised again and again while the log keeps clients waiting.
	delayed signal
	// ahead is the newest position that a datanode has seen and this log has not.
	ahead        atomic.Pointer[rpc.Position]
	restoreCheck restoreCheck
	claims       unprovenClaims
	// registry keeps apart the changes that read a record and then log it.
	registry sync.Mutex
}

func newTerm(s *server, number uint64) *term {
	t := &term{server: s, number: number}
	t.ctx, t.end = context.WithCancel(context.Background())
	return t
}

// leading returns the term that this namenode serves in, or nil.
func (s *server) leading() *term {
	if t := s.elected.Load(); t != nil && t.open.Load() {
		return t
	}
	return nil
}

// awaitLead gives an election time to end, so that a caller hears of it at once.
func (s *server) awaitLead(ctx context.Context, limit time.Duration) (*term, error) {
	patience := time.After(limit)
	for {
		news := s.news.next()
		if t := s.leading(); t != nil {
			return t, nil
		}
		select {
		case <-news:
		case <-patience:
			return nil, errNotLeader
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// begin logs what must come before anything else of the term.
func (t *term) begin() error {
	if err := t.newEpoch(); err != nil {
		return err
	}
	if err := t.raiseLevel(); err != nil {
		return err
	}
	if err := t.establishTrust(); err != nil {
		return err
	}
	t.keeper.Lead(t.state.position(t.number))
	t.open.Store(true)
	t.news.raise()
	return nil
}

// beginLineage logs a break with the past. No plan that the keeper made before it is logged after.
func (t *term) beginLineage(edit *rpc.Edit) error {
	t.tending.Lock()
	defer t.tending.Unlock()
	if err := t.commit(edit); err != nil {
		return err
	}
	t.keeper.Lead(t.state.position(t.number))
	t.news.raise()
	return nil
}

func (t *term) newEpoch() error {
	for {
		epoch := &rpc.NewEpoch{Epoch: uint32(randomID())}
		if t.state.cluster() == "" {
			epoch.Cluster = cmp.Or(t.config.Cluster, hex.EncodeToString(randomBytes(8)))
			epoch.Secret = randomBytes(32)
			epoch.RootUid, epoch.RootGid = uint32(os.Geteuid()), uint32(os.Getegid())
		}
		err := t.commit(&rpc.Edit{Op: &rpc.Edit_NewEpoch{NewEpoch: epoch}})
		if rpc.CodeOf(err) != rpc.Code_EXISTS {
			return err
		}
	}
}

func randomBytes(n int) []byte {
	random := make([]byte, n)
	_, _ = rand.Read(random) // it never fails
	return random
}

func randomID() uint64 { return max(1, binary.LittleEndian.Uint64(randomBytes(8))) }

// propose stamps an edit and queues it for the log. Unless it fails, done is called once.
func (t *term) propose(edit *rpc.Edit, done func(*rpc.Edit, *rpc.Reply)) error {
	t.steady.stamp(edit, t.clock.Now())
	encoded, err := proto.Marshal(edit)
	if err != nil {
		return err
	}
	return t.log.Propose(t.number, encoded, proposal{edit, done})
}

// commit logs the namenode's own edits, and waits until each has applied or
// failed. It returns the first failure.
func (t *term) commit(edits ...*rpc.Edit) error {
	for _, edit := range edits {
		level := max(t.state.level(), rpc.Level(edit.GetRaiseLevel().GetLevel()))
		if refusal := level.Check(edit); refusal != nil {
			return refusal
		}
	}
	outcomes := make(chan error, len(edits))
	for _, edit := range edits {
		err := t.propose(edit, func(_ *rpc.Edit, reply *rpc.Reply) {
			if reply == nil {
				reply = &rpc.Reply{Error: errNotLeader}
			}
			outcomes <- reply.Error.Err()
		})
		if err != nil {
			outcomes <- err
		}
	}
	var first error
	for range edits {
		if err := t.await(outcomes); first == nil {
			first = err
		}
	}
	return first
}

func (t *term) putRecord(record *rpc.PutRecord) error {
	return t.commit(&rpc.Edit{Op: &rpc.Edit_PutRecord{PutRecord: record}})
}

// knows says whether a position that a datanode saw is in this log's past.
func (t *term) knows(seen *rpc.Position) bool {
	return view(t.state, func(state *namespace.State) bool { return state.KnowsPosition(seen) })
}
