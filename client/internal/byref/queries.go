package byref

import (
	"context"
	"iter"

	"dfs/rpc"
)

// Stat returns a file's attributes.
func (c Calls) Stat(ctx context.Context, ref *rpc.Ref) (*rpc.Attr, error) {
	reply, err := c.send(ctx, &rpc.Request{Op: &rpc.Request_Stat{Stat: &rpc.Stat{Ref: ref}}})
	return reply.GetAttr(), err
}

// Access is access(2): it checks some of R_OK, W_OK and X_OK. It returns the file's attributes.
func (c Calls) Access(ctx context.Context, ref *rpc.Ref, access uint32) (*rpc.Attr, error) {
	// No file has extents at that offset, so the namenode looks up none.
	attr, _, err := c.Locate(ctx, ref, access, rpc.MaxFileSize)
	return attr, err
}

// Locate is Access. For a regular file it also returns a bounded number of the
// committed extents and their datanodes, starting at or before an offset.
func (c Calls) Locate(ctx context.Context, ref *rpc.Ref, access uint32, offset uint64) (*rpc.Attr, *rpc.Layout, error) {
	open := &rpc.Open{Ref: ref, Access: access, Offset: offset}
	reply, err := c.send(ctx, &rpc.Request{Op: &rpc.Request_Open{Open: open}})
	return reply.GetAttr(), reply.GetLayout(), err
}

// Page is a part of a directory's listing.
type Page struct {
	Dir     *rpc.Attr
	Entries []*rpc.Entry // in name order; a page of a snapshot may have none, and not be the last
	// If More is set, the next page is the one after the name in Next.
	More bool
	Next []byte
}

// List returns the entries that follow a name, or for "" the first. A limit of 0
// means as many as the namenode sends at once.
func (c Calls) List(ctx context.Context, dir *rpc.Ref, after string, limit int) (Page, error) {
	list := &rpc.List{Ref: dir, After: []byte(after), Limit: uint32(limit)}
	reply, err := c.send(ctx, &rpc.Request{Op: &rpc.Request_List{List: list}})
	return Page{Dir: reply.GetAttr(), Entries: reply.GetEntries(), More: reply.GetMore(), Next: reply.GetValue()}, err
}

// Entries yields all the entries that follow a name, with a List for each page. An error ends it.
func (c Calls) Entries(ctx context.Context, dir *rpc.Ref, after string) iter.Seq2[*rpc.Entry, error] {
	return func(yield func(*rpc.Entry, error) bool) {
		page, err := c.List(ctx, dir, after, 0)
		for err == nil {
			for _, entry := range page.Entries {
				if !yield(entry, nil) {
					return
				}
			}
			if !page.More {
				return
			}
			// Later pages come from the same directory, even if it is renamed.
			page, err = c.List(ctx, Inode(page.Dir), string(page.Next), 0)
		}
		yield(nil, err)
	}
}

// Snapshots returns a directory's snapshots, oldest first, or for nil all that the caller can reach.
func (c Calls) Snapshots(ctx context.Context, dir *rpc.Ref) (snapshots []*rpc.Snapshot, err error) {
	for after := uint32(0); ; {
		list := &rpc.ListSnapshots{Ref: dir, After: after}
		reply, err := c.send(ctx, &rpc.Request{Op: &rpc.Request_ListSnapshots{ListSnapshots: list}})
		snapshots = append(snapshots, reply.GetSnapshots()...)
		if !reply.GetMore() {
			return snapshots, err
		}
		after = uint32(reply.Count)
	}
}

// GetXattr returns the value of an extended attribute.
func (c Calls) GetXattr(ctx context.Context, ref *rpc.Ref, name string) ([]byte, error) {
	get := &rpc.GetXattr{Ref: ref, Name: []byte(name)}
	reply, err := c.send(ctx, &rpc.Request{Op: &rpc.Request_GetXattr{GetXattr: get}})
	return reply.GetValue(), err
}

// ListXattrs returns the names of a file's extended attributes, without the user.dfs. ones.
func (c Calls) ListXattrs(ctx context.Context, ref *rpc.Ref) ([][]byte, error) {
	reply, err := c.send(ctx, &rpc.Request{Op: &rpc.Request_ListXattrs{ListXattrs: &rpc.ListXattrs{Ref: ref}}})
	return reply.GetNames(), err
}

// Usage returns the attributes of the top of a tree, and the tree's size. It does not walk the tree.
func (c Calls) Usage(ctx context.Context, ref *rpc.Ref) (*rpc.Attr, *rpc.Usage, error) {
	reply, err := c.send(ctx, &rpc.Request{Op: &rpc.Request_Summarize{Summarize: &rpc.Summarize{Ref: ref}}})
	return reply.GetAttr(), reply.GetUsage(), err
}

// Space returns the room for files: that of the tightest quota over ref, or the cluster's.
func (c Calls) Space(ctx context.Context, ref *rpc.Ref) (*rpc.Space, error) {
	reply, err := c.statFS(ctx, ref)
	return reply.GetSpace(), err
}

// QuotaRoom returns how many bytes the quotas over ref leave. It is rpc.MaxFileSize
// at most, and also if there is no quota.
func (c Calls) QuotaRoom(ctx context.Context, ref *rpc.Ref) (uint64, error) {
	reply, err := c.statFS(ctx, ref)
	if err != nil || reply.QuotaRoom == nil {
		return rpc.MaxFileSize, err
	}
	return min(*reply.QuotaRoom, rpc.MaxFileSize), nil
}

func (c Calls) statFS(ctx context.Context, ref *rpc.Ref) (*rpc.Reply, error) {
	return c.send(ctx, &rpc.Request{Op: &rpc.Request_StatFs{StatFs: &rpc.StatFS{Ref: ref}}})
}

// Checksum returns the CRC32C of a whole file, without reading it.
func (c Calls) Checksum(ctx context.Context, ref *rpc.Ref) (uint32, error) {
	reply, err := c.send(ctx, &rpc.Request{Op: &rpc.Request_Checksum{Checksum: &rpc.Checksum{Ref: ref}}})
	return reply.GetCrc(), err
}

// Inspect returns a directory's own settings, the quotas above it, and whom the namenode takes the caller for.
// Of a regular file, it returns only the settings that Attr lacks.
func (c Calls) Inspect(ctx context.Context, dir *rpc.Ref) (*rpc.Inspection, error) {
	reply, err := c.send(ctx, &rpc.Request{Op: &rpc.Request_Inspect{Inspect: &rpc.Inspect{Ref: dir}}})
	return reply.GetInspection(), err
}
