package fuseops

import (
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// ClusterXattr is an attribute of every file. It holds the rpc.ClusterInfo that
// New was given. Any user can read it, also while the cluster is down.
const ClusterXattr = "system.dfs.cluster"

// stored says whether the cluster keeps an attribute. The kernel and `ls` ask for
// security labels and ACLs all the time, and are answered without a round trip.
func stored(attribute string) bool { return strings.HasPrefix(attribute, "user.") }

// fit copies a value into the kernel's buffer, which is empty if it asks only for the size.
func fit(buffer, value []byte) (uint32, fuse.Status) {
	if copy(buffer, value) < len(value) {
		return uint32(len(value)), fuse.ERANGE
	}
	return uint32(len(value)), fuse.OK
}

// GetXAttr reads an extended attribute.
func (fs *FS) GetXAttr(_ <-chan struct{}, in *fuse.InHeader, attribute string, buffer []byte) (uint32, fuse.Status) {
	if attribute == ClusterXattr {
		value, err := proto.Marshal(fs.cluster)
		if err != nil {
			return 0, fs.status(in.NodeId, err)
		}
		return fit(buffer, value)
	}
	if !stored(attribute) {
		return 0, fuse.ENOTSUP
	}
	ctx := fs.begin(in)
	defer ctx.end()
	get := &rpc.GetXattr{Ref: fs.nodes.get(in.NodeId).ref(), Name: []byte(attribute)}
	reply, err := fs.client.Call(ctx, &rpc.Request{Op: &rpc.Request_GetXattr{GetXattr: get}})
	if err != nil {
		return 0, fs.status(in.NodeId, err)
	}
	return fit(buffer, reply.Value)
}

// ListXAttr lists the extended attributes that users have stored.
func (fs *FS) ListXAttr(_ <-chan struct{}, in *fuse.InHeader, buffer []byte) (uint32, fuse.Status) {
	n := fs.nodes.get(in.NodeId)
	if known := fs.nodes.state(n); !known.hasXattrs && !known.expires.passed() {
		return 0, fuse.OK
	}
	ctx := fs.begin(in)
	defer ctx.end()
	reply, err := fs.client.Call(ctx, &rpc.Request{Op: &rpc.Request_ListXattrs{ListXattrs: &rpc.ListXattrs{Ref: n.ref()}}})
	if err != nil {
		return 0, fs.status(n.id, err)
	}
	var list []byte
	for _, attribute := range reply.Names {
		list = append(append(list, attribute...), 0)
	}
	return fit(buffer, list)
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
	if !stored(attribute) {
		return fuse.ENOTSUP
	}
	ctx := fs.begin(in)
	defer ctx.end()
	n := fs.nodes.get(in.NodeId)
	fs.nodes.update(func() { n.hasXattrs = true })
	set.Ref, set.Name = n.ref(), []byte(attribute)
	_, err := fs.change(ctx, &rpc.Request{Op: &rpc.Request_SetXattr{SetXattr: set}}, n.id)
	if rpc.CodeOf(err) == rpc.Code_INVALID {
		fs.warn("an attribute was refused", n.id, err)
	}
	return fs.status(n.id, err)
}
