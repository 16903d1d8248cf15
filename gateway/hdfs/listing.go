package hdfs

import (
	"errors"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/gateway/hadoop"
	"dfs/gateway/hdfs/wire"
	"dfs/internal/parallel"
	"dfs/rpc"
)

// A listing comes in pages, as in HDFS. It takes a request for each link, and one with blocks for each file.
const (
	pageSize        = 1000
	locatedPageSize = 128
	requestsAtOnce  = 32
	// pageBlocks ends a page of large files early.
	pageBlocks = 8192
)

func (c *call) list(r *wire.ListRequest) (*wire.ListReply, error) {
	limit, describe := pageSize, c.plainPage
	if r.GetWithBlocks() {
		limit, describe = locatedPageSize, c.locatedPage
	}
	entries, more, err := c.listPage(c.ref(r.GetPath()), hadoop.UnescapeName(string(r.After)), limit)
	if isMissing(err) {
		return new(wire.ListReply), nil
	}
	if err != nil {
		return nil, err
	}
	page := &wire.ListReply_Page{Remaining: new(uint32(0))}
	page.Entries, err = describe(c.path(r.GetPath()), entries)
	if more || len(page.Entries) < len(entries) {
		*page.Remaining = 1 // an exact count would need the whole listing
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

// linkTargets returns what each entry leads to. That is nil unless it is a link that the user can follow.
func (c *call) linkTargets(dir string, entries []*rpc.Entry) ([]*rpc.Attr, error) {
	targets := make([]*rpc.Attr, len(entries))
	group := parallel.Limited(requestsAtOnce)
	for i, entry := range entries {
		if entry.Attr.Mode&syscall.S_IFMT == syscall.S_IFLNK {
			group.Go(func() (err error) {
				targets[i], err = c.fs.LinkTarget(c.ctx, path.Join(dir, string(entry.Name)))
				return err
			})
		}
	}
	return targets, group.Wait()
}

// reservePage takes all the memory for a page at once, unless callMemory covers it.
func (c *call) reservePage(entries int, blocks uint64) error {
	memory := int64(entries)*entryMemory + int64(blocks)*blockMemory
	if memory <= smallAnswer*blockMemory {
		return nil
	}
	return c.reserveAnswer(memory, "") // a page is far smaller than a user's share
}

// plainPage shows links as links, so that the shell and distcp do not leave the tree that they were given.
func (c *call) plainPage(dir string, entries []*rpc.Entry) (statuses []*wire.FileStatus, err error) {
	targets, err := c.linkTargets(dir, entries)
	if err == nil {
		err = c.reservePage(len(entries), 0)
	}
	if err != nil {
		return nil, err
	}
	for i, entry := range entries {
		status := c.fs.Status(string(entry.Name), entry.Attr)
		status.TakeLength(targets[i])
		statuses = append(statuses, encodeStatus(status))
	}
	return statuses, nil
}

// locatedPage is what a job makes its splits from, so it shows a link as its target. It may describe only the first entries.
func (c *call) locatedPage(dir string, entries []*rpc.Entry) (statuses []*wire.FileStatus, err error) {
	files, err := c.followLinks(dir, entries)
	if err != nil {
		return nil, err
	}
	var blocks uint64
	for i, file := range files {
		if i > 0 && blocks+blocksOf(file) > pageBlocks {
			files = files[:i]
			break
		}
		blocks += blocksOf(file)
	}
	reserved := blocksOf
	if blocks > pageBlocks { // one large file, which gets its memory only if the user may read it
		reserved = func(*rpc.Attr) uint64 { return 0 }
	} else if err := c.reservePage(len(files), blocks); err != nil {
		return nil, err
	}

	group := parallel.Limited(requestsAtOnce)
	for i, file := range files {
		status := c.fileStatus(string(entries[i].Name), file)
		statuses = append(statuses, status)
		if status.GetType() != wire.FileStatus_FILE {
			continue
		}
		group.Go(func() (err error) {
			status.Blocks, err = c.locatedBlocks(client.InodeRef(file), 0, rpc.MaxFileSize, reserved(file))
			// The listing still shows a file that the user may not read, or that has just gone.
			if isMissing(err) || errors.Is(err, unix.EACCES) {
				status.Blocks, err = noBlocks(file), nil
			}
			return err
		})
	}
	return statuses, group.Wait()
}

// blocksOf returns how many blocks a listing expects of a file. It allows for one that has just been added.
func blocksOf(file *rpc.Attr) uint64 {
	if file.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return 0
	}
	return file.Size/max(file.BlockSize, 1) + 2
}

// followLinks returns the file that each entry stands for. As in find -L, a link to a directory
// on the listed path stays a link, because it makes a cycle.
func (c *call) followLinks(dir string, entries []*rpc.Entry) ([]*rpc.Attr, error) {
	files, err := c.linkTargets(dir, entries)
	if err != nil {
		return nil, err
	}
	var above []*rpc.Attr
	for i, target := range files {
		isDir := target.GetMode()&syscall.S_IFMT == syscall.S_IFDIR
		if isDir && above == nil {
			if above, err = c.directoriesOf(dir); err != nil {
				return nil, err
			}
		}
		isTarget := func(a *rpc.Attr) bool { return a.Inode == target.Inode && a.Snapshot == target.Snapshot }
		if target == nil || isDir && slices.ContainsFunc(above, isTarget) {
			files[i] = entries[i].Attr
		}
	}
	return files, nil
}

// directoriesOf returns each directory that a path names, up to the root.
func (c *call) directoriesOf(name string) (dirs []*rpc.Attr, _ error) {
	for ; ; name = path.Dir(name) {
		info, err := c.Client.Stat(c.ctx, name)
		if err != nil {
			return nil, err
		}
		if dirs = append(dirs, info.Attr); name == "/" {
			return dirs, nil
		}
	}
}
