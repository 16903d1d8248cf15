package editlog

import (
	"sync/atomic"
	"time"
)

const (
	// maxStall is how long a member whose disk does not answer keeps its role.
	maxStall = 5 * time.Second
	// A leader hands over after slowStalls stalls of slowStall or more within slowPeriod.
	slowStall  = time.Second
	slowStalls = 3
	slowPeriod = 20 * time.Second
	// slowPause is the least time between two such hand-overs, in case all members are slow.
	slowPause = time.Minute
)

// deadline is when something should have happened. Any goroutine may read it.
type deadline struct {
	at atomic.Int64 // since programStart, or 0 for none
}

var programStart = time.Now()

func (d *deadline) set(after time.Duration) { d.at.Store(int64(time.Since(programStart) + after)) }
func (d *deadline) clear()                  { d.at.Store(0) }

// missedBy returns how long ago the deadline passed, or 0.
func (d *deadline) missedBy() time.Duration {
	at := d.at.Load()
	if at == 0 {
		return 0
	}
	return max(0, time.Since(programStart)-time.Duration(at))
}

// stallDetector measures how late the loop's ticks are. The loop stalls when the holder of
// the loop lock does not come back, mostly because the disk does not answer. The loop cannot
// report that itself, so other goroutines call duration.
type stallDetector struct {
	nextTick deadline

	// The loop lock guards these.
	recent     []time.Time // when the last few slow stalls ended
	handedOver time.Time
}

// duration returns for how long the loop has stalled, or 0.
func (s *stallDetector) duration() time.Duration { return s.nextTick.missedBy() }

// noteTick is told of a tick, and when the next is due. It returns how late this one is.
func (s *stallDetector) noteTick(next time.Duration) (stall time.Duration) {
	stall = s.duration()
	s.nextTick.set(next)
	return stall
}

// tooSlowToLead counts a leader's stall if it was a slow one, and says whether the leader should hand over.
func (s *stallDetector) tooSlowToLead(stall time.Duration, now time.Time) bool {
	if stall < slowStall {
		return false
	}
	s.recent = append(s.recent[max(0, len(s.recent)-slowStalls+1):], now)
	return len(s.recent) == slowStalls && now.Sub(s.recent[0]) < slowPeriod && now.Sub(s.handedOver) > slowPause
}

func (s *stallDetector) noteHandOver(now time.Time) { s.handedOver = now }
