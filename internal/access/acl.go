package access

import (
	"cmp"
	"encoding/binary"
	"slices"

	"dfs/rpc"
)

// ACL is a valid POSIX access control list, or empty for none. It has the form of Linux's
// system.posix_acl_* attributes, with the entries sorted, so equal lists are equal strings:
//
//	version u32 | for each entry: tag u16 | rights u16 | id u32
//
// The integers are little-endian.
type ACL string

const (
	aclVersion = 2
	headerSize = 4
	entrySize  = 8
	noID       = ^uint32(0)
	// MaxEntries is as many as the kernel passes to a mount.
	MaxEntries = (4096 - headerSize) / entrySize
)

// Tag says whom an entry of an ACL is for.
type Tag uint16

// The tags, in the order of an ACL.
const (
	Owner Tag = 1 << iota
	NamedUser
	OwningGroup
	NamedGroup
	Mask // the most that the three tags before it grant
	Other
)

// IsNamed says whether entries with the tag have an id.
func (t Tag) IsNamed() bool { return t == NamedUser || t == NamedGroup }

// IsMasked says whether the mask limits entries with the tag.
func (t Tag) IsMasked() bool { return t.IsNamed() || t == OwningGroup }

// Entry is one entry of an ACL.
type Entry struct {
	Tag    Tag
	ID     uint32 // 0 unless the tag is named
	Rights Rights
}

// Compare orders entries as an ACL does. It returns 0 for two that are for the same party.
func (e Entry) Compare(other Entry) int {
	return cmp.Or(cmp.Compare(e.Tag, other.Tag), cmp.Compare(e.ID, other.ID))
}

func errInvalidACL(cause string, args ...any) *rpc.Error {
	return rpc.Errorf(rpc.Code_INVALID, "invalid ACL: "+cause, args...)
}

// NewACL checks entries, which may be in any order. No entries give no ACL.
func NewACL(entries []Entry) (ACL, *rpc.Error) {
	if len(entries) == 0 {
		return "", nil
	}
	if len(entries) > MaxEntries {
		return "", rpc.Errorf(rpc.Code_TOO_BIG, "an ACL has %d entries at most", MaxEntries)
	}
	entries = slices.SortedFunc(slices.Values(entries), Entry.Compare)
	var tags Tag
	for i, e := range entries {
		switch {
		case e.Tag == 0 || e.Tag > Other || e.Tag&(e.Tag-1) != 0 || e.Rights&^allRights != 0:
			return "", errInvalidACL("an entry has an unknown tag or right")
		case e.ID == noID || e.ID != 0 && !e.Tag.IsNamed():
			return "", errInvalidACL("an entry has the id %d", e.ID)
		case i > 0 && e.Compare(entries[i-1]) == 0:
			return "", errInvalidACL("two entries are for the same user or group")
		}
		tags |= e.Tag
	}
	if (Owner|OwningGroup|Other)&^tags != 0 {
		return "", errInvalidACL("it needs entries for the owner, the group and others")
	}
	if tags&(NamedUser|NamedGroup) != 0 && tags&Mask == 0 {
		return "", errInvalidACL("it needs a mask, because it names a user or a group")
	}
	return encode(entries), nil
}

// DecodeACL checks the value of a system.posix_acl_* attribute.
func DecodeACL(value []byte) (ACL, *rpc.Error) {
	if len(value) == 0 {
		return "", nil
	}
	if len(value)%entrySize != headerSize || binary.LittleEndian.Uint32(value) != aclVersion {
		return "", errInvalidACL("it is not in Linux's format, version %d", aclVersion)
	}
	return NewACL(ACL(value).Entries())
}

func encode(entries []Entry) ACL {
	value := binary.LittleEndian.AppendUint32(make([]byte, 0, headerSize+entrySize*len(entries)), aclVersion)
	for _, e := range entries {
		if !e.Tag.IsNamed() {
			e.ID = noID
		}
		value = binary.LittleEndian.AppendUint16(value, uint16(e.Tag))
		value = binary.LittleEndian.AppendUint16(value, uint16(e.Rights))
		value = binary.LittleEndian.AppendUint32(value, e.ID)
	}
	return ACL(value)
}

func (a ACL) count() int { return len(a) / entrySize }

