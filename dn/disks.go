package dn

import (
	"context"
	"path/filepath"
	"time"

	"dfs/dn/store"
	"dfs/internal/retry"
	"dfs/internal/settings"
)

const (
	// minHungAfter keeps a busy disk from counting as hung where heartbeats are frequent.
	minHungAfter = 5 * time.Second
	// drainPause is the pause between passes over a disk that could not be emptied in one.
	drainPause = time.Second
)

func (n *node) setDisks(paths []string, reserve int64) error {
	if len(paths) == 0 {
		paths = []string{filepath.Join(n.config.Dir, "data")}
	}
	defer n.drainNow.Raise()
	return n.store.SetDisks(paths, max(0, reserve))
}

// watchDisks checks how fast the disks answer, until ctx ends. The limits are those for a
// node: a disk is hung after three heartbeats without an answer, and lost after dead_after.
func (n *node) watchDisks(ctx context.Context) {
	for retry.Sleep(ctx, store.TickInterval) == nil {
		values := n.cluster.config().settings
		hung := max(3*settings.HeartbeatInterval.Get(values), minHungAfter)
		if n.store.Tick(store.Limits{Hung: hung, Lost: hung + settings.DeadAfter.Get(values)}) {
			n.heartbeatNow.Raise()
		}
	}
}

// drainDisks empties the disks that are no longer listed, at repair_bandwidth.
func (n *node) drainDisks(ctx context.Context) {
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.drainNow:
		case <-again:
		}
		more, err := unlessHung(ctx, n, func(ctx context.Context) bool {
			return n.store.Drain(ctx, n.buffers, func(read int) error { return n.repairs.wait(ctx, read) })
		})
		if more || err != nil {
			again = time.After(drainPause)
		} else {
			n.heartbeatNow.Raise()
		}
	}
}

// unlessHung runs work and returns its result. If a disk hangs meanwhile, the work may be
// stuck on it. The work is then cancelled and left to end by itself, and the error is store.ErrHung.
func unlessHung[T any](ctx context.Context, n *node, work func(context.Context) T) (result T, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	hang, done := n.store.NextHang(), make(chan T, 1)
	n.diskWork.Go(func() { done <- work(ctx) })
	select {
	case result = <-done:
		return result, nil
	case <-hang:
		return result, store.ErrHung
	}
}
