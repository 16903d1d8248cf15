package store

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"dfs/dn/memo"
	"dfs/rpc"
)

// ampleRoom is enough for a disk to take its turn at new replicas beside emptier ones.
const ampleRoom = 1 << 30

// SetDisks loads the listed disks that are new or have failed. A disk that is no
// longer listed is kept until Drain has emptied it, unless it has failed.
//
// A disk that cannot be loaded is a failed one, not an error, and one that hangs
// is loaded when it answers. A newer format is refused before anything is touched.
func (s *Store) SetDisks(paths []string, reserve int64) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	err := s.list.load(memo.File[diskNames]{FS: s.fs, Path: filepath.Join(s.list.dir, "disks"), Kind: "disks", Version: 1})
	if err != nil {
		return err
	}
	var listed []string
	for _, path := range paths {
		path = filepath.Clean(path)
		if slices.Contains(listed, path) {
			return rpc.Errorf(rpc.Code_INVALID, "disk %s is listed twice", path)
		}
		listed = append(listed, path)
	}
	s.checkAll(s.all())
	moved, err := s.inspect(listed)
	if err != nil {
		return err
	}
	s.reserve.Store(reserve)
	s.disks.forgetDrained()
	s.review(listed, moved)
	s.loadMissing(listed)
	return nil
}

// working returns the volume at a path that has not failed, or nil. It may still be loading.
func (s *Store) working(path string) *volume {
	for _, v := range slices.Concat(s.disks.snapshot()) {
		if v.path == path && v.err() == nil && !v.closing.Load() {
			return v
		}
	}
	return nil
}

// inspect reads the markers of the listed disks that are not in use. It returns the
// volumes that have one of those disks open under a path that is no longer listed.
func (s *Store) inspect(listed []string) (moved []*volume, err error) {
	for _, path := range listed {
		if s.working(path) != nil {
			continue
		}
		v := newVolume(&s.shared, path)
		v.closing.Store(true) // it is never put to use
		s.disks.setAside(v)
		var found marker
		err := v.unlessHung(func() (err error) {
			found, err = v.markerFile().Read()
			return err
		})
		s.disks.drop(v)
		if rpc.CodeOf(err) == rpc.Code_UNSUPPORTED {
			return nil, err
		}
		if err != nil {
			continue
		}
		if owner := s.disks.owner(found.Disk); owner != nil && !slices.Contains(listed, owner.path) {
			moved = append(moved, owner)
		}
	}
	return moved, nil
}

// review closes the volumes that have failed or moved, and tells the others whether to drain.
func (s *Store) review(listed []string, moved []*volume) {
	inUse, pending := s.disks.snapshot()
	for _, v := range pending {
		v.draining.Store(!slices.Contains(listed, v.path))
	}
	for _, v := range inUse {
		removed := !slices.Contains(listed, v.path)
		switch {
		case removed && (v.err() != nil || v.pace.lost.Load() || slices.Contains(moved, v)):
			s.release(v)
			s.record(v.path, unknownDisk)
		case v.err() != nil:
			s.release(v)
		case removed:
			v.draining.Store(true)
			s.record(v.path, drainingDisk)
		default:
			v.draining.Store(false)
			s.record(v.path, listedDisk)
		}
	}
}

// record changes the list of disks where no harm comes of a failure: the next SetDisks
// finds the disk under its old status, and makes the change again.
func (s *Store) record(path string, now diskStatus) {
	if err := s.list.set(path, now); err != nil {
		s.logger.Warn("cannot save the list of disks", "error", err)
	}
}

// release closes a volume. One that is hung closes when its disk answers.
func (s *Store) release(v *volume) {
	v.closing.Store(true)
	s.disks.setAside(v)
	v.announce()
	_ = v.unlessHung(func() error {
		v.close()
		s.disks.drop(v)
		return nil
	})
}

