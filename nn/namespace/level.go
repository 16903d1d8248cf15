package namespace

import (
	"maps"
	"time"

	"dfs/internal/settings"
	"dfs/rpc"
)

// Level returns the feature level, which says what edits the log may hold.
func (s *State) Level() rpc.Level { return s.level }

func (t *txn) raiseLevel(edit *rpc.RaiseLevel) *rpc.Error {
	level := rpc.Level(edit.GetLevel())
	if level <= t.level || level > rpc.LatestLevel {
		return rpc.Errorf(rpc.Code_INVALID, "feature level %d cannot follow %d", level, t.level)
	}
	wasFirst := t.level == rpc.FirstLevel
	t.level, t.footprint.ChangedAll = level, true
	if wasFirst {
		t.jobs.start(quotaIndexJob, 0, 0)
	}
	t.takeSettings(merged(edit.Defaults, t.settings))
	return nil
}

// firstLevelDefaults are the settings of a log that has recorded no defaults. Replaying such a
// log depends on them, so they do not follow the defaults of package settings.
var firstLevelDefaults = settings.Values{
	"replication":        3,
	"max_replication":    32,
	"block_size":         128 << 20,
	"heartbeat_interval": int64(3 * time.Second),
	"dead_after":         int64(10 * time.Minute),
	"lease_timeout":      int64(time.Minute),
	"io_timeout":         int64(10 * time.Minute),
	"trash_retention":    int64(72 * time.Hour),
	"scrub_interval":     int64(14 * 24 * time.Hour),
	"repair_bandwidth":   200 << 20,
	"hot_readers":        16,
}

// blockSizes describes isBlockSize. Replaying a log depends on these bounds, so they never change.
const blockSizes = "a size from 1MiB to 2GiB"

func isBlockSize(size uint64) bool { return size >= 1<<20 && size <= 2<<30 }

// setting returns the value of a setting as the log has it. Edits must read settings only this way.
func setting[T ~int | ~int64](h *header, key settings.Key[T]) T {
	if value, logged := h.settings[key.Name]; logged {
		return T(value)
	}
	return T(firstLevelDefaults[key.Name])
}

// Settings returns the settings that the log has recorded. The map never changes.
func (s *State) Settings() settings.Values { return s.settings }

// HasSetting says whether a setting exists at the cluster's feature level.
func (s *State) HasSetting(name string) bool {
	_, ok := merged(firstLevelDefaults, s.settings)[name]
	return ok
}

// configure checks nothing, because the bounds of a setting may differ between versions of dfs.
func (t *txn) configure(edit *rpc.Configure) {
	t.takeSettings(merged(t.settings, edit.GetSettings()))
	t.footprint.ChangedAll = true // a directory's attributes show the default policy
}

func merged(base, overrides settings.Values) settings.Values {
	values := settings.Values{}
	maps.Copy(values, base)
	maps.Copy(values, overrides)
	return values
}
