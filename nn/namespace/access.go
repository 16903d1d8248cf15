package namespace

import (
	"math"
	"slices"

	"dfs/rpc"
)

// The kinds of access, as in access(2).
const (
	mayRead   = 4
	mayWrite  = 2
	maySearch = 1 // or execute
)

// caller is the user behind a request.
type caller struct {
	uid, gid uint32
	groups   []uint32
	name     string
	process  uint64
	checked  bool // a trusted mount's kernel has checked this request's permissions
	admin    bool // also for uid 0
}

func callerOf(request *rpc.Request) caller {
	c := request.GetCaller()
	if c == nil {
		return caller{uid: math.MaxUint32, gid: math.MaxUint32} // nobody, rather than root
	}
	return caller{c.Uid, c.Gid, c.Groups, c.Name, c.Process, c.Checked && request.Is(rpc.KernelChecks), c.Admin || c.Uid == 0}
}

// trusted says that the checks of POSIX do not apply, or have been made already.
func (c *caller) trusted() bool { return c.checked || c.admin }

func (c *caller) inGroup(gid uint32) bool { return gid == c.gid || slices.Contains(c.groups, gid) }

// owns says that the caller may do what an inode's owner may.
func (c *caller) owns(n *inode) bool { return c.trusted() || c.uid == n.uid }

func (c *caller) may(n *inode, access uint32) bool {
	granted := n.mode
	switch {
	case c.trusted():
		return true
	case c.uid == n.uid:
		granted >>= 6
	case c.inGroup(n.gid):
		granted >>= 3
	}
	return access&7&^granted == 0
}

func (c *caller) require(n *inode, access uint32) *rpc.Error {
	if c.may(n, access) {
		return nil
	}
	verb := "enter or run"
	if !c.may(n, access&mayWrite) {
		verb = "write"
	} else if !c.may(n, access&mayRead) {
		verb = "read"
	}
	return rpc.Errorf(rpc.Code_ACCESS_DENIED, "permission denied: uid %d may not %s inode %d (owner %d:%d, mode %04o)",
		c.uid, verb, n.id, n.uid, n.gid, n.mode&permissionMask)
}

// requireUnlessOwner is require for what the owner could allow itself with a chmod.
func (c *caller) requireUnlessOwner(n *inode, access uint32) *rpc.Error {
	if c.owns(n) {
		return nil
	}
	return c.require(n, access)
}

// requireRemove checks that the caller may take a name of n out of a directory.
func (c *caller) requireRemove(dir, n *inode) *rpc.Error {
	if err := c.require(dir, mayWrite|maySearch); err != nil {
		return err
	}
	if dir.mode&sticky != 0 && !c.owns(dir) && !c.owns(n) {
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "%q is sticky, and inode %d belongs to another user", dir.name, n.id)
	}
	return nil
}

// dropPrivileges clears the bits that a write or a chown clears.
func (n *inode) dropPrivileges() {
	n.mode &^= setuid
	if n.mode&groupExecute != 0 {
		n.mode &^= setgid
	}
}

// reach says whether an inode that was named by its id exists, and whether the
// caller could have come to it by a path, or holds it.
func (t *txn) reach(n *inode) (exists, allowed bool) {
	if n.isDir() {
		exists, allowed = t.climb(n, false)
	} else {
		for _, p := range n.parents {
			rooted, open := t.climb(t.view(p.dir, n.snapshot), true)
			if exists = exists || rooted; rooted && open {
				return true, true
			}
		}
	}
	if !allowed && n.snapshot == 0 && t.isHeld(n.id) {
		return true, t.isHeldByCaller(n.id)
	}
	return exists, allowed
}

// climb says whether a directory leads up to the root, and whether the caller may
// search all those above it and, if inside, the directory itself.
func (t *txn) climb(dir *inode, inside bool) (rooted, open bool) {
	for open = true; dir != nil; dir, inside = t.above(dir), true {
		open = open && (!inside || t.caller.may(dir, maySearch))
		if dir.isRoot() {
			return true, open
		}
	}
	return false, false
}
