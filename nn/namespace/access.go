package namespace

import (
	"dfs/internal/access"
	"dfs/rpc"
)

// caller is the user behind a request. Package access has the rules of what a user may
// do. The methods here turn its refusals into errors.
type caller struct {
	// User is privileged if it is an admin, or if the kernel of a trusted mount has
	// already checked this request's permissions.
	access.User
	admin   bool // also for uid 0; what the kernel does not check needs this
	name    string
	process uint64
	confinement
}

func callerOf(request *rpc.Request) caller {
	named := request.GetCaller()
	c := caller{User: access.UserOf(named), name: named.GetName(), process: named.GetProcess(), confinement: confinementOf(named)}
	c.admin = c.Privileged
	c.Privileged = c.admin || named.GetChecked() && request.Is(rpc.KernelChecks)
	c.ObeysACLs = !c.admin && named.GetIgnoresAcls()
	return c
}

// unchecked returns the caller for the rules that a mount's kernel does not apply.
func (c *caller) unchecked() access.User {
	user := c.User
	user.Privileged = c.admin
	return user
}

// may is May for an inode that can be in a snapshot.
func (c *caller) may(n *inode, rights access.Rights) bool {
	return c.May(n.File, rights) && n.stillAllows(rights)
}

// ownsOrMay is OwnsOrMay for an inode that can be in a snapshot.
func (c *caller) ownsOrMay(n *inode, rights access.Rights) bool {
	return c.OwnsOrMay(n.File, rights) && n.stillAllows(rights)
}

// stillAllows is false if the inode is in a snapshot, and the caller has lost the rights since.
func (n *inode) stillAllows(rights access.Rights) bool {
	return n.later.tree == nil || n.later.allows(n, rights)
}

// isOwnerOrAdmin is like Owns, but does not rely on a check by a mount's kernel.
func (c *caller) isOwnerOrAdmin(n *inode) bool { return c.admin || c.UID == n.UID }

func (c *caller) require(n *inode, rights access.Rights) *rpc.Error {
	if c.may(n, rights) {
		return nil
	}
	if c.OwnsOrMay(n.File, rights) && !n.stillAllows(rights) {
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "permission denied: uid %d has lost access to %s since the snapshot was taken", c.UID, n.label())
	}
	verb := "enter or run"
	if !c.May(n.File, rights&access.Write) {
		verb = "write"
	} else if !c.May(n.File, rights&access.Read) {
		verb = "read"
	}
	var acl string
	if n.ACL != "" {
		acl = ", with an ACL"
	}
	return rpc.Errorf(rpc.Code_ACCESS_DENIED, "permission denied: uid %d may not %s %s (owner %d:%d, mode %04o%s)",
		c.UID, verb, n.label(), n.UID, n.GID, n.Mode&permissionMask, acl)
}

// requireUnlessOwner is require, except that the owner always passes: it could chmod.
func (c *caller) requireUnlessOwner(n *inode, rights access.Rights) *rpc.Error {
	if c.ownsOrMay(n, rights) {
		return nil
	}
	return c.require(n, rights)
}

// requireRemove checks that the caller may take a name of n out of a directory.
func (c *caller) requireRemove(dir, n *inode) *rpc.Error {
	if err := c.require(dir, access.Write|access.Search); err != nil {
		return err
	}
	if !c.StickyAllowsRemove(dir.File, n.File) {
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "%s is sticky, and %s belongs to another user", dir.label(), n.label())
	}
	return nil
}

func (c *caller) requireDevices() *rpc.Error {
	if c.MayMakeDevice() {
		return nil
	}
	return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only an admin may make a device")
}
