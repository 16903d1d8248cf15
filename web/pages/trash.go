package pages

import (
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"dfs/client"
	"dfs/internal/settings"
)

const pageDeletions = 50

type trashView struct {
	Under     string
	Retention string // empty if the trash is off
	Deletions []deletionView
	// Next is the time before which the next page starts, or 0.
	Next int64
}

type deletionView struct {
	client.Deletion
	Path             string // of Top, in the trash
	Deleted, Expires int64
}

func (r *request) trash() error {
	var before time.Time
	if nanoseconds, err := strconv.ParseInt(r.http.FormValue("before"), 10, 64); err == nil {
		before = time.Unix(0, nanoseconds)
	}
	view, retention := trashView{Under: path.Clean("/" + r.http.FormValue("under"))}, settings.TrashRetention.Get(r.dfs.Settings())
	if retention > 0 {
		view.Retention = strings.ToLower(units.HumanDuration(retention))
	}
	deletions, next, err := r.dfs.RecentDeletions(r.ctx, view.Under, before, pageDeletions)
	if err != nil {
		return err
	}
	for _, deletion := range deletions {
		view.Deletions = append(view.Deletions, deletionView{
			deletion, path.Join(deletion.Dir, deletion.Top), deletion.Time.UnixNano(), deletion.Time.Add(retention).UnixNano(),
		})
	}
	if !next.IsZero() {
		view.Next = next.UnixNano()
	}
	return r.render("trash", "Trash", view)
}

func (r *request) restore() error {
	restored, err := r.dfs.RestoreFromTrash(r.ctx, r.path)
	if err != nil {
		return err
	}
	if restored.Blocked > 0 {
		return r.done("/trash", "Left %s in the trash, because something else is now at %s, or its directory is immutable or closed to you. Change that, and restore again.",
			count(uint64(restored.Blocked), "file"), restored.Examples[0])
	}
	_, original, _ := client.SplitTrashPath(r.path)
	if info, err := r.dfs.Lstat(r.ctx, original); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return r.done("/trash", "Restored %s.", original)
	}
	return r.done(routeURL("files", original), "Restored %s.", original)
}

func (r *request) emptyTrash() error {
	files, bytes, err := r.dfs.EmptyTrash(r.ctx, client.EmptyOptions{})
	if err != nil {
		return err
	}
	return r.done("/trash", "Deleted %s, holding %s, for good.", count(files, "file"), size(bytes))
}
