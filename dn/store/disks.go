package store

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"dfs/dn/memo"
	"dfs/rpc"
)

// ampleRoom is enough for a disk to take its turn at new replicas beside emptier ones.
const ampleRoom = 1 << 30

// roster lists the paths at which the node has had a disk, and still expects one.
// It is the file "disks" in the node's folder.
type roster struct {
	Paths []string `json:"paths"`
}

// rosterName names a disk within the node's folder so that the folder can be moved.
func (s *Store) rosterName(path string) string {
	if within, err := filepath.Rel(s.dir, path); err == nil && filepath.IsLocal(within) {
		path = within
	}
	return printable(path)
}

// SetDisks loads the disks that are new or have failed, and lets go of those that
// are no longer listed. A disk that cannot be loaded is a failed one, not an
// error. A newer format is refused before anything is touched.
func (s *Store) SetDisks(paths []string, reserve int64) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	file := memo.File[roster]{FS: s.fs, Path: filepath.Join(s.dir, "disks"), Kind: "disks", Version: 1}
	known, err := file.Read()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	kept, added, err := s.plan(paths)
	if err != nil {
		return err
	}
	s.reserve.Store(reserve)
	s.keepOnly(kept)

	var expected roster
	for _, v := range kept {
		expected.Paths = append(expected.Paths, s.rosterName(v.path))
	}
	for i, v := range added {
		name := s.rosterName(v.path)
		used := slices.Contains(known.Paths, name)
		if err := errors.Join(v.identify(used), v.distinctFrom(slices.Concat(kept, added[:i]))); err != nil {
			_ = v.fail(err)
		}
		if used || v.err() == nil {
			expected.Paths = append(expected.Paths, name)
		}
	}
	if slices.Sort(expected.Paths); !slices.Equal(expected.Paths, known.Paths) {
		if err := file.Write(expected); err != nil {
			return err
		}
	}
	s.add(added)
	return nil
}

// plan returns the volumes that go on, and new ones for the other paths.
func (s *Store) plan(paths []string) (kept, added []*volume, err error) {
	for _, path := range paths {
		path = filepath.Clean(path)
		here := func(v *volume) bool { return v.path == path && v.err() == nil }
		if slices.ContainsFunc(slices.Concat(kept, added), here) {
			return nil, nil, rpc.Errorf(rpc.Code_INVALID, "disk %s is listed twice", path)
		}
		if i := slices.IndexFunc(s.all(), here); i >= 0 && s.all()[i].checkMarker() == nil {
			kept = append(kept, s.all()[i])
			continue
		}
		v := newVolume(&s.shared, path)
		if _, err := v.markerFile().Read(); rpc.CodeOf(err) == rpc.Code_UNSUPPORTED {
			return nil, nil, err
		}
		added = append(added, v)
	}
	return kept, added, nil
}

func (s *Store) keepOnly(kept []*volume) {
	for _, v := range *s.volumes.Swap(&kept) {
		if !slices.Contains(kept, v) {
			v.close()
			v.announce()
		}
	}
}

func (v *volume) distinctFrom(others []*volume) error {
	for _, other := range others {
		if other.id == v.id && other.err() == nil {
			return fmt.Errorf("it is the same disk as %s: list only one of them", other.path)
		}
	}
	return nil
}

// add loads volumes side by side, and puts them to use.
func (s *Store) add(added []*volume) {
	var loading sync.WaitGroup
	for _, v := range added {
		loading.Go(func() {
			if v.err() != nil {
				return
			}
			if err := v.load(); err != nil {
				_ = v.fail(err)
			}
		})
	}
	loading.Wait()
	for _, v := range added {
		if serial := s.serial.Load(); serial < v.index.newest {
			s.serial.Add(v.index.newest - serial)
		}
	}
	all := slices.Concat(s.all(), added)
	s.volumes.Store(&all)
	for _, v := range added {
		if v.err() == nil && !s.manual {
			v.start()
		}
		v.announce()
	}
}

// Disks describes the disks. It fails any that is no longer mounted.
func (s *Store) Disks() []*rpc.Disk {
	var disks []*rpc.Disk
	for _, v := range s.all() {
		disks = append(disks, v.status())
	}
	return disks
}

// chooseVolume picks the disk for a new replica: the next in turn with ample
// room, or else the emptiest.
func (s *Store) chooseVolume() (*volume, error) {
	volumes := s.all()
	turn := int(s.turn.Add(1))
	var emptiest *volume
	for i := range volumes {
		switch v := volumes[(turn+i)%len(volumes)]; {
		case v.err() != nil:
		case v.room.Load() >= ampleRoom:
			return v, nil
		case emptiest == nil || v.room.Load() > emptiest.room.Load():
			emptiest = v
		}
	}
	if emptiest == nil {
		return nil, rpc.Errorf(rpc.Code_IO, "the datanode has no working disk")
	}
	return emptiest, nil
}
