package client

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"dfs/internal/printable"
	"dfs/rpc"
)

// Rollback is what a restore of a snapshot did.
type Rollback struct {
	Restored  uint64 // names that were made again
	Displaced uint64 // names that went to the trash; a tree counts once
	Destroyed uint64 // names that were deleted for good, as the trash is off
	Reset     uint64 // directories that stayed, and got back their settings
	// ResetFiles counts files that stayed, and got back their replication, coding or block size.
	ResetFiles uint64

	// These count directories that differ from the snapshot in a way that the caller may not undo.
	QuotasLeft uint64 // only an admin sets quotas
	TimesLeft  uint64 // only the owner sets times
}

// String is a sentence for people.
func (r Rollback) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s restored", printable.Count(r.Restored, "name"))
	if r.Displaced > 0 || r.Destroyed == 0 {
		fmt.Fprintf(&text, "; %d went to the trash", r.Displaced)
	}
	if r.Destroyed > 0 {
		fmt.Fprintf(&text, "; %d deleted for good", r.Destroyed)
	}
	add := func(format string, directories uint64) {
		if directories == 1 {
			fmt.Fprintf(&text, format, "1 directory")
		} else if directories > 1 {
			fmt.Fprintf(&text, format, fmt.Sprint(directories, " directories"))
		}
	}
	add("; the settings of %s brought back", r.Reset)
	if r.ResetFiles > 0 {
		fmt.Fprintf(&text, "; the settings of %s brought back", printable.Count(r.ResetFiles, "file"))
	}
	add(". The quotas of %s are not as in the snapshot: only an admin may set them", r.QuotasLeft)
	add(". The times of %s are not as in the snapshot: only the owner may set them", r.TimesLeft)
	return text.String() + "."
}

// RestoreOptions widens what RestoreSnapshotWith does.
type RestoreOptions struct {
	Force bool // where the trash is off, delete what is displaced for good
}

// RestoreSnapshot makes a directory's tree what it was in one of its snapshots.
// It copies no data, and leaves alone the files that have not changed. What it
// displaces goes to the trash.
//
// It first walks the whole tree, and changes nothing if any step would be refused or
// would delete something for good. Then each file is replaced atomically, and the tree
// is not. If it stops all the same, its error says what it did, and calling it again
// finishes the work. Directories are listed and changed by inode, so a symbolic link
// that someone slips in meanwhile cannot lead it out of the tree.
func (c *Client) RestoreSnapshot(ctx context.Context, dir, name string) (Rollback, error) {
	return c.RestoreSnapshotWith(ctx, dir, name, RestoreOptions{})
}

// RestoreSnapshotWith is RestoreSnapshot with options.
func (c *Client) RestoreSnapshotWith(ctx context.Context, dir, name string, options RestoreOptions) (Rollback, error) {
	if name == "" {
		return Rollback{}, rpc.Errorf(rpc.Code_INVALID, "a snapshot's name cannot be empty")
	}
	saved, err := c.treeAt(ctx, dir, name)
	if err != nil {
		return Rollback{}, err
	}
	live, err := c.treeAt(ctx, dir, "")
	if err != nil {
		return Rollback{}, err
	}
	if live.Attr.Inode != saved.Attr.Inode {
		return Rollback{}, rpc.Errorf(rpc.Code_STALE, "%s has just been replaced: see what it is now, and try again", dir)
	}
	walk := &restoreWalk{client: c, options: options, linked: map[uint64]*treeEntry{}}
	if err = walk.findLinks(ctx, saved, live); err == nil {
		err = walk.existing(ctx, &restoreChecker{restoreWalk: walk}, saved, live)
	}
	if err != nil {
		return Rollback{}, explain(err, "nothing was changed, as %s cannot be restored: %v", printable.Name(dir), err)
	}
	r := &restorer{restoreWalk: walk}
	if err := walk.existing(ctx, r, saved, live); err != nil {
		return r.done, explain(err, "the restore stopped part of the way: %v. So far: %v Run it again to finish", err, r.done)
	}
	return r.done, nil
}

// explain returns an error with the code of another, and a fuller message.
func explain(cause error, format string, args ...any) error {
	return rpc.Errorf(rpc.CodeOf(cause), format, args...)
}

// restoreSteps are what a restore is made of. A restoreChecker only checks each of
// them, and a restorer takes them.
type restoreSteps interface {
	// enter comes before the entries of a directory, and leave after them.
	enter(ctx context.Context, dir *restoreDir) error
	leave(ctx context.Context, dir *restoreDir) error
	// remove takes an entry away, with all that it holds.
	remove(ctx context.Context, dir *restoreDir, is *treeEntry) error
	// mkdir makes an empty directory, which is private until leave.
	mkdir(ctx context.Context, dir *restoreDir, was *treeEntry) (*treeEntry, *rpc.Inspection, error)
	// put brings back anything but a directory, in place of an entry that may be nil.
	put(ctx context.Context, dir *restoreDir, was, is *treeEntry) error
	// reset brings back the settings of a file that is otherwise unchanged.
	reset(ctx context.Context, dir *restoreDir, was, is *treeEntry) error
}

