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
}

func callerOf(request *rpc.Request) caller {
	named := request.GetCaller()
	c := caller{User: access.UserOf(named), name: named.GetName(), process: named.GetProcess()}
	c.admin = c.Privileged
	c.Privileged = c.admin || named.GetChecked() && request.Is(rpc.KernelChecks)
	return c
}

// isOwnerOrAdmin is like Owns, but does not rely on a check by a mount's kernel.
func (c *caller) isOwnerOrAdmin(n *inode) bool { return c.admin || c.UID == n.UID }

func (c *caller) require(n *inode, rights access.Rights) *rpc.Error {
	if c.May(n.File, rights) {
		return nil
	}
	verb := "enter or run"
	if !c.May(n.File, rights&access.Write) {
		verb = "write"
	} else if !c.May(n.File, rights&access.Read) {
		verb = "read"
	}
	return rpc.Errorf(rpc.Code_ACCESS_DENIED, "permission denied: uid %d may not %s inode %d (owner %d:%d, mode %04o)",
		c.UID, verb, n.id, n.UID, n.GID, n.Mode&permissionMask)
}

// requireUnlessOwner is require, except that the owner always passes: it could chmod.
func (c *caller) requireUnlessOwner(n *inode, rights access.Rights) *rpc.Error {
	if c.Owns(n.File) {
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
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "%q is sticky, and inode %d belongs to another user", dir.name, n.id)
	}
	return nil
}

func (c *caller) requireDevices() *rpc.Error {
	if c.MayMakeDevice() {
		return nil
	}
	return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only an admin may make a device")
}
