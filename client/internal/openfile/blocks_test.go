package openfile

import (
	"context"
	"slices"
	"testing"

	"dfs/client/internal/datanodes"
	"dfs/internal/require"
	"dfs/rpc"
	"dfs/rpc/crc"
)

// fakeChain grants blocks of six bytes, and keeps what is sent to them.
type fakeChain struct {
	datanodes.Exchange
	fresh   []bool // of each request for a block
	packets []*rpc.Packet
}

func (f *fakeChain) requestBlock(fresh bool) (*block, error) {
	f.fresh = append(f.fresh, fresh)
	return &block{grant: &rpc.Grant{Block: uint64(len(f.fresh)), Limit: 6}}, nil
}

func (f *fakeChain) Write(context.Context, *rpc.Grant, []*rpc.Datanode, *rpc.Packet) (datanodes.Exchange, error) {
	return f, nil
}

func (f *fakeChain) Send(packet *rpc.Packet) error {
	f.packets = append(f.packets, packet)
	return nil
}

func (f *fakeChain) joinCommit() error { return nil }
func (f *fakeChain) Abort()            {}

func TestABatchIsSplitWhereItsBlockEnds(t *testing.T) {
	chain := new(fakeChain)
	w := blockWriter{ctx: t.Context(), datanodes: chain, source: chain}
	filled, err := w.send(queueOf(2).Get(1), commitAndEndExchange)
	require.OK(t, err)
	writes, syncs, err := w.requestSyncs(commitAndEndExchange)
	require.OK(t, err)
	if !filled || !slices.Equal(chain.fresh, []bool{false, true}) || len(chain.packets) != 2 || len(writes) != 2 {
		t.Fatalf("filled is %v, with requests %v, packets %v and writes %v", filled, chain.fresh, chain.packets, writes)
	}
	for i, data := range []string{"012345", "6789"} {
		got := writes[i]
		if got.Block != uint64(i+1) || got.Offset != uint64(6*i) || string(got.Data) != data || got.CRC != crc.Sum([]byte(data)) {
			t.Errorf("write %d is %+v", i, got)
		}
	}
	if syncs[0].update.Next != rpc.BlockUpdate_CLOSE || syncs[1].update.Next != rpc.BlockUpdate_STAY_OPEN {
		t.Errorf("only the full block should be closed: %v, %v", syncs[0].update, syncs[1].update)
	}

	// After a failure, a block is sealed without the bytes that were only sent.
	w.noteCommitted(syncs)
	_, err = w.send(queueOf(2).Get(1), noCommit)
	require.OK(t, err)
	updates := w.abandonAll(rpc.BlockUpdate_SEAL)
	if len(updates) != 3 || updates[0].Block != 2 || updates[0].Length != 4 || updates[1].Length != 0 || len(w.writes) > 0 {
		t.Errorf("got %v, and writes %v", updates, w.writes)
	}
}
