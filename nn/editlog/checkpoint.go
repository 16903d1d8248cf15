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
	// checkpointRetry is the pause after one that found no room.
	checkpointRetry = time.Minute
)

// capture is the state as of an entry, ready to be written out.
type capture struct {
	store.Header
	state io.WriterTo
}

func (l *Log[T]) capture() capture {
	return capture{store.Header{Index: l.applied.index, Term: l.applied.term, Members: l.members}, l.machine.Image()}
}

// write writes the image, unless ctx ends first.
func (c capture) write(ctx context.Context, w io.Writer) error {
	return store.WriteImage(writerFunc(func(data []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		return w.Write(data)
	}), c.Header, c.state)
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

type checkpoints struct {
	newest store.Image // the newest that is known to be good
	size   int64
	// When newest was captured, and how much log had been written by then.
	taken   time.Time
	written int64
	// edits is how many bytes of them were applied since the last capture.
	edits int64
	// dated is when a checkpoint node last kept an image.
	dated     time.Time
	notBefore time.Time
	urgent    bool
	waiters   []chan<- error // for the next to start
	// abort stops the one under way, and waits for it. It is nil if there is none.
	abort func()
}

func (c *checkpoints) start(log *store.Recovered) {
	c.newest, c.size, c.taken, c.urgent = log.Image, log.ImageSize, time.Now(), log.Skipped != nil
}

// Checkpoint returns once an image holds all that was applied before the call.
func (l *Log[T]) Checkpoint(ctx context.Context) error {
	return l.call(ctx, func(outcome chan<- error) {
		if l.applied.index == 0 {
			outcome <- errNoState
			return
		}
		l.checkpoints.waiters = append(l.checkpoints.waiters, outcome)
	})
}

var errNoState = rpc.Errorf(rpc.Code_UNAVAILABLE, "this namenode has not yet been given the edit log by a leader")

// Backup writes all that was applied before the call, as one self-checking stream.
func (l *Log[T]) Backup(ctx context.Context, w io.Writer) error {
	var image capture
	err := l.call(ctx, func(outcome chan<- error) {
		if l.applied.index == 0 {
			outcome <- errNoState
			return
		}
		image = l.capture()
		outcome <- nil
	})
	if err != nil {
		return err
	}
	return image.write(ctx, w)
}

// tendCheckpoints starts a checkpoint if one is due.
func (l *Log[T]) tendCheckpoints() {
	c := &l.checkpoints
	if c.abort != nil {
		return
	}
	now, asked := time.Now(), len(c.waiters) > 0
	changed := l.applied.index > c.newest.Index
	dated := l.self().GetCheckpointNode() && l.state.Doubt == store.Whole &&
		(asked || c.dated.IsZero() || now.Sub(c.dated) >= checkpointInterval && (changed || c.taken.After(c.dated)))
	due := changed && (c.urgent || now.Sub(c.taken) >= checkpointInterval || l.outgrowsImage())
	if asked || (due || dated) && !now.Before(c.notBefore) {
		l.startCheckpoint(now, dated)
	}
}

// outgrowsImage keeps the log's room, and the time to replay it, in proportion to an image's.
// A byte of edits takes some twenty times as long to apply as a byte of an image to load.
func (l *Log[T]) outgrowsImage() bool {
	c, least := &l.checkpoints, l.config.limits.checkpoint
	return l.writer.Written()-c.written >= max(least, c.size/2) || c.edits >= max(least, c.size/8)
}

func (l *Log[T]) startCheckpoint(now time.Time, dated bool) {
	c, folder := &l.checkpoints, l.config.folder()
	previous, image, size := c.newest, c.newest, c.size
	var captured capture
	if l.applied.index > previous.Index {
		image, captured, c.edits = l.writer.ImageAt(l.applied.index), l.capture(), 0
	}
	written, waiters := l.writer.Written(), c.waiters
	ctx, cancel := context.WithCancel(l.background)
	done, saved := make(chan struct{}), false
	c.waiters, c.abort = nil, func() {
		cancel()
		<-done
	}
	l.spawn(func() (err error) {
		defer close(done)
		if image != previous {
			if size, err = folder.SaveImage(image, func(w io.Writer) error { return captured.write(ctx, w) }); err != nil {
				return err
			}
			saved, err = true, folder.Prune(previous, image)
		}
		if err == nil && dated {
			err = folder.KeepDated(image, now)
		}
		return err
	}, func(err error) {
		aborted := ctx.Err() != nil
		cancel()
		if c.abort = nil; aborted {
			c.waiters = append(c.waiters, waiters...)
			return
		}
		if saved {
			c.newest, c.size, c.taken, c.written, c.urgent = image, size, now, written, false
		}
		if err == nil && dated {
			c.dated = now
		}
		l.endCheckpoint(waiters, err)
	})
}

func (l *Log[T]) endCheckpoint(waiters []chan<- error, err error) {
	if store.IsFull(err) {
		err = rpc.Errorf(rpc.Code_NO_SPACE, "there is no room for an image in %s: free some space on its disk", l.config.Dir)
		l.config.Logger.Error("a checkpoint failed, and will be tried again", "error", err)
		l.checkpoints.notBefore = time.Now().Add(checkpointRetry)
	} else {
		l.fail(err)
	}
	for _, waiter := range waiters {
		waiter <- err
	}
}

// install replaces the log and the machine's state with the image that the leader sent.
func (l *Log[T]) install(ctx context.Context) error {
	c, folder := &l.checkpoints, l.config.folder()
	if c.abort != nil {
		c.abort()
	}
	err := l.retry(ctx, func() error {
		image, err := l.writer.Install(l.state, l.received)
		if err == nil {
			c.newest, c.size, c.taken, c.written = image, l.received.Size, time.Now(), l.writer.Written()
		}
		return err
	})
	if err != nil {
		return err
	}
	l.saved = l.state
	if err := folder.LoadImage(c.newest, l.restore); err != nil {
		return err
	}
	l.config.Logger.Info("caught up from the leader's image", "index", c.newest.Index, "bytes", c.size)
	l.publish()
	return folder.Prune(c.newest, c.newest)
}
