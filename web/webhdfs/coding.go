package webhdfs

import (
	"encoding/json"

	"dfs/gateway/hadoop"
	"dfs/rpc"
)

// ecPolicy is a hadoop.Policy in JSON.
type ecPolicy struct {
	CellSize int      `json:"cellSize"`
	Codec    string   `json:"codecName"`
	Options  struct{} `json:"extraOptions"`
	ID       int      `json:"id"`
	Name     string   `json:"name"`
	Data     uint32   `json:"numDataUnits"`
	Parity   uint32   `json:"numParityUnits"`
}

func policyJSON(policy *hadoop.Policy) *ecPolicy {
	if policy == nil {
		return nil
	}
	return &ecPolicy{ID: policy.ID, Name: policy.Name, Data: policy.Data, Parity: policy.Parity, Codec: hadoop.Codec, CellSize: hadoop.CellSize}
}

func (r *request) getCoding() error {
	info, err := r.dfs.Stat(r.ctx, r.path)
	if err != nil {
		return err
	}
	return json.NewEncoder(r.json()).Encode(policyJSON(hadoop.PolicyOf(info.Attr.Coding)))
}

func (r *request) setCoding() error {
	if err := r.require("ecpolicy"); err != nil {
		return err
	}
	return r.fs.SetPolicy(r.ctx, r.path, r.text("ecpolicy"))
}

func (r *request) unsetCoding() error { return r.dfs.RemoveXattr(r.ctx, r.path, rpc.CodingXattr) }

func (r *request) listCodings() error {
	type policyInfo struct {
		Policy ecPolicy `json:"policy"`
		State  string   `json:"state"`
	}
	var all []policyInfo
	for _, policy := range hadoop.Policies {
		all = append(all, policyInfo{*policyJSON(policy), "ENABLED"})
	}
	return reply(r, "ErasureCodingPolicies", map[string][]policyInfo{"ErasureCodingPolicyInfo": all})
}

func (r *request) listCodecs() error {
	return reply(r, "ErasureCodingCodecs", map[string]string{hadoop.Codec: "dfs"})
}
