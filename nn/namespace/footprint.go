package namespace

import (
	"slices"

	"dfs/internal/access"
)

// Footprint says what an edit or a query has read, and what an edit has changed, of all that
// clients may cache. Usage is left out, or every change would touch the root.
//
// No handler lists its own changes. They are noted where entries are attached and detached, where
// leases begin and end, and where inodes are written back. Its slices last until the next use of the txn.
type Footprint struct {
	// Read has the inodes whose attributes or entries were looked at.
	Read []uint64
	// Above has the directories on whose place and permissions the outcome depends.
	Above []uint64
	// Lookups are the steps of the paths that were walked in the present.
	Lookups []Name
	// ReadAll says that the outcome may show any earlier edit.
	ReadAll bool

	Names []Name // that were added or removed
	// Directories are those whose own attributes have changed.
	Directories []uint64
	// Trees are the directories that were moved or removed, or whose permissions have changed.
	Trees []uint64
	Made  []uint64 // the new directories, each after its parent
	Files []ChangedFile
	// Relinked says that a tree with files has entered or left the live tree. That changes
	// the link count of any file that has a name both in it and elsewhere.
	Relinked bool
	// ChangedAll says that anything may look different, as after a restore or a new setting.
	ChangedAll bool

	serial uint64 // counts the uses of the txn
	leases []leaseEvent
	moved  []movedTree
}

// Name is an entry of a directory, which need not exist.
type Name struct {
	Dir  uint64
	Name string
}

// ChangedFile is an inode other than a directory, whose attributes, extents or lease have changed.
type ChangedFile struct {
	Inode   uint64
	Parents []uint64 // the directories that name it now; Footprint.Names has those that did before
	// WasLeased says that it had a lease before the edit, so that no delegation covered it.
	WasLeased bool
}

// appearance is what a directory's attributes are made from, besides the cluster's settings.
type appearance struct {
	access.File
	times
	protection
	children, subdirs uint64
	hasXattrs         bool
	policy            policy
}

func appearanceOf(dir *inode) appearance {
	return appearance{dir.File, dir.times, dir.protection, dir.children, dir.subdirs, dir.hasXattrs, dir.policy}
}

// isNew says that this edit has made a directory, which must be dirty.
func (d *directory) isNew() bool { return d.before == appearance{} }

type leaseChange bool

const (
	leaseTaken leaseChange = true
	leaseEnded leaseChange = false
)

type leaseEvent struct {
	file   uint64
	change leaseChange
}

type movedTree struct {
	top     *inode
	wasLive bool
}

func (f *Footprint) reset() {
	*f = Footprint{
		Read: f.Read[:0], Above: f.Above[:0], Lookups: f.Lookups[:0],
		Names: f.Names[:0], Directories: f.Directories[:0], Trees: f.Trees[:0], Made: f.Made[:0], Files: f.Files[:0],
		serial: f.serial + 1, leases: f.leases[:0],
	}
}

func (f *Footprint) noteRead(id uint64) { f.Read = append(f.Read, id) }

func (f *Footprint) noteAbove(dir *inode) {
	if dir.climbedAt != f.serial {
		dir.climbedAt, f.Above = f.serial, append(f.Above, dir.id)
	}
}

func (f *Footprint) noteLookup(dir *inode, name string) {
	if dir.snapshot == 0 {
		f.Lookups = append(f.Lookups, Name{dir.id, name})
	}
}

func (f *Footprint) noteLease(file uint64, change leaseChange) {
	f.leases = append(f.leases, leaseEvent{file, change})
}

// noteSnapshot notes a new snapshot. It shows all earlier changes to whoever reads it, and they do that through its directory.
func (f *Footprint) noteSnapshot(dir *inode) {
	f.ReadAll, f.Directories = true, append(f.Directories, dir.id)
}

// noteName comes before an entry is attached or detached. Both inodes are dirty.
func (t *tree) noteName(dir *inode, name string, n *inode) {
	f := &t.footprint
	f.Names = append(f.Names, Name{dir.id, name})
	if !n.isDir() || n.isNew() {
		return
	}
	f.Trees = append(f.Trees, n.id)
	if n.usage.files > 0 {
		f.moved = append(f.moved, movedTree{n, t.isLive(n)})
	}
}

// noteChangedInodes completes the footprint, before the dirty inodes are written back.
func (t *txn) noteChangedInodes() {
	f := &t.footprint
	for _, n := range t.inodes.dirty {
		switch {
		case !n.isDir():
			t.noteChangedFile(n)
		case n.isNew():
			f.Made = append(f.Made, n.id)
		case n.File != n.before.File:
			f.Trees = append(f.Trees, n.id)
		case n.gone || appearanceOf(n) != n.before:
			f.Directories = append(f.Directories, n.id)
		}
	}
	for _, event := range f.leases {
		if file := t.inodes.get(event.file); file != nil && !file.dirty {
			t.noteChangedFile(file)
		}
	}
	for i, move := range f.moved {
		// A tree is detached before it is attached, so only its first note says where it was.
		first := !slices.ContainsFunc(f.moved[:i], func(earlier movedTree) bool { return earlier.top == move.top })
		f.Relinked = f.Relinked || first && move.wasLive != (!move.top.gone && t.tree.isLive(move.top))
	}
}

func (t *txn) noteChangedFile(n *inode) {
	f := &t.footprint
	changed := ChangedFile{Inode: n.id, Parents: n.parentIDs(), WasLeased: t.leases.exists(n.id)}
	if first := slices.IndexFunc(f.leases, func(event leaseEvent) bool { return event.file == n.id }); first >= 0 {
		changed.WasLeased = f.leases[first].change == leaseEnded
	}
	f.Files = append(f.Files, changed)
}
