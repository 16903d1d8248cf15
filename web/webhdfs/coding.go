package webhdfs

import (
	"encoding/json"
	"strings"

	"dfs/rpc"
)

// ecPolicy is a coding, described as the one of HDFS's that has as many shards.
type ecPolicy struct {
	CellSize int      `json:"cellSize"`
	Codec    string   `json:"codecName"`
	Options  struct{} `json:"extraOptions"`
	ID       int      `json:"id"`
	Name     string   `json:"name"`
	Data     uint32   `json:"numDataUnits"`
	Parity   uint32   `json:"numParityUnits"`
}

var policies = []ecPolicy{
	{ID: 1, Name: "RS-6-3-1024k", Data: 6, Parity: 3, Codec: "rs", CellSize: 1 << 20},
	{ID: 2, Name: "RS-3-2-1024k", Data: 3, Parity: 2, Codec: "rs", CellSize: 1 << 20},
	{ID: 5, Name: "RS-10-4-1024k", Data: 10, Parity: 4, Codec: "rs", CellSize: 1 << 20},
}

// policyOf returns nil for replicas.
func policyOf(coding *rpc.Coding) *ecPolicy {
	for i, policy := range policies {
		if policy.Data == coding.GetData() && policy.Parity == coding.GetParity() {
			return &policies[i]
		}
	}
	return nil
}

func (r *request) getCoding() error {
	info, err := r.dfs.Stat(r.ctx, r.path)
	if err != nil {
		return err
	}
	return json.NewEncoder(r.json()).Encode(policyOf(info.Attr.Coding))
}

// setCoding takes HDFS's names and ours.
func (r *request) setCoding() error {
	if err := r.require("ecpolicy"); err != nil {
		return err
	}
	name := strings.TrimSuffix(strings.ToLower(r.text("ecpolicy")), "-1024k")
	return r.dfs.SetXattr(r.ctx, r.path, rpc.CodingXattr, []byte(name))
}

func (r *request) unsetCoding() error { return r.dfs.RemoveXattr(r.ctx, r.path, rpc.CodingXattr) }

func (r *request) listCodings() error {
	type policyInfo struct {
		Policy ecPolicy `json:"policy"`
		State  string   `json:"state"`
	}
	var all []policyInfo
	for _, policy := range policies {
		all = append(all, policyInfo{policy, "ENABLED"})
	}
	return reply(r, "ErasureCodingPolicies", map[string][]policyInfo{"ErasureCodingPolicyInfo": all})
}

func (r *request) listCodecs() error {
	return reply(r, "ErasureCodingCodecs", map[string]string{"rs": "dfs"})
}
