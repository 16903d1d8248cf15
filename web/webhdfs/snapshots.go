package webhdfs

import (
	"fmt"
	"math"

	"dfs/client"
	"dfs/gateway/hadoop"
)

// allowSnapshot only checks the path, because every directory can have snapshots.
func (r *request) allowSnapshot() error {
	_, err := r.dfs.Stat(r.ctx, r.path+"/")
	return err
}

func (r *request) createSnapshot() error {
	made, err := r.fs.CreateSnapshot(r.ctx, r.path, r.name("snapshotname"))
	if err != nil {
		return err
	}
	return reply(r, "Path", hadoop.EscapeName(made))
}

func (r *request) renameSnapshot() error {
	if err := r.require("oldsnapshotname", "snapshotname"); err != nil {
		return err
	}
	return r.dfs.RenameSnapshot(r.ctx, r.path, r.name("oldsnapshotname"), r.name("snapshotname"))
}

func (r *request) deleteSnapshot() error {
	if err := r.require("snapshotname"); err != nil {
		return err
	}
	return r.dfs.DeleteSnapshot(r.ctx, r.path, r.name("snapshotname"))
}

type snapshotStatus struct {
	Dir   fileStatus `json:"dirStatus"`
	Path  string     `json:"fullPath"`
	ID    uint32     `json:"snapshotID"`
	State string     `json:"deletionStatus"`
}

func (r *request) listSnapshots() error {
	return replyList(r, `{"SnapshotList":`, "}", func(add func(snapshotStatus) error) error {
		return r.fs.Snapshots(r.ctx, r.path, func(s hadoop.Snapshot) error {
			return add(snapshotStatus{r.status(s.Name, s.Top), hadoop.EscapeName(s.Path), s.ID, "ACTIVE"})
		})
	})
}

type snapshottedStatus struct {
	Dir    fileStatus `json:"dirStatus"`
	Parent string     `json:"parentFullPath"`
	Count  int        `json:"snapshotNumber"`
	Quota  int        `json:"snapshotQuota"`
}

// listSnapshotted lists the directories that have snapshots.
func (r *request) listSnapshotted() error {
	return replyList(r, `{"SnapshottableDirectoryList":`, "}", func(add func(snapshottedStatus) error) error {
		return r.fs.Snapshotted(r.ctx, func(d hadoop.Snapshotted) error {
			return add(snapshottedStatus{r.status(d.Name, d.Attr), hadoop.EscapeName(d.Parent), d.Snapshots, math.MaxInt32})
		})
	})
}

type difference struct {
	Path string `json:"sourcePath"`
	Type string `json:"type"`
}

var differenceTypes = map[client.DifferenceKind]string{client.Added: "CREATE", client.Removed: "DELETE", client.Modified: "MODIFY"}

func (r *request) snapshotDiff() error {
	from, to := hadoop.DotToEmpty(r.name("oldsnapshotname")), hadoop.DotToEmpty(r.name("snapshotname"))
	after := fmt.Sprintf(`,"fromSnapshot":%s,"snapshotRoot":%s,"toSnapshot":%s}}`, literal(from), literal(r.path), literal(to))
	return replyList(r, `{"SnapshotDiffReport":{"diffList":`, after, func(add func(difference) error) error {
		return r.dfs.DiffSnapshots(r.ctx, r.path, from, to, func(d client.Difference) {
			_ = add(difference{hadoop.EscapeName(hadoop.DotToEmpty(d.Path)), differenceTypes[d.Kind]}) // if the peer has gone, the context ends the diff
		})
	})
}
