package activity

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"dfs/rpc"
)

type fakeBlocks struct{ underReplicated uint64 }

func (b *fakeBlocks) Health() *rpc.BlockHealth {
	return &rpc.BlockHealth{UnderReplicated: b.underReplicated}
}
func (b *fakeBlocks) Nodes() []*rpc.DatanodeStatus { return nil }

func TestAJobsTotalIsTheMostThatWasLeft(t *testing.T) {
	blocks := new(fakeBlocks)
	tracker := New(blocks, func() bool { return true })
	var totals []uint64
	for _, left := range []uint64{5, 9, 2, 0, 3} {
		blocks.underReplicated = left
		for _, job := range tracker.Describe(false).Jobs {
			totals = append(totals, job.Total)
		}
	}
	if want := []uint64{5, 9, 9, 3}; !slices.Equal(totals, want) {
		t.Errorf("got %v, want %v", totals, want)
	}
}

func TestAClientIsListedForAMomentAfterItDisconnects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := New(new(fakeBlocks), func() bool { return true })
		tracker.Disconnect(tracker.Connect(rpc.Identity{}, &rpc.Hello{}))
		if clients := tracker.Describe(true).Clients; len(clients) != 1 || !clients[0].Gone {
			t.Errorf("at first the list is %v", clients)
		}
		time.Sleep(disconnectedShown)
		if clients := tracker.Describe(true).Clients; len(clients) != 0 {
			t.Errorf("later the list is %v", clients)
		}
	})
}
