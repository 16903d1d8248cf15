// Package settings names the settings that hold for a whole cluster, with their
// defaults and bounds. The namenode logs their values, and passes them on to
// datanodes and clients.
//
// To add a setting, add one line to the list below. It needs a feature level that is not yet
// released (rpc.LatestLevel), because only the edit that raises the level logs the default. A
// cluster that is already at that level refuses to change the setting.
package settings

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// The settings.
var (
	Replication       = define("replication", count, 3, 1, 512, "replicas of a new file")
	MaxReplication    = define("max_replication", count, 32, 1, 512, "the most replicas that anyone may ask for")
	BlockSize         = define[int64]("block_size", size, 128<<20, 1<<20, 2<<30, "block size of a new file")
	HeartbeatInterval = define("heartbeat_interval", duration, 3*time.Second, 10*time.Millisecond, time.Hour, "a datanode that misses three heartbeats is stale")
	DeadAfter         = define("dead_after", duration, 10*time.Minute, 100*time.Millisecond, year, "when the blocks of a silent datanode are copied")
	LeaseTimeout      = define("lease_timeout", duration, time.Minute, time.Second, day, "how long a silent client keeps its files and locks")
	IOTimeout         = define("io_timeout", duration, 10*time.Minute, 0, year, "how long a call waits for the cluster; 0 is for ever")
	TrashRetention    = define("trash_retention", duration, 3*day, 0, 100*year, "how long the trash keeps things; 0 turns it off")
	ScrubInterval     = define("scrub_interval", duration, 14*day, time.Second, 10*year, "how often every replica is read and checked")
	RepairBandwidth   = define[int64]("repair_bandwidth", rate, 200<<20, 0, math.MaxInt64, "bytes a second that a datanode copies in the background; 0 is no limit")
	HotReaders        = define("hot_readers", count, 16, 0, math.MaxInt32, "clients reading one replica that earn its block another; 0 is never")
	CompactAfter      = define("compact_after", duration, 10*time.Second, 0, day, "how long a file is idle before it is compacted fully; 0 turns compaction off")
)

// Values holds settings by name. One that is absent has its default.
type Values map[string]int64

// Defaults returns every setting with its default.
func Defaults() Values {
	values := Values{}
	for _, setting := range all {
		values[setting.Name] = setting.byDefault
	}
	return values
}

// Key reads one setting with its proper type.
type Key[T ~int | ~int64] struct{ *Setting }

// Get returns the setting's value.
func (k Key[T]) Get(values Values) T { return T(k.value(values)) }

// Setting describes one setting.
type Setting struct {
	Name, Meaning string

	unit                 unit
	byDefault, low, high int64
}

var all []*Setting

func define[T ~int | ~int64](name string, unit unit, byDefault, low, high T, meaning string) Key[T] {
	setting := &Setting{name, meaning, unit, int64(byDefault), int64(low), int64(high)}
	all = append(all, setting)
	return Key[T]{setting}
}

// All lists the settings.
func All() []*Setting { return slices.Clone(all) }

// Find returns the setting of that name.
func Find(name string) (*Setting, error) {
	var names []string
	for _, setting := range all {
		if setting.Name == name {
			return setting, nil
		}
		names = append(names, setting.Name)
	}
	return nil, fmt.Errorf("unknown setting %q: the settings are %s", name, strings.Join(names, ", "))
}

func (s *Setting) value(values Values) int64 {
	if value, ok := values[s.Name]; ok {
		return value
	}
	return s.byDefault
}

// Format returns the setting's value as people type it.
func (s *Setting) Format(values Values) string { return s.unit.format(s.value(values)) }

// Parse reads a value as people type it, and checks its bounds.
func (s *Setting) Parse(text string) (int64, error) {
	value, err := s.unit.parse(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%s: %w", s.Name, err)
	}
	return value, s.check(value)
}

func (s *Setting) check(value int64) error {
	if value < s.low || value > s.high {
		format := s.unit.format
		return fmt.Errorf("%s: %s is not between %s and %s", s.Name, format(value), format(s.low), format(s.high))
	}
	return nil
}

// Parse reads assignments of the form KEY=VALUE.
func Parse(assignments []string) (Values, error) {
	values := Values{}
	for _, assignment := range assignments {
		name, text, ok := strings.Cut(assignment, "=")
		if !ok {
			return nil, fmt.Errorf("%q is not of the form KEY=VALUE", assignment)
		}
		setting, err := Find(strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		if values[setting.Name], err = setting.Parse(text); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Check says whether a cluster can run with these values.
func (v Values) Check() error {
	for name, value := range v {
		setting, err := Find(name)
		if err != nil {
			return err
		}
		if err := setting.check(value); err != nil {
			return err
		}
	}
	if wanted, most := Replication.Get(v), MaxReplication.Get(v); wanted > most {
		return fmt.Errorf("replication: %d is more than max_replication, which is %d", wanted, most)
	}
	return nil
}
