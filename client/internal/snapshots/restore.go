package snapshots

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"dfs/client/internal/byref"
	"dfs/internal/printable"
	"dfs/internal/settings"
	"dfs/rpc"
)

// Rollback is what a restore of a snapshot did.
type Rollback struct {
	Restored  uint64 // names that were made again
	Displaced uint64 // names that went to the trash; a tree counts once
	Destroyed uint64 // names that were deleted for good, as the trash is off
	Reset     uint64 // directories that stayed, and got back their settings
	// ResetFiles counts files that stayed, and got back their settings.
	ResetFiles uint64

	// These count directories that differ from the snapshot in a way that the caller may not undo.
	QuotasLeft uint64 // only an admin sets quotas
	TimesLeft  uint64 // only the owner sets times, and nobody those of a protected directory
}

// String sums up the restore for people.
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
	add(". The times of %s are not as in the snapshot: only the owner may set them, and not under chattr +a or +i", r.TimesLeft)
	return text.String() + "."
}

// RestoreOptions are the options of a restore.
type RestoreOptions struct {
	Force bool // where the trash is off, delete for good what the restore removes or replaces
}

// Restore makes a directory's tree what it was in one of its snapshots, as
// client.RestoreSnapshot describes. The function returns the cluster's settings.
func Restore(ctx context.Context, calls byref.Calls, cluster func() settings.Values, dir, name string, options RestoreOptions) (Rollback, error) {
	walk := &restoreWalk{treeReader: treeReader{calls}, cluster: cluster, options: options, linked: map[uint64]*treeEntry{}}
	if name == "" {
		return Rollback{}, rpc.Errorf(rpc.Code_INVALID, "a snapshot's name cannot be empty")
	}
	saved, err := walk.treeAt(ctx, dir, name)
	if err != nil {
		return Rollback{}, err
	}
	live, err := walk.treeAt(ctx, dir, "")
	if err != nil {
		return Rollback{}, err
	}
	if live.Attr.Inode != saved.Attr.Inode {
		return Rollback{}, rpc.Errorf(rpc.Code_STALE, "%s has just been replaced: see what it is now, and try again", dir)
	}
	err = walk.findLinks(ctx, saved, live)
	if err == nil {
		err = walk.existing(ctx, &checker{restoreWalk: walk}, saved, live)
	}
	if err != nil {
		return Rollback{}, rpc.Errorf(rpc.CodeOf(err), "nothing was changed, as %s cannot be restored: %v", printable.Name(dir), err)
	}
	r := &restorer{restoreWalk: walk}
	if err := walk.existing(ctx, r, saved, live); err != nil {
		return r.done, rpc.Errorf(rpc.CodeOf(err), "the restore stopped part of the way: %v. So far: %v Run it again to finish", err, r.done)
	}
	return r.done, nil
}

// restoreSteps are the steps of a restore. A checker only checks each of them, and a
// restorer takes them. In their arguments, "was" is a file of the snapshot, and "is"
// the live file that has the same name.
type restoreSteps interface {
	// enter comes before the entries of a directory, and leave after them.
	enter(ctx context.Context, dir *restoreDir) error
	leave(ctx context.Context, dir *restoreDir) error
	// remove takes an entry away, with all that it holds.
	remove(ctx context.Context, dir *restoreDir, is *treeEntry) error
	// mkdir makes an empty directory. Only its owner may enter it until leave sets its mode.
	mkdir(ctx context.Context, dir *restoreDir, was *treeEntry) (*treeEntry, *rpc.Inspection, error)
	// put brings back a file that is not a directory. It replaces is, unless that is nil.
	put(ctx context.Context, dir *restoreDir, was, is *treeEntry) error
	// reset brings back the settings of a file that is otherwise unchanged.
	reset(ctx context.Context, dir *restoreDir, is *treeEntry, changes []*rpc.SetXattr) error
}

// restoreDir is a directory as the snapshot has it, and as it is.
type restoreDir struct {
	saved, live  *treeEntry
	was, is      *rpc.Inspection // of saved, and of live
	made         bool            // this restore has made it
	changed      bool            // this restore has changed its entries
	madeWritable bool            // it is read-only, and this restore has made it writable
}

