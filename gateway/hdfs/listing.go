package hdfs

import (
	"errors"
	"path"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/gateway/hadoop"
	"dfs/gateway/hdfs/wire"
	"dfs/rpc"
)

// A listing comes in pages, as in HDFS. One with blocks takes a request for each file, some at a time.
const (
	pageSize        = 1000
	locatedPageSize = 128
	locatedAtOnce   = 32
	// pageBlocks ends a page of large files early.
	pageBlocks = 8192
)

func (c *call) list(r *wire.ListRequest) (*wire.ListReply, error) {
	// A page with blocks is short enough for callMemory, until its blocks are counted.
	limit := locatedPageSize
	if !r.GetWithBlocks() {
		limit = pageSize
		if err := c.reserveAnswer(pageSize*entryMemory, ""); err != nil {
			return nil, err
		}
	}
	entries, more, err := c.listPage(c.ref(r.GetPath()), hadoop.UnescapeName(string(r.After)), limit)
	if isMissing(err) {
		return new(wire.ListReply), nil
	}
	if err == nil {
		entries, err = c.followLinks(c.path(r.GetPath()), entries, r.GetWithBlocks())
	}
	if err == nil && r.GetWithBlocks() {
		all := len(entries)
		entries, err = c.reserveLocatedPage(entries)
		more = more || len(entries) < all
	}
	if err != nil {
		return nil, err
	}
	page := &wire.ListReply_Page{Remaining: new(uint32(0))}
	if more {
		*page.Remaining = 1 // an exact count would need the whole listing
	}
	for _, entry := range entries {
		page.Entries = append(page.Entries, c.fileStatus(string(entry.Name), entry.Attr))
	}
	if r.GetWithBlocks() {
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

// followLinks shows each link to a file as that file. Jobs take their input's lengths from a listing, and would
// skip a link without a word. Only for a job does a link to a directory show as one, so that chown -R stays in its tree.
func (c *call) followLinks(dir string, entries []*rpc.Entry, forJob bool) ([]*rpc.Entry, error) {
	shown := make([]*rpc.Entry, len(entries)) // the client may be caching the entries
	for i, entry := range entries {
		shown[i] = entry
		if entry.Attr.Mode&syscall.S_IFMT != syscall.S_IFLNK {
			continue
		}
		target, err := c.fs.LinkTarget(c.ctx, path.Join(dir, string(entry.Name)))
		if err != nil {
			return nil, err
		}
		kind := target.GetMode() & syscall.S_IFMT
		if kind == syscall.S_IFREG || kind == syscall.S_IFDIR && forJob && !c.leadsThrough(dir, target) {
			shown[i] = &rpc.Entry{Name: entry.Name, Attr: target}
		}
	}
	return shown, nil
}

// leadsThrough says whether a path passes through a directory or ends in it. A link to that directory would be a cycle.
func (c *call) leadsThrough(name string, dir *rpc.Attr) bool {
	for ; ; name = path.Dir(name) {
		info, err := c.Client.Stat(c.ctx, name)
		if err != nil || info.Attr.Inode == dir.Inode && info.Attr.Snapshot == dir.Snapshot {
			return true
		}
		if name == "/" {
			return false
		}
	}
}

// blocksOf returns how many blocks a listing expects of a file. It allows for one that has just been added.
func blocksOf(file *rpc.Attr) uint64 {
	if file.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return 0
	}
	return file.Size/max(file.BlockSize, 1) + 2
}

// reserveLocatedPage takes all the memory for a page at once, and returns the entries that the page has room for.
func (c *call) reserveLocatedPage(entries []*rpc.Entry) ([]*rpc.Entry, error) {
	var blocks uint64
	for i, entry := range entries {
		if i > 0 && blocks+blocksOf(entry.Attr) > pageBlocks {
			entries = entries[:i]
			break
		}
		blocks += blocksOf(entry.Attr)
	}
	return entries, c.reserveAnswer(int64(blocks)*blockMemory+int64(len(entries))*entryMemory, "a file of the directory has too many blocks to list")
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
			file := entries[i].Attr
			status.Blocks, err = c.locatedBlocks(client.InodeRef(file), 0, rpc.MaxFileSize, blocksOf(file))
			// The listing still shows a file that the user may not read, or that has just gone.
			if isMissing(err) || errors.Is(err, unix.EACCES) {
				status.Blocks, err = noBlocks(file), nil
			}
			return err
		})
	}
	return group.Wait()
}
