package hadoop

import (
	"cmp"
	"context"
	"slices"
	"syscall"

	"dfs/client"
	"dfs/internal/access"
	"dfs/internal/owners"
	"dfs/rpc"
)

// ACLStatus is Hadoop's AclStatus.
type ACLStatus struct {
	Owner, Group string
	Permission   uint32 // with the sticky bit; if there is a mask, it is the group's digit
	// Entries has those of the access ACL that Permission does not show, and then the whole default ACL.
	Entries []ACLEntry
}

// ACLStatus describes a file's ACLs.
func (h *FileSystem) ACLStatus(attr *rpc.Attr) ACLStatus {
	s := ACLStatus{Owner: h.userName(attr.Uid), Group: h.names.Group(attr.Gid), Permission: attr.Mode & ModeBits}
	s.Entries = slices.DeleteFunc(h.ACLEntries(attr), func(e ACLEntry) bool {
		return !e.Default && (len(attr.Acl) == 0 || e.Name == "" && e.Type != ACLGroup)
	})
	return s
}

// ACLEntries returns every entry of a file's access ACL and then of its default ACL, as getfacl shows them.
func (h *FileSystem) ACLEntries(attr *rpc.Attr) (entries []ACLEntry) {
	file := access.FileOf(attr)
	for _, e := range file.Entries() {
		entries = append(entries, h.describeACLEntry(e, false))
	}
	for _, e := range file.DefaultACL.Entries() {
		entries = append(entries, h.describeACLEntry(e, true))
	}
	return entries
}

func (h *FileSystem) describeACLEntry(e access.Entry, isDefault bool) ACLEntry {
	described := ACLEntry{Default: isDefault, Type: ACLType(slices.Index(unnamedTags, e.Tag)), Rights: e.Rights}
	switch e.Tag {
	case access.NamedUser:
		described.Type, described.Name = ACLUser, h.userName(e.ID)
	case access.NamedGroup:
		described.Type, described.Name = ACLGroup, h.names.Group(e.ID)
	}
	return described
}

var unnamedTags = []access.Tag{ACLUser: access.Owner, ACLGroup: access.OwningGroup, ACLMask: access.Mask, ACLOther: access.Other}

func (h *FileSystem) resolveACLEntry(e ACLEntry) (access.Entry, error) {
	resolved := access.Entry{Rights: e.Rights}
	var id *uint32
	var err error
	switch {
	case e.Type < ACLUser || e.Type > ACLOther || e.Name != "" && e.Type > ACLGroup:
		err = rpc.Errorf(rpc.Code_INVALID, "an ACL entry is for a user, a group, the mask or others, and only the first two have names")
	case e.Name == "":
		resolved.Tag = unnamedTags[e.Type]
	case e.Type == ACLUser:
		resolved.Tag = access.NamedUser
		id, err = h.userID(e.Name)
	default:
		resolved.Tag = access.NamedGroup
		id, err = owners.GroupID(e.Name)
	}
	if id != nil {
		resolved.ID = *id
	}
	return resolved, err
}

// ACLOperation is one of Hadoop's five ways to change ACLs. A mask that is not given is
// worked out again for each ACL that the entries are about.
type ACLOperation int

// The operations, under Hadoop's names.
const (
	ModifyACLEntries ACLOperation = iota // adds the entries, or changes their rights
	RemoveACLEntries                     // ignores their rights
	SetACL                               // replaces the access or the default ACL or both, as the entries have them
	RemoveDefaultACL
	RemoveACL // leaves the rights of the owner, the group and others
)

// TakesEntries says whether the operation needs entries.
func (o ACLOperation) TakesEntries() bool { return o != RemoveDefaultACL && o != RemoveACL }

