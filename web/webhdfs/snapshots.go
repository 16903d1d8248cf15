package webhdfs

import (
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"dfs/client"
	"dfs/gateway/hadoop"
	"dfs/rpc"
)

// allowSnapshot only checks the path, because every directory can have snapshots.
func (r *request) allowSnapshot() error {
	_, err := r.dfs.Stat(r.ctx, r.path+"/")
	return err
}

func (r *request) createSnapshot() error {
	name := r.text("snapshotname")
	if name == "" {
		name = time.Now().UTC().Format("s20060102-150405.000")
	}
	if err := r.dfs.CreateSnapshot(r.ctx, r.path, name); err != nil {
		return err
	}
	return reply(r, "Path", client.SnapshotPath(r.path, name))
}

func (r *request) renameSnapshot() error {
	if err := r.require("oldsnapshotname", "snapshotname"); err != nil {
		return err
	}
	return r.dfs.RenameSnapshot(r.ctx, r.path, r.text("oldsnapshotname"), r.text("snapshotname"))
}

func (r *request) deleteSnapshot() error {
	if err := r.require("snapshotname"); err != nil {
		return err
	}
	return r.dfs.DeleteSnapshot(r.ctx, r.path, r.text("snapshotname"))
}

// withStatus calls use with a directory's status. It skips a directory that has been deleted meanwhile.
func (r *request) withStatus(dir string, use func(fileStatus) error) error {
	info, err := r.dfs.Stat(r.ctx, dir)
	if rpc.CodeOf(err) == rpc.Code_NOT_FOUND {
		return nil
	}
	if err != nil {
		return err
	}
	return use(r.status(strings.TrimPrefix(info.Name(), "/"), info.Attr))
}

type snapshotStatus struct {
	Dir   fileStatus `json:"dirStatus"`
	Path  string     `json:"fullPath"`
	ID    uint32     `json:"snapshotID"`
	State string     `json:"deletionStatus"`
}

func (r *request) listSnapshots() error {
	snapshots, err := r.dfs.Snapshots(r.ctx, r.path)
	if err != nil {
		return err
	}
	return replyList(r, `{"SnapshotList":`, "}", func(add func(snapshotStatus) error) error {
		for _, snapshot := range snapshots {
			dir := client.SnapshotPath(r.path, string(snapshot.Name))
			err := r.withStatus(dir, func(status fileStatus) error {
				status.Modified = hadoop.Milliseconds(snapshot.Time)
				return add(snapshotStatus{status, dir, snapshot.Id, "ACTIVE"})
			})
			if err != nil {
				return err
			}
		}
		return nil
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
	snapshots, err := r.dfs.Snapshots(r.ctx, "")
	if err != nil {
		return err
	}
	counts := map[string]int{}
	for _, snapshot := range snapshots {
		counts[string(snapshot.Path)]++
	}
	return replyList(r, `{"SnapshottableDirectoryList":`, "}", func(add func(snapshottedStatus) error) error {
		for _, dir := range slices.Sorted(maps.Keys(counts)) {
			parent := path.Dir(dir)
			if dir == "/" {
				parent = ""
			}
			err := r.withStatus(dir, func(status fileStatus) error {
				return add(snapshottedStatus{status, parent, counts[dir], math.MaxInt32})
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

type difference struct {
	Path string `json:"sourcePath"`
	Type string `json:"type"`
}

var differenceTypes = map[client.DifferenceKind]string{client.Added: "CREATE", client.Removed: "DELETE", client.Modified: "MODIFY"}

// dotToEmpty returns "" for ".". As a path that means the top of the tree, and as a snapshot the current state.
func dotToEmpty(name string) string {
	if name == "." {
		return ""
	}
	return name
}

func (r *request) snapshotDiff() error {
	from, to := dotToEmpty(r.text("oldsnapshotname")), dotToEmpty(r.text("snapshotname"))
	after := fmt.Sprintf(`,"fromSnapshot":%s,"snapshotRoot":%s,"toSnapshot":%s}}`, literal(from), literal(r.path), literal(to))
	return replyList(r, `{"SnapshotDiffReport":{"diffList":`, after, func(add func(difference) error) error {
		return r.dfs.DiffSnapshots(r.ctx, r.path, from, to, func(d client.Difference) {
			_ = add(difference{dotToEmpty(d.Path), differenceTypes[d.Kind]}) // if the peer has gone, the context ends the diff
		})
	})
}
