package features

import (
	"slices"
	"testing"
	"time"

	"dfs/client"
	"dfs/internal/require"
	"dfs/rpc"
	"dfs/rpc/transport"
	"dfs/test/cluster"
)

func TestATokenForACodedBlockReadsNothingThatWasCutAway(t *testing.T) {
	t.Parallel()
	const kept = 1<<20 + 1000 // all of the first shard, and a little of the second
	c := startWithFile(t, 3, cluster.Options{Datanodes: 5, Settings: []string{"compact_after=0", "trash_retention=0"}})
	c.sh("setfattr -n user.dfs.ec -v rs-3-2 $M/f")
	c.awaitHolders(5)
	c.sh("truncate -s 1049576 f $M/f")
	reply, err := c.Client().Do(t.Context(), &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: client.PathRef("/f"), Access: 4}}})
	require.OK(t, err)
	block, at := reply.Layout.Extents[0].Block, reply.Layout.Locations[0]
	holderOf := func(shard uint32) *rpc.Datanode {
		return at.Holders[slices.IndexFunc(at.Holders, func(h *rpc.Holder) bool { return h.Shard == shard })].Node
	}

	pool := transport.NewPool(nil)
	defer pool.Close()
	shardLength := at.Coding.ShardLength(at.BlockLength)
	for _, read := range []struct {
		shard                 uint32
		length, claimedLength uint64
		want                  rpc.Code
	}{
		{2, 1000, shardLength, rpc.Code_OK}, {2, 1001, shardLength, rpc.Code_BAD_TOKEN}, {3, 1, shardLength, rpc.Code_BAD_TOKEN},
		{4, 1, shardLength, rpc.Code_BAD_TOKEN}, {3, 1, rpc.ChunkSize, rpc.Code_NO_REPLICA},
	} {
		request := &rpc.BlockRequest{Block: block, Shard: read.shard, ShardLength: read.claimedLength, Token: at.Token}
		if _, err := pool.Read(t.Context(), holderOf(read.shard), request, make([]byte, read.length), time.Minute); rpc.CodeOf(err) != read.want {
			t.Errorf("%+v: %v", read, err)
		}
	}
	if _, err := pool.Decode(t.Context(), holderOf(4), block, at, kept, make([]byte, 1), time.Minute); rpc.CodeOf(err) != rpc.Code_BAD_TOKEN {
		t.Errorf("decoding a byte that was cut away: %v", err)
	}

	c.Kill(holderOf(1).Name, holderOf(2).Name)
	c.sh("dfs fs -cat /f | cmp - f; dfs fsck --salvage salvaged /f; cmp salvaged f")
}
