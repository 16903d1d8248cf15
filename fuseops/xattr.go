package fuseops

import (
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

// isStoredXattr says whether the cluster keeps an attribute. The kernel and `ls` ask for
// security labels and ACLs all the time, and are answered without a round trip.
func isStoredXattr(attribute string) bool { return strings.HasPrefix(attribute, "user.") }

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
	if !isStoredXattr(attribute) {
		return 0, fuse.ENOTSUP
	}
	ctx := fs.begin(in)
	defer ctx.end()
	value, err := fs.client.ByRef().GetXattr(ctx, fs.nodes.get(in.NodeId).ref(), attribute)
	if err != nil {
		return 0, fs.status(in.NodeId, err)
	}
	return copyXattrReply(buffer, value)
}

// ListXAttr lists the extended attributes that users have stored.
func (fs *FS) ListXAttr(_ <-chan struct{}, in *fuse.InHeader, buffer []byte) (uint32, fuse.Status) {
	n := fs.nodes.get(in.NodeId)
	if known := fs.nodes.state(n); !known.hasXattrs && !known.expires.passed() {
		return 0, fuse.OK
	}
	ctx := fs.begin(in)
	defer ctx.end()
	names, err := fs.client.ByRef().ListXattrs(ctx, n.ref())
	if err != nil {
		return 0, fs.status(n.id, err)
	}
	var list []byte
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
	if !isStoredXattr(attribute) {
		return fuse.ENOTSUP
	}
	ctx := fs.begin(in)
	defer ctx.end()
	n := fs.nodes.get(in.NodeId)
	fs.nodes.setHasXattrs(n)
	set.Ref, set.Name = n.ref(), []byte(attribute)
	_, err := fs.client.ByRef().SetXattr(ctx, set)
	fs.directories.remove(n.id)
	if rpc.CodeOf(err) == rpc.Code_INVALID {
		fs.warn("an attribute was refused", n.id, err)
	}
	return fs.status(n.id, err)
}
