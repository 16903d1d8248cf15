// Package compaction gives back the bytes of blocks that no file uses, and joins a file's short
// extents. The leader has datanodes copy a file's bytes out of some blocks into new ones, and then
// logs that the extents have moved. The old blocks lose their last references, and are freed.
//
// The namespace lists the files that may need it. The Compactor goes through that list, choice.go
// picks the blocks to empty, and a run (run.go) empties them, one stage (stage.go) at a time.
//
// Invariants:
//   - A block is emptied only if nothing else refers to it, and then wholly. So a finished run
//     frees at least as much as it has written.
//   - No extent moves to a block until that block's copies are proven.
//   - Only the log holds state that matters. The next leader ends the runs of this one, which
//     frees their unused blocks, and finds their files in the list again.
package compaction

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dfs/internal/retry"
	"dfs/internal/settings"
	"dfs/nn/leader"
	"dfs/nn/namespace"
	"dfs/nn/replicated"
	"dfs/rpc"
)

const (
	firstLevel rpc.Level = 2
	// maxRuns is how many files are compacted at once. A small file's run mostly waits.
	maxRuns = 16
	// After reading the list for some time, a sweep rests so many times as long.
	changedRest, sharedRest = 9, 49
)

// Log is what compaction needs of a leader.Term.
type Log interface {
	Commit(edits ...*rpc.Edit) error
}

// Blocks is what compaction needs of the repair.Keeper.
type Blocks interface {
	Assemble(block uint64, parts []namespace.Extent) (holders []string, outcome <-chan error, err error)
	IsProven(block uint64, coded bool) bool
	Space() *rpc.Space
}

// Config is what a Compactor works with.
type Config struct {
	Log    Log
	State  *replicated.State
	Blocks Blocks
	// Allowed says that the leader serves, and is not in safe mode.
	Allowed func() bool
	// Now is the clock that dates edits.
	Now     func() time.Time
	Metrics *Metrics
	Logger  *slog.Logger
}

// Compactor compacts files during one term.
type Compactor struct {
	Config
	schedule schedule
	space    spaceBudget
	slots    chan struct{} // has a value for each run
	running  sync.WaitGroup
	listed   [namespace.Compacting]atomic.Int64 // how many files the last sweep of each listing saw
}

// New returns a compactor that does nothing until Run.
func New(config Config) *Compactor {
	return &Compactor{
		Config: config, schedule: schedule{files: map[uint64]*fileSchedule{}},
		space: spaceBudget{blocks: config.Blocks}, slots: make(chan struct{}, maxRuns),
	}
}

// NoteConflict says that a writer's commit has failed because a file's extents had moved. It does not wait.
func (c *Compactor) NoteConflict(file uint64) { c.schedule.noteConflict(file) }

// Run compacts until ctx ends.
func (c *Compactor) Run(ctx context.Context) {
	defer c.running.Wait()
	c.running.Go(func() { c.watchShared(ctx) })
	for retry.Sleep(ctx, c.interval()) == nil {
		if !c.Allowed() || c.State.Level() < firstLevel {
			continue
		}
		leader.WarnIfFailed(c.Logger, "preparing compaction", c.prepare())
		c.sweep(ctx, namespace.Changed, changedRest)
	}
}

// watchShared looks at the files that share their dead bytes. A block does not know its files, so
// no edit can tell which of them it has left unshared. But without an edit none has changed.
func (c *Compactor) watchShared(ctx context.Context) {
	var sweptAt uint64
	for retry.Sleep(ctx, 5*c.interval()) == nil {
		if index := c.State.Index(); index != sweptAt && c.sweep(ctx, namespace.Shared, sharedRest) {
			sweptAt = index
		}
	}
}

// idleTime is how long a file must be unchanged to count as idle. Zero turns compaction off.
func (c *Compactor) idleTime() time.Duration { return settings.CompactAfter.Get(c.State.Settings()) }

// interval is the pause between two looks at a file that is being written.
func (c *Compactor) interval() time.Duration {
	if idle := c.idleTime(); idle > 0 {
		return min(max(idle/5, 10*time.Millisecond), 2*time.Second)
	}
	return time.Second
}

func (c *Compactor) mayLog() bool {
	return c.Allowed() && !replicated.View(c.State, (*namespace.State).KeepsBlocks)
}

func (c *Compactor) mayCompact() bool { return c.idleTime() > 0 && c.mayLog() }

// prepare has the namespace keep its list, and ends the compactions that are logged but have no run.
func (c *Compactor) prepare() error {
	if c.mayCompact() && !replicated.View(c.State, (*namespace.State).TracksCandidates) {
		return c.Log.Commit(&rpc.Edit{Op: &rpc.Edit_TrackCandidates{TrackCandidates: &rpc.TrackCandidates{}}})
	}
	for _, file := range c.page(namespace.Compacting, 0) {
		if !c.schedule.claim(file) {
			continue
		}
		err := c.Log.Commit(endCompaction(file))
		c.schedule.release(file)
		if err != nil {
			return err
		}
	}
	return nil
}

