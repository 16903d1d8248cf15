package namespace

import (
	"cmp"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() { handle((*txn).setACL) }

func (t *txn) setACL(request *rpc.SetACL) *rpc.Error {
	n, err := t.paths.resolvePresent(request.GetRef())
	if err != nil {
		return err
	}
	acl, err := access.DecodeACL(request.GetAcl())
	defaults, defaultErr := access.DecodeACL(request.GetDefaultAcl())
	if err := cmp.Or(err, defaultErr, n.mustNotBeTrashFolder(), n.mustBeUnprotected()); err != nil {
		return err
	}
	switch expected := request.GetExpected(); {
	case n.kind() == typeSymlink:
		return rpc.Errorf(rpc.Code_UNSUPPORTED, "a symbolic link has no ACL of its own")
	case !t.caller.Owns(n.File):
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only the owner of %s may change its ACLs", n.label())
	case defaults != "" && !n.isDir():
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "only a directory can have a default ACL")
	case expected != nil && (access.ACL(expected.Acl) != n.WholeACL() || access.ACL(expected.DefaultAcl) != n.DefaultACL):
		return rpc.Errorf(rpc.Code_CONFLICT, "someone else has changed the permissions of %s meanwhile", n.label())
	}
	t.inodes.touchCtime(n)
	if request != nil && request.Acl != nil {
		n.File = t.caller.unchecked().AfterSetACL(n.File, acl) // a mount's kernel leaves the setgid bit to the namenode
	}
	if request != nil && request.DefaultAcl != nil {
		n.DefaultACL = defaults
	}
	t.reply.Attr = t.attr(n)
	return nil
}

// aclBytes is what an inode's ACLs add to its attributes in a reply.
func (n *inode) aclBytes() int { return len(n.ACL) + len(n.DefaultACL) }
