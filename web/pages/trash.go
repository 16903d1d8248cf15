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
	Replaced  bool   // the page has old versions, and not removals
	Empty     bool   // the trash has neither
	Expired   uint64 // files that have left the trash early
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
	view.Replaced = r.http.FormValue("replaced") != ""
	deletions, next, err := r.dfs.RecentDeletions(r.ctx, view.Under, view.Replaced, before, pageDeletions)
	if err != nil {
		return err
	}
	if len(deletions) == 0 {
		others, _, err := r.dfs.RecentDeletions(r.ctx, view.Under, !view.Replaced, time.Time{}, 1)
		if err != nil {
			return err
		}
		view.Empty = len(others) == 0 && view.Under == "/" && before.IsZero()
	}
	expired, err := r.dfs.ExpiredEarly(r.ctx, view.Under)
	if err != nil {
		return err
	}
	for _, early := range expired {
		view.Expired += early.Amount.GetFiles()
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
		return r.done("/trash", "Left %s in the trash. %s: %v. Change that, and restore again.",
			count(uint64(restored.Blocked), "file"), restored.Examples[0].Path, restored.Examples[0].Cause)
	}
	_, original, _ := client.SplitTrashPath(r.path)
	if info, err := r.dfs.Lstat(r.ctx, original); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return r.done("/trash", "Restored %s.", original)
	}
	return r.done(routeURL("files", original), "Restored %s.", original)
}

func (r *request) emptyTrash() error {
	var spared uint64
	files, bytes, err := r.dfs.EmptyTrash(r.ctx, client.EmptyOptions{Spared: func(files uint64) { spared += files }})
	if err != nil {
		return err
	}
	if spared > 0 {
		return r.done("/trash", "Deleted %s, holding %s, for good. Left %s of other users.", count(files, "file"), size(bytes), count(spared, "file"))
	}
	return r.done("/trash", "Deleted %s, holding %s, for good.", count(files, "file"), size(bytes))
}
