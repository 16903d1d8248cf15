package namespace

import (
	"fmt"
	"slices"

	"dfs/rpc"
)

// The bits of a mode, as in st_mode.
const (
	typeMask      = 0o170000
	typeSocket    = 0o140000
	typeSymlink   = 0o120000
	typeRegular   = 0o100000
	typeBlock     = 0o060000
	typeDirectory = 0o040000
	typeCharacter = 0o020000
	typeFIFO      = 0o010000

	permissionMask = 0o7777
	setuid         = 0o4000
	setgid         = 0o2000
	sticky         = 0o1000
)

// inode is a file of any type.
type inode struct {
	id       uint64
	snapshot uint32 // the one that it was read from, or 0 for the present
	stamp    uint32 // see snapshot_history.go
	dirty    bool
	gone     bool // destroyed by this edit

	permissions
	times
	writeRules
	xattrFlags
	// parents are the directories that name it. A directory has one at most. An
	// inode with none is a root, is held, or is being purged.
	parents   []parent
	oneParent [1]parent // the array behind parents, to save an allocation
	policy              // of regular files and directories

	size, version uint64
	moves         uint64  // how many of the versions only moved bytes to other blocks
	pieces        []piece // a regular file's extents
	target        string  // of a symbolic link
	device        uint32
	recoveries    uint32 // see lease_recovery.go
	*directory           // nil for any other type
}

// permissions say who may use an inode.
type permissions struct {
	storedFile             // the mode, the owners and the ACLs
	later      laterAccess // zero unless the inode is in a snapshot
}

// xattrFlags say what the xattrs table has for an inode.
type xattrFlags struct{ hasXattrs, hasCapability bool }

// times are in nanoseconds since 1970.
type times struct {
	atime, mtime, ctime int64
	birth               int64 // 0 if the inode was made at feature level 1
}

// parent says that a directory has names for an inode.
type parent struct {
	dir    uint64
	names  uint32
	origin uint64 // see overwrite_origin.go; 0 if there is none
}

// directory is what only directories have.
type directory struct {
	name              string
	children, subdirs uint64
	height            uint32 // how many levels of directories lie below it
	usage             usage  // of its tree, with itself
	quota             quota
	trash             trashFields

	up *inode // remembers the answer of tree.parent
	// before is what clients saw of it before this edit. It is valid while the inode is dirty.
	before appearance
	// climbedAt is the Footprint.serial of the last footprint that has it in Above.
	climbedAt uint64
}

func (n *inode) kind() uint32    { return n.Mode & typeMask }
func (n *inode) isDir() bool     { return n.kind() == typeDirectory }
func (n *inode) isRegular() bool { return n.kind() == typeRegular }
func (n *inode) isDevice() bool  { return n.kind() == typeBlock || n.kind() == typeCharacter }

// usualBlockSize is stored as a flag, and not as a number. It is part of the format, so it does
// not follow the default setting.
const usualBlockSize = 128 << 20

func (n *inode) code(c *codec) {
	oneName := len(n.parents) == 1 && n.parents[0].names == 1
	oneExtent := len(n.pieces) == 1 && n.pieces[0].isWhole(n.size)
	usualBlocks, coded := n.blockSize == usualBlockSize, n.coding != coding{}
	moved, recovered := n.moves != 0, n.recoveries != 0
	hasBirth, hasRules := n.birth != 0, n.writeRules != writeRules{}
	hasOrigins := slices.ContainsFunc(n.parents, func(p parent) bool { return p.origin != 0 })
	hasACL := n.aclID != 0
	c.flags(&oneName, &oneExtent, &usualBlocks, &coded, &n.hasXattrs, &moved, &hasBirth, &hasRules, &hasOrigins, &hasACL, &n.hasCapability,
		&recovered)
	number(c, &n.Mode)
	number(c, &n.UID)
	number(c, &n.GID)
	if hasACL {
		number(c, &n.aclID)
	}
	c.time(&n.ctime)
	c.delta(&n.mtime, n.ctime)
	c.delta(&n.atime, n.mtime)
	if hasBirth {
		c.delta(&n.birth, n.atime) // reads leave the atime alone, so the two are usually equal
	}
	n.codeParents(c, oneName)
	if hasOrigins {
		for i := range n.parents {
			number(c, &n.parents[i].origin)
		}
	}
	if hasRules {
		n.writeRules.code(c)
	}

	switch n.kind() {
	case typeRegular:
		n.policy.code(c, usualBlocks, coded)
		n.codeContents(c, oneExtent)
		if moved {
			number(c, &n.moves)
		}
		if recovered {
			number(c, &n.recoveries)
		}
	case typeDirectory:
		n.policy.code(c, usualBlocks, coded)
		if c.reading {
			n.directory = &directory{}
		}
		n.directory.code(c)
	case typeSymlink:
		c.text(&n.target)
	case typeBlock, typeCharacter:
		number(c, &n.device)
	}
}