// restoreDir is a directory as the snapshot has it, and as it is.
type restoreDir struct {
	saved, live *treeEntry
	was, is     *rpc.Inspection
	made        bool // by this restore
	changed     bool // its entries, by this restore
	opened      bool // it is read-only, and this restore has made it writable
}

// restoreWalk finds the steps of a restore, in order. It keeps no list of them, so its
// memory does not grow with their number.
type restoreWalk struct {
	client  *Client
	options RestoreOptions
	// linked gives, for a file that has several names in the snapshot, the live
	// file that all of those names are to mean.
	linked map[uint64]*treeEntry
}

// findLinks finds the files with several names that are still there, unchanged,
// under one of them.
func (w *restoreWalk) findLinks(ctx context.Context, saved, live *treeEntry) error {
	return w.client.pairEntries(ctx, saved, live, func(_ string, saved, live *treeEntry) error {
		switch {
		case !saved.sameType(live):
			return nil
		case saved.IsDir():
			return w.findLinks(ctx, saved, live)
		case saved.Attr.Links < 2 || w.linked[saved.Attr.Inode] != nil:
			return nil
		}
		same, err := w.client.sameEntry(ctx, saved, live)
		if same {
			w.linked[saved.Attr.Inode] = live
		}
		return err
	})
}

// existing restores a directory that is still there.
func (w *restoreWalk) existing(ctx context.Context, steps restoreSteps, saved, live *treeEntry) error {
	is, err := w.client.inspect(ctx, live)
	if err != nil {
		return err
	}
	return w.directory(ctx, steps, &restoreDir{saved: saved, live: live, is: is})
}

func (w *restoreWalk) directory(ctx context.Context, steps restoreSteps, dir *restoreDir) (err error) {
	if dir.was, err = w.client.inspect(ctx, dir.saved); err != nil {
		return err
	}
	if err := steps.enter(ctx, dir); err != nil {
		return err
	}
	visit := func(_ string, was, is *treeEntry) error { return w.entry(ctx, steps, dir, was, is) }
	if dir.made {
		err = w.client.eachEntry(ctx, dir.saved, func(was *treeEntry) error { return visit("", was, nil) })
	} else {
		err = w.client.pairEntries(ctx, dir.saved, dir.live, visit)
	}
	if err != nil {
		return err
	}
	return steps.leave(ctx, dir)
}

// entry makes a name mean what it was, instead of what it is. Either may be nil.
func (w *restoreWalk) entry(ctx context.Context, steps restoreSteps, dir *restoreDir, was, is *treeEntry) error {
	if was.sameType(is) && was.IsDir() {
		return w.existing(ctx, steps, was, is)
	}
	switch intact, err := w.intact(ctx, was, is); {
	case intact && len(fileSettingChanges(was, is)) > 0:
		return steps.reset(ctx, dir, was, is)
	case intact || err != nil:
		return err
	}
	dir.changed = true
	if is != nil && (was == nil || was.IsDir() || is.IsDir()) {
		if err := steps.remove(ctx, dir, is); err != nil || was == nil {
			return err
		}
		is = nil
	}
	if !was.IsDir() {
		return steps.put(ctx, dir, was, is)
	}
	made, inspection, err := steps.mkdir(ctx, dir, was)
	if err != nil {
		return err
	}
	return w.directory(ctx, steps, &restoreDir{saved: was, live: made, is: inspection, made: true})
}

func (w *restoreWalk) intact(ctx context.Context, was, is *treeEntry) (bool, error) {
	if !was.sameType(is) {
		return false, nil
	}
	if twin := w.linked[was.Attr.Inode]; twin != nil {
		return twin.Attr.Inode == is.Attr.Inode, nil
	}
	return w.client.sameEntry(ctx, was, is)
}

// xattrChanges returns what gives a directory its saved xattrs and settings. They
// include its quotas only if the caller may set them.
func (w *restoreWalk) xattrChanges(ctx context.Context, dir *restoreDir) ([]*rpc.SetXattr, error) {
	wanted, wantedErr := w.client.xattrsOf(ctx, dir.saved)
	present, presentErr := w.client.xattrsOf(ctx, dir.live)
	changes := append(xattrChanges(present, wanted), dir.settingChanges(false)...)
	if dir.is.Caller.Admin {
		changes = append(changes, dir.settingChanges(true)...)
	}
	return changes, errors.Join(wantedErr, presentErr)
}
