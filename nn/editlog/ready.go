package editlog

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"dfs/nn/editlog/store"
)

// handleReady stores, sends and applies what Raft has ready.
func (l *Log[T]) handleReady(ctx context.Context) error {
	ready := l.node.Ready()
	l.observe(ready)
	if !raft.IsEmptySnap(ready.Snapshot) {
		if err := l.install(ctx); err != nil {
			return err
		}
	}
	if ready.HardState != nil {
		l.state.Commit = ready.GetCommit()
	}
	// A leader's term is on disk already, and it counts its own copy of an entry only
	// in Advance. So it sends, and applies what it synced before, ahead of this sync.
	committed, early := ready.CommittedEntries, l.leader == l.state.Member && l.saved.Term == l.state.Term
	if early {
		l.dispatch(ready.Messages)
		if len(committed) > 0 && committed[len(committed)-1].GetIndex() <= l.memory.last() {
			if err := l.apply(committed); err != nil {
				return err
			}
			committed = nil
		}
	}
	if ready.MustSync {
		if err := l.retry(ctx, func() error { return l.write(ready.Entries) }); err != nil {
			return err
		}
	}
	if err := l.memory.add(ready.Entries); err != nil {
		return err
	}
	if !early {
		l.dispatch(ready.Messages)
	}
	if err := l.apply(committed); err != nil {
		return err
	}
	l.node.Advance(ready)
	return nil
}

// observe takes note of changes of term and of leader, and of confirmed reads.
func (l *Log[T]) observe(ready raft.Ready) {
	if ready.HardState != nil {
		l.state.Term, l.state.Vote = ready.GetTerm(), ready.GetVote()
	}
	if ready.SoftState != nil {
		l.leader = ready.Lead
		l.publish()
	}
	if l.leader != l.state.Member || l.state.Term != l.leading {
		l.resign()
	}
	for _, read := range ready.ReadStates {
		l.confirmed(read)
	}
}

// write durably appends one batch.
func (l *Log[T]) write(entries []*raftpb.Entry) error {
	l.state.Dispensable = l.dispensable()
	if err := l.writer.Append(l.state, entries); err != nil {
		return err
	}
	l.saved, l.lastWrite, l.unsealed = l.state, time.Now(), len(entries) > 0
	return nil
}

// dispensable returns 1 if the others could refill this member's log.
func (l *Log[T]) dispensable() uint64 {
	if l.state.Doubt == store.Lost || !l.self().GetVoter() || l.members.voters() > 2 {
		return 1
	}
	return 0
}

func lacksRoom(err error) bool { return errors.Is(err, store.ErrNoSpare) || store.IsFull(err) }

// retry repeats a write for as long as there is no room for it. An only voter
// goes on serving reads meanwhile. Any other leader lets go of its clients.
func (l *Log[T]) retry(ctx context.Context, write func() error) error {
	for {
		err := write()
		if l.stalled = lacksRoom(err); !l.stalled {
			return err
		}
		if store.IsFull(err) || l.writer.Full() {
			l.setFull(true)
			if !l.isOnlyVoter() {
				l.resign()
			}
		}
		select {
		case <-l.writer.Spare():
		case <-time.After(idleInterval):
		case call := <-l.calls:
			call() // none of them writes, and one may be a backup
		case <-ctx.Done():
			return errEnded
		}
	}
}

// seal writes a batch without entries, if there is room and a reason. Damage to
// the last batch looks like a torn write, so it is best that it holds nothing.
func (l *Log[T]) seal() error {
	if l.state.Dispensable = l.dispensable(); !l.unsealed && l.state == l.saved {
		return nil
	}
	if err := l.write(nil); !lacksRoom(err) {
		return err
	}
	return nil
}

// tendDisk seals an idle log, and notices a disk that has filled.
func (l *Log[T]) tendDisk() {
	if time.Since(l.lastWrite) >= idleInterval {
		l.fail(l.seal())
	}
	if full := l.writer.Full(); l.setFull(full) && full {
		l.handOver()
	}
}

// Full says that the disk has no room for more log. Proposals use up what was
// set aside and then wait for room, so the caller should refuse new changes.
func (l *Log[T]) Full() bool { return l.full.Load() }

func (l *Log[T]) setFull(full bool) (changed bool) {
	if l.full.Swap(full) == full {
		return false
	}
	if full {
		l.config.Logger.Error("the edit log's disk is full: free some space on it", "folder", l.config.Dir)
	} else {
		l.config.Logger.Info("the edit log's disk has room again")
	}
	return true
}
