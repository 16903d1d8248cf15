package client

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"dfs/rpc"
)

// Quotas returns, by path, the quotas at and under a directory whose usage the caller may see.
func (c *Client) Quotas(ctx context.Context, under string) ([]*rpc.Quota, error) {
	quotas, err := c.forPath("list the quotas of", under).Quotas(ctx, under)
	slices.SortFunc(quotas, func(a, b *rpc.Quota) int { return bytes.Compare(a.Dir, b.Dir) })
	return quotas, err
}

// UsageByOwner returns what each user owns in a tree, the largest first. It also returns how
// many files it left out, because they lie in directories that the caller may not list.
func (c *Client) UsageByOwner(ctx context.Context, dir string) (owners []*rpc.OwnerUsage, unseen uint64, err error) {
	byUID, unseen, err := c.forPath("usage", dir).SumByOwner(ctx, dir)
	return slices.SortedFunc(maps.Values(byUID), func(a, b *rpc.OwnerUsage) int {
		return cmp.Or(cmp.Compare(b.Amount.Bytes, a.Amount.Bytes), cmp.Compare(a.Uid, b.Uid))
	}), unseen, err
}

// MeasureSnapshot returns how many bytes of files deleting a snapshot would free: alone, and
// together with the snapshots before it. Bytes that the trash or a live file also has do not count.
func (c *Client) MeasureSnapshot(ctx context.Context, dir, name string) (alone, withEarlier uint64, err error) {
	return c.forPath("measure a snapshot of", dir).MeasureSnapshot(ctx, dir, name)
}
