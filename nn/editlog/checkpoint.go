package editlog

import (
	"context"
	"io"
	"time"

	"dfs/nn/editlog/store"
	"dfs/rpc"
)

const (
	// checkpointInterval is the longest that a change goes without being in an image.
	checkpointInterval = time.Hour
	// checkpointRetry is the pause after a checkpoint that found no room.
	checkpointRetry = time.Minute
)

// savedImage describes an image on disk.
type savedImage struct {
	store.Image
	size int64
	// When the image was captured, and how many bytes of log had been written by then.
	taken   time.Time
	written int64
}

// checkpointSchedule decides when a checkpoint is due. It has no clock and does no I/O.
type checkpointSchedule struct {
	// minLog is the least amount of log that is worth an image.
	minLog int64
	// newest is the newest image that is known to be good.
	newest savedImage
	// editBytes counts the edits that were applied since the last capture.
	editBytes int64
	// urgent says that a newer image was found damaged.
	urgent bool
	// lastDated is when a checkpoint node last kept a dated copy.
	lastDated time.Time
}

// imageDue is given the last applied index, and how many bytes of log have been written.
func (s *checkpointSchedule) imageDue(now time.Time, applied uint64, written int64) bool {
	if applied <= s.newest.Index {
		return false
	}
	// The log's size, and the time to replay it, stay in proportion to the image's.
	// A byte of edits takes some twenty times as long to apply as a byte of an image takes to load.
	large := written-s.newest.written >= max(s.minLog, s.newest.size/2) || s.editBytes >= max(s.minLog, s.newest.size/8)
	return large || s.urgent || now.Sub(s.newest.taken) >= checkpointInterval
}

// datedCopyDue says whether a checkpoint node should keep a dated copy of the state.
func (s *checkpointSchedule) datedCopyDue(now time.Time, applied uint64) bool {
	changed := applied > s.newest.Index || s.newest.taken.After(s.lastDated)
	return s.lastDated.IsZero() || changed && now.Sub(s.lastDated) >= checkpointInterval
}

// checkpointer writes images in the background, and removes the files that they
// make unnecessary. The loop lock guards it.
//
// Invariants:
//   - At most one checkpoint runs at a time.
//   - The image before a new one is kept, with its segments, in case the new one is damaged.
type checkpointer struct {
	config  *Config
	disk    *durableState
	applied *applied
	tasks   *tasks
	capture func() capturedImage
	fail    func(error) // ends Run, unless the error is nil

	schedule  checkpointSchedule
	notBefore time.Time      // delays the checkpoints that nobody asked for
	waiters   []chan<- error // for the next checkpoint to start
	running   *checkpoint    // or nil
}

// checkpoint is one run of the checkpointer. Its goroutine owns it until done is closed.
type checkpoint struct {
	previous store.Image
	// image is the same as previous if nothing has been applied since that. Otherwise captured has its contents.
	image     savedImage
	captured  capturedImage
	keepDated bool
	saved     bool // a new image is on disk

	waiters []chan<- error
	cancel  context.CancelFunc
	done    chan struct{}
}

// loaded is told of the image that Open started from.
func (c *checkpointer) loaded(log *store.Recovered) {
	c.schedule.minLog = c.config.limits.checkpoint
	c.schedule.newest = savedImage{Image: log.Image, size: log.ImageSize, taken: time.Now()}
	c.schedule.urgent = log.Skipped != nil
}

// installed is told of an image that came from the leader.
func (c *checkpointer) installed(image store.Image, size int64) {
	c.schedule.newest = savedImage{image, size, time.Now(), c.disk.writer.Written()}
}

func (c *checkpointer) noteEdits(bytes int) { c.schedule.editBytes += int64(bytes) }

// request asks for a checkpoint that starts after this call.
func (c *checkpointer) request(outcome chan<- error) { c.waiters = append(c.waiters, outcome) }

// abort stops the running checkpoint, if any, and waits for its goroutine. Its waiters get the next one.
func (c *checkpointer) abort() {
	if c.running != nil {
		c.running.cancel()
		<-c.running.done
	}
}

func (c *checkpointer) startIfDue() {
	if c.running != nil {
		return
	}
	now, asked := time.Now(), len(c.waiters) > 0
	state := &c.disk.state
	keepsDated := c.applied.members.byID(state.Member).GetCheckpointNode() && state.Loss == store.NoLoss
	keepDated := keepsDated && (asked || c.schedule.datedCopyDue(now, c.applied.index))
	due := keepDated || c.schedule.imageDue(now, c.applied.index, c.disk.writer.Written())
	if asked || due && !now.Before(c.notBefore) {
		c.start(now, keepDated)
	}
}

func (c *checkpointer) start(now time.Time, keepDated bool) {
	ctx, cancel := context.WithCancel(c.tasks.ctx)
	previous, folder := c.schedule.newest.Image, c.config.folder()
	run := &checkpoint{
		previous: previous, image: savedImage{Image: previous, taken: now, written: c.disk.writer.Written()},
		keepDated: keepDated, waiters: c.waiters, cancel: cancel, done: make(chan struct{}),
	}
	if c.applied.index > previous.Index {
		run.image.Image, run.captured = c.disk.writer.ImageAt(c.applied.index), c.capture()
		c.schedule.editBytes = 0
	}
	c.running, c.waiters = run, nil
	c.tasks.spawn(func() error {
		err := run.write(ctx, folder)
		close(run.done)
		return err
	}, func(err error) { c.finish(ctx.Err() != nil, err) })
}

func (run *checkpoint) write(ctx context.Context, folder store.Folder) error {
	image := run.image.Image
	if image != run.previous {
		size, err := folder.SaveImage(image, func(w io.Writer) error { return run.captured.write(ctx, w) })
		if err != nil {
			return err
		}
		run.image.size, run.saved = size, true
		if err := folder.Prune(run.previous, image); err != nil {
			return err
		}
	}
	if run.keepDated {
		return folder.KeepDated(image, run.image.taken)
	}
	return nil
}

func (c *checkpointer) finish(aborted bool, err error) {
	run := c.running
	run.cancel()
	c.running = nil
	if aborted {
		c.waiters = append(c.waiters, run.waiters...)
		return
	}
	if run.saved {
		c.schedule.newest, c.schedule.urgent = run.image, false
	}
	if err == nil && run.keepDated {
		c.schedule.lastDated = run.image.taken
	}
	if store.IsFull(err) {
		err = rpc.Errorf(rpc.Code_NO_SPACE, "there is no room for an image in %s: free some space on its disk", c.config.Dir)
		c.config.Logger.Error("a checkpoint failed, and will be tried again", "error", err)
		c.notBefore = time.Now().Add(checkpointRetry)
	} else {
		c.fail(err)
	}
	for _, waiter := range run.waiters {
		waiter <- err
	}
}
