package access

import "dfs/rpc"

// Verdict says whether a change of attributes is allowed, or which rule refuses it.
type Verdict uint8

// The verdicts of CheckChange.
const (
	Allowed        Verdict = iota
	NeedsOwner             // only the owner may chmod, chown or choose times
	NeedsPrivilege         // only a privileged user may give a file to another user
	NeedsGroup             // the owner is not in the new group
	NeedsWrite             // setting both times to now takes the right to write
)

// CheckChange judges a chown, a chmod and a utimes, made together. The change may be nil.
func (u User) CheckChange(f File, change *rpc.AttrChange) Verdict {
	if change == nil {
		return Allowed
	}
	chown := change.Uid != nil || change.Gid != nil
	choosesTimes := change.Atime != nil || change.Mtime != nil || change.AtimeNow != change.MtimeNow
	switch {
	case !u.Owns(f) && (chown || choosesTimes || change.Mode != nil):
		return NeedsOwner
	case change.Uid != nil && *change.Uid != f.UID && !u.Privileged:
		return NeedsPrivilege
	case change.Gid != nil && *change.Gid != f.GID && !u.MayUseGroup(*change.Gid):
		return NeedsGroup
	case change.MtimeNow && !u.OwnsOrMay(f, Write):
		return NeedsWrite
	}
	return Allowed
}

// AfterChange returns a file as an allowed change leaves it: first the chown, then the chmod.
func (u User) AfterChange(f File, change *rpc.AttrChange) File {
	if change == nil {
		return f
	}
	if change.Uid != nil {
		f.UID = *change.Uid
	}
	if change.Gid != nil {
		f.GID = *change.Gid
	}
	if change.Uid != nil || change.Gid != nil {
		f.Mode = WithoutSetID(f.Mode)
	}
	if change.Mode != nil {
		f.Mode = f.Mode&typeMask | *change.Mode&0o7777
		if !u.MayUseGroup(f.GID) {
			f.Mode &^= setgid
		}
	}
	return f
}

// ModeAfterWrite returns a file's mode after the user has changed its contents.
func (u User) ModeAfterWrite(mode uint32) uint32 {
	if u.Privileged {
		return mode
	}
	return WithoutSetID(mode)
}

// WithoutSetID returns a mode without the bits that a write or a chown clears: setuid, and
// setgid if the group may execute. A directory keeps both.
func WithoutSetID(mode uint32) uint32 {
	if mode&typeMask == typeDirectory {
		return mode
	}
	if mode&groupExecute != 0 {
		mode &^= setgid
	}
	return mode &^ setuid
}

// HasHarmlessSetgid says that a mode has the setgid bit, and that it gives a program no group.
// Linux lets anyone create such a file.
func HasHarmlessSetgid(mode uint32) bool { return mode&(setgid|groupExecute) == setgid }

// NewFile returns the file that the user gets by creating one with a mode in a directory.
// A setgid directory passes on its group, and to a directory its setgid bit as well.
func (u User) NewFile(dir File, mode, umask uint32) File {
	f := File{Mode: mode, UID: u.UID, GID: u.GID}.inherit(dir.DefaultACL, umask)
	if dir.Mode&setgid == 0 {
		return f
	}
	f.GID = dir.GID
	if f.isDir() {
		f.Mode |= setgid
	} else if !u.MayUseGroup(f.GID) {
		f.Mode &^= setgid
	}
	return f
}
