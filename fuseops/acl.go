package fuseops

import (
	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/internal/access"
	"dfs/rpc"
)

// The kernel checks ACLs itself. It asks for a file's ACL when it first needs it, and keeps the answer
// until it looks the file up again, fetches its attributes, or is told to drop them. Other replies
// with attributes prolong that, so refreshACLs must come before each.

// IgnoreACLs keeps ACLs from the kernel, which saves its requests for them. The kernel then checks
// only modes, and the namenode checks everything again. Call it before Serve.
func (fs *FS) IgnoreACLs() { fs.callers.checked = false }

func (fs *FS) kernelKnowsACLs() bool { return fs.callers.checked }

// aclPair is a file's access and default ACL, as its attributes have them.
type aclPair struct{ acl, defaults access.ACL }

func aclsOf(attr *rpc.Attr) aclPair {
	return aclPair{access.ACL(attr.Acl), access.ACL(attr.DefaultAcl)}
}

// recordACLs notes the ACLs that the kernel may get from now on, and says whether it may have others.
func (t *nodeTable) recordACLs(n *node, attr *rpc.Attr) (changed bool) {
	pair := aclsOf(attr)
	t.mu.Lock()
	defer t.mu.Unlock()
	changed = t.acls[n] != pair && n.expires != 0
	if pair == (aclPair{}) {
		delete(t.acls, n)
	} else if t.byID[n.id] == n {
		t.acls[n] = pair
	}
	return changed
}

// hasACLsOf says whether the ACLs that the kernel may have are those of some attributes.
func (t *nodeTable) hasACLsOf(n *node, attr *rpc.Attr) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.acls[n] == aclsOf(attr)
}

// refreshACLs makes the kernel forget a node's ACLs if they have changed.
func (fs *FS) refreshACLs(n *node, attr *rpc.Attr) {
	if fs.nodes.recordACLs(n, attr) {
		fs.dropAttributes(n)
	}
}

func (fs *FS) isACLXattr(attribute string) bool {
	return (attribute == rpc.ACLXattr || attribute == rpc.DefaultACLXattr) && fs.kernelKnowsACLs()
}

// aclXattrs returns the values of a node's ACL attributes. For a file that has had no ACL, it takes no round trip.
func (fs *FS) aclXattrs(in *fuse.InHeader) (map[string]access.ACL, error) {
	n := fs.nodes.get(in.NodeId)
	if !fs.kernelKnowsACLs() || fs.nodes.state(n).surelyLacks(aclXattrs) {
		return nil, nil
	}
	ctx := fs.begin(in)
	defer ctx.end()
	attr, err := fs.statNode(ctx, n)
	if err != nil {
		return nil, err
	}
	fs.refreshACLs(n, attr)
	file, values := access.FileOf(attr), map[string]access.ACL{}
	if file.ACL != "" {
		values[rpc.ACLXattr] = file.WholeACL()
	}
	if file.DefaultACL != "" {
		values[rpc.DefaultACLXattr] = file.DefaultACL
	}
	return values, nil
}

func (fs *FS) getACL(in *fuse.InHeader, attribute string, buffer []byte) (uint32, fuse.Status) {
	values, err := fs.aclXattrs(in)
	if err != nil {
		return 0, fs.status(in.NodeId, err)
	}
	if values[attribute] == "" {
		return 0, fuse.ENODATA
	}
	return copyXattrReply(buffer, []byte(values[attribute]))
}

// setACL sets one of a file's ACLs, or for an empty value removes it.
func (fs *FS) setACL(in *fuse.InHeader, attribute string, value []byte) fuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	n := fs.nodes.get(in.NodeId)
	set := &rpc.SetACL{Ref: n.ref(), Acl: append([]byte{}, value...)}
	if attribute == rpc.DefaultACLXattr {
		set.Acl, set.DefaultAcl = nil, set.Acl
	}
	// cp -a sets a mode this way. As a chmod, it can go with the commit of the file's bytes.
	if mode, ok := fs.modeInstead(n, set.Acl); ok {
		_, err := fs.setAttr(ctx, n, &rpc.AttrChange{Mode: &mode})
		fs.directories.remove(n.id)
		return fs.status(n.id, err)
	}
	changed, err := fs.client.ByRef().SetACL(ctx, set)
	fs.directories.remove(n.id)
	if err == nil {
		fs.nodes.addXattrKinds(n, kindsOf(changed.Attr))
		fs.nodes.recordACLs(n, changed.Attr) // the kernel forgets the old ones by itself
	} else {
		fs.nodes.addXattrKinds(n, aclXattrs) // an interrupted change may still apply
	}
	return fs.status(n.id, err)
}

// modeInstead returns the chmod that does the same as setting the access ACL of an open file, if there is one.
func (fs *FS) modeInstead(n *node, value []byte) (mode uint32, ok bool) {
	known := fs.nodes.state(n)
	acl, err := access.DecodeACL(value)
	file := access.File{Mode: known.mode}.WithACL(acl)
	plain := err == nil && acl != "" && file.ACL == "" && known.surelyLacks(aclXattrs)
	return file.Mode & 0o777, plain && known.mode&0o7000 == 0 && known.handles > 0
}
