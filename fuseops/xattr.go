package fuseops

import (
	"maps"
	"slices"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// About is what a mount tells of itself, in attributes of every file. Any user can read them, also while the cluster is down.
type About struct {
	Cluster *rpc.ClusterInfo // encoded, in ClusterXattr
	Options string           // in OptionsXattr
}

// The attributes of About.
const (
	ClusterXattr = "system.dfs.cluster"
	OptionsXattr = "system.dfs.options"
)

// xattrKinds is a set of the kinds of attribute that a file has. The kernel and `ls` ask for ACLs,
// capabilities and security labels all the time, and most files are answered without a round trip.
type xattrKinds uint8

const (
	storedXattrs xattrKinds = 1 << iota
	capabilityXattr
	aclXattrs
)

func kindsOf(attr *rpc.Attr) (kinds xattrKinds) {
	if attr.HasXattrs {
		kinds |= storedXattrs
	}
	if attr.HasCapability {
		kinds |= capabilityXattr
	}
	if len(attr.Acl) > 0 || len(attr.DefaultAcl) > 0 {
		kinds |= aclXattrs
	}
	return kinds
}

func (v kernelView) surelyLacks(kinds xattrKinds) bool {
	return v.xattrs&kinds == 0 && !v.expires.passed()
}

// isStoredXattr says whether the cluster keeps an attribute under its name.
func isStoredXattr(attribute string) bool {
	return strings.HasPrefix(attribute, "user.") || rpc.IsTrustedXattr(attribute) || attribute == rpc.CapabilityXattr
}

// copyXattrReply copies a value into the kernel's buffer, which is empty if it asks only for the size.
func copyXattrReply(buffer, value []byte) (uint32, fuse.Status) {
	if copy(buffer, value) < len(value) {
		return uint32(len(value)), fuse.ERANGE
	}
	return uint32(len(value)), fuse.OK
}

// GetXAttr reads an extended attribute.
func (fs *FS) GetXAttr(_ <-chan struct{}, in *fuse.InHeader, attribute string, buffer []byte) (uint32, fuse.Status) {
	if attribute == OptionsXattr {
		return copyXattrReply(buffer, []byte(fs.about.Options))
	}
	if attribute == ClusterXattr {
		value, err := proto.Marshal(fs.about.Cluster)
		if err != nil {
			return 0, fs.status(in.NodeId, err)
		}
		return copyXattrReply(buffer, value)
	}
	switch {
	case fs.isACLXattr(attribute):
		return fs.getACL(in, attribute, buffer)
	case !isStoredXattr(attribute):
		return 0, fuse.ENOTSUP
	case attribute == rpc.CapabilityXattr && fs.nodes.state(fs.nodes.get(in.NodeId)).xattrs&capabilityXattr == 0:
		return 0, fuse.ENODATA // however old the attributes are, as a write may be asking
	}
	ctx := fs.begin(in)
	defer ctx.end()
	value, err := fs.client.ByRef().GetXattr(ctx, fs.nodes.get(in.NodeId).ref(), attribute)
	if err != nil {
		return 0, fs.status(in.NodeId, err)
	}
	return copyXattrReply(buffer, value)
}

// ListXAttr lists the extended attributes that are stored, and the ACLs.
func (fs *FS) ListXAttr(_ <-chan struct{}, in *fuse.InHeader, buffer []byte) (uint32, fuse.Status) {
	n := fs.nodes.get(in.NodeId)
	acls, err := fs.aclXattrs(in)
	if err != nil {
		return 0, fs.status(n.id, err)
	}
	var list []byte
	for _, attribute := range slices.Sorted(maps.Keys(acls)) {
		list = append(append(list, attribute...), 0)
	}
	if fs.nodes.state(n).surelyLacks(storedXattrs) {
		return copyXattrReply(buffer, list)
	}
	ctx := fs.begin(in)
	defer ctx.end()
	names, err := fs.client.ByRef().ListXattrs(ctx, n.ref())
	if err != nil {
		return 0, fs.status(n.id, err)
	}
	for _, attribute := range names {
		list = append(append(list, attribute...), 0)
	}
	return copyXattrReply(buffer, list)
}

// SetXAttr sets an extended attribute.
func (fs *FS) SetXAttr(_ <-chan struct{}, in *fuse.SetXAttrIn, attribute string, value []byte) fuse.Status {
	return fs.changeXattr(&in.InHeader, attribute, &rpc.SetXattr{
		Value:       append([]byte(nil), value...), // an interrupted request outlives the kernel's buffer
		MustCreate:  in.Flags&unix.XATTR_CREATE != 0,
		MustReplace: in.Flags&unix.XATTR_REPLACE != 0,
	})
}

// RemoveXAttr removes an extended attribute.
func (fs *FS) RemoveXAttr(_ <-chan struct{}, in *fuse.InHeader, attribute string) fuse.Status {
	return fs.changeXattr(in, attribute, &rpc.SetXattr{Remove: true})
}

func (fs *FS) changeXattr(in *fuse.InHeader, attribute string, set *rpc.SetXattr) fuse.Status {
	if fs.isACLXattr(attribute) {
		return fs.setACL(in, attribute, set.Value)
	}
	if !isStoredXattr(attribute) {
		return fuse.ENOTSUP
	}
	ctx := fs.begin(in)
	defer ctx.end()
	n := fs.nodes.get(in.NodeId)
	fs.nodes.addXattrKinds(n, kindsOf(&rpc.Attr{HasXattrs: true, HasCapability: attribute == rpc.CapabilityXattr}))
	set.Ref, set.Name = n.ref(), []byte(attribute)
	_, err := fs.client.ByRef().SetXattr(ctx, set)
	fs.directories.remove(n.id)
	if rpc.CodeOf(err) == rpc.Code_INVALID {
		fs.warn("an attribute was refused", n.id, err)
	}
	return fs.status(n.id, err)
}
