package hdfs

import (
	"dfs/gateway/hadoop"
	"dfs/gateway/hdfs/wire"
	"dfs/internal/health"
	"dfs/internal/settings"
	"dfs/rpc"
)

func (c *call) contentSummary(r *wire.PathRequest) (*wire.SummaryReply, error) {
	s, err := c.fs.ContentSummary(c.ctx, c.path(r.GetPath()))
	return &wire.SummaryReply{Summary: &wire.SummaryReply_Summary{
		Length: &s.Length, Files: &s.Files, Directories: &s.Directories,
		NameQuota: &s.NameQuota, SpaceQuota: &s.SpaceQuota, SpaceConsumed: &s.SpaceConsumed,
	}}, asMissing(err)
}

func (c *call) quotaUsage(r *wire.PathRequest) (*wire.QuotaReply, error) {
	s, err := c.fs.ContentSummary(c.ctx, c.path(r.GetPath()))
	return &wire.QuotaReply{Usage: &wire.QuotaReply_Usage{
		Names: new(s.Files + s.Directories), NameQuota: &s.NameQuota, SpaceQuota: &s.SpaceQuota, SpaceConsumed: &s.SpaceConsumed,
	}}, asMissing(err)
}

func (c *call) setQuota(r *wire.SetQuotaRequest) (*wire.Empty, error) {
	name := c.path(r.GetPath())
	if r.StorageType != nil {
		return nil, rpc.Errorf(rpc.Code_UNSUPPORTED, "dfs has one kind of storage")
	}
	return done(asMissing(c.fs.SetQuota(c.ctx, name, r.GetNameQuota(), r.GetSpaceQuota())))
}

func (c *call) space(*wire.Empty) (*wire.SpaceReply, error) {
	status, err := c.Client.Admin().Status(c.ctx, &rpc.Empty{})
	if err != nil {
		return nil, err
	}
	space, blocks := health.SpaceOf(status), status.GetHealth()
	return &wire.SpaceReply{
		Capacity: &space.Capacity, Used: &space.Used, Remaining: &space.Free,
		UnderReplicated: new(blocks.GetUnderReplicated()), Corrupt: new(blocks.GetCorruptReplicas()), Missing: new(blocks.GetMissing()),
	}, nil
}

func (c *call) defaults(*wire.Empty) (*wire.DefaultsReply, error) {
	const packetSize, bufferSize = 64 << 10, 4096 // as in HDFS
	if _, err := c.Client.Stat(c.ctx, "/"); rpc.IsNoLeader(err) {
		return nil, err // the settings come with the first answer of a namenode
	}
	values := c.Client.Settings()
	return &wire.DefaultsReply{Defaults: &wire.DefaultsReply_Defaults{
		BlockSize: new(uint64(settings.BlockSize.Get(values))), Replication: new(uint32(settings.Replication.Get(values))),
		BytesPerChecksum: new(uint32(hadoop.BytesPerChecksum)), ChecksumType: wire.ChecksumType_CRC32C.Enum(),
		PacketSize: new(uint32(packetSize)), BufferSize: new(uint32(bufferSize)),
	}}, nil
}

// safeModeActions has the changes of safe mode, by Hadoop's numbers.
var safeModeActions = map[uint32]rpc.SafeModeChange_Action{1: rpc.SafeModeChange_LEAVE, 2: rpc.SafeModeChange_ENTER, 4: rpc.SafeModeChange_LEAVE}

// safeMode answers whether the cluster is in safe mode. A change is made with the
// gateway's own credential, so it is only for those who could use that themselves.
func (c *call) safeMode(r *wire.SafeModeRequest) (*wire.BoolReply, error) {
	if action, changes := safeModeActions[r.GetAction()]; changes {
		if !isOperator(c.owner) || c.state.user != "" {
			return nil, rpc.Errorf(rpc.Code_ACCESS_DENIED, "only an admin may change safe mode: use dfs admin safemode")
		}
		if _, err := c.Client.Admin().SetSafeMode(c.ctx, &rpc.SafeModeChange{Action: action}); err != nil {
			return nil, err
		}
	}
	status, err := c.Client.Admin().Status(c.ctx, &rpc.Empty{})
	return boolean(status.GetSafeMode() != rpc.SafeMode_SAFE_MODE_OFF, err)
}
