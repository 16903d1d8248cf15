package hdfs

import (
	"math"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/gateway/hadoop"
	"dfs/gateway/hdfs/wire"
	"dfs/rpc"
)

var fileTypes = map[hadoop.FileType]wire.FileStatus_Type{
	hadoop.File: wire.FileStatus_FILE, hadoop.Directory: wire.FileStatus_DIRECTORY, hadoop.Symlink: wire.FileStatus_SYMLINK,
}

// fileStatus describes a file. The name is empty outside a listing.
func (c *call) fileStatus(name string, attr *rpc.Attr) *wire.FileStatus {
	return encodeStatus(c.fs.Status(name, attr))
}

func encodeStatus(s hadoop.Status) *wire.FileStatus {
	const hasACL = 1
	status := &wire.FileStatus{
		Type: new(fileTypes[s.Type]), Name: []byte(hadoop.EscapeNameAndColons(s.Name)), Id: &s.ID,
		Owner: &s.Owner, Group: &s.Group, Permission: &wire.Permission{Mode: &s.Permission},
		Modified: &s.Modified, Accessed: &s.Accessed,
		Length: &s.Length, Replication: &s.Replication, BlockSize: &s.BlockSize, Children: new(int32(min(s.Children, math.MaxInt32))),
	}
	if s.Type == hadoop.Symlink {
		status.Target = []byte(hadoop.EscapeName(s.Target))
	}
	if s.HasACL {
		status.Flags = new(uint32(hasACL))
	}
	return status
}

// ref names the file at a path. Hadoop's path handles name a file by its id, under a reserved path.
func (c *call) ref(sent string) *rpc.Ref {
	name := c.path(sent)
	if digits, ok := strings.CutPrefix(name, "/.reserved/.inodes/"); ok {
		if id, err := strconv.ParseUint(digits, 10, 64); err == nil {
			return &rpc.Ref{Inode: id}
		}
	}
	return client.PathRef(name)
}

// stat returns nil for a file that does not exist.
func (c *call) stat(ref *rpc.Ref) (*rpc.Attr, error) {
	attr, err := c.Client.ByRef().Stat(c.ctx, ref)
	if isMissing(err) || err == nil && attr.Links == 0 {
		return nil, nil
	}
	return attr, err
}

func (c *call) statusOf(ref *rpc.Ref) (*wire.StatusReply, error) {
	attr, err := c.stat(ref)
	if attr == nil {
		return new(wire.StatusReply), err
	}
	return &wire.StatusReply{Status: c.fileStatus("", attr)}, nil
}

func (c *call) status(r *wire.PathRequest) (*wire.StatusReply, error) {
	return c.statusOf(c.ref(r.GetPath()))
}

func (c *call) linkStatus(r *wire.PathRequest) (*wire.StatusReply, error) {
	return c.statusOf(client.LinkRef(c.path(r.GetPath())))
}

func (c *call) locatedStatus(r *wire.PathRequest) (*wire.StatusReply, error) {
	ref := c.ref(r.GetPath())
	reply, err := c.statusOf(ref)
	if err == nil && reply.Status != nil && reply.Status.GetType() == wire.FileStatus_FILE {
		reply.Status.Blocks, err = c.locatedBlocks(ref, 0, rpc.MaxFileSize, smallAnswer)
	}
	return reply, err
}

func (c *call) linkTarget(r *wire.PathRequest) (*wire.PathReply, error) {
	target, err := c.Client.Readlink(c.ctx, c.path(r.GetPath()))
	return &wire.PathReply{Path: new(hadoop.EscapeName(target))}, err
}

// enclosingRoot is the top of the tree within which a path can be renamed.
func (c *call) enclosingRoot(*wire.Empty) (*wire.PathReply, error) {
	return &wire.PathReply{Path: new(c.Sockets.URI() + "/")}, nil
}

func (c *call) checkAccess(r *wire.AccessRequest) (*wire.Empty, error) {
	_, err := c.Client.ByRef().Access(c.ctx, c.ref(r.GetPath()), r.GetRights()&(unix.R_OK|unix.W_OK|unix.X_OK))
	return done(asMissing(err))
}
