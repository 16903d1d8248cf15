package dn

import (
	"testing"
	"time"

	"dfs/rpc"
)

func TestTokensGoByTheLeadersClock(t *testing.T) {
	nn := newNamenode(t)
	d := nn.datanode()
	put(1, 0, make([]byte, 100), d)
	for _, ahead := range []time.Duration{-time.Hour, 96 * time.Hour} {
		leaders := time.Now().Add(ahead)
		nn.change(func(orders *rpc.Orders) { orders.Time = leaders.UnixNano() })
		read := func(age time.Duration) error {
			request := &rpc.BlockRequest{Block: 1, Token: secret.Sign(rpc.Permit{Block: 1, End: 100}, leaders.Add(-age))}
			_, err := nn.pool.Read(t.Context(), d.Datanode, request, make([]byte, 100), testTimeout)
			return err
		}
		eventually(t, "a fresh token works", func() bool { return read(0) == nil })
		wantCode(t, read(rpc.TokenLifetime+time.Minute), rpc.Code_BAD_TOKEN)
		wantCode(t, read(-time.Hour), rpc.Code_BAD_TOKEN)
	}
}