func (a ACL) entry(i int) Entry {
	raw := []byte(a[headerSize+i*entrySize:][:entrySize])
	e := Entry{Tag: Tag(binary.LittleEndian.Uint16(raw)), Rights: Rights(binary.LittleEndian.Uint16(raw[2:]))}
	if e.Tag.IsNamed() {
		e.ID = binary.LittleEndian.Uint32(raw[4:])
	}
	return e
}

// Entries returns the entries in order.
func (a ACL) Entries() []Entry {
	entries := make([]Entry, a.count())
	for i := range entries {
		entries[i] = a.entry(i)
	}
	return entries
}

// inMode returns those of an ACL's entries that a mode's three digits stand for. The middle one is
// the mask, or the owning group's if there is no mask.
func inMode(entries []Entry) [3]*Entry {
	last := len(entries) - 1
	return [3]*Entry{&entries[0], &entries[last-1], &entries[last]}
}

// HasACL says whether the file has an access or a default ACL.
func (f File) HasACL() bool { return f.ACL != "" || f.DefaultACL != "" }

// Entries returns the whole access ACL. Without one, it returns the three entries that the mode amounts to.
func (f File) Entries() []Entry {
	entries := f.ACL.Entries()
	if f.ACL == "" {
		entries = []Entry{{Tag: Owner}, {Tag: OwningGroup}, {Tag: Other}}
	}
	for i, e := range inMode(entries) {
		e.Rights = Rights(f.Mode>>(6-3*i)) & allRights
	}
	return entries
}

// WholeACL returns Entries as an ACL.
func (f File) WholeACL() ACL { return encode(f.Entries()) }

// WithACL returns the file with an access ACL, which also sets its mode. An empty
// one removes the file's, and leaves the mode alone.
func (f File) WithACL(acl ACL) File {
	f.ACL = ""
	if acl == "" {
		return f
	}
	entries := acl.Entries()
	f.Mode &^= permissions
	for i, e := range inMode(entries) {
		f.Mode |= uint32(e.Rights) << (6 - 3*i)
		e.Rights = 0
	}
	if len(entries) > 3 {
		f.ACL = encode(entries)
	}
	return f
}

// ModeWithoutACL returns the mode for a copy that lacks the ACL. Its group gets what the ACL
// gives the owning group, and not the mask.
func (f File) ModeWithoutACL() uint32 {
	for _, e := range f.ACL.Entries() {
		if e.Tag == OwningGroup {
			return f.Mode &^ uint32((allRights&^e.Rights)<<3)
		}
	}
	return f.Mode
}

// AfterSetACL returns a file after its owner has set its access ACL. As with a chmod,
// it loses the setgid bit unless the user is in its group.
func (u User) AfterSetACL(f File, acl ACL) File {
	if acl != "" && !u.MayUseGroup(f.GID) {
		f.Mode &^= setgid
	}
	return f.WithACL(acl)
}

// inherit returns a new file with what its directory's default ACL gives it. The ACL takes the
// place of the umask, and the mode that was asked for limits it.
func (f File) inherit(defaults ACL, umask uint32) File {
	if defaults == "" || f.Mode&typeMask == typeSymlink {
		f.Mode &^= umask & permissions
		return f
	}
	asked := f.Mode
	f = f.WithACL(defaults)
	f.Mode &= asked
	if f.isDir() {
		f.DefaultACL = defaults
	}
	return f
}

// aclAllows is May for a user who does not own a file that has an access ACL.
func (u User) aclAllows(f File, rights Rights) bool {
	mask, inSomeGroup := Rights(f.Mode>>3), false
	for i := range f.ACL.count() {
		switch e := f.ACL.entry(i); {
		case e.Tag == NamedUser && e.ID == u.UID:
			return (e.Rights & mask).include(rights)
		case e.Tag == OwningGroup && u.InGroup(f.GID), e.Tag == NamedGroup && u.InGroup(e.ID):
			if (e.Rights & mask).include(rights) { // the rights of two groups do not add up
				return true
			}
			inSomeGroup = true
		}
	}
	return !inSomeGroup && Rights(f.Mode).include(rights)
}

// AllMay says whether it is certain that every user has some rights to the file.
func (f File) AllMay(rights Rights) bool {
	all := uint32(rights) * 0o111
	return f.ACL == "" && f.Mode&all == all
}
