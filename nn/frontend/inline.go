package frontend

import (
	"errors"
	"time"

	"dfs/rpc"
	"dfs/rpc/transport/eager"
)

const (
	// maxInlineChanges is the most unanswered changes of a client that still counts as making one
	// at a time. It is 2 because a change may come with an earlier one that nobody waits for.
	maxInlineChanges = 2
	// batchingWaits is how long the fast path stays off once a client has had more. It is
	// counted in calls of awaitRequests.
	batchingWaits = 16
)

// errReplaced ends a receiver that worked on the log for so long that another goroutine took its place.
var errReplaced = errors.New("another goroutine receives")

// inlineProposer is the fast path for a client that makes one change at a time. Waking a thread
// takes longer than such a change does. So the receiver itself does the edit log's work, polls for
// the outcome, and sends the reply. This gains over a third on renames and deletes.
//
// A client that makes several changes at once does not take this path, so that they share syncs.
// Only the current receiver calls the methods, except overdue and noteAnswered.
type inlineProposer struct {
	log      Log
	stream   Stream
	pending  *pendingChanges
	takeover *eager.Takeover
	poller   eager.Poller
	batching int // how many more waits for a request the path stays off

	// proposeNext proposes next and sets err. It is made once, so that a change allocates no closure.
	proposeNext func()
	next        []*rpc.Edit
	err         error
}

func (p *inlineProposer) init(log Log, stream Stream, pending *pendingChanges, propose func([]*rpc.Edit) error) {
	p.log, p.stream, p.pending, p.takeover = log, stream, pending, eager.NewTakeover()
	p.poller.Moment = eager.ForReply
	p.proposeNext = func() { p.err, p.next = propose(p.next), nil }
}

// awaitRequests waits for the stream. It polls first, unless the client is making several changes at once.
func (p *inlineProposer) awaitRequests() error {
	poll := p.batching == 0
	if !poll {
		p.batching--
	}
	return p.stream.Await(poll)
}

// noteUnanswered is told how many changes the client has under way.
func (p *inlineProposer) noteUnanswered(changes int) {
	if changes > maxInlineChanges {
		p.batching = batchingWaits
	}
}

// applies says whether the client seems to wait for nothing but the changes that have just come.
func (p *inlineProposer) applies() bool { return p.batching == 0 && !p.stream.HasMore() }

// propose proposes changes, and waits a moment for their outcomes. The caller then sends those
// that have come. If replaced is true, another goroutine has become the receiver instead.
func (p *inlineProposer) propose(changes []*rpc.Edit) (replaced bool, err error) {
	p.pending.watched.Store(true)
	// The changes are in the log's queue before another receiver can start, so their order holds.
	p.next = changes
	work := p.log.Assist(p.proposeNext)
	err = p.err
	if !p.takeover.During(work) {
		return true, err
	}
	if !p.pending.hasOutcomes() { // the other namenodes have yet to answer
		p.poller.Poll(func() bool { return p.pending.hasOutcomes() || p.stream.HasMore() })
	}
	p.pending.watched.Store(false)
	return false, err
}

// overdue receives when the receiver has been in the log for too long. Whoever reads it
// must clear pending.watched, and start a new receiver.
func (p *inlineProposer) overdue() <-chan struct{} { return p.takeover.Due }

// noteAnswered tells the poller how long a change took, so that it polls only while that pays.
func (p *inlineProposer) noteAnswered(proposed int64) { p.poller.Learn(time.Unix(0, proposed)) }
