package datanodes

import (
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"dfs/internal/require"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// refusingNode returns a datanode that refuses one request as a whole.
func refusingNode(t *testing.T, code rpc.Code) *rpc.Datanode {
	listeners, endpoint, err := transport.Listen("test/"+rand.Text(), "")
	require.OK(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		raw, err := listeners[0].Accept()
		if err != nil {
			return
		}
		defer raw.Close()
		conn := transport.NewBlockConn(raw)
		if _, err := conn.ReceiveRequest(); err == nil {
			_ = conn.SendAck(&rpc.BlockAck{Error: &rpc.Error{Code: code}})
		}
	})
	t.Cleanup(func() {
		listeners[0].Close()
		serving.Wait()
	})
	return &rpc.Datanode{Name: "refusing", Endpoint: endpoint}
}

func TestANodeThatRefusesRangesIsNotAskedAgain(t *testing.T) {
	// BAD_TOKEN is the answer of a datanode from before READ_RANGES, which is sound.
	for code, suspects := range map[rpc.Code]int{rpc.Code_BAD_TOKEN: 0, rpc.Code_UNSUPPORTED: 0, rpc.Code_IO: 1} {
		pool := transport.NewPool(nil)
		defer pool.Close()
		set, node, other := NewSet(pool, new(Meter), nil), refusingNode(t, code), &rpc.Datanode{Name: "other"}
		set.timeout.doubled, set.timeout.changed = maxTimeout, time.Now() // so that a busy machine is not taken for a failed node
		location := &rpc.Location{Holders: []*rpc.Holder{{Node: other, Shard: 1}, {Node: node}, {Node: other}}}
		if set.RangeHolder(1, location) != node {
			t.Fatal("the first whole replica was not chosen")
		}
		set.ReadRanges(t.Context(), node, []*rpc.BlockRange{{Block: 1, Length: 1}}, func(int, []byte) { t.Error("got bytes") })
		if set.RangeHolder(1, location) != other || len(set.Suspects()) != suspects {
			t.Errorf("after %v, the holder is %v and the suspects are %v", code, set.RangeHolder(1, location), set.Suspects())
		}
	}
}
