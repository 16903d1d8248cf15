package store

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"dfs/internal/disk"
	"dfs/internal/retry"
	"dfs/internal/wake"
)

// spares keeps a zero-filled segment ready beyond the one being written. So a full
// disk is noticed while a whole segment can still be written. Its own goroutine makes the files.
type spares struct {
	newest  atomic.Uint64 // the highest segment that is on disk
	full    atomic.Bool
	wanted  chan uint64
	changed wake.Signal

	ctx    context.Context // its cause is the failure, if any
	cancel context.CancelCauseFunc
	done   chan struct{}
}

const fullRetry = time.Second

func startSpares(folder Folder, current, newest uint64, size int64) *spares {
	s := &spares{wanted: make(chan uint64, 1), changed: wake.New(), done: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.newest.Store(newest)
	s.want(current + 1)
	go func() {
		for s.ctx.Err() == nil {
			select {
			case segment := <-s.wanted:
				s.create(folder, segment, size)
			case <-s.ctx.Done():
			}
		}
		close(s.done)
	}()
	return s
}

func (s *spares) want(segment uint64) {
	if segment > s.newest.Load() {
		s.wanted <- segment
	}
}

// take returns nil if a segment is ready, and then asks for the one after it.
func (s *spares) take(segment uint64) error {
	if err := s.err(); err != nil {
		return err
	}
	if segment > s.newest.Load() {
		return ErrNoSpare
	}
	s.want(segment + 1)
	return nil
}

func (s *spares) create(folder Folder, segment uint64, size int64) {
	for {
		err := disk.Replace(folder.FS, folder.segmentPath(segment), func(w io.Writer) error { return writeZeros(w, size) })
		s.full.Store(IsFull(err))
		if !IsFull(err) {
			s.finish(segment, err)
			return
		}
		if retry.Sleep(s.ctx, fullRetry) != nil {
			return
		}
	}
}

func (s *spares) finish(segment uint64, err error) {
	if err != nil {
		s.cancel(err)
	} else {
		s.newest.Store(segment)
	}
	s.changed.Raise()
}

func (s *spares) err() error {
	if err := context.Cause(s.ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (s *spares) stop() {
	s.cancel(nil)
	<-s.done
}

// zeros is short because the kernel caches a file in pieces as large as the
// writes that made it, and a small write to a large piece costs more.
var zeros [32 << 10]byte

func writeZeros(w io.Writer, length int64) error {
	for ; length > 0; length -= int64(len(zeros)) {
		if _, err := w.Write(zeros[:min(length, int64(len(zeros)))]); err != nil {
			return err
		}
	}
	return nil
}