// restoreWalk finds the steps of a restore, in order. It keeps no list of them, so its
// memory does not grow with their number.
type restoreWalk struct {
	treeReader
	cluster func() settings.Values
	options RestoreOptions
	// linked is for the files that have several names in the snapshot. It maps the inode
	// of each to the live file that all of those names must lead to.
	linked map[uint64]*treeEntry
}

// findLinks adds to linked each file with several names that is still there,
// unchanged, under one of them.
func (w *restoreWalk) findLinks(ctx context.Context, saved, live *treeEntry) error {
	return w.pairEntries(ctx, saved, live, func(_ string, saved, live *treeEntry) error {
		switch {
		case !saved.sameType(live):
			return nil
		case saved.isDir():
			return w.findLinks(ctx, saved, live)
		case saved.Attr.Links < 2 || w.linked[saved.Attr.Inode] != nil:
			return nil
		}
		same, err := w.sameEntry(ctx, saved, live)
		if same {
			w.linked[saved.Attr.Inode] = live
		}
		return err
	})
}

// existing restores a directory that is still there.
func (w *restoreWalk) existing(ctx context.Context, steps restoreSteps, saved, live *treeEntry) error {
	is, err := w.inspect(ctx, live)
	if err != nil {
		return err
	}
	return w.directory(ctx, steps, &restoreDir{saved: saved, live: live, is: is})
}

func (w *restoreWalk) directory(ctx context.Context, steps restoreSteps, dir *restoreDir) (err error) {
	if dir.was, err = w.inspect(ctx, dir.saved); err != nil {
		return err
	}
	if err := steps.enter(ctx, dir); err != nil {
		return err
	}
	visit := func(_ string, was, is *treeEntry) error { return w.entry(ctx, steps, dir, was, is) }
	if dir.made {
		err = w.eachEntry(ctx, dir.saved, func(was *treeEntry) error { return visit("", was, nil) })
	} else {
		err = w.pairEntries(ctx, dir.saved, dir.live, visit)
	}
	if err != nil {
		return err
	}
	return steps.leave(ctx, dir)
}

// entry restores one name of a directory. Either was or is may be nil.
func (w *restoreWalk) entry(ctx context.Context, steps restoreSteps, dir *restoreDir, was, is *treeEntry) error {
	if was.sameType(is) && was.isDir() {
		return w.existing(ctx, steps, was, is)
	}
	intact, err := w.intact(ctx, was, is)
	if err != nil {
		return err
	}
	if intact {
		changes, err := w.fileSettingChanges(ctx, was, is)
		if err != nil || len(changes) == 0 {
			return err
		}
		return steps.reset(ctx, dir, is, changes)
	}
	dir.changed = true
	if is != nil && (was == nil || was.isDir() || is.isDir()) {
		if err := steps.remove(ctx, dir, is); err != nil || was == nil {
			return err
		}
		is = nil
	}
	if !was.isDir() {
		return steps.put(ctx, dir, was, is)
	}
	made, inspection, err := steps.mkdir(ctx, dir, was)
	if err != nil {
		return err
	}
	return w.directory(ctx, steps, &restoreDir{saved: was, live: made, is: inspection, made: true})
}

// intact says whether a live file can stay, as it is the same as in the snapshot.
func (w *restoreWalk) intact(ctx context.Context, was, is *treeEntry) (bool, error) {
	if !was.sameType(is) {
		return false, nil
	}
	if twin := w.linked[was.Attr.Inode]; twin != nil {
		return twin.Attr.Inode == is.Attr.Inode, nil
	}
	return w.sameEntry(ctx, was, is)
}

// directoryXattrChanges returns the changes that give a directory its saved xattrs and
// settings. They include its quotas only if the caller may set them.
func (w *restoreWalk) directoryXattrChanges(ctx context.Context, dir *restoreDir) ([]*rpc.SetXattr, error) {
	wanted, wantedErr := w.xattrsOf(ctx, dir.saved)
	present, presentErr := w.xattrsOf(ctx, dir.live)
	changes := append(xattrChanges(present, wanted), dir.settingChanges(false)...)
	if dir.is.Caller.Admin {
		changes = append(changes, dir.settingChanges(true)...)
	}
	return changes, errors.Join(wantedErr, presentErr)
}
