package store

import (
	"errors"
	"slices"

	"dfs/rpc"
)

// deleteBatch is how many deletions share a commit.
const deleteBatch = 1024

var errDeleted = rpc.Errorf(rpc.Code_NO_REPLICA, "the replica has been deleted")

// Delete durably deletes replicas, and ends their writers. Each key then counts
// as changed, whether or not there was such a replica.
func (s *Store) Delete(keys ...Key) error {
	// Claims are taken in order, so that two calls cannot deadlock.
	keys = slices.Compact(slices.SortedFunc(slices.Values(keys), Key.Compare))
	var failures error
	for batch := range slices.Chunk(keys, deleteBatch) {
		held := make([]*claim, len(batch))
		for i, key := range batch {
			held[i] = s.claims.lock(key)
			held[i].evict(errDeleted)
		}
		failures = errors.Join(failures, s.removeExcept(nil, batch...))
		for _, c := range held {
			s.claims.unlock(c)
			s.changed(c.key)
		}
	}
	return failures
}

// removeExcept deletes replicas from every disk but one. The caller holds their claims.
func (s *Store) removeExcept(kept *volume, keys ...Key) (err error) {
	for _, v := range s.all() {
		if v != kept {
			err = errors.Join(err, v.remove(keys))
		}
	}
	return err
}

func (v *volume) remove(keys []Key) error {
	var marks []change
	var filed []replica
	for _, key := range keys {
		r := v.lookup(key, 0)
		if r.volume != nil {
			marks = append(marks, change{record: record{key: key, serial: r.serial, kind: kindDeleted}})
		}
		if r.filed {
			filed = append(filed, r)
		}
	}
	if len(marks) == 0 {
		return nil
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
