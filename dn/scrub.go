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

	bookmarkInterval = 30 * time.Second
)

// bookmark is the file "scrub": how far the newest round has come.
type bookmark struct {
	Began time.Time `json:"began"`
	// Next is the first replica that is not yet checked. It is nil after a round.
	Next *store.Key `json:"next"`
}

// scrubber verifies every replica, in order, once in each scrub_interval.
type scrubber struct {
	node  *node
	mark  bookmark
	share atomic.Uint64 // the bits of a float
}

func (s *scrubber) progress() float64 { return math.Float64frombits(s.share.Load()) }

func (s *scrubber) setProgress(share float64) { s.share.Store(math.Float64bits(share)) }

func (s *scrubber) file() memo.File[bookmark] {
	return memo.File[bookmark]{FS: s.node.config.FS, Path: filepath.Join(s.node.config.Dir, "scrub"), Kind: "scrub", Version: 1}
}

func (s *scrubber) run(ctx context.Context) {
	var err error
	if s.mark, err = s.file().Read(); err != nil {
		s.mark = bookmark{} // the bookmark only saves work
	}
	for ctx.Err() == nil {
		terms := s.node.cluster.terms()
		interval, age := settings.ScrubInterval.Get(terms.settings), time.Since(s.mark.Began)
		switch {
		case s.mark.Next != nil:
			s.round(ctx)
		case age >= interval || age < 0:
			s.mark = bookmark{Began: time.Now(), Next: new(store.Key)}
		default:
			s.setProgress(1)
			sleep(ctx, interval-age, terms.outdated)
		}
	}
}

// round goes on from the bookmark. Whatever happens to one replica, it goes to the next.
func (s *scrubber) round(ctx context.Context) {
	defer s.save()
	keys := s.node.store.Keys()
	slices.SortFunc(keys, store.Key.Compare)
	first, _ := slices.BinarySearchFunc(keys, *s.mark.Next, store.Key.Compare)
	pace, saved := s.pace(), time.Now()
	for i := first; i < len(keys); i++ {
		s.mark.Next = new(keys[i])
		s.setProgress(float64(i) / float64(len(keys)))
		if time.Since(saved) > bookmarkInterval {
			s.save()
			saved = time.Now()
		}
		if _ = s.node.verify(ctx, keys[i], nil, pace); ctx.Err() != nil {
			return
		}
	}
	s.mark.Next = nil
}

func (s *scrubber) pace() *throttle {
	var work, disks int64
	for _, disk := range s.node.store.Disks() {
		work += int64(disk.GetUsedBytes() + disk.GetReplicas()*rpc.ChunkSize)
		disks++
	}
	return newThrottle(func() int64 {
		interval := settings.ScrubInterval.Get(s.node.cluster.terms().settings)
		return max(minScrubRate, min(int64(2*float64(work)/interval.Seconds()), disks*maxScrubRate))
	})
}

func (s *scrubber) save() {
	if err := s.file().Write(s.mark); err != nil {
		s.node.logger.Warn("cannot save the scrubber's place", "error", err)
	}
}
