package store

import "sync/atomic"

// roomWatch notices that a disk's room has fallen far, which the namenode should
// hear before the next heartbeat: it books room for writers by what it last heard.
type roomWatch struct {
	peak   atomic.Int64 // since the last fall
	fallen atomic.Bool
}

func (w *roomWatch) note(room int64) {
	switch peak := w.peak.Load(); {
	case room > peak:
		w.peak.Store(room)
	case 2*room < peak:
		w.peak.Store(room)
		w.fallen.Store(true)
	}
}

// RoomHasFallen says, once, that the replica's disk has lost half of its room.
func (w *Writer) RoomHasFallen() bool { return w.volume.roomWatch.fallen.Swap(false) }
