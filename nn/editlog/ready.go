package editlog

// The path of an entry through the loop: messages go into Raft, and Raft's output (a Ready)
// is stored, sent and applied.

import (
	"context"
	"io"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"dfs/nn/editlog/store"
	"dfs/rpc"
)

// receiveAll gives Raft all the messages that have arrived, so that they share a batch.
func (l *loop[T]) receiveAll(ctx context.Context) {
	for range len(l.inbox.deliveries) {
		l.receive(ctx, <-l.inbox.deliveries)
	}
}

func (l *loop[T]) receive(ctx context.Context, d delivery) {
	state := &l.disk.state
	if !l.raft.started() && l.failure == nil {
		// A member that joins takes its ids from the first member that calls it by its name.
		state.Log, state.Member = d.hello.Log, d.hello.To.Id
		l.publish()
		l.fail(l.startRaft())
	}
	if l.failure == nil && d.hello.Log == state.Log && d.hello.To.Id == state.Member {
		l.step(ctx, d)
	}
	if d.image != nil {
		l.disk.received = d.image
		if l.failure == nil {
			l.fail(l.handleAllReady(ctx))
		}
		d.done <- l.failure
	}
}

// step gives Raft the messages of one delivery.
func (l *loop[T]) step(ctx context.Context, d delivery) {
	from := l.peers.heardFrom(d.hello, d.image == nil)
	for _, m := range d.messages {
		from.noteMessage(m)
		l.peers.contact.noteReceived(m)
		if l.loss.contradictsCommitted(m) {
			l.fail(rpc.Errorf(rpc.Code_CORRUPT, "its leader %q lacks changes that were committed: "+
				"salvage this folder to keep them, or empty it and join again", d.hello.From.Name))
		} else if m.GetType() == raftpb.MsgTimeoutNow {
			l.fail(l.handleAllReady(ctx)) // Raft does not campaign while a change of members is unapplied
		}
		if l.failure != nil {
			return
		}
		if l.loss.allow(m) {
			_ = l.raft.Step(m) // it fails only for an answer from a former member
		}
	}
}

func (l *loop[T]) handleAllReady(ctx context.Context) error {
	for {
		if l.leadership.active() {
			if request := l.barriers.advance(l.applied.index); request != nil {
				l.peers.readStarted()
				l.raft.ReadIndex(request)
			}
		}
		if !l.raft.HasReady() {
			l.raft.storage.forgetImages()
			return nil
		}
		if err := l.handleReady(ctx); err != nil {
			return err
		}
	}
}

// handleReady stores, sends and applies what Raft has ready.
func (l *loop[T]) handleReady(ctx context.Context) error {
	ready := l.raft.Ready()
	l.observe(ready)
	if !raft.IsEmptySnap(ready.Snapshot) {
		if err := l.installImage(ctx); err != nil {
			return err
		}
	}
	if ready.HardState != nil {
		l.disk.state.Commit = ready.GetCommit()
	}
	// A leader need not wait for this sync before it sends, or before it applies entries that it synced
	// earlier. Its term is on disk already, and Raft counts its own copy of an entry only in Advance.
	beforeSync := l.leadership.leader == l.id() && l.disk.saved.Term == l.disk.state.Term
	committed := ready.CommittedEntries
	if beforeSync {
		l.peers.send(ready.Messages)
		if len(committed) > 0 && committed[len(committed)-1].GetIndex() <= l.cache.last() {
			if err := l.apply(committed); err != nil {
				return err
			}
			committed = nil
		}
	}
	if ready.MustSync {
		if err := l.retryWrite(ctx, func() error { return l.disk.append(ready.Entries) }); err != nil {
			return err
		}
	}
	if err := l.cache.add(ready.Entries); err != nil {
		return err
	}
	if !beforeSync {
		l.peers.send(ready.Messages)
	}
	if err := l.apply(committed); err != nil {
		return err
	}
	l.raft.Advance(ready)
	return nil
}

