package nn

import (
	"context"
	"time"
)

// noticeableDelay is the delay of the log from which clients are told that they must wait.
// With sweepInterval it stays well under the second of silence after which they hang up.
const noticeableDelay = 200 * time.Millisecond

// watchStalls acts for an edit log that is waiting, until ctx ends. It must never wait
// for the disk, the log or the state's lock.
func (s *server) watchStalls(ctx context.Context) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if t := s.elected.Load(); t != nil {
			t.checkStall()
		}
	}
}

// checkStall keeps the clients and their leases through a short stall, and sends them away in a long one.
func (t *term) checkStall() {
	if t.log.AbandonIfStuck(t.number) {
		t.elected.CompareAndSwap(t, nil)
		t.end()
		t.news.raise()
		t.logger.Error("this namenode is stuck, and has stopped leading: check its disk", "folder", t.config.Dir)
		return
	}
	delayed := t.log.Delay() > noticeableDelay
	t.leases.setStopped(delayed)
	if delayed {
		t.delayed.raise()
	}
}

// await returns an edit's outcome. A log that is stuck gives none, so the term's end counts as one.
func (t *term) await(outcomes <-chan error) error {
	select {
	case err := <-outcomes:
		return err
	case <-t.ctx.Done():
	}
	if len(outcomes) > 0 {
		return <-outcomes
	}
	return errNotLeader
}
