package store

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/semaphore"

	"dfs/dn/buffer"
	"dfs/internal/parallel"
	"dfs/rpc"
)

// A move takes one of moveSlots for each maxSmall bytes. So small replicas move side
// by side and share syncs, and large ones move one at a time.
const moveSlots = 16

var (
	errBeingWritten = rpc.Errorf(rpc.Code_BUSY, "the replica is being written")
	errElsewhere    = errors.New("the disk does not have the best copy of the replica")
	errEmpty        = errors.New("the replica has no bytes")
)

// Drain makes one pass over the disks that are no longer listed. It moves their
// replicas to the other disks, and closes those that are then empty. It calls pace as
// Verify does, and says whether another pass is needed.
func (s *Store) Drain(ctx context.Context, buffers *buffer.Pool, pace func(int) error) (more bool) {
	inUse, pending := s.disks.snapshot()
	for _, v := range inUse {
		if !v.toDrain() {
			continue
		}
		if !v.pace.hung.Load() {
			err := s.moveAll(ctx, v, buffers, pace)
			v.lacksRoom.Store(lacksRoom(err))
		}
		more = !s.finishDrain(v) || more
	}
	return more || slices.ContainsFunc(pending, func(v *volume) bool { return !v.closing.Load() })
}

// toDrain stays true after stopIfEmpty, until the volume is released.
func (v *volume) toDrain() bool {
	err := v.err()
	return v.draining.Load() && !v.closing.Load() && (err == nil || errors.Is(err, errClosed))
}

func lacksRoom(err error) bool {
	return rpc.CodeOf(err) == rpc.Code_NO_SPACE || errors.Is(err, errNoDisk)
}

// moveAll stops when there is no room. After any other failure it goes to the next replica.
func (s *Store) moveAll(ctx context.Context, from *volume, buffers *buffer.Pool, pace func(int) error) error {
	slots := semaphore.NewWeighted(moveSlots)
	moves, ctx := parallel.WithContext(ctx)
	for _, key := range from.appendKeys(nil) {
		weight := min(1+int64(from.lookup(key, 0).length)/maxSmall, moveSlots)
		if !from.draining.Load() || slots.Acquire(ctx, weight) != nil {
			break
		}
		moves.Go(func() error {
			defer slots.Release(weight)
			space, err := buffers.Get(ctx)
			if err != nil {
				return err
			}
			defer buffers.Put(space)
			if err = s.move(from, key, space, pace); lacksRoom(err) {
				return err
			}
			if err != nil {
				s.logger.Debug("cannot move a replica yet", "replica", key, "disk", from.path, "error", err)
			}
			return nil
		})
	}
	return moves.Wait()
}

// move takes one replica off a disk. The copy's commit deletes the original. If a
// crash comes between the two, the next pass checks the copy, and does that.
func (s *Store) move(from *volume, key Key, space []byte, pace func(int) error) error {
	var source replica
	w, err := s.open(key, func(w *Writer, found replica) error {
		source, w.replacing, w.corrupt = found, true, found.state == rpc.Replica_CORRUPT
		switch {
		case w.lock.writer != nil:
			return errBeingWritten
		case found.volume != from && found.state == rpc.Replica_GOOD:
			return errElsewhere
		case found.volume != from || found.length == 0:
			// It has no bytes, or has been replaced by a copy that is damaged too.
			return errors.Join(errEmpty, from.remove([]Key{key}))
		}
		return nil
	})
	switch {
	case errors.Is(err, errElsewhere):
		return s.Verify(key, nil, space, pace)
	case errors.Is(err, errEmpty):
		s.changed(key)
		return nil
	case err != nil:
		return err
	}
	defer w.Close()
	if w.volume.space.room.Load() < int64(source.length) {
		return w.volume.full()
	}
	read := func(want Range, p *rpc.Packet) error { return s.read(want, space, p, true) }
	if w.corrupt {
		read = func(want Range, p *rpc.Packet) error { return s.readDamaged(want, space, p) }
	}
	var p rpc.Packet
	for rest := (Range{Key: key, End: uint64(source.length)}); rest.Offset < rest.End; rest.Offset += uint64(len(p.Data)) {
		if err := read(rest, &p); err != nil {
			return err
		}
		if err := errors.Join(pace(len(p.Data)), w.Write(&p)); err != nil {
			return err
		}
	}
	return w.Sync()
}

// readDamaged reads a corrupt replica with the checksums that it has, as its sound
// chunks may be the only ones. A chunk that cannot be read becomes zeros with a wrong sum.
func (s *Store) readDamaged(want Range, space []byte, p *rpc.Packet) error {
	for _, size := range []int{len(space), chunkSize} {
		if err := s.Read(want, space[:size], p); rpc.CodeOf(err) != rpc.Code_CORRUPT {
			return err
		}
	}
	p.Offset, p.Data = want.Offset, space[:min(chunkSize, want.End-want.Offset)]
	clear(p.Data)
	p.Sums = rpc.AppendSums(p.Sums[:0], p.Offset, p.Data)
	p.Sums[0]++
	return nil
}

// finishDrain closes a draining disk if it is empty, and says whether it is done with.
func (s *Store) finishDrain(v *volume) bool {
	s.changing.Lock()
	defer s.changing.Unlock()
	if !v.toDrain() {
		return true
	}
	if v.pace.hung.Load() || v.unlessHung(v.stopIfEmpty) != nil {
		return false
	}
	s.release(v)
	s.record(v.path, unknownDisk)
	s.disks.noteDrained(v.path)
	s.logger.Info("disk is drained, and can be pulled", "disk", v.path)
	return true
}

var errNotEmpty = errors.New("the disk still has replicas")

// stopIfEmpty holds the log, so no writer that chose the disk earlier can add a replica.
func (v *volume) stopIfEmpty() error {
	v.log.writing.Lock()
	defer v.log.writing.Unlock()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.index.replicas > 0 {
		return errNotEmpty
	}
	v.stop(errClosed)
	return nil
}
