package pages

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"dfs/client"
	"dfs/internal/settings"
)

const pageDeletions = 50

type trashView struct {
	Under string
	// Typed is what the user searched for, if that is not a path of the cluster. Under is then its end, or the same.
	Typed     string
	Replaced  bool   // the page has old versions, and not removals
	Empty     bool   // the trash has neither
	Expired   uint64 // files that have left the trash early
	Retention string // empty if the trash is off
	Deletions []deletionView
	// Next is the time before which the next page starts, or 0.
	Next int64
	// Previous is the same for the previous page, where 0 is the first. HasPrevious says that there is one.
	Previous    int64
	HasPrevious bool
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
	if err := r.dropMountPoint(&view); err != nil {
		return err
	}
	if err := r.findNewer(&view, before); err != nil {
		return err
	}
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

// dropMountPoint lets a user search by a path on a mount. The cluster does not know where it is mounted. So if
// nothing is known of a path or of its parent, the search is for the longest end of it that has deletions.
func (r *request) dropMountPoint(view *trashView) error {
	const deepestMountPoint = 8
	if _, err := r.dfs.Stat(r.ctx, path.Dir(view.Under)); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	names := strings.Split(view.Under[1:], "/")
	for dropped := range min(len(names), deepestMountPoint+1) {
		end := "/" + path.Join(names[dropped:]...)
		for _, err := range r.dfs.Deletions(r.ctx, end) {
			if err == nil && dropped > 0 {
				view.Typed, view.Under = view.Under, end
			}
			return err
		}
	}
	view.Typed = view.Under
	return nil
}

// findNewer finds the page before the one that starts at a time.
func (r *request) findNewer(view *trashView, start time.Time) error {
	if start.IsZero() {
		return nil
	}
	var nearest []int64 // the times of the newer deletions, oldest first
	for deletion, err := range r.dfs.Deletions(r.ctx, view.Under) {
		if err != nil {
			return err
		}
		if deletion.Replaced == view.Replaced && !deletion.Time.Before(start) {
			at, _ := slices.BinarySearch(nearest, deletion.Time.UnixNano())
			nearest = slices.Insert(nearest, at, deletion.Time.UnixNano())
			nearest = nearest[:min(len(nearest), pageDeletions+1)]
		}
	}
	view.HasPrevious = len(nearest) > 0
	if len(nearest) > pageDeletions {
		view.Previous = nearest[pageDeletions]
	}
	return nil
}

func (r *request) restore() error {
	restored, err := r.dfs.RestoreFromTrash(r.ctx, r.path)
	if err != nil {
		return err
	}
	if restored.Blocked > 0 {
		return r.warn("/trash", "Left %s in the trash. %s: %v. Change that, and restore again.",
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
