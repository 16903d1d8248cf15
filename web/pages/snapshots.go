package pages

import (
	"path"
	"slices"
	"strconv"

	"dfs/client"
	"dfs/internal/access"
	"dfs/rpc"
)

const pageSnapshots = 100

type snapshotsView struct {
	Snapshots []snapshotView
	// Next is how many snapshots come before the next page, or 0.
	Next int
	// Skipped is how many come before this page, and Previous how many before the previous one.
	Skipped, Previous int
}

type snapshotView struct {
	Name, Dir, Path       string
	Time                  int64
	Restorable, Deletable bool
}

func (r *request) snapshots() error {
	all, err := r.dfs.Snapshots(r.ctx, "")
	if err != nil {
		return err
	}
	slices.Reverse(all)
	skip, _ := strconv.Atoi(r.http.FormValue("skip"))
	skip = max(0, min(skip, len(all)))
	view := snapshotsView{Skipped: skip, Previous: max(0, skip-pageSnapshots)}
	for _, snapshot := range all[skip:] {
		if len(view.Snapshots) == pageSnapshots {
			view.Next = skip + pageSnapshots
			break
		}
		dir, name := string(snapshot.Path), string(snapshot.Name)
		row := snapshotView{Name: name, Dir: dir, Path: client.SnapshotPath(dir, name), Time: snapshot.Time}
		if info, err := r.dfs.Stat(r.ctx, dir); err == nil {
			row.Restorable = r.user().OwnsOrMay(access.FileOf(info.Attr), access.Write|access.Search)
			row.Deletable = r.user().Owns(access.FileOf(info.Attr))
		}
		view.Snapshots = append(view.Snapshots, row)
	}
	return r.render("snapshots", "Snapshots", view)
}

func (r *request) takeSnapshot() error {
	name := r.http.PostFormValue("name")
	if err := r.dfs.CreateSnapshot(r.ctx, r.path, name); err != nil {
		return err
	}
	return r.done("/snapshots", "Took the snapshot %s of %s.", name, r.path)
}

// snapshot returns the snapshot that the URL names, as DIR/.snapshot/NAME.
func (r *request) snapshot() (dir, name string, err error) {
	holder := path.Dir(r.path)
	if path.Base(holder) != rpc.SnapshotName {
		return "", "", rpc.Errorf(rpc.Code_INVALID, "%q is not a snapshot", r.path)
	}
	return path.Dir(holder), path.Base(r.path), nil
}

func (r *request) rollBack() error {
	dir, name, err := r.snapshot()
	if err != nil {
		return err
	}
	if _, err := r.dfs.Stat(r.ctx, r.path); err != nil {
		return err
	}
	outcome, err := r.dfs.RestoreSnapshot(r.ctx, dir, name)
	if err != nil {
		return err
	}
	return r.done(routeURL("files", dir), "Restored the snapshot %s: %v", name, outcome)
}

func (r *request) deleteSnapshot() error {
	dir, name, err := r.snapshot()
	if err != nil {
		return err
	}
	if err := r.dfs.DeleteSnapshot(r.ctx, dir, name); err != nil {
		return err
	}
	return r.done("/snapshots", "Deleted the snapshot %s of %s.", name, dir)
}