// loadMissing loads the disks that are listed or in the list of disks, and have no volume.
// They are identified in turn, so the first of two paths to one disk gets it.
func (s *Store) loadMissing(listed []string) {
	loaded := map[*volume]chan struct{}{}
	paths := slices.Clone(listed)
	for _, path := range s.list.paths() {
		if !slices.ContainsFunc(listed, func(other string) bool { return s.list.nameOf(other) == s.list.nameOf(path) }) {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		if s.working(path) != nil {
			continue
		}
		v := newVolume(&s.shared, path)
		v.draining.Store(!slices.Contains(listed, path))
		s.disks.setAside(v)
		identified, done := make(chan struct{}), make(chan struct{})
		loaded[v] = done
		s.detached.Go(func() {
			err := s.identify(v)
			close(identified)
			if err == nil {
				err = v.load()
			}
			s.admit(v, err)
			close(done)
		})
		v.await(identified)
	}
	for v, done := range loaded {
		v.await(done)
	}
}

// identify makes sure that a volume's disk is this node's, and puts it in the list of disks.
func (s *Store) identify(v *volume) (err error) {
	now := listedDisk
	if v.draining.Load() {
		now, err = drainingDisk, v.recognize()
	} else {
		err = v.identify(s.list.get(v.path) == listedDisk)
	}
	if err != nil {
		return err
	}
	v.space.device.Store(v.fs.Device(v.path))
	if err := s.disks.own(v); err != nil {
		return err
	}
	if now == drainingDisk {
		s.record(v.path, now)
		return nil
	}
	return s.list.set(v.path, now)
}

// admit puts a volume to use, as a failed one if loading it gave an error.
func (s *Store) admit(v *volume, err error) {
	if err != nil && v.draining.Load() {
		s.logger.Warn("a removed disk cannot be drained, so its replicas count as lost", "disk", v.path, "error", err)
		// A disk that went missing in mid-drain may only be unmounted. It is looked for again.
		if !errors.Is(err, fs.ErrNotExist) || s.list.get(v.path) != drainingDisk {
			s.record(v.path, unknownDisk)
		}
		v.close()
		s.disks.drop(v)
		return
	}
	if err != nil {
		_ = v.fail(err)
	}
	if serial := s.serial.Load(); serial < v.index.newest {
		s.serial.Add(v.index.newest - serial)
	}
	if v.err() == nil && !s.manual {
		v.start()
		v.upkeep.running.Go(v.runUpkeep)
	}
	s.disks.use(v)
	v.announce()
}

// chooseVolume picks the disk for a new replica: the next in turn with ample room,
// or else the emptiest. A slow disk is used only if no other has room, and a hung
// or draining one never.
func (s *Store) chooseVolume() (*volume, error) {
	volumes := s.all()
	turn := int(s.nextDisk.Add(1))
	var emptiest, emptiestPrompt *volume
	emptier := func(a, b *volume) *volume {
		if a == nil || b.space.room.Load() > a.space.room.Load() {
			return b
		}
		return a
	}
	hungRoom := false
	for i := range volumes {
		switch v := volumes[(turn+i)%len(volumes)]; {
		case v.err() != nil || v.draining.Load():
		case v.pace.hung.Load():
			hungRoom = hungRoom || v.space.room.Load() > 0
		case v.pace.slow():
			emptiest = emptier(emptiest, v)
		case v.space.room.Load() >= ampleRoom:
			return v, nil
		default:
			emptiest, emptiestPrompt = emptier(emptiest, v), emptier(emptiestPrompt, v)
		}
	}
	switch {
	case emptiestPrompt != nil && emptiestPrompt.space.room.Load() >= rpc.MaxPacket:
		return emptiestPrompt, nil
	case hungRoom && (emptiest == nil || emptiest.space.room.Load() < rpc.MaxPacket):
		return nil, ErrHung
	case emptiest == nil:
		return nil, errNoDisk
	}
	return emptiest, nil
}

var errNoDisk = rpc.Errorf(rpc.Code_IO, "the datanode has no working disk")