// ChangeACL changes the ACLs of a file in one step.
func (h *FileSystem) ChangeACL(ctx context.Context, ref *rpc.Ref, operation ACLOperation, entries []ACLEntry) error {
	var given, givenDefault []access.Entry
	for _, e := range entries {
		resolved, err := h.resolveACLEntry(e)
		if err != nil {
			return err
		}
		if e.Default {
			givenDefault = append(givenDefault, resolved)
		} else {
			given = append(given, resolved)
		}
	}
	const attempts = 20 // each fails only if someone else has just changed the permissions
	var err error
	for range attempts {
		if err = h.tryChangeACL(ctx, ref, operation, given, givenDefault); rpc.CodeOf(err) != rpc.Code_CONFLICT {
			break
		}
	}
	return err
}

func (h *FileSystem) tryChangeACL(ctx context.Context, ref *rpc.Ref, operation ACLOperation, given, givenDefault []access.Entry) error {
	attr, err := h.dfs.ByRef().Stat(ctx, ref)
	if err != nil {
		return err
	}
	if len(givenDefault) > 0 && operation != RemoveACLEntries && attr.Mode&syscall.S_IFMT != syscall.S_IFDIR {
		return rpc.Errorf(rpc.Code_INVALID, "only a directory can have a default ACL")
	}
	file := access.FileOf(attr)
	acl, defaults, refusal := operation.apply(file, given, givenDefault)
	if refusal != nil {
		return refusal
	}
	set := &rpc.SetACL{
		Ref: client.InodeRef(attr), DefaultAcl: []byte(defaults),
		Expected: &rpc.SetACL_Expected{Acl: []byte(file.WholeACL()), DefaultAcl: attr.DefaultAcl},
	}
	if acl != file.WholeACL() { // setting it may clear the setgid bit
		set.Acl = []byte(acl)
	}
	_, err = h.dfs.ByRef().SetACL(ctx, set)
	return err
}

// apply returns the access and the default ACL that the operation gives a file.
func (o ACLOperation) apply(file access.File, given, givenDefault []access.Entry) (acl, defaults access.ACL, err *rpc.Error) {
	entries := o.edit(file.Entries(), given)
	base := slices.DeleteFunc(slices.Clone(entries), func(e access.Entry) bool { return e.Tag.IsNamed() || e.Tag == access.Mask })
	defaultEntries := o.edit(file.DefaultACL.Entries(), givenDefault)
	switch {
	case o == RemoveACL:
		entries, defaultEntries = base, nil
	case o == RemoveDefaultACL:
		defaultEntries = nil
	case len(defaultEntries) > 0:
		defaultEntries = slices.Concat(defaultEntries, without(base, defaultEntries))
	}
	acl, err = access.NewACL(withMask(entries, given))
	defaults, defaultErr := access.NewACL(withMask(defaultEntries, givenDefault))
	return acl, defaults, cmp.Or(err, defaultErr)
}

func (o ACLOperation) edit(entries, given []access.Entry) []access.Entry {
	switch {
	case o == ModifyACLEntries:
		return slices.Concat(without(entries, given), given)
	case o == RemoveACLEntries:
		return without(entries, given)
	case o == SetACL && len(given) > 0:
		return given
	}
	return entries
}

// without returns the entries that are for none of the parties of some others.
func without(entries, others []access.Entry) []access.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e access.Entry) bool {
		return slices.ContainsFunc(others, func(other access.Entry) bool { return e.Compare(other) == 0 })
	})
}

// withMask gives edited entries the mask that limits none of them, if they have or need a mask.
// It changes nothing if no entries were given, or the mask was among them.
func withMask(entries, given []access.Entry) []access.Entry {
	if len(given) == 0 || slices.ContainsFunc(given, func(e access.Entry) bool { return e.Tag == access.Mask }) {
		return entries
	}
	mask, needed := access.Entry{Tag: access.Mask}, false
	for _, e := range entries {
		needed = needed || e.Tag.IsNamed() || e.Tag == access.Mask
		if e.Tag.IsMasked() {
			mask.Rights |= e.Rights
		}
	}
	if !needed {
		return entries
	}
	return ModifyACLEntries.edit(entries, []access.Entry{mask})
}
