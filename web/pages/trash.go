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

func (v *visit) trash() error {
	var before time.Time
	if nanoseconds, err := strconv.ParseInt(v.r.FormValue("before"), 10, 64); err == nil {
		before = time.Unix(0, nanoseconds)
	}
	view, retention := trashView{Under: path.Clean("/" + v.r.FormValue("under"))}, settings.TrashRetention.Get(v.dfs.Settings())
	if retention > 0 {
		view.Retention = strings.ToLower(units.HumanDuration(retention))
	}
	deletions, next, err := v.dfs.RecentDeletions(v.ctx, view.Under, before, pageDeletions)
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
	return v.render("trash", "Trash", view)
}

func (v *visit) restore() error {
	restored, err := v.dfs.RestoreFromTrash(v.ctx, v.path)
	if err != nil {
		return err
	}
	if restored.Blocked > 0 {
		return v.done("/trash", "Left %s in the trash, because something else is now at %s. Move that away, and restore again.",
			count(uint64(restored.Blocked), "file"), restored.Examples[0])
	}
	_, original, _ := client.SplitTrashPath(v.path)
	if info, err := v.dfs.Lstat(v.ctx, original); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return v.done("/trash", "Restored %s.", original)
	}
	return v.done(link("files", original), "Restored %s.", original)
}

func (v *visit) emptyTrash() error {
	files, bytes, err := v.dfs.EmptyTrash(v.ctx, client.EmptyOptions{})
	if err != nil {
		return err
	}
	return v.done("/trash", "Deleted %s, holding %s, for good.", count(files, "file"), size(bytes))
}
