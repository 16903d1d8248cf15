package dn

import (
	"context"
	"math"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"dfs/dn/memo"
	"dfs/dn/store"
	"dfs/internal/settings"
	"dfs/rpc"
)

const (
	// A round is paced to take half the interval, within these rates for each disk.
	minScrubRate = 4 << 20
	maxScrubRate = 128 << 20

	scrubSaveInterval = 30 * time.Second
)

// scrubPosition is the file "scrub": how far the newest round has come.
type scrubPosition struct {
	Began time.Time `json:"began"`
	// Next is the first replica that is not yet checked. It is nil after a round.
	Next *store.Key `json:"next"`
}

// scrubber verifies every replica, in order, once in each scrub_interval.
type scrubber struct {
	node     *node
	position scrubPosition
	done     atomic.Uint64 // the fraction of the round that is done, as the bits of a float64
}

func (s *scrubber) progress() float64 { return math.Float64frombits(s.done.Load()) }

func (s *scrubber) setProgress(fraction float64) { s.done.Store(math.Float64bits(fraction)) }

func (s *scrubber) file() memo.File[scrubPosition] {
	return memo.File[scrubPosition]{FS: s.node.config.FS, Path: filepath.Join(s.node.config.Dir, "scrub"), Kind: "scrub", Version: 1}
}

func (s *scrubber) run(ctx context.Context) {
	var err error
	s.position, err = s.file().Read()
	if err != nil {
		s.position = scrubPosition{} // without the file, a new round starts
	}
	for ctx.Err() == nil {
		config := s.node.cluster.config()
		interval, age := settings.ScrubInterval.Get(config.settings), time.Since(s.position.Began)
		switch {
		case s.position.Next != nil:
			s.round(ctx)
		case age >= interval || age < 0:
			s.position = scrubPosition{Began: time.Now(), Next: new(store.Key)}
		default:
			s.setProgress(1)
			sleepOrWake(ctx, interval-age, config.outdated)
		}
	}
}

// round goes on from the saved position. Whatever happens to one replica, it goes to the next.
func (s *scrubber) round(ctx context.Context) {
	defer s.save()
	keys := s.node.store.Keys()
	slices.SortFunc(keys, store.Key.Compare)
	first, _ := slices.BinarySearchFunc(keys, *s.position.Next, store.Key.Compare)
	pace, saved := s.pace(), time.Now()
	for i := first; i < len(keys); i++ {
		s.position.Next = new(keys[i])
		s.setProgress(float64(i) / float64(len(keys)))
		if time.Since(saved) > scrubSaveInterval {
			s.save()
			saved = time.Now()
		}
		_ = s.node.verify(ctx, keys[i], nil, pace)
		if ctx.Err() != nil {
			return
		}
	}
	s.position.Next = nil
}

func (s *scrubber) pace() *throttle {
	var work, disks int64
	for _, disk := range s.node.store.Disks() {
		work += int64(disk.GetUsedBytes() + disk.GetReplicas()*rpc.ChunkSize)
		disks++
	}
	return newThrottle(func() int64 {
		interval := settings.ScrubInterval.Get(s.node.cluster.config().settings)
		return max(minScrubRate, min(int64(2*float64(work)/interval.Seconds()), disks*maxScrubRate))
	})
}

func (s *scrubber) save() {
	if err := s.file().Write(s.position); err != nil {
		s.node.logger.Warn("cannot save the scrubber's place", "error", err)
	}
}
