package webhdfs

import (
	"math"
	"strconv"

	"dfs/client"
	"dfs/internal/settings"
	"dfs/rpc"
)

type quotaUsage struct {
	Quota         int64    `json:"quota"`
	SpaceConsumed uint64   `json:"spaceConsumed"`
	SpaceQuota    int64    `json:"spaceQuota"`
	TypeQuota     struct{} `json:"typeQuota"`
}

// quotaUsageOf counts space with its replicas, as HDFS does. A quota here counts
// it without, and then so does this, as clients subtract the one from the other.
func quotaUsageOf(usage *rpc.Usage) quotaUsage {
	q := quotaUsage{Quota: -1, SpaceQuota: -1, SpaceConsumed: usage.RawBytes}
	if usage.QuotaFiles != nil {
		q.Quota = int64(min(*usage.QuotaFiles, math.MaxInt64))
	}
	if usage.QuotaBytes != nil {
		q.SpaceQuota, q.SpaceConsumed = int64(min(*usage.QuotaBytes, math.MaxInt64)), usage.Bytes
	}
	return q
}

func (r *request) quotaUsage() error {
	usage, err := r.dfs.Usage(r.ctx, r.path)
	if err != nil {
		return err
	}
	return reply(r, "QuotaUsage", struct {
		Count uint64 `json:"fileAndDirectoryCount"`
		quotaUsage
	}{usage.Files + usage.Directories, quotaUsageOf(usage)})
}

func (r *request) contentSummary() error {
	found, err := r.call(&rpc.Request{Op: &rpc.Request_Summarize{Summarize: &rpc.Summarize{Ref: client.PathRef(r.path)}}})
	if err != nil {
		return err
	}
	usage := found.Usage
	return reply(r, "ContentSummary", struct {
		Directories uint64 `json:"directoryCount"`
		Coding      string `json:"ecPolicy"`
		Files       uint64 `json:"fileCount"`
		Length      uint64 `json:"length"`
		quotaUsage
	}{usage.Directories, r.status("", found.Attr).CodingName, usage.Files, usage.Bytes, quotaUsageOf(usage)})
}

func (r *request) setQuota() error {
	set := func(attribute string, quota int64) error {
		switch quota {
		case keepQuota:
			return nil
		case -1:
			if err := r.dfs.RemoveXattr(r.ctx, r.path, attribute); rpc.CodeOf(err) != rpc.Code_NO_XATTR {
				return err
			}
			return nil
		}
		return r.dfs.SetXattr(r.ctx, r.path, attribute, strconv.AppendInt(nil, quota, 10))
	}
	if err := set(rpc.QuotaFilesXattr, r.nameQuota); err != nil {
		return err
	}
	return set(rpc.QuotaBytesXattr, r.spaceQuota)
}

// space answers as df does on the mount.
func (r *request) space() error {
	space, err := r.dfs.Space(r.ctx, r.path)
	if err != nil {
		return err
	}
	total, free := space.TotalBytes, space.FreeBytes
	return reply(r, "FsStatus", map[string]uint64{"capacity": total, "remaining": free, "used": total - min(free, total)})
}

func (r *request) home() error { return reply(r, "Path", "/user/"+r.bearer.Name) }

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
		BytesPerChecksum: hdfsChunk, ChecksumType: crc32c, FileBufferSize: 64 << 10, WritePacketSize: 64 << 10,
		Encrypted: r.site.Keys != nil,
	})
}
