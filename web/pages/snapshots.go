package pages

import (
	"path"
	"slices"
	"strconv"

	"dfs/client"
	"dfs/rpc"
)

const pageSnapshots = 100

type snapshotsView struct {
	Snapshots []snapshotView
	// Next is how many snapshots come before the next page, or 0.
	Next int
}

type snapshotView struct {
	Name, Dir, Path string
	Time            int64
}

func (v *visit) snapshots() error {
	all, err := v.dfs.Snapshots(v.ctx, "")
	if err != nil {
		return err
	}
	slices.Reverse(all)
	skip, _ := strconv.Atoi(v.r.FormValue("skip"))
	skip = max(0, min(skip, len(all)))
	var view snapshotsView
	for _, snapshot := range all[skip:] {
		if len(view.Snapshots) == pageSnapshots {
			view.Next = skip + pageSnapshots
			break
		}
		dir, name := string(snapshot.Path), string(snapshot.Name)
		view.Snapshots = append(view.Snapshots, snapshotView{name, dir, client.SnapshotPath(dir, name), snapshot.Time})
	}
	return v.render("snapshots", "Snapshots", view)
}

func (v *visit) takeSnapshot() error {
	name := v.r.PostFormValue("name")
	if err := v.dfs.CreateSnapshot(v.ctx, v.path, name); err != nil {
		return err
	}
	return v.done("/snapshots", "Took the snapshot %s of %s.", name, v.path)
}

// snapshot returns the snapshot that the URL names, as DIR/.snapshot/NAME.
func (v *visit) snapshot() (dir, name string, err error) {
	holder := path.Dir(v.path)
	if path.Base(holder) != rpc.SnapshotName {
		return "", "", rpc.Errorf(rpc.Code_INVALID, "%q is not a snapshot", v.path)
	}
	return path.Dir(holder), path.Base(v.path), nil
}

func (v *visit) rollBack() error {
	dir, name, err := v.snapshot()
	if err != nil {
		return err
	}
	if _, err := v.dfs.Stat(v.ctx, v.path); err != nil {
		return err
	}
	outcome, err := v.dfs.RestoreSnapshot(v.ctx, dir, name)
	if err != nil {
		return err
	}
	return v.done(link("files", dir), "Restored the snapshot %s: %v", name, outcome)
}

func (v *visit) deleteSnapshot() error {
	dir, name, err := v.snapshot()
	if err != nil {
		return err
	}
	if err := v.dfs.DeleteSnapshot(v.ctx, dir, name); err != nil {
		return err
	}
	return v.done("/snapshots", "Deleted the snapshot %s of %s.", name, dir)
}
