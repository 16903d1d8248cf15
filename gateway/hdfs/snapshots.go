package hdfs

import (
	"cmp"
	"context"
	"math"

	"dfs/client"
	"dfs/gateway/hadoop"
	"dfs/gateway/hdfs/wire"
)

// allowSnapshot only checks the path, because every directory can have snapshots.
func (c *call) allowSnapshot(r *wire.PathRequest) (*wire.Empty, error) {
	_, err := c.Client.Stat(c.ctx, c.path(r.GetPath())+"/")
	return done(err)
}

func (c *call) createSnapshot(r *wire.SnapshotRequest) (*wire.PathReply, error) {
	made, err := c.fs.CreateSnapshot(c.ctx, c.path(r.GetPath()), hadoop.UnescapeName(r.GetName()))
	return &wire.PathReply{Path: new(hadoop.EscapeNameAndColons(made))}, err
}

func (c *call) renameSnapshot(r *wire.SnapshotRequest) (*wire.Empty, error) {
	return done(c.Client.RenameSnapshot(c.ctx, c.path(r.GetPath()), hadoop.UnescapeName(r.GetName()), hadoop.UnescapeName(r.GetOtherName())))
}

func (c *call) deleteSnapshot(r *wire.SnapshotRequest) (*wire.Empty, error) {
	return done(c.Client.DeleteSnapshot(c.ctx, c.path(r.GetPath()), hadoop.UnescapeName(r.GetName())))
}

func (c *call) listSnapshots(r *wire.PathRequest) (*wire.SnapshotsReply, error) {
	list := new(wire.SnapshotsReply_List)
	return &wire.SnapshotsReply{List: list}, c.fs.Snapshots(c.ctx, c.path(r.GetPath()), func(s hadoop.Snapshot) error {
		list.Snapshots = append(list.Snapshots, &wire.SnapshotsReply_Snapshot{
			Status: c.fileStatus(s.Name, s.Top), Id: &s.ID, Directory: []byte(r.GetPath()), Deleted: new(false),
		})
		return nil
	})
}

func (c *call) listSnapshotted(*wire.Empty) (*wire.SnapshottedReply, error) {
	list := new(wire.SnapshottedReply_List)
	return &wire.SnapshottedReply{List: list}, c.fs.Snapshotted(c.ctx, func(d hadoop.Snapshotted) error {
		list.Directories = append(list.Directories, &wire.SnapshottedReply_Directory{
			Status: c.fileStatus(d.Name, d.Attr), Parent: []byte(hadoop.EscapeNameAndColons(d.Parent)),
			Snapshots: new(uint32(d.Snapshots)), Quota: new(uint32(math.MaxInt32)),
		})
		return nil
	})
}

func (c *call) snapshotDiff(r *wire.SnapshotRequest) (*wire.DiffReply, error) {
	const batch = 1024 // a difference takes about as much memory as a block's description
	report := &wire.DiffReply_Report{Path: r.Path, From: new(r.GetName()), To: new(r.GetOtherName())}
	from, to := hadoop.DotToEmpty(hadoop.UnescapeName(r.GetName())), hadoop.DotToEmpty(hadoop.UnescapeName(r.GetOtherName()))
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	var tooMany error
	err := c.Client.DiffSnapshots(ctx, c.path(r.GetPath()), from, to, func(d client.Difference) {
		if tooMany == nil && len(report.Differences)%batch == batch-1 {
			if tooMany = c.reserveAnswer(batch*blockMemory, "compare a subdirectory, or use dfs snapshot diff"); tooMany != nil {
				stop()
			}
		}
		if tooMany == nil {
			name := hadoop.EscapeNameAndColons(hadoop.DotToEmpty(d.Path))
			report.Differences = append(report.Differences, &wire.DiffReply_Difference{Path: []byte(name), Kind: new(string(d.Kind))})
		}
	})
	return &wire.DiffReply{Report: report}, cmp.Or(tooMany, err)
}
