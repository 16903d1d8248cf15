package editlog

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/nn/editlog/store"
	"dfs/rpc"
)

// durableState is what this member must remember across a restart, and the writer that
// stores it. The loop lock guards it, except that any goroutine may read full.
//
// Invariant: saved, and every entry that append has accepted, is synced.
type durableState struct {
	config  *Config
	applied *applied

	// state is what the next batch will hold, and saved is what the last one holds.
	state, saved store.State
	// received is the image of the MsgSnap that Raft was last given.
	received *store.Received

	recovered *store.Recovered // from load until startWriting
	writer    *store.Writer    // from startWriting on
	lastWrite time.Time
	// endsWithEntries says that the last batch has entries.
	endsWithEntries bool
	// blocked says that a write is waiting for room, or was given up while it waited.
	blocked bool
	full    atomic.Bool
}

// load reads the log as store.Folder.Load does. It replaces a damaged log if the other members can refill it.
func (d *durableState) load(restore store.RestoreFunc, replay func([]*raftpb.Entry) error) (*store.Recovered, error) {
	folder := d.config.folder()
	recovered, err := folder.Load(restore, replay)
	if rpc.CodeOf(err) == rpc.Code_CORRUPT {
		if err := d.config.replaceDamaged(err); err != nil {
			return nil, err
		}
		recovered, err = folder.Load(restore, replay)
	}
	if err != nil {
		return nil, err
	}
	d.recovered, d.state, d.saved = recovered, recovered.State, recovered.State
	if recovered.Skipped != nil {
		d.config.Logger.Error("an image is damaged, and was made up for from the log: check this disk", "damage", recovered.Skipped)
	}
	if recovered.Torn {
		d.config.Logger.Warn("the last write to the edit log is incomplete, as after a power cut, and was dropped")
		d.state.Loss = max(d.state.Loss, store.LostLastBatch)
	}
	return recovered, nil
}

func (d *durableState) startWriting() (err error) {
	d.writer, err = d.recovered.Resume(d.config.limits.segment)
	d.recovered = nil
	return err
}

// append writes and syncs one batch, with the state and the entries.
func (d *durableState) append(entries []*raftpb.Entry) error {
	d.updateDispensable()
	if err := d.writer.Append(d.state, entries); err != nil {
		return err
	}
	d.saved, d.lastWrite, d.endsWithEntries = d.state, time.Now(), len(entries) > 0
	return nil
}

// installReceived makes the received image the start of the log on disk.
func (d *durableState) installReceived() (store.Image, error) {
	image, err := d.writer.Install(d.state, d.received)
	if err == nil {
		d.saved = d.state
	}
	return image, err
}

// updateDispensable records whether the others could refill this member's log, should it be damaged.
func (d *durableState) updateDispensable() {
	members := d.applied.members
	d.state.Dispensable = 0
	if d.state.Loss == store.LostAnything || !members.byID(d.state.Member).GetVoter() || members.voters() > 2 {
		d.state.Dispensable = 1
	}
}

// saveState writes a batch without entries, if the state has changed or the last batch has
// entries. Damage to the last batch looks like a torn write and the batch is dropped, so it is
// safer that it holds no entries. If the disk has no room, saveState does nothing.
func (d *durableState) saveState() error {
	d.updateDispensable()
	if !d.endsWithEntries && d.state == d.saved {
		return nil
	}
	if err := d.append(nil); !lacksRoom(err) {
		return err
	}
	return nil
}

func (d *durableState) saveStateIfIdle() error {
	if time.Since(d.lastWrite) < idleInterval {
		return nil
	}
	return d.saveState()
}

// saveStateAtNextTick makes the log count as idle.
func (d *durableState) saveStateAtNextTick() { d.lastWrite = time.Time{} }

// mayHaveLost says whether this member may have lost entries, or would think so after a restart.
func (d *durableState) mayHaveLost() bool { return max(d.state.Loss, d.saved.Loss) != store.NoLoss }

func lacksRoom(err error) bool { return errors.Is(err, store.ErrNoSpare) || store.IsFull(err) }

// retry repeats a write for as long as there is no room for it. It calls onFull each time that the
// cause is a full disk. It runs calls while it waits: none of them writes, and one may be a backup.
func (d *durableState) retry(ctx context.Context, calls <-chan func(), write func() error, onFull func()) error {
	for {
		err := write()
		d.blocked = lacksRoom(err)
		if !d.blocked {
			return err
		}
		if store.IsFull(err) || d.writer.Full() {
			d.setFull(true)
			onFull()
		}
		select {
		case <-d.writer.Spare():
		case <-time.After(idleInterval):
		case call := <-calls:
			call()
		case <-ctx.Done():
			return errCanceled
		}
	}
}

// becameFull updates full, and says whether the disk has just filled.
func (d *durableState) becameFull() bool {
	full := d.writer.Full()
	return d.setFull(full) && full
}

func (d *durableState) setFull(full bool) (changed bool) {
	if d.full.Swap(full) == full {
		return false
	}
	if full {
		d.config.Logger.Error("the edit log's disk is full: free some space on it", "folder", d.config.Dir)
	} else {
		d.config.Logger.Info("the edit log's disk has room again")
	}
	return true
}
