package store

import (
	"errors"
	"sync/atomic"
	"syscall"
	"testing"

	"dfs/internal/require"
	"dfs/internal/wake"
)

// countedSpace is a file system that has only a number of free bytes.
type countedSpace struct{ total, free int64 }

func (c *countedSpace) Space(string) (total, free int64, err error) { return c.total, c.free, nil }

func (c *countedSpace) Allocate(_ string, size int64) (func(), error) {
	c.free -= size
	return func() { c.free += size }, nil
}

func TestTheAdvanceTakesWritesAfterAnotherProgramFillsTheDisk(t *testing.T) {
	const total, headroom, reserve = 1600, 100, 200
	fs := &countedSpace{total, total}
	s := &space{fs: fs, reserve: new(atomic.Int64), advance: advance{wanted: wake.New()}}
	s.reserve.Store(reserve)
	require.OK(t, errors.Join(s.measure(), s.takeAdvance(), s.measure()))
	if room := s.room.Load(); room != total-headroom-reserve || fs.free != total-headroom || s.fallen.Load() {
		t.Fatalf("with the advance there is room for %d, and %d free", room, fs.free)
	}

	fs.free = 0
	require.OK(t, s.measure())
	if !s.fallen.Load() {
		t.Error("the fall was not noticed")
	}
	require.OK(t, s.take(headroom))
	if fs.free != headroom {
		t.Errorf("%d bytes were given up for the write", fs.free)
	}
	if err := s.take(1); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a byte more than the advance got %v", err)
	}
}
