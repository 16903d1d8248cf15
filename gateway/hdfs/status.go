package hdfs

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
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
	const hasACL = 1
	s := c.fs.Status(name, attr)
	status := &wire.FileStatus{
		Type: new(fileTypes[s.Type]), Name: []byte(hadoop.EscapeNameAndColons(name)), Id: &s.ID,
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
		reply.Status.Blocks, err = c.locatedBlocks(ref, 0, rpc.MaxFileSize)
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

// A listing comes in pages, as in HDFS. One with blocks takes a request for each file, some at a time.
const (
	pageSize        = 1000
	locatedPageSize = 128
	locatedAtOnce   = 32
)

func (c *call) list(r *wire.ListRequest) (*wire.ListReply, error) {
	limit := pageSize
	if r.GetWithBlocks() {
		limit = locatedPageSize
	}
	entries, more, err := c.listPage(c.ref(r.GetPath()), hadoop.UnescapeName(string(r.After)), limit)
	if isMissing(err) {
		return new(wire.ListReply), nil
	}
	page := &wire.ListReply_Page{Remaining: new(uint32(0))}
	if more {
		*page.Remaining = 1 // an exact count would need the whole listing
	}
	for _, entry := range entries {
		page.Entries = append(page.Entries, c.fileStatus(string(entry.Name), entry.Attr))
	}
	if err == nil && r.GetWithBlocks() {
		err = c.locateAll(entries, page.Entries)
	}
	return &wire.ListReply{Page: page}, err
}

// listPage returns the entries that follow a name. A file lists as itself, with an empty name.
func (c *call) listPage(ref *rpc.Ref, after string, limit int) (_ []*rpc.Entry, more bool, _ error) {
	for {
		page, err := c.Client.ByRef().List(c.ctx, ref, after, limit)
		if errors.Is(err, unix.ENOTDIR) {
			attr, err := c.Client.ByRef().Stat(c.ctx, ref)
			if err != nil {
				return nil, false, err
			}
			return []*rpc.Entry{{Attr: attr}}, false, nil
		}
		if len(page.Entries) > 0 || !page.More {
			return page.Entries, page.More, err
		}
		after = string(page.Next)
	}
}

// locateAll adds their blocks to the files of a listing.
func (c *call) locateAll(entries []*rpc.Entry, statuses []*wire.FileStatus) error {
	var group errgroup.Group
	group.SetLimit(locatedAtOnce)
	for i, status := range statuses {
		if status.GetType() != wire.FileStatus_FILE {
			continue
		}
		group.Go(func() (err error) {
			status.Blocks, err = c.locatedBlocks(client.InodeRef(entries[i].Attr), 0, rpc.MaxFileSize)
			// The listing still shows a file that the user may not read, or that has just gone.
			if isMissing(err) || errors.Is(err, unix.EACCES) {
				status.Blocks, err = noBlocks(entries[i].Attr), nil
			}
			return err
		})
	}
	return group.Wait()
}
