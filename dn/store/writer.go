package store

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync"

	"dfs/dn/buffer"
	"dfs/internal/disk"
	"dfs/rpc"
	"dfs/rpc/crc"
)

// maxSmall is the most that one sync puts in the log. More is worth a file, with
// its own syncs.
const maxSmall = 256 << 10

var errTakenOver = rpc.Errorf(rpc.Code_BUSY, "another writer has taken over the replica")

var stagingBuffers = sync.Pool{New: func() any { return (*[maxSmall]byte)(buffer.New(maxSmall)) }}

// Writer adds bytes to a replica. One goroutine uses it, and must close it.
// After any error it is of no more use.
type Writer struct {
	store *Store
	lock  *replicaLock // guards the rest

	volume    *volume
	serial    uint64
	replacing bool
	corrupt   bool // it moves a replica that is known to be so
	recorded  bool // the log has the replica, so a later writer may get the same serial
	filed     bool // the replica has a durable file
	err       error

	// The next record covers offset to end. What lies before split has been written
	// to the file, and the rest is staged. With nothing to sync, staged is nil.
	offset, split, end uint32
	sums, staged       []byte
	staging            *[maxSmall]byte // from stagingBuffers, if staged lies in it

	file   disk.File // may be nil
	direct bool
}

// Append returns the writer of a replica that is exactly offset bytes long, or for
// 0, that does not exist. It ends any earlier writer, whose unsynced bytes are dropped.
func (s *Store) Append(key Key, offset uint64) (*Writer, error) {
	return s.open(key, func(w *Writer, found replica) error {
		switch {
		case found.state == rpc.Replica_CORRUPT:
			return rpc.Errorf(rpc.Code_CORRUPT, "the replica of %v is corrupt", key)
		case uint64(found.length) < offset:
			return rpc.Errorf(rpc.Code_NO_REPLICA, "the replica of %v has %d bytes, not %d", key, found.length, offset)
		case uint64(found.length) > offset:
			return rpc.Errorf(rpc.Code_CONFLICT, "the replica of %v already has %d bytes, so none can go at %d", key, found.length, offset)
		case found.volume == nil:
		case found.volume.pace.hung.Load():
			return found.volume.errHung()
		case found.volume.draining.Load():
			return rpc.Errorf(rpc.Code_NO_REPLICA, "the replica of %v is on disk %s, which is being drained", key, found.volume.path)
		}
		w.volume, w.serial, w.filed, w.end = found.volume, found.serial, found.filed, found.length
		w.recorded = found.volume != nil
		return nil
	})
}

// Replace returns the writer of a new replica. Its first Sync puts that in place
// of any that has the name, atomically.
func (s *Store) Replace(key Key) (*Writer, error) {
	return s.open(key, func(w *Writer, _ replica) error {
		w.replacing = true
		return nil
	})
}

func (s *Store) open(key Key, prepare func(*Writer, replica) error) (*Writer, error) {
	if key.Shard > maxShard {
		return nil, rpc.Errorf(rpc.Code_INVALID, "no block has a shard %d", key.Shard)
	}
	c, err := s.lockReplica(key)
	if err != nil {
		return nil, err
	}
	w := &Writer{store: s, lock: c}
	err = prepare(w, s.lookup(key, 0))
	if err == nil && w.volume == nil {
		w.volume, err = s.chooseVolume()
		w.serial = s.serial.Add(1)
	}
	if err != nil {
		s.locks.unlock(c)
		return nil, err
	}
	c.evict(errTakenOver)
	c.writer = w
	c.mu.Unlock()
	return w, nil
}

// Write adds a verified packet, which must start at the replica's end. It saves a
// copy if the data lies as far past an aligned address as past a chunk's start.
func (w *Writer) Write(p *rpc.Packet) error {
	return w.do(func() error { return w.write(p) })
}

func (w *Writer) write(p *rpc.Packet) error {
	switch {
	case p.Offset != uint64(w.end):
		return rpc.Errorf(rpc.Code_INVALID, "a packet for offset %d came when %v had %d bytes", p.Offset, w.lock.key, w.end)
	case p.Offset+uint64(len(p.Data)) > maxLength:
		return rpc.Errorf(rpc.Code_FILE_TOO_LARGE, "a block holds at most %d bytes", maxLength)
	case len(p.Data) == 0:
		return nil
	}
	if err := w.volume.space.take(int64(len(p.Data) + pageSize)); err != nil {
		return w.volume.writeError(err)
	}
	if w.staged == nil {
		if err := w.begin(); err != nil {
			return err
		}
	}
	return w.add(p.Data, p.Sums)
}

// Sync makes all that was written durable and readable.
func (w *Writer) Sync() error {
	return w.do(func() error {
		if w.staged == nil {
			return nil
		}
		if err := w.syncFile(); err != nil {
			return err
		}
		if err := w.commit(); err != nil {
			return err
		}
		w.noteSynced()
		return nil
	})
}

// noteSynced ends a record that the log has taken.
func (w *Writer) noteSynced() {
	w.recorded, w.filed = true, w.filed || w.split > w.offset
	w.unstage()
	w.store.changed(w.lock.key)
}

