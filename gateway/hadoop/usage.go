package hadoop

import (
	"context"
	"math"
	"strconv"

	"dfs/client"
	"dfs/rpc"
)

const (
	// NoQuota stands for a quota that is not set. Setting it removes a quota.
	NoQuota = -1
	// KeepQuota is what Hadoop sends for a quota that is to stay as it is.
	KeepQuota = math.MaxInt64
)

// ContentSummary is the size of a tree, and the quotas on its top directory.
type ContentSummary struct {
	Files, Directories, Length uint64
	NameQuota, SpaceQuota      int64
	// SpaceConsumed includes replicas, as in HDFS, unless there is a SpaceQuota. The quotas of
	// dfs do not count replicas, and clients subtract SpaceConsumed from SpaceQuota.
	SpaceConsumed uint64
	Policy        string // the name of the top's Policy, if it has one
}

// ContentSummary measures a tree. It does not walk it.
func (h *FileSystem) ContentSummary(ctx context.Context, name string) (ContentSummary, error) {
	top, usage, err := h.dfs.ByRef().Usage(ctx, client.PathRef(name))
	if err != nil {
		return ContentSummary{}, err
	}
	summary := ContentSummary{
		Files: usage.Files, Directories: usage.Directories, Length: usage.Bytes,
		NameQuota: NoQuota, SpaceQuota: NoQuota, SpaceConsumed: usage.RawBytes,
	}
	if usage.QuotaFiles != nil {
		summary.NameQuota = int64(min(*usage.QuotaFiles, math.MaxInt64))
	}
	if usage.QuotaBytes != nil {
		summary.SpaceQuota, summary.SpaceConsumed = int64(min(*usage.QuotaBytes, math.MaxInt64)), usage.Bytes
	}
	if policy := PolicyOf(top.Coding); policy != nil {
		summary.Policy = policy.Name
	}
	return summary, nil
}

// SetQuota sets a directory's quotas of names and of bytes. Each may be NoQuota or KeepQuota.
func (h *FileSystem) SetQuota(ctx context.Context, dir string, names, bytes int64) error {
	if err := h.setQuota(ctx, dir, rpc.QuotaFilesXattr, names); err != nil {
		return err
	}
	return h.setQuota(ctx, dir, rpc.QuotaBytesXattr, bytes)
}

func (h *FileSystem) setQuota(ctx context.Context, dir, xattr string, quota int64) error {
	switch quota {
	case KeepQuota:
		return nil
	case NoQuota:
		if err := h.dfs.RemoveXattr(ctx, dir, xattr); rpc.CodeOf(err) != rpc.Code_NO_XATTR {
			return err
		}
		return nil
	}
	return h.dfs.SetXattr(ctx, dir, xattr, strconv.AppendInt(nil, quota, 10))
}
