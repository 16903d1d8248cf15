package compaction

import (
	"sync"
	"time"

	"dfs/internal/retry"
	"dfs/nn/repair"
)

// longestBackoff is the longest pause after a failed run, in intervals.
const longestBackoff = 150

// schedule remembers, for the listed files that are being written or compacted, when each may next have a run.
type schedule struct {
	mu    sync.Mutex // guards files and what it points to
	files map[uint64]*fileSchedule
}

type fileSchedule struct {
	claimed    bool      // by a run
	conflicted bool      // a commit has failed because of that run
	busySince  time.Time // zero if the file was not seen busy since its last thorough run
	notBefore  time.Time
	backoff    retry.Backoff
}

// update changes a file's schedule, which it makes if there is none.
func (s *schedule) update(file uint64, change func(*fileSchedule)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files[file] == nil {
		s.files[file] = new(fileSchedule)
	}
	change(s.files[file])
}

func (s *schedule) isDue(file uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.files[file]
	return f == nil || !f.claimed && !time.Now().Before(f.notBefore)
}

// claim fails if the file has a run. Otherwise the caller must call release.
func (s *schedule) claim(file uint64) (ok bool) {
	s.update(file, func(f *fileSchedule) { ok, f.claimed = !f.claimed, true })
	return ok
}

func (s *schedule) release(file uint64) {
	s.update(file, func(f *fileSchedule) { f.claimed, f.conflicted = false, false })
}

func (s *schedule) forget(file uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.files[file]; f != nil && !f.claimed {
		delete(s.files, file)
	}
}

// busyFor notes that a file is being written, and returns for how long that has gone on.
func (s *schedule) busyFor(file uint64) (busy time.Duration) {
	s.update(file, func(f *fileSchedule) {
		if f.busySince.IsZero() {
			f.busySince = time.Now()
		}
		busy = time.Since(f.busySince)
	})
	return busy
}

func (s *schedule) noteThoroughRun(file uint64) {
	s.update(file, func(f *fileSchedule) { f.busySince = time.Time{} })
}

func (s *schedule) noteSuccess(file uint64) {
	s.update(file, func(f *fileSchedule) { f.backoff = retry.Backoff{} })
}

func (s *schedule) noteFailure(file uint64, interval time.Duration) {
	s.update(file, func(f *fileSchedule) {
		f.backoff.First, f.backoff.Longest = interval, longestBackoff*interval
		f.notBefore = time.Now().Add(f.backoff.Next())
	})
}

func (s *schedule) noteConflict(file uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.files[file]; f != nil && f.claimed {
		f.conflicted = true
	}
}

// takeConflict says whether noteConflict was called since the last call.
func (s *schedule) takeConflict(file uint64) (conflicted bool) {
	s.update(file, func(f *fileSchedule) { conflicted, f.conflicted = f.conflicted, false })
	return conflicted
}

// spaceBudget lets all runs together use a quarter of the free space, which leaves the rest to
// writers. A run that writes very little needs none, so a full cluster is compacted too.
type spaceBudget struct {
	blocks Blocks

	mu    sync.Mutex // guards taken
	taken uint64
}

// take calls use with the bytes that are left, and sets aside as many as it returns, until giveBack.
func (b *spaceBudget) take(use func(room uint64) uint64) (giveBack func()) {
	share := b.blocks.Space().GetFreeBytes() / 4
	b.mu.Lock()
	defer b.mu.Unlock()
	used := use(max(share-min(b.taken, share), repair.SmallAssembly))
	b.taken += used
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.taken -= used
	}
}
