// Package access decides POSIX permissions: what a user may do to a file, and which
// bits of a mode a change clears. The namenode enforces these rules. Clients use them
// only to foresee its answers.
//
// Its invariants:
//
//   - Every function works on plain values and does no I/O. No check allocates.
//   - Only User.May decides by the permission bits of a mode, and by ACLs (acl.go).
//   - The namenode applies logged edits by these rules. So the answer for a given
//     user and file never changes: a new rule needs a new field.
package access

import (
	"slices"

	"dfs/rpc"
)

// Rights is a set of the kinds of access, with the values of access(2).
type Rights uint32

// The kinds of access.
const (
	Read   Rights = 4
	Write  Rights = 2
	Search Rights = 1 // for a file that is not a directory: execute

	allRights = Read | Write | Search
)

func (r Rights) include(wanted Rights) bool { return wanted&allRights&^r == 0 }

// String returns the rights as in "rw-".
func (r Rights) String() string {
	return [...]string{"---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx"}[r&allRights]
}

// The bits of a mode that the rules look at, as in st_mode.
const (
	typeMask      = 0o170000
	typeSymlink   = 0o120000
	typeRegular   = 0o100000
	typeDirectory = 0o040000
	setuid        = 0o4000
	setgid        = 0o2000
	sticky        = 0o1000
	permissions   = 0o777
	groupRights   = 0o070
	groupExecute  = 0o010
	otherWrite    = 0o002
)

// User is who asks for access.
type User struct {
	UID, GID uint32
	Groups   []uint32 // supplementary
	// Privileged users pass every check, as root does.
	Privileged bool
	// ObeysACLs limits the privilege: May does not count it for a file that has an access ACL.
	ObeysACLs bool
}

// UserOf returns the user that a caller names. The caller must be one that the namenode
// has authenticated or returned. A nil caller is a user who owns nothing, and not root.
func UserOf(c *rpc.Caller) User {
	if c == nil {
		return User{UID: ^uint32(0), GID: ^uint32(0)}
	}
	return User{UID: c.Uid, GID: c.Gid, Groups: c.Groups, Privileged: c.Admin || c.Uid == 0}
}

// File is what the rules need to know of a file of any type.
type File struct {
	Mode     uint32 // st_mode, with the type
	UID, GID uint32
	// ACL is empty if the mode says it all. Its entries for the owner, the mask and others have
	// no rights, because Mode has those. So a chmod changes only Mode. Entries returns the whole list.
	ACL ACL
	// DefaultACL is what a directory passes on to new entries.
	DefaultACL ACL
}

// FileOf returns the file that has some attributes.
func FileOf(attr *rpc.Attr) File {
	return File{Mode: attr.GetMode(), UID: attr.GetUid(), GID: attr.GetGid(), ACL: ACL(attr.GetAcl()), DefaultACL: ACL(attr.GetDefaultAcl())}
}

func (f File) isDir() bool { return f.Mode&typeMask == typeDirectory }

// InGroup says whether the user is a member of a group. Privilege does not count.
func (u User) InGroup(gid uint32) bool { return gid == u.GID || slices.Contains(u.Groups, gid) }

// MayUseGroup says whether the user may give its own files to a group, and set
// the setgid bit of those that are in it.
func (u User) MayUseGroup(gid uint32) bool { return u.Privileged || u.InGroup(gid) }

// Owns says whether the user may do what a file's owner may.
func (u User) Owns(f File) bool { return u.Privileged || u.UID == f.UID }

// May says whether the user has all of some rights to a file.
func (u User) May(f File, rights Rights) bool {
	granted := Rights(f.Mode)
	switch {
	case u.Privileged && (!u.ObeysACLs || f.ACL == ""):
		return true
	case u.UID == f.UID:
		granted >>= 6
	case f.ACL != "" && f.Mode&groupRights != 0: // Linux ignores an ACL whose mask is empty
		return u.aclAllows(f, rights)
	case u.InGroup(f.GID):
		granted >>= 3
	}
	return granted.include(rights)
}

// OwnsOrMay is May, except that the owner always passes: it could grant itself the rights.
func (u User) OwnsOrMay(f File, rights Rights) bool { return u.UID == f.UID || u.May(f, rights) }

// StickyAllowsRemove says whether a directory's sticky bit, if it has one, lets the user
// remove or rename an entry. The user also needs Write and Search on the directory.
func (u User) StickyAllowsRemove(dir, entry File) bool {
	return dir.Mode&sticky == 0 || u.Owns(dir) || u.Owns(entry)
}

// StickyAllowsXattrs says whether a sticky bit lets the user change extended attributes.
// Only the owner of a sticky directory may.
func (u User) StickyAllowsXattrs(f File) bool { return !f.isDir() || f.Mode&sticky == 0 || u.Owns(f) }

// MayLink says whether the user may make a hard link to a file. The rule is Linux's
// fs.protected_hardlinks, which stops users from keeping the files of others for later.
func (u User) MayLink(f File) bool {
	harmless := f.Mode&typeMask == typeRegular && WithoutSetID(f.Mode) == f.Mode
	return u.Owns(f) && u.OwnsOrMay(f, Read|Write) || harmless && u.May(f, Read|Write)
}

// MayFollow says whether the user may follow a symbolic link that lies in a directory. The
// rule is Linux's fs.protected_symlinks, which protects privileged users too.
func (u User) MayFollow(dir, link File) bool {
	const openToAll = sticky | otherWrite
	return link.UID == u.UID || dir.Mode&openToAll != openToAll || dir.UID == link.UID
}

// MayMakeDevice says whether the user may make a block or character device.
func (u User) MayMakeDevice() bool { return u.Privileged }
