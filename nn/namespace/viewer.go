package namespace

import (
	"slices"

	"dfs/internal/access"
	"dfs/rpc"
)

const (
	// maxCoveredExtents bounds the layout that comes with a delegation, for each file.
	maxCoveredExtents = 8
	// maxRangeBytes bounds the names and the targets of links in a NameRange.
	maxRangeBytes = 128 << 10
)

// Viewer describes what delegations cover, to the caller of the edit or query that has just run.
// It changes nothing, but adds what it reads to the footprint.
type Viewer struct{ t *txn }

// LastEdit returns the viewer of the edit that was applied last. Use it before anything else of the State.
func (s *State) LastEdit() Viewer { return Viewer{s.writer} }

// Footprint returns what the edit or query, and the viewer since, have touched.
func (v Viewer) Footprint() *Footprint { return &v.t.footprint }

// User returns the caller.
func (v Viewer) User() access.User { return v.t.caller.User }

// Directory is a live directory.
type Directory struct {
	Attr *rpc.Attr
	// Path has the directories from the root down to it, with both.
	Path []uint64
	// Visible says that the caller may reach, list and search it.
	Visible bool
}

// Directory describes a directory. It returns false for any inode that is not a directory of the live tree.
func (v Viewer) Directory(id uint64) (Directory, bool) {
	t := v.t
	dir := t.inodes.get(id)
	if dir == nil || !dir.isDir() || !t.tree.isLive(dir) {
		return Directory{}, false
	}
	_, searchable := t.tree.checkAncestors(dir, true)
	described := Directory{Attr: t.attr(dir), Visible: searchable && t.caller.May(dir.File, access.Read)}
	for ; dir != nil; dir = t.tree.parent(dir) {
		described.Path = append(described.Path, dir.id)
	}
	slices.Reverse(described.Path)
	return described, true
}

// NameRange has every entry whose name is at least From and less than To. An empty To means no limit.
type NameRange struct {
	From, To string
	Entries  []Entry
}

// Entry is a name, and the file that has it.
type Entry struct {
	Name string
	File
}

// File is an inode as a delegation covers it.
type File struct {
	Inode uint64
	IsDir bool
	// Attr is nil for a directory, and for a file that is leased or gone.
	Attr *rpc.Attr
	// Layout is nil unless it was asked for, and the caller may read the file. It is empty if the file has many extents.
	Layout *rpc.Layout
	// Linked says that several directories name it.
	Linked bool
}

// Entry describes one name of a live directory.
func (v Viewer) Entry(name Name, layouts bool) NameRange {
	t := v.t
	only := NameRange{From: name.Name, To: name.Name + "\x00"}
	if n := t.tree.child(t.inodes.get(name.Dir), name.Name); n != nil {
		only.Entries = []Entry{{name.Name, v.describe(n, layouts)}}
	}
	return only
}

// Entries describes the entries of a live directory from a name on, up to a limit.
func (v Viewer) Entries(from Name, limit int, layouts bool) NameRange {
	t := v.t
	found, bytes := NameRange{From: from.Name}, 0
	for name, row := range t.underFrom(entries, idKey(from.Dir), key(from.Name)) {
		if len(found.Entries) == limit || bytes > maxRangeBytes {
			found.To = string(name)
			break
		}
		n := t.history.load(entryInode(row), 0)
		found.Entries = append(found.Entries, Entry{string(name), v.describe(n, layouts)})
		bytes += len(name) + len(n.target) + n.aclBytes() + parentCost*(len(n.parents)-1)
	}
	return found
}

// Subdirectories returns those among a bounded number of a live directory's entries: from a name on, and then from the first.
func (v Viewer) Subdirectories(from Name, limit int) (found []uint64) {
	t := v.t
	for _, names := range []NameRange{{From: from.Name}, {To: from.Name}} {
		for name, row := range t.underFrom(entries, idKey(from.Dir), key(names.From)) {
			if limit == 0 || names.To != "" && string(name) >= names.To {
				break
			}
			limit--
			if n := t.history.load(entryInode(row), 0); n.isDir() {
				found = append(found, n.id)
			}
		}
	}
	return found
}

// File describes an inode, and returns the directories that name it.
func (v Viewer) File(id uint64, layouts bool) (file File, parents []uint64) {
	n := v.t.inodes.get(id)
	if n == nil {
		return File{Inode: id}, nil
	}
	return v.describe(n, layouts), n.parentIDs()
}

func (v Viewer) describe(n *inode, layouts bool) File {
	t := v.t
	file := File{Inode: n.id, IsDir: n.isDir(), Linked: len(n.parents) > 1}
	if n.isDir() || t.leases.exists(n.id) {
		return file
	}
	file.Attr = t.attr(n)
	if !layouts || !n.isRegular() || !t.mayReadBytes(n) {
		return file
	}
	if len(n.pieces) > maxCoveredExtents || slices.ContainsFunc(n.pieces, func(p piece) bool { return p.height > 0 }) {
		file.Layout = &rpc.Layout{}
	} else {
		file.Layout = t.layout(n, 0)
	}
	return file
}
