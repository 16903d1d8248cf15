package clocks

import (
	"sync/atomic"
	"time"

	"dfs/internal/clock"
	"dfs/internal/settings"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// steadyLevel is the feature level from which edits carry a steady time.
const steadyLevel rpc.Level = 2

// While something waits to expire, the steady time is logged a hundred times in each
// trash_retention, within these bounds. A restart loses the time that was not logged.
const minLogInterval, maxLogInterval = time.Second, 5 * time.Minute

// Steady tells the time by which trash, records and maintenance expire. It starts at the last
// logged time and advances with the monotonic clock, so it never runs faster than true time.
// It stands still while no namenode runs.
//
// Below steadyLevel the log has only dates. The clock then starts at the date of the newest
// deletion, never passes the date of a later edit, and dates the Maintenance edits.
type Steady struct {
	reading atomic.Pointer[clock.Reading]
	logged  atomic.Bool // the cluster is at steadyLevel
	// deadline is the steady time at which the last datanode's maintenance ends.
	deadline atomic.Int64
}

// Now returns the steady time, in nanoseconds. Start must have been called.
func (c *Steady) Now() int64 { return c.reading.Load().Now() }

func (c *Steady) set(now int64) { c.reading.Store(new(clock.Read(now))) }

// Logged says whether edits carry the steady time, so that all namenodes share it.
func (c *Steady) Logged() bool { return c.logged.Load() }

// KeepLoggingUntil has the time logged up to a deadline, even if the trash is empty.
func (c *Steady) KeepLoggingUntil(deadline int64) { c.deadline.Store(deadline) }

// Start sets the clock from a state that has been loaded.
func (c *Steady) Start(state *namespace.State, now time.Time) {
	c.logged.Store(state.Level() >= steadyLevel)
	newest, hasTrash := state.NewestDeletion()
	switch {
	case state.SteadyTime() != 0:
		c.set(state.SteadyTime())
	case hasTrash && newest.Before(now):
		c.set(newest.UnixNano())
	default:
		c.set(now.UnixNano())
	}
}

// Follow adjusts the clock after an edit has been applied. Own says that this namenode proposed it.
//
// A follower takes the leader's steady time even if that is earlier than its own. A follower
// that was ahead would, as the next leader, expire what had just been put in the trash.
func (c *Steady) Follow(state *namespace.State, edit *rpc.Edit, own bool) {
	c.logged.Store(state.Level() >= steadyLevel)
	switch {
	case state.SteadyTime() != 0:
		if !own {
			c.set(state.SteadyTime())
		}
	case edit.GetMaintenance() == nil && edit.Time < c.Now():
		c.set(edit.Time)
	}
}

// Stamp gives an edit its date and its steady time.
func (c *Steady) Stamp(edit *rpc.Edit, now time.Time) {
	edit.Time = now.UnixNano()
	if c.logged.Load() {
		edit.SteadyTime = c.Now()
	} else if edit.GetMaintenance() != nil {
		edit.Time = c.Now()
	}
}

// MaintenanceDue says whether a Maintenance edit would have work, or is needed to log the time.
func (c *Steady) MaintenanceDue(state *namespace.State) bool {
	now, last := c.Now(), state.SteadyTime()
	interval := maxLogInterval
	if retention := settings.TrashRetention.Get(state.Settings()); retention > 0 {
		interval = min(max(retention/100, minLogInterval), interval)
	}
	overdue := c.logged.Load() && time.Duration(now-last) >= interval
	return overdue && (state.AwaitsExpiry() || last < c.deadline.Load()) || state.MaintenanceDue(now)
}