func (n *inode) codeParents(c *codec, oneName bool) {
	if oneName {
		if c.reading {
			n.parents = append(n.oneParent[:0], parent{names: 1})
		}
		number(c, &n.parents[0].dir)
		return
	}
	list(c, &n.parents)
	for i := range n.parents {
		number(c, &n.parents[i].dir)
		number(c, &n.parents[i].names)
	}
}

func (n *inode) codeContents(c *codec, oneExtent bool) {
	number(c, &n.size)
	number(c, &n.version)
	if !oneExtent {
		codePieces(c, &n.pieces)
		return
	}
	if c.reading {
		n.pieces = []piece{{length: n.size, stored: n.size}}
	}
	c.fixed64(&n.pieces[0].id)
	c.fixed32(&n.pieces[0].crc)
}

func (d *directory) code(c *codec) {
	isPlaceholder := d.trash.placeholder != placeholder{}
	hasFirstID, holdsProtected := d.trash.firstID != 0, d.usage.protected != 0
	isShare, keeps := d.trash.share != share{}, d.usage.kept != cost{}
	c.flags(&d.quota.hasBytes, &d.quota.hasFiles, &isPlaceholder, &hasFirstID, &holdsProtected, &isShare, &keeps, &d.trash.removedWhole)
	c.text(&d.name)
	number(c, &d.children)
	number(c, &d.subdirs)
	number(c, &d.height)
	number(c, &d.trash.setting)
	number(c, &d.trash.role)
	d.usage.code(c)
	if d.quota.hasBytes {
		number(c, &d.quota.bytes)
	}
	if d.quota.hasFiles {
		number(c, &d.quota.files)
	}
	if isPlaceholder {
		number(c, &d.trash.placeholder.original)
		c.time(&d.trash.placeholder.mtime)
	}
	if holdsProtected {
		number(c, &d.usage.protected)
	}
	if hasFirstID {
		number(c, &d.trash.firstID)
	}
	if isShare {
		number(c, &d.trash.share.quota)
		number(c, &d.trash.share.uid)
	}
	if keeps {
		d.usage.kept.code(c)
	}
}

// addName counts one more name in a directory.
func (n *inode) addName(dir uint64) {
	if i := n.parentIndex(dir); i >= 0 {
		n.parents[i].names++
		return
	}
	if n.parents == nil {
		n.parents = n.oneParent[:0]
	}
	n.parents = append(n.parents, parent{dir: dir, names: 1})
}

// dropName undoes addName.
func (n *inode) dropName(dir uint64) {
	i := n.parentIndex(dir)
	n.parents[i].names--
	if n.parents[i].names == 0 {
		n.parents = slices.Delete(n.parents, i, i+1)
	}
}

// parentIDs returns the directories that name the inode.
func (n *inode) parentIDs() (dirs []uint64) {
	for _, p := range n.parents {
		dirs = append(dirs, p.dir)
	}
	return dirs
}

func (n *inode) parentIndex(dir uint64) int {
	return slices.IndexFunc(n.parents, func(p parent) bool { return p.dir == dir })
}

// label names an inode in a message. Only a directory knows its name. A client adds the path that it asked for.
func (n *inode) label() string {
	switch {
	case !n.isDir():
		return "the file"
	case n.name == "":
		return "the directory"
	}
	return fmt.Sprintf("%q", n.name)
}

// mustBeRegular refuses anything but a regular file.
func (n *inode) mustBeRegular() *rpc.Error {
	switch {
	case n.isDir():
		return rpc.Errorf(rpc.Code_IS_DIRECTORY, "%q is a directory", n.name)
	case !n.isRegular():
		return rpc.Errorf(rpc.Code_INVALID, "it is not a regular file")
	}
	return nil
}
