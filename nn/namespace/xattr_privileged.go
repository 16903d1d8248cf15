package namespace

import (
	"encoding/binary"
	"slices"

	"dfs/internal/access"
	"dfs/rpc"
)

// The privileged attributes are security.capability and trusted.*. They are stored with
// those of users, from feature level 2 on, and only root and admins may set them.

func isPrivilegedXattr(name string) bool {
	return name == rpc.CapabilityXattr || rpc.IsTrustedXattr(name)
}

// maySee says whether an attribute exists for the caller.
func (c *caller) maySee(name string) bool { return c.admin || !rpc.IsTrustedXattr(name) }

func (t *txn) setPrivilegedXattr(n *inode, name string, request *rpc.SetXattr) *rpc.Error {
	isCapability := name == rpc.CapabilityXattr
	switch {
	case isCapability && request.Remove && t.caller.OwnsOrMay(n.File, access.Write):
		// A mount's kernel removes it, as the caller, before a truncate or a chown.
	case !t.caller.admin:
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only root or an admin may change the attribute %q", name)
	case isCapability && !isCapabilitySet(request.Value):
		return rpc.Errorf(rpc.Code_INVALID, "%s must have the format that setcap writes", name)
	}
	return t.changeStoredXattr(n, name, request)
}

// isCapabilitySet checks the size of a value against its revision. Linux refuses to run a program with a wrong one.
func isCapabilitySet(value []byte) bool {
	const effective = 1
	if len(value) < 4 {
		return false
	}
	revision := binary.LittleEndian.Uint32(value) &^ effective
	return revision == 2<<24 && len(value) == 20 || revision == 3<<24 && len(value) == 24
}

// dropCapability must follow a change of a file's contents or owners.
func (xs *xattrStore) dropCapability(n *inode) {
	if n.hasCapability && !n.isDir() {
		xs.drop(n, func(name string) bool { return name == rpc.CapabilityXattr })
	}
}

func (xs *xattrStore) drop(n *inode, matches func(name string) bool) {
	xs.store(n, slices.DeleteFunc(xs.of(n), func(x xattr) bool { return matches(x.name) }))
}
