package store

import (
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"dfs/internal/wake"
)

const (
	// maxHeadroom is kept free beside the reserve, so that a full disk can still
	// log deletions and compact.
	maxHeadroom = 64 << 20
	// maxCredit is how much may be written before the free space is looked at again.
	maxCredit = 32 << 20
	// creditTime is how long it may go unseen, as other programs use the disk too.
	creditTime = 10 * time.Millisecond
)

// spaceSource is the part of a file system that has to do with free space.
type spaceSource interface {
	Space(path string) (total, free int64, err error)
	Allocate(dir string, size int64) (free func(), err error)
}

// space keeps a disk's writers out of its reserve and its headroom. Asking the file system
// at each write would be slow, so one look gives credit for some bytes, for a short time.
type space struct {
	fs      spaceSource
	path    string
	reserve *atomic.Int64 // the bytes to leave for other programs

	capacity   atomic.Int64
	room       atomic.Int64 // bytes free for replicas
	unreserved atomic.Int64 // the room and what is left of the headroom, without the advance
	credit     atomic.Int64 // the bytes of the room that may be written without another look
	measured   atomic.Pointer[time.Time]
	advance    advance

	// The namenode books room for writers by what it last heard. So it must hear of a
	// large fall before the next heartbeat.
	peak   atomic.Int64 // the most room since the last such fall
	fallen atomic.Bool

	device atomic.Uint64 // see disk.Watch.Device
}

func headroomOf(capacity int64) int64 { return min(maxHeadroom, capacity/16) }

// measure looks at the free space.
func (s *space) measure() error {
	total, free, err := s.fs.Space(s.path)
	if err != nil {
		return err
	}
	headroom := headroomOf(total)
	room := max(0, free+s.advance.held.Load()-s.reserve.Load()-headroom)
	s.advance.want(headroom, room)
	s.measured.Store(new(time.Now()))
	s.room.Store(room)
	s.unreserved.Store(free - s.reserve.Load())
	s.credit.Store(min(room/2, maxCredit))
	s.capacity.Store(total)
	switch peak := s.peak.Load(); {
	case room > peak:
		s.peak.Store(room)
	case 2*room < peak:
		s.peak.Store(room)
		s.fallen.Store(true)
	}
	return nil
}

// take counts bytes that are about to be written. It fails with ENOSPC if there is no room for them.
func (s *space) take(bytes int64) error {
	covered := s.advance.use(bytes)
	if s.credit.Add(-bytes) >= 0 && time.Since(*s.measured.Load()) < creditTime {
		return nil
	}
	if err := s.measure(); err != nil {
		return err
	}
	if !covered && s.room.Load() < s.advance.held.Load()+bytes {
		s.advance.giveUp()
		covered = s.advance.use(bytes)
	}
	if !covered && s.room.Load() < bytes {
		return syscall.ENOSPC
	}
	s.credit.Add(-bytes)
	return nil
}

// RoomHasFallen says, once, that the replica's disk has lost half of its room.
func (w *Writer) RoomHasFallen() bool { return w.volume.space.fallen.Swap(false) }

// advance is space that has been taken from the file system in advance. Clients accept
// bytes from programs because of what the last heartbeat said. If another program fills the
// disk meanwhile, those bytes go here. It counts as free space, and is given up when there is no other.
type advance struct {
	held   atomic.Int64 // bytes
	unused atomic.Int64 // of those that were given up, what has not been written since
	wanted wake.Signal
	size   atomic.Int64 // to take when wanted

	mu   sync.Mutex // guards free
	free func()     // nil while none is held
}

// want asks for an advance, if there is none and the disk has ample room for one.
func (a *advance) want(size, room int64) {
	if a.held.Load() == 0 && room > 2*size {
		a.size.Store(size)
		a.wanted.Raise()
	}
}

// giveUp frees the space for the volume's own writes.
func (a *advance) giveUp() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.free != nil {
		a.free()
		a.free = nil
		a.unused.Store(a.held.Swap(0))
	}
}

// use counts written bytes, and says whether the space that was given up holds them.
func (a *advance) use(bytes int64) bool { return a.unused.Add(-bytes) >= 0 }

// keepAdvance takes the advance whenever it is wanted and the disk is usable, until quit is closed.
func (s *space) keepAdvance(quit <-chan struct{}, usable func() bool) {
	a := &s.advance
	defer a.giveUp()
	for {
		select {
		case <-quit:
			return
		case <-a.wanted:
		}
		if a.held.Load() == 0 && usable() && errors.Is(s.takeAdvance(), errors.ErrUnsupported) {
			return
		}
	}
}

func (s *space) takeAdvance() error {
	a := &s.advance
	size := a.size.Load()
	free, err := s.fs.Allocate(s.path, size)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.free = free
	a.held.Store(size)
	a.unused.Store(0)
	return nil
}
