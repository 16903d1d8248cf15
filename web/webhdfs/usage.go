package webhdfs

import (
	"dfs/gateway/hadoop"
	"dfs/internal/settings"
)

type quotaUsage struct {
	Quota         int64    `json:"quota"`
	SpaceConsumed uint64   `json:"spaceConsumed"`
	SpaceQuota    int64    `json:"spaceQuota"`
	TypeQuota     struct{} `json:"typeQuota"`
}

func quotaUsageOf(summary hadoop.ContentSummary) quotaUsage {
	return quotaUsage{Quota: summary.NameQuota, SpaceQuota: summary.SpaceQuota, SpaceConsumed: summary.SpaceConsumed}
}

func (r *request) quotaUsage() error {
	summary, err := r.fs.ContentSummary(r.ctx, r.path)
	if err != nil {
		return err
	}
	return reply(r, "QuotaUsage", struct {
		Count uint64 `json:"fileAndDirectoryCount"`
		quotaUsage
	}{summary.Files + summary.Directories, quotaUsageOf(summary)})
}

func (r *request) contentSummary() error {
	summary, err := r.fs.ContentSummary(r.ctx, r.path)
	if err != nil {
		return err
	}
	return reply(r, "ContentSummary", struct {
		Directories uint64 `json:"directoryCount"`
		Coding      string `json:"ecPolicy"`
		Files       uint64 `json:"fileCount"`
		Length      uint64 `json:"length"`
		quotaUsage
	}{summary.Directories, summary.Policy, summary.Files, summary.Length, quotaUsageOf(summary)})
}

func (r *request) setQuota() error { return r.fs.SetQuota(r.ctx, r.path, r.nameQuota, r.spaceQuota) }

// space answers as df does on the mount.
func (r *request) space() error {
	space, err := r.dfs.Space(r.ctx, r.path)
	if err != nil {
		return err
	}
	total, free := space.TotalBytes, space.FreeBytes
	return reply(r, "FsStatus", map[string]uint64{"capacity": total, "remaining": free, "used": total - min(free, total)})
}

func (r *request) home() error { return reply(r, "Path", r.fs.Home()) }

type serverDefaults struct {
	BlockSize        int64  `json:"blockSize"`
	BytesPerChecksum int    `json:"bytesPerChecksum"`
	ChecksumType     int    `json:"checksumType"`
	StoragePolicy    int    `json:"defaultStoragePolicyId"`
	Encrypted        bool   `json:"encryptDataTransfer"`
	FileBufferSize   int    `json:"fileBufferSize"`
	KeyProvider      string `json:"keyProviderUri"`
	Replication      int    `json:"replication"`
	// TrashInterval is 0, so that Hadoop's shell leaves the trash to the cluster.
	TrashInterval   int `json:"trashInterval"`
	WritePacketSize int `json:"writePacketSize"`
}

func (r *request) serverDefaults() error {
	const crc32c = 2 // in Hadoop's DataChecksum
	values := r.dfs.Settings()
	return reply(r, "FsServerDefaults", serverDefaults{
		BlockSize: settings.BlockSize.Get(values), Replication: settings.Replication.Get(values),
		BytesPerChecksum: hadoop.BytesPerChecksum, ChecksumType: crc32c, FileBufferSize: 64 << 10, WritePacketSize: 64 << 10,
		Encrypted: r.server.Keys != nil,
	})
}
