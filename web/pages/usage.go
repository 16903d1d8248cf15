package pages

import "dfs/rpc"

type usageView struct {
	Path   string
	Owners []ownerView
	// Unseen counts the files in directories that the user may not list.
	Unseen uint64
	Quotas []quotaView
}

type ownerView struct {
	*rpc.OwnerUsage
	Name  string
	Share float64 // of the tree's bytes, in percent
}

type quotaView struct {
	*rpc.Quota
	Path string
	Fill float64 // of the tighter limit, in percent
}

// usage shows who uses the space in a tree, and its quotas.
func (r *request) usage() error {
	owners, unseen, err := r.dfs.UsageByOwner(r.ctx, r.path)
	if err != nil {
		return err
	}
	quotas, err := r.dfs.Quotas(r.ctx, r.path)
	if err != nil {
		return err
	}
	view := usageView{Path: r.path, Unseen: unseen}
	var total uint64
	for _, owner := range owners {
		total += owner.Amount.GetBytes()
	}
	for _, owner := range owners {
		view.Owners = append(view.Owners, ownerView{owner, r.owners.User(owner.Uid), share(owner.Amount.GetBytes(), total)})
	}
	for _, quota := range quotas {
		fill := max(share(quota.Used.GetBytes(), quota.GetBytes()), share(quota.Used.GetFiles(), quota.GetFiles()))
		view.Quotas = append(view.Quotas, quotaView{quota, string(quota.Dir), fill})
	}
	return r.render("usage", "Usage of "+r.path, view)
}
