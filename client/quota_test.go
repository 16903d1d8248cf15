package client_test

import (
	"testing"

	"dfs/rpc"
)

func TestADescriptorRewritesItsBytesAtAFullQuota(t *testing.T) {
	c, m := setUp(t, 3)
	check(t, c.admin.SetXattr(ctx, "/", "user.dfs.quota.bytes", []byte("1m")))
	f := must(m.Create(ctx, "/f"))
	for seed := range uint64(3) { // each fills a block
		must(f.WriteAt(randomBytes(seed, miB), 0))
		check(t, f.Sync())
	}
	_, err := f.WriteAt([]byte("ab"), miB-1)
	fails(t, err, rpc.Code_QUOTA)
	check(t, f.Close())
	c.expect("/f", randomBytes(2, miB))
}
