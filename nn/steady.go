package nn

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
// trash_retention, within these bounds. A restart loses what was not logged.
const shortestSteadyPause, longestSteadyPause = time.Second, 5 * time.Minute

// steadyClock tells the time by which trash, records and maintenance expire. It goes on
// from the log's by the monotonic clock, so it never runs faster than true time. It
// stands still while no namenode runs.
//
// Below steadyLevel the log has only dates. The clock then starts from the newest
// deletion's, stays behind those of later edits, and dates the Maintenance edits.
type steadyClock struct {
	reading atomic.Pointer[clock.Reading]
	logged  atomic.Bool // the cluster is at steadyLevel
	// awaited is the steady time at which the last maintenance ends.
	awaited atomic.Int64
}

func (c *steadyClock) now() int64    { return c.reading.Load().Now() }
func (c *steadyClock) set(now int64) { c.reading.Store(new(clock.Read(now))) }

// start sets the clock from a state that has been loaded.
func (c *steadyClock) start(state *namespace.State, now time.Time) {
	c.logged.Store(state.Level() >= steadyLevel)
	switch newest, waits := state.NewestDeletion(); {
	case state.SteadyTime() != 0:
		c.set(state.SteadyTime())
	case waits && newest.Before(now):
		c.set(newest.UnixNano())
	default:
		c.set(now.UnixNano())
	}
}

// follow takes in an edit that has been applied to the state. The leader's steady time
// replaces this one even if it is earlier: were a follower ahead, then on taking over
// it would expire what the leader had just put in the trash.
func (c *steadyClock) follow(state *namespace.State, edit *rpc.Edit, own bool) {
	c.logged.Store(state.Level() >= steadyLevel)
	switch {
	case state.SteadyTime() != 0:
		if !own {
			c.set(state.SteadyTime())
		}
	case edit.GetMaintenance() == nil && edit.Time < c.now():
		c.set(edit.Time)
	}
}

// stamp gives an edit its times.
func (c *steadyClock) stamp(edit *rpc.Edit, now time.Time) {
	edit.Time = now.UnixNano()
	if c.logged.Load() {
		edit.SteadyTime = c.now()
	} else if edit.GetMaintenance() != nil {
		edit.Time = c.now()
	}
}

// choresDue says whether a Maintenance edit would have work, or is needed to log the time.
func (c *steadyClock) choresDue(state *namespace.State) bool {
	now, last := c.now(), state.SteadyTime()
	pause := longestSteadyPause
	if retention := settings.TrashRetention.Get(state.Settings()); retention > 0 {
		pause = min(max(retention/100, shortestSteadyPause), pause)
	}
	overdue := c.logged.Load() && time.Duration(now-last) >= pause
	return overdue && (state.AwaitsExpiry() || last < c.awaited.Load()) || state.MaintenanceDue(now)
}

// endMaintenanceAfter sets when a datanode's maintenance ends.
func (s *server) endMaintenanceAfter(record *rpc.DatanodeRecord, duration time.Duration) {
	record.Until = s.clock.Now().Add(duration).UnixNano()
	if s.steady.logged.Load() {
		record.SteadyUntil = s.steady.now() + int64(duration)
	}
}

// loadDatanodes tells the keeper what the registry says of the datanodes. The keeper
// gets the end of a maintenance by this machine's clock.
func (s *server) loadDatanodes() {
	records, now := datanodes.all(s), time.Now()
	var awaited int64
	for _, record := range records {
		if record.SteadyUntil != 0 {
			record.Until = now.UnixNano() + (record.SteadyUntil - s.steady.now())
		} else if record.Until != 0 {
			record.Until -= int64(s.clock.Correction())
		}
		awaited = max(awaited, record.SteadyUntil)
	}
	s.steady.awaited.Store(awaited)
	s.keeper.SetNodes(records, now)
}

func (s *server) startSteadyClock() {
	s.state.mu.RLock()
	defer s.state.mu.RUnlock()
	s.steady.start(s.state.state, s.clock.Now())
}

// logExpired gives one line to what one entry of the log has expired from the trash.
func (s *server) logExpired(expired []namespace.Expired) {
	if len(expired) == 0 {
		return
	}
	var files, bytes uint64
	for _, deletion := range expired {
		files, bytes = files+deletion.Files, bytes+deletion.Bytes
	}
	s.logger.Info("trash has expired", "deletions", len(expired), "files", files, "bytes", bytes,
		"first", expired[0].Path, "last", expired[len(expired)-1].Path)
}
