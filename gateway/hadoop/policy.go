package hadoop

import (
	"context"
	"strings"

	"dfs/rpc"
)

// Policy is one of HDFS's erasure coding policies. A coding of dfs shows as the policy
// with the same numbers of shards, although dfs does not stripe its blocks into cells.
type Policy struct {
	ID           int
	Name         string
	Data, Parity uint32
}

// Every policy has this codec and cell size.
const (
	Codec    = "rs"
	CellSize = 1 << 20
)

// Policies has a policy for each coding. Callers must not change it.
var Policies = []*Policy{
	{ID: 1, Name: "RS-6-3-1024k", Data: 6, Parity: 3},
	{ID: 2, Name: "RS-3-2-1024k", Data: 3, Parity: 2},
	{ID: 5, Name: "RS-10-4-1024k", Data: 10, Parity: 4},
}

// PolicyOf returns the policy of a coding, or nil for a file that is replicated.
func PolicyOf(coding *rpc.Coding) *Policy {
	for _, policy := range Policies {
		if policy.Data == coding.GetData() && policy.Parity == coding.GetParity() {
			return policy
		}
	}
	return nil
}

// SetPolicy sets the coding of a file or a directory. It takes the name that HDFS uses, or that dfs uses.
func (h *FileSystem) SetPolicy(ctx context.Context, name, policy string) error {
	coding := strings.TrimSuffix(strings.ToLower(policy), "-1024k")
	return h.dfs.SetXattr(ctx, name, rpc.CodingXattr, []byte(coding))
}
