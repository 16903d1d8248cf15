package store

import (
	"slices"
	"sync"

	"dfs/rpc"
)

// BatchWrite is a small append that shares its sync with others.
type BatchWrite struct {
	Key    Key
	Packet *rpc.Packet // verified
	Index  int         // for the caller's use

	// The result.
	Err           error
	RoomHasFallen bool // see Writer.RoomHasFallen

	writer *Writer
}

// WriteBatch does Append, Write, Sync and Close for each write, with one sync of each disk's
// log for all. It passes each write to done once, when that has failed or is durable. The disks
// work side by side, so a slow one holds up only its own writes, and calls of done may overlap.
func (s *Store) WriteBatch(writes []*BatchWrite, done func([]*BatchWrite)) {
	// Whoever holds the locks of several replicas takes them in the order of their keys.
	writes = slices.SortedStableFunc(slices.Values(writes), func(a, b *BatchWrite) int { return a.Key.Compare(b.Key) })
	var refused []*BatchWrite
	byVolume := map[*volume][]*BatchWrite{}
	for i, write := range writes {
		if i > 0 && write.Key == writes[i-1].Key {
			write.Err = rpc.Errorf(rpc.Code_INVALID, "a batch has two writes to %v", write.Key)
		} else {
			write.writer, write.Err = s.Append(write.Key, write.Packet.Offset)
		}
		if write.Err != nil {
			refused = append(refused, write)
		} else {
			byVolume[write.writer.volume] = append(byVolume[write.writer.volume], write)
		}
	}
	if len(refused) > 0 {
		done(refused)
	}
	var working sync.WaitGroup
	defer working.Wait()
	for v, own := range byVolume {
		if len(byVolume) == 1 {
			v.writeBatch(own, done)
		} else {
			working.Go(func() { v.writeBatch(own, done) })
		}
	}
}

// writeBatch needs more than one commit only if the appends take in many earlier runs.
func (v *volume) writeBatch(writes []*BatchWrite, done func([]*BatchWrite)) {
	for len(writes) > 0 {
		taken := v.commitSome(writes)
		for _, write := range writes[:taken] {
			write.RoomHasFallen = write.writer.RoomHasFallen()
			write.writer.Close()
		}
		done(writes[:taken])
		writes = writes[taken:]
	}
}

// commitSome makes one commit of the first writes, sets their results, and returns how many they are.
func (v *volume) commitSome(writes []*BatchWrite) (taken int) {
	var changes []change
	for size := 0; taken < len(writes) && size < maxCommit; taken++ {
		write, w := writes[taken], writes[taken].writer
		w.lock.mu.Lock()
		defer w.lock.mu.Unlock()
		write.Err = w.doLocked(func() error {
			if err := w.write(write.Packet); err != nil || w.staged == nil {
				return err
			}
			return w.syncFile()
		})
		if w.staged != nil {
			w.shrinkStaged()
			c := v.merged(w.change())
			changes, size = append(changes, c), size+recordSize+c.payloadSize()
		}
	}
	if len(changes) == 0 {
		return taken
	}
	err := v.commit(changes...)
	for _, write := range writes[:taken] {
		switch w := write.writer; {
		case w.staged == nil: // it has failed already, or had no bytes
		case err != nil:
			write.Err = err
			w.abandon(err)
		default:
			w.noteSynced()
		}
	}
	return taken
}