// Close drops what was not synced.
func (w *Writer) Close() {
	w.lock.mu.Lock()
	w.abandon(os.ErrClosed)
	w.store.locks.unlock(w.lock)
}

func (w *Writer) do(step func() error) error {
	w.lock.mu.Lock()
	defer w.lock.mu.Unlock()
	return w.doLocked(step)
}

func (w *Writer) doLocked(step func() error) error {
	if w.err != nil {
		return w.err
	}
	err := w.volume.err()
	if err == nil && w.volume.pace.hung.Load() {
		err = w.volume.errHung()
	}
	if err == nil {
		err = step()
	}
	if err != nil {
		w.abandon(err)
	}
	return err
}

// begin starts a record, with the replica's last chunk if that is partly filled.
func (w *Writer) begin() error {
	w.offset = floorChunk(w.end)
	w.split = w.offset
	w.staging = stagingBuffers.Get().(*[maxSmall]byte)
	w.staged = w.staging[:0]
	if w.offset == w.end {
		return nil
	}
	chunk, last := Range{Key: w.lock.key, Offset: uint64(w.offset), End: uint64(w.end)}, rpc.Packet{Sums: w.sums}
	if err := w.store.read(chunk, w.staged[:chunkSize], &last, true); err != nil {
		return err
	}
	w.sums, w.staged = last.Sums, w.staged[:len(last.Data)]
	return nil
}

func (w *Writer) add(data, sums []byte) error {
	if filled := int(w.end % chunkSize); filled > 0 {
		piece, sum := data[:min(len(data), chunkSize-filled)], w.sums[len(w.sums)-rpc.SumSize:]
		binary.LittleEndian.PutUint32(sum, crc.Join(binary.LittleEndian.Uint32(sum), binary.LittleEndian.Uint32(sums), uint64(len(piece))))
		w.staged = append(w.staged, piece...)
		w.end += uint32(len(piece))
		data, sums = data[len(piece):], sums[rpc.SumSize:]
	}
	w.sums = append(w.sums, sums...)
	w.end += uint32(len(data))
	if len(data) >= w.store.small && buffer.IsAligned(data) {
		whole := floorChunk(uint32(len(data)))
		if err := w.spill(); err != nil {
			return err
		}
		if err := w.writeFile(data[:whole]); err != nil {
			return err
		}
		data = data[whole:]
	}
	for len(data) > 0 {
		if len(w.staged) == w.store.small {
			if err := w.spill(); err != nil {
				return err
			}
		}
		n := min(len(data), w.store.small-len(w.staged))
		w.staged, data = append(w.staged, data[:n]...), data[n:]
	}
	return nil
}

// change returns the next record.
func (w *Writer) change() change {
	return change{record{key: w.lock.key, serial: w.serial, kind: kindBytes, offset: w.offset, split: w.split, end: w.end}, w.sums, w.staged}
}

func (w *Writer) commit() error {
	key, c := w.lock.key, w.change()
	if !w.replacing {
		return w.volume.commit(w.volume.merged(c))
	}
	old := w.volume.lookup(key, 0)
	changes := []change{c}
	if w.corrupt {
		changes = append(changes, change{record: record{key: key, serial: w.serial, kind: kindCorrupt}})
	}
	if err := w.volume.commit(changes...); err != nil {
		return err
	}
	w.replacing = false
	if old.filed {
		w.volume.removeFiles([]replica{old})
	}
	_ = w.store.removeExcept(w.volume, key) // what stays is older, and goes when the replica is scrubbed
	return nil
}

// shrinkStaged moves the staged bytes to memory of their own size. None may be added to them afterwards.
func (w *Writer) shrinkStaged() {
	w.staged = slices.Clone(w.staged)
	w.releaseStaging()
}

func (w *Writer) unstage() {
	w.releaseStaging()
	w.staged, w.sums = nil, w.sums[:0]
}

func (w *Writer) releaseStaging() {
	if w.staging != nil {
		stagingBuffers.Put(w.staging)
		w.staging = nil
	}
}

// abandon ends the writer, and frees what it wrote and did not sync.
func (w *Writer) abandon(reason error) {
	if w.err != nil {
		return
	}
	w.err, w.lock.writer = reason, nil
	if w.file != nil {
		switch {
		case w.volume.err() != nil:
		case !w.filed:
			w.discardFile(reason)
		case w.staged != nil && !errors.Is(reason, errDeleted) && !w.volume.pace.hung.Load():
			_ = w.file.Truncate(int64(w.offset))
		}
		_ = w.file.Close()
	}
	w.unstage()
}

// discardFile removes a file that no record names. If a later writer may make a file
// of the same name, the removal must end while the lock is held. On a hung disk that
// file is therefore left to the later writer, or to the next start.
func (w *Writer) discardFile(reason error) {
	v := w.volume
	remove := func() error { return v.removeFile(fileID{key: w.lock.key, serial: w.serial}) }
	switch {
	case w.recorded && v.pace.hung.Load():
	case w.recorded && !errors.Is(reason, errDeleted):
		_ = remove()
	default:
		_ = v.unlessHung(remove)
	}
}
