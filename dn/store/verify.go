package store

import (
	"errors"
	"io/fs"
	"syscall"

	"dfs/rpc"
	"dfs/rpc/crc"
)

var errNotAsEncoded = rpc.Errorf(rpc.Code_CORRUPT, "its bytes are not those that were encoded")

// confirmDamage tries a failed read once more. If that shows damage, the replica is corrupt.
func (v *volume) confirmDamage(key Key, serial uint64, read func() error) error {
	err := read()
	if rpc.CodeOf(err) != rpc.Code_CORRUPT && !errors.Is(err, syscall.EIO) && !errors.Is(err, syscall.EBADMSG) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := v.checkMarker(); err != nil {
		return err
	}
	if now := v.lookup(key, 0); now.serial == serial && now.state == rpc.Replica_GOOD {
		v.logger.Warn("corrupt replica", "replica", key, "disk", v.path, "error", err)
		mark := record{key: key, serial: serial, kind: kindCorrupt}
		if v.pace.hung.Load() || v.commit(change{record: mark}) != nil {
			v.mu.Lock()
			v.index.apply(0, mark)
			v.mu.Unlock()
		}
		v.changed(key)
	}
	return rpc.Errorf(rpc.Code_CORRUPT, "the replica of %v on %s is corrupt: %v", key, v.path, err)
}

// Whole is what a replica's checksum must be, if it has this length.
type Whole struct {
	Length uint64
	CRC    uint32
}

// Verify reads a whole replica, and marks it corrupt if it is, or if it is not what
// is wanted, which may be nil. It calls pace after each read with the number of
// bytes, and stops if that fails. Once a replica has proved sound, any copy of it
// on another disk goes.
func (s *Store) Verify(key Key, want *Whole, buffer []byte, pace func(int) error) error {
	checked := s.lookup(key, 0)
	var p rpc.Packet
	var sum uint32
	for rest := (Range{Key: key, End: uint64(checked.length)}); rest.Offset < rest.End; rest.Offset += uint64(len(p.Data)) {
		if err := s.read(rest, buffer, &p, true); err != nil {
			return err
		}
		if want != nil {
			sum = crc.Update(sum, p.Data)
		}
		if err := pace(len(p.Data)); err != nil {
			return err
		}
	}
	if want != nil && checked.state == rpc.Replica_GOOD && want.Length == uint64(checked.length) && sum != want.CRC {
		return checked.volume.confirmDamage(key, checked.serial, func() error { return errNotAsEncoded })
	}
	if checked.state != rpc.Replica_GOOD || len(s.all()) == 1 {
		return nil
	}
	c, err := s.lockReplica(key)
	if err != nil {
		return err
	}
	defer s.locks.unlock(c)
	if c.writer != nil || s.lookup(key, 0).serial != checked.serial {
		return nil
	}
	return s.removeExcept(checked.volume, key)
}
