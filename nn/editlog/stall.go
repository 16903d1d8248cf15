package editlog

import (
	"sync/atomic"
	"time"
)

// The log stalls when the holder of the turn does not come back, mostly from a disk that
// does not answer. Nothing that needs the turn can report that, so other goroutines
// find it out from the ticks that are missed.

const (
	// maxStall is how long a member whose disk does not answer keeps its role.
	maxStall = 5 * time.Second
	// A leader hands over after slowStalls stalls of slowStall or more within slowPeriod.
	slowStall  = time.Second
	slowStalls = 3
	slowPeriod = 20 * time.Second
	// slowPause keeps members that are all slow from passing the lead around.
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

// stalls measures how late the ticks are.
type stalls struct {
	nextTick deadline

	// These belong to the holder of the turn.
	recent     []time.Time // when the last few slow stalls ended
	handedOver time.Time
}

// noteSlow counts a slow stall of a leader, and says whether it should hand over.
func (s *stalls) noteSlow(now time.Time) bool {
	s.recent = append(s.recent[max(0, len(s.recent)-slowStalls+1):], now)
	return len(s.recent) == slowStalls && now.Sub(s.recent[0]) < slowPeriod && now.Sub(s.handedOver) > slowPause
}

// Delay returns for how long the log has stalled, or has waited for a majority to confirm a Barrier.
func (l *Log[T]) Delay() time.Duration {
	return max(l.stalls.nextTick.missedBy(), l.barriers.answerDue.missedBy())
}

// Stuck says that the log has stalled for so long that the other members count this one as down.
func (l *Log[T]) Stuck() bool { return l.stalls.nextTick.missedBy() > maxStall }

// AbandonIfStuck gives up a leadership without the turn, if the log is Stuck and has other
// voters. Barriers then fail at once. The machine's Follow comes when the stall has ended.
func (l *Log[T]) AbandonIfStuck(term uint64) (abandoned bool) {
	return l.Stuck() && !l.leadsAlone.Load() && l.barriers.abandon(term)
}

// tendStalls notes a tick, and ends a leadership that stalls have made useless.
func (l *Log[T]) tendStalls() {
	late, now := l.stalls.nextTick.missedBy(), time.Now()
	if len(l.members) > 1 {
		l.stalls.nextTick.set(tickInterval)
	} else {
		l.stalls.nextTick.set(idleInterval)
	}
	switch {
	case l.leading == 0:
	case l.barriers.isAbandoned():
		l.resign()
	case late >= slowStall && l.stalls.noteSlow(now) && l.handOverAfter(late):
		l.stalls.handedOver = now
		l.config.Logger.Warn("this namenode is slow, and asks another to lead: check its disk", "folder", l.config.Dir, "last_wait", late)
	}
}
