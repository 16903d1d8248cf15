package store

import (
	"cmp"
	"errors"
	"slices"

	"dfs/rpc"
)

// deleteBatch is how many deletions share a commit.
const deleteBatch = 1024

var errDeleted = rpc.Errorf(rpc.Code_NO_REPLICA, "the replica has been deleted")

// Delete durably deletes replicas, and ends their writers. Each key then counts
// as changed, whether or not there was such a replica.
//
// It does not wait for a hung disk. A replica there is gone at once, and is deleted
// when the disk answers. One whose writer is stuck there stays, with ErrHung.
func (s *Store) Delete(keys ...Key) error {
	// Locks are taken in order, so that two calls cannot deadlock.
	keys = slices.Compact(slices.SortedFunc(slices.Values(keys), Key.Compare))
	var failures error
	for batch := range slices.Chunk(keys, deleteBatch) {
		var held []*replicaLock
		var locked []Key
		for _, key := range batch {
			c, err := s.lockReplica(key)
			if err != nil {
				failures = cmp.Or(failures, err)
				continue
			}
			c.evict(errDeleted)
			held, locked = append(held, c), append(locked, key)
		}
		failures = errors.Join(failures, s.removeExcept(nil, locked...))
		for _, c := range held {
			s.locks.unlock(c)
			s.changed(c.key)
		}
	}
	return failures
}

// removeExcept deletes replicas from every disk but one. The caller holds their locks.
func (s *Store) removeExcept(kept *volume, keys ...Key) (err error) {
	for _, v := range s.all() {
		if v != kept {
			err = errors.Join(err, v.remove(keys))
		}
	}
	return err
}

func (v *volume) remove(keys []Key) error {
	var found []replica
	for _, key := range keys {
		if r := v.lookup(key, 0); r.volume != nil {
			found = append(found, r)
		}
	}
	if len(found) == 0 {
		return nil
	}
	if !v.pace.hung.Load() {
		if err := v.unlessHung(func() error { return v.erase(found) }); !errors.Is(err, ErrHung) {
			return err
		}
	}
	v.hide(found)
	return nil
}

func (r replica) deletion() record { return record{key: r.key, serial: r.serial, kind: kindDeleted} }

// hide deletes replicas from the index alone, and leaves the disk to eraseHidden. Were
// they still reported, a namenode might rely on one whose deletion is already on its way.
func (v *volume) hide(replicas []replica) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, r := range replicas {
		if e, known := v.index.entries[r.key]; known && e.state != rpc.Replica_GONE {
			v.index.apply(0, r.deletion())
		}
	}
	v.upkeep.hidden = append(v.upkeep.hidden, replicas...)
	v.upkeep.needsErase.Raise()
}

// eraseHidden may fail. The replicas are then found, and reported, at the next start.
func (v *volume) eraseHidden() {
	v.mu.Lock()
	hidden := v.upkeep.hidden
	v.upkeep.hidden = nil
	v.mu.Unlock()
	for batch := range slices.Chunk(hidden, deleteBatch) {
		_ = v.erase(batch)
	}
}

// erase needs no locks: it names each replica by its serial, so it harms no later one.
func (v *volume) erase(replicas []replica) error {
	var marks []change
	var filed []replica
	for _, r := range replicas {
		marks = append(marks, change{record: r.deletion()})
		if r.filed {
			filed = append(filed, r)
		}
	}
	err := v.commit(marks...)
	if rpc.CodeOf(err) == rpc.Code_NO_SPACE && len(filed) > 0 {
		// Make room first. A replica without its file counts as corrupt, also after a crash.
		v.mu.Lock()
		for _, r := range filed {
			v.index.apply(0, record{key: r.key, serial: r.serial, kind: kindCorrupt})
		}
		v.mu.Unlock()
		v.removeFiles(filed)
		err = v.commit(marks...)
	}
	if err != nil {
		return err
	}
	v.removeFiles(filed)
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, mark := range marks {
		v.index.prune(mark.key)
	}
	return nil
}

// removeFiles needs no sync: a file that comes back is removed at the next start
// or, at worst, reported as corrupt.
func (v *volume) removeFiles(replicas []replica) {
	for _, r := range replicas {
		_ = v.removeFile(fileID{key: r.key, serial: r.serial})
	}
}