// observe takes note of changes of term and of leader, and of confirmed reads.
func (l *loop[T]) observe(ready raft.Ready) {
	if ready.HardState != nil {
		l.disk.state.Term, l.disk.state.Vote = ready.GetTerm(), ready.GetVote()
	}
	if ready.SoftState != nil {
		l.leadership.leader = ready.Lead
		l.publish()
	}
	l.leadership.resignIfDeposed()
	for _, read := range ready.ReadStates {
		l.loss.confirm(read)
		if l.barriers.confirm(read) {
			l.peers.readConfirmed()
		}
	}
}

// installImage replaces the log and the machine's state with the image that the leader sent.
func (l *loop[T]) installImage(ctx context.Context) error {
	l.checkpointer.abort()
	var image store.Image
	err := l.retryWrite(ctx, func() (err error) {
		image, err = l.disk.installReceived()
		return err
	})
	if err != nil {
		return err
	}
	folder, size := l.config.folder(), l.disk.received.Size
	l.checkpointer.installed(image, size)
	if err := folder.LoadImage(image, l.restore); err != nil {
		return err
	}
	l.config.Logger.Info("caught up from the leader's image", "index", image.Index, "bytes", size)
	l.publish()
	return folder.Prune(image, image)
}

// restore replaces the machine's state, the members and the cached entries with an image.
func (l *loop[T]) restore(header store.Header, state io.Reader) error {
	if err := l.applier.restore(header, state); err != nil {
		return err
	}
	return l.cache.restart(header)
}

// apply applies committed entries, and then trims the cache.
func (l *loop[T]) apply(entries []*raftpb.Entry) error {
	for _, entry := range entries {
		if err := l.applyEntry(entry); err != nil {
			return err
		}
	}
	if !l.config.limits.keepFirst {
		if err := l.cache.dropFirst(l.applied.index); err != nil {
			return err
		}
	}
	return l.cache.trim(l.applied.index, l.cacheLimit())
}

func (l *loop[T]) applyEntry(entry *raftpb.Entry) error {
	l.applied.index, l.applied.term = entry.GetIndex(), entry.GetTerm()
	switch {
	case entry.GetType() != raftpb.EntryNormal:
		return l.applyMembership(entry)
	case len(entry.Data) > 0:
		var local []T
		if l.leadership.leads(entry.GetTerm()) {
			local = l.proposals.takeApplied()
		}
		l.checkpointer.noteEdits(len(entry.Data))
		return l.applier.applyEdits(entry, local)
	case l.raft.started():
		l.leadership.firstEntryApplied(entry.GetTerm())
	}
	return nil
}

func (l *loop[T]) applyMembership(entry *raftpb.Entry) error {
	members, err := decodeMembership(entry)
	if err != nil {
		return err
	}
	old := l.applied.members
	l.applied.members = members
	if l.raft.started() {
		l.reconfigure(old, members)
		l.disk.saveStateAtNextTick() // so that a restart knows that this change is committed
	}
	l.publish()
	if l.leadership.leads(entry.GetTerm()) && l.changes.finishProposed() {
		l.lock.wake.Raise() // another change may be waiting
	}
	return nil
}

// reconfigure tells Raft and the peers how the members have changed.
// Raft must never be left without a voter, so additions come first.
func (l *loop[T]) reconfigure(old, members membership) {
	l.raft.addMembers(old, members)
	l.peers.forgetMoved(old, l.leadership.leader)
	if old.byID(l.id()) != nil && members.byID(l.id()) == nil {
		l.config.Logger.Warn("this namenode has been removed from the cluster, and can be stopped")
		l.nominateSuccessor()
	}
	l.raft.removeMembers(old, members)
}

// nominateSuccessor saves the others an election timeout when their leader removes itself.
func (l *loop[T]) nominateSuccessor() {
	if !l.leadership.active() {
		return
	}
	if successor := l.peers.successor(0); successor != 0 {
		m := &raftpb.Message{Type: new(raftpb.MsgTimeoutNow), From: new(l.id()), To: &successor, Term: new(l.leadership.term)}
		l.peers.send([]*raftpb.Message{m})
	}
}

// cacheLimit returns how many bytes of applied entries are worth keeping for other members.
func (l *loop[T]) cacheLimit() int {
	limit := l.config.limits.cache
	switch {
	case len(l.applied.members) == 1:
		return limit / 32
	case l.peers.sendingImage():
		return limit * 8 // otherwise the member might need another image by the time it has this one
	}
	return limit
}