func endCompaction(file uint64) *rpc.Edit {
	return &rpc.Edit{Op: &rpc.Edit_EndCompaction{EndCompaction: &rpc.EndCompaction{Inode: file}}}
}

// page returns some of the files that have a listing, from an inode on.
func (c *Compactor) page(listing namespace.Listing, from uint64) []uint64 {
	return replicated.View(c.State, func(state *namespace.State) (files []uint64) {
		for file := range state.Listed(listing, from) {
			if files = append(files, file); len(files) == namespace.MaxSettled {
				break
			}
		}
		return files
	})
}

// sweep looks once at each file that has a listing. It says whether none needs another look until the next edit.
func (c *Compactor) sweep(ctx context.Context, listing namespace.Listing, rest int) (complete bool) {
	complete = true
	for from, seen := uint64(0), 0; c.mayLog(); {
		files := c.page(listing, from)
		if len(files) == 0 {
			c.listed[listing].Store(int64(seen))
			return complete
		}
		from, seen = files[len(files)-1]+1, seen+len(files)
		began := time.Now()
		found := c.examine(files, listing)
		took := time.Since(began)
		complete = c.settle(found.settled) && complete && !found.waiting && len(found.due) == 0
		for _, file := range found.due {
			c.start(ctx, file)
		}
		if retry.Sleep(ctx, time.Duration(rest)*took) != nil {
			break
		}
	}
	return false
}

// findings is what some listed files need.
type findings struct {
	due     []uint64
	settled []*rpc.SettleCandidates_File
	waiting bool // some must be looked at again
}

// examine judges some listed files. While compaction is off, it only drops the deleted ones from the list.
func (c *Compactor) examine(files []uint64, listing namespace.Listing) (found findings) {
	state, off := c.State.Frozen(), c.idleTime() == 0
	for _, id := range files {
		file, exists := state.Candidate(id)
		if !exists {
			found.settled = append(found.settled, &rpc.SettleCandidates_File{Inode: id})
			continue
		}
		if off || !file.Movable || !c.schedule.isDue(id) {
			found.waiting = true
			continue
		}
		l, idle := layoutOf(state, id), c.isIdle(file)
		switch {
		case len(l.choose(c.effortFor(file), isMovable)) > 0:
			found.due = append(found.due, id)
		case !idle || l.hasOpenBlock():
			found.waiting = true
		default:
			shared := len(l.choose(thorough, anyBlock)) > 0
			if !shared || listing != namespace.Shared {
				found.settled = append(found.settled, &rpc.SettleCandidates_File{Inode: id, Version: file.Version, Shared: shared})
			}
		}
	}
	return found
}

// isIdle goes by the ctime, which a writer cannot set. One in the future is from a clock that was wrong.
func (c *Compactor) isIdle(file namespace.Candidate) bool {
	return c.Now().Sub(time.Unix(0, file.Ctime)).Abs() >= c.idleTime()
}

// effortFor is thorough for an idle file, and now and then for one that is never idle.
func (c *Compactor) effortFor(file namespace.Candidate) effort {
	if c.isIdle(file) || c.schedule.busyFor(file.Inode) >= busyIdleTimes*c.idleTime() {
		return thorough
	}
	return light
}

func (c *Compactor) settle(files []*rpc.SettleCandidates_File) (ok bool) {
	if len(files) == 0 {
		return true
	}
	err := c.Log.Commit(&rpc.Edit{Op: &rpc.Edit_SettleCandidates{SettleCandidates: &rpc.SettleCandidates{Files: files}}})
	leader.WarnIfFailed(c.Logger, "listing the files to compact", err)
	for _, file := range files {
		c.schedule.forget(file.Inode)
	}
	return err == nil
}

// start waits for a slot, and compacts a file in the background.
func (c *Compactor) start(ctx context.Context, file uint64) {
	select {
	case c.slots <- struct{}{}:
	case <-ctx.Done():
		return
	}
	c.running.Go(func() {
		defer func() { <-c.slots }()
		if !c.schedule.claim(file) {
			return
		}
		defer c.schedule.release(file)
		err := c.compact(ctx, file)
		if err == nil {
			c.schedule.noteSuccess(file)
			return
		}
		c.noteFailure(file, err)
		_ = retry.Sleep(ctx, c.interval()) // with the slot, so that many files which fail do not flood the log
	})
}

// expectedFailures are those that come from what users and admins do, or that `dfs status` shows.
var expectedFailures = []rpc.Code{
	rpc.Code_BUSY, rpc.Code_CONFLICT, rpc.Code_STALE, rpc.Code_NO_DATANODES, rpc.Code_NO_SPACE,
	rpc.Code_NO_REPLICA, rpc.Code_UNAVAILABLE, rpc.Code_NOT_LEADER, rpc.Code_INTERRUPTED,
}

func (c *Compactor) noteFailure(file uint64, err error) {
	c.Metrics.abandoned.Inc()
	c.schedule.noteFailure(file, c.interval())
	level := slog.LevelWarn
	if slices.Contains(expectedFailures, rpc.CodeOf(err)) {
		level = slog.LevelDebug
	}
	c.Logger.Log(context.Background(), level, "a file was not compacted, and will be tried again", "inode", file, "error", err)
}
