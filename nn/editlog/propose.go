package editlog

// The data of a normal entry is a run of edits, each a uvarint length and that
// many bytes. A leader's first entry has none.

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/rpc"
)

const (
	// entrySize bounds an entry of more than one edit.
	entrySize = 256 << 10
	// WaitForRoom waits while unapplied proposals weigh this much.
	maxBacklog       = 8 << 20
	proposalOverhead = 256
)

// proposalRun is the proposals that make one entry.
type proposalRun[T any] struct {
	data     []byte
	payloads []T
	weight   int64
}

// queue holds the proposals that Raft has not been given yet.
type queue[T any] struct {
	backlog atomic.Int64 // the weight of all that are unapplied

	mu   sync.Mutex
	term uint64 // 0 while proposals are refused
	runs []proposalRun[T]
	room chan struct{} // closed when the backlog shrinks; nil if nobody waits
}

// Propose queues a copy of an edit for the leadership that Lead(term) began,
// and never waits. After a nil error the payload comes back exactly once, to
// Apply or to Follow. What is committed of a term's proposals is a prefix of
// them. The errors are NOT_LEADER and TOO_BIG.
func (l *Log[T]) Propose(term uint64, edit []byte, payload T) error {
	if len(edit) > MaxEdit {
		return rpc.Errorf(rpc.Code_TOO_BIG, "a change of %d bytes is over the limit of %d", len(edit), MaxEdit)
	}
	if !l.proposals.add(term, edit, payload) {
		return errNotLeader
	}
	if !l.hushed.Load() {
		l.wake.Raise()
	}
	return nil
}

// WaitForRoom waits while too many proposals are unapplied. Calling it before
// each proposal made for a client is what bounds the queue.
func (l *Log[T]) WaitForRoom(ctx context.Context) error {
	for l.proposals.backlog.Load() >= maxBacklog {
		room := l.proposals.watch()
		if room == nil {
			break
		}
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (q *queue[T]) add(term uint64, edit []byte, payload T) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if term != q.term || term == 0 {
		return false
	}
	if len(q.runs) == 0 || len(q.runs[len(q.runs)-1].data)+len(edit) > entrySize {
		q.runs = append(q.runs, proposalRun[T]{data: make([]byte, 0, binary.MaxVarintLen32+len(edit))})
	}
	run, weight := &q.runs[len(q.runs)-1], int64(proposalOverhead+len(edit))
	run.data = append(binary.AppendUvarint(run.data, uint64(len(edit))), edit...)
	run.payloads = append(run.payloads, payload)
	run.weight += weight
	q.backlog.Add(weight)
	return true
}

// take empties the queue, which from now on accepts proposals for term.
func (q *queue[T]) take(term uint64) []proposalRun[T] {
	q.mu.Lock()
	defer q.mu.Unlock()
	runs := q.runs
	q.term, q.runs = term, nil
	return runs
}

// watch returns what to wait on for room, or nil if there is room.
func (q *queue[T]) watch() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.backlog.Load() < maxBacklog {
		return nil
	}
	if q.room == nil {
		q.room = make(chan struct{})
	}
	return q.room
}

func (q *queue[T]) release(run proposalRun[T]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.backlog.Add(-run.weight) < maxBacklog && q.room != nil {
		close(q.room)
		q.room = nil
	}
}

// propose gives Raft what is queued.
func (l *Log[T]) propose() {
	runs := l.proposals.take(l.leading)
	l.inFlight = append(l.inFlight, runs...)
	for _, run := range runs {
		if l.node.Propose(run.data) != nil {
			l.resign() // no later proposal may get in without this one
			return
		}
	}
}

// apply hands committed entries to the machine.
func (l *Log[T]) apply(entries []*raftpb.Entry) (err error) {
	for _, entry := range entries {
		l.applied.index, l.applied.term = entry.GetIndex(), entry.GetTerm()
		switch {
		case entry.GetType() != raftpb.EntryNormal:
			err = l.applyMembership(entry)
		case len(entry.Data) > 0:
			err = l.applyEdits(entry)
		case l.leading == 0 && l.leader == l.state.Member && l.node != nil && entry.GetTerm() == l.state.Term:
			l.lead()
		}
		if err != nil {
			return err
		}
	}
	if !l.config.limits.keepFirst {
		if err := l.memory.dropFirst(l.applied.index); err != nil {
			return err
		}
	}
	return l.memory.trim(l.applied.index, l.memoryLimit())
}

func (l *Log[T]) applyEdits(entry *raftpb.Entry) error {
	l.checkpoints.edits += int64(len(entry.Data))
	l.edits = l.edits[:0]
	for data := entry.Data; len(data) > 0; {
		length, n := binary.Uvarint(data)
		if n <= 0 || length > uint64(len(data)-n) {
			return rpc.Errorf(rpc.Code_IO, "entry %d of the edit log is malformed", entry.GetIndex())
		}
		end := n + int(length)
		l.edits, data = append(l.edits, data[n:end:end]), data[end:]
	}
	applied := Entry[T]{Index: entry.GetIndex(), Term: entry.GetTerm(), Edits: l.edits}
	// Every entry of a term is its leader's, so they come in the order of inFlight.
	if l.leading != 0 && applied.Term == l.leading {
		applied.Local = l.inFlight[0].payloads
		l.proposals.release(l.inFlight[0])
		l.inFlight[0], l.inFlight = proposalRun[T]{}, l.inFlight[1:]
	}
	return l.machine.Apply(applied)
}

func (l *Log[T]) memoryLimit() int {
	limit := l.config.limits.memory
	if len(l.members) == 1 {
		return limit / 32
	}
	for _, peer := range l.peers {
		if peer.installing {
			return limit * 8 // or it might need another image by the time it has this one
		}
	}
	return limit
}
