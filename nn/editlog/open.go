package editlog

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"dfs/internal/wake"
	"dfs/nn/editlog/store"
	"dfs/rpc"
	"dfs/rpc/transport/eager"
)

// Log is one member's view of the edit log. Its methods may be called concurrently.
type Log[T any] struct {
	config  Config
	machine Machine[T]

	// These are how other goroutines reach Run's.
	proposals queue[T]
	barriers  barriers
	stalls    stalls
	wake      wake.Signal // there is something to look at
	// turn holds Run's context while Run's goroutine waits. See assist.go.
	turn      chan context.Context
	nudged    atomic.Bool // the inbox or the barriers have something
	hushed    atomic.Bool // whoever has the turn is about to look at the proposals
	inbox     chan delivery
	calls     chan func()
	stopped   chan struct{}
	receiving chan uint64 // a number for each image that may be arriving at once
	view      atomic.Pointer[view]
	full      atomic.Bool
	// leadsAlone is set while no other member could have applied more than this one.
	leadsAlone atomic.Bool

	// The rest belongs to Open and then to Run's goroutine, or whoever has its turn.
	recovered *store.Recovered // until Run
	writer    *store.Writer
	node      *raft.RawNode // nil until Run knows this member's id
	memory    memory
	state     store.State // as the next batch will have it
	saved     store.State // as the last one has it
	lastWrite time.Time
	unsealed  bool // the last batch has entries
	stalled   bool // a write is waiting, or was given up while it waited

	applied struct{ index, term uint64 }
	members membership
	edits   [][]byte // reused for each entry
	leader  uint64   // who Raft believes leads
	leading uint64   // the term that the machine was told to lead, or 0
	// resigned is a term in which this member will not lead again.
	resigned uint64
	inFlight []proposalRun[T] // given to Raft, oldest first

	doubt       doubt
	changes     changes
	checkpoints checkpoints
	peers       map[uint64]*peer
	captures    []capture       // for the MsgSnaps that Raft is about to emit
	received    *store.Received // for the MsgSnap that it has just been given

	background context.Context // ends when Run is about to return
	workers    sync.WaitGroup
	failure    error // ends Run
}

// Open loads the newest image into an empty machine, and applies what is known
// to be committed after it. Run must follow.
func Open[T any](config Config, machine Machine[T]) (*Log[T], error) {
	l := &Log[T]{
		config:    config.withDefaults(),
		machine:   machine,
		wake:      wake.New(),
		barriers:  barriers{waits: eager.Poller{Moment: eager.ForReply}},
		turn:      make(chan context.Context, 1),
		inbox:     make(chan delivery, inboxLength),
		calls:     make(chan func()),
		stopped:   make(chan struct{}),
		receiving: make(chan uint64, maxReceiving),
		peers:     map[uint64]*peer{},
		memory:    memory{MemoryStorage: raft.NewMemoryStorage()},
	}
	l.publish()
	if err := l.load(); err != nil {
		return nil, err
	}
	if self := l.self(); self != nil && self.Name != config.Name {
		return nil, rpc.Errorf(rpc.Code_INVALID, "%s is the edit log of namenode %q, not of %q: give the node its old name", config.Dir, self.Name, config.Name)
	}
	l.publish()
	return l, nil
}

func (l *Log[T]) load() (err error) {
	replay := func(entries []*raftpb.Entry) error {
		if err := l.memory.add(entries); err != nil {
			return err
		}
		return l.apply(entries)
	}
	l.recovered, err = l.config.folder().Load(l.restore, replay)
	if rpc.CodeOf(err) == rpc.Code_CORRUPT {
		if err = l.config.startOver(err); err == nil {
			l.recovered, err = l.config.folder().Load(l.restore, replay)
		}
	}
	if err != nil {
		return err
	}
	l.state, l.saved = l.recovered.State, l.recovered.State
	l.checkpoints.start(l.recovered)
	if skipped := l.recovered.Skipped; skipped != nil {
		l.config.Logger.Error("an image is damaged, and was made up for from the log: check this disk", "damage", skipped)
	}
	if l.recovered.Torn {
		l.config.Logger.Warn("the last write to the edit log is incomplete, as after a power cut, and was dropped")
		l.state.Doubt = max(l.state.Doubt, store.Torn)
	}
	return l.memory.add(l.recovered.Uncommitted)
}

// restore replaces the machine's state, the members and the entries with an image.
func (l *Log[T]) restore(header store.Header, state io.Reader) error {
	if err := l.machine.Restore(state); err != nil {
		return err
	}
	l.applied.index, l.applied.term, l.members = header.Index, header.Term, header.Members
	return l.memory.restart(header)
}

func (l *Log[T]) self() *rpc.Member { return l.members.byID(l.state.Member) }
