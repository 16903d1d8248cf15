package dircache

import (
	"time"

	"golang.org/x/sys/unix"

	"dfs/rpc"
)

const (
	// renewInterval lets one renewal be late without stopping the timer.
	renewInterval = rpc.DelegationTime / 3
	// idleTime is how long after a delegation last had an answer the timer is still renewed.
	idleTime = time.Minute
)

// instant is a time on CLOCK_BOOTTIME. Go's own clock stops while the machine is suspended.
type instant int64

func bootTime() instant {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every kernel that Go supports has this clock
	return instant(now.Nano())
}

func (i instant) since(earlier instant) time.Duration { return time.Duration(i - earlier) }

// timer says whether the delegations may be used, and when to renew them. Cache.mu guards it.
type timer struct {
	renewed instant // from before the last confirmed renewal was sent, or 0
	asked   instant // when a renewal was last sent
	due     bool    // the next message must ask for one
	usedAt  instant
	inUse   bool // Run is awake
}

func (t *timer) isRunning(now instant) bool {
	return t.renewed != 0 && now.since(t.renewed) < rpc.DelegationTime
}

// noteUse says whether Run must be woken.
func (t *timer) noteUse(now instant) (wasIdle bool) {
	wasIdle, t.inUse, t.usedAt = !t.inUse, true, now
	return wasIdle
}

func (t *timer) staysInUse(now instant) bool {
	t.inUse = now.since(t.usedAt) < idleTime
	return t.inUse
}

// wantRenewal has the next message ask for a renewal, unless one has just done so.
func (t *timer) wantRenewal(now instant) {
	t.due = t.due || t.asked == 0 || now.since(t.asked) > renewInterval*3/2
}
