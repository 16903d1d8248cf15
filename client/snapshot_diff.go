package client

import (
	"context"
	"iter"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// DifferenceKind is how a path differs, as `hdfs snapshotDiff` writes it.
type DifferenceKind string

// The kinds. A rename is a removal and an addition.
const (
	Added    DifferenceKind = "+"
	Removed  DifferenceKind = "-"
	Modified DifferenceKind = "M" // contents, owner, mode, xattrs or, but for a directory, mtime
)

// Difference is one path at which two trees differ. A directory that was added or
// removed stands for all that it holds.
type Difference struct {
	Kind  DifferenceKind
	Path  string // from the top of the trees, which is "."
	IsDir bool
}

// DiffSnapshots reports, in name order, what changed in a directory from one
// snapshot to another. A snapshot of "" is the present. It walks both trees.
func (c *Client) DiffSnapshots(ctx context.Context, dir, from, to string, report func(Difference)) error {
	before, err := c.treeAt(ctx, dir, from)
	if err != nil {
		return err
	}
	after, err := c.treeAt(ctx, dir, to)
	if err != nil {
		return err
	}
	return c.diffTrees(ctx, ".", before, after, report)
}

func (c *Client) diffTrees(ctx context.Context, name string, before, after *treeEntry, report func(Difference)) error {
	if !before.sameType(after) {
		if before != nil {
			report(Difference{Removed, name, before.IsDir()})
		}
		if after != nil {
			report(Difference{Added, name, after.IsDir()})
		}
		return nil
	}
	same, err := c.sameEntry(ctx, before, after)
	if err != nil {
		return err
	}
	if !same {
		report(Difference{Modified, name, after.IsDir()})
	}
	if !after.IsDir() {
		return nil
	}
	return c.pairEntries(ctx, before, after, func(child string, before, after *treeEntry) error {
		return c.diffTrees(ctx, path.Join(name, child), before, after, report)
	})
}

// treeEntry is a file in one of two trees that are compared. Nil is a missing one.
type treeEntry struct {
	*FileInfo
	path string
}

func (e *treeEntry) sameType(other *treeEntry) bool {
	return e != nil && other != nil && e.Mode().Type() == other.Mode().Type()
}

// ref names the file itself, or a name in it, whatever becomes of its path.
func (e *treeEntry) ref(name string) *rpc.Ref {
	return &rpc.Ref{Inode: e.Attr.Inode, Snapshot: e.Attr.Snapshot, Path: []byte(name)}
}

// entriesIn lists the directory itself. Its path may lead elsewhere by now.
func (c *Client) entriesIn(ctx context.Context, dir *treeEntry) iter.Seq2[*FileInfo, error] {
	return c.entries(ctx, dir.path, dir.ref(""), "")
}

// eachEntry visits a directory's entries, in order.
func (c *Client) eachEntry(ctx context.Context, dir *treeEntry, visit func(*treeEntry) error) error {
	for info, err := range c.entriesIn(ctx, dir) {
		if err != nil {
			return err
		}
		if err := visit(&treeEntry{info, path.Join(dir.path, info.Name())}); err != nil {
			return err
		}
	}
	return nil
}

// pairEntries visits each name that either directory has, in order.
func (c *Client) pairEntries(ctx context.Context, a, b *treeEntry, visit func(name string, inA, inB *treeEntry) error) error {
	next, stop := iter.Pull2(c.entriesIn(ctx, b))
	defer stop()
	ahead, failure, _ := next()
	take := func() *treeEntry {
		taken := &treeEntry{ahead, path.Join(b.path, ahead.Name())}
		ahead, failure, _ = next()
		return taken
	}
	// onlyInB visits b's names up to that of a file, or for nil all of them.
	onlyInB := func(until *FileInfo) error {
		for ahead != nil && (until == nil || ahead.Name() < until.Name()) {
			inB := take()
			if err := visit(inB.Name(), nil, inB); err != nil {
				return err
			}
		}
		return failure
	}
	for info, err := range c.entriesIn(ctx, a) {
		if err != nil {
			return err
		}
		if err := onlyInB(info); err != nil {
			return err
		}
		var inB *treeEntry
		if ahead != nil && ahead.Name() == info.Name() {
			inB = take()
		}
		if err := visit(info.Name(), &treeEntry{info, path.Join(a.path, info.Name())}, inB); err != nil {
			return err
		}
	}
	return onlyInB(nil)
}

// sameEntry compares two files of one type, without what directories hold.
func (c *Client) sameEntry(ctx context.Context, a, b *treeEntry) (bool, error) {
	x, y := a.Attr, b.Attr
	if x.Mode != y.Mode || x.Uid != y.Uid || x.Gid != y.Gid || x.Device != y.Device || !slices.Equal(x.Target, y.Target) {
		return false, nil
	}
	if !a.IsDir() && (x.Size != y.Size || x.Mtime != y.Mtime) {
		return false, nil
	}
	if x.Inode == y.Inode && x.Ctime == y.Ctime && x.Version == y.Version {
		return true, nil
	}
	if a.Mode().IsRegular() && (x.Inode != y.Inode || x.Version != y.Version) {
		if same, err := c.sameExtents(ctx, a, b); !same {
			return false, err
		}
	}
	inA, err := c.xattrsOf(ctx, a)
	if err != nil {
		return false, err
	}
	inB, err := c.xattrsOf(ctx, b)
	return maps.Equal(inA, inB), err
}

// sameExtents says whether two files are made of the very same bytes of the same
// blocks, as a restored file and its snapshot are. Equal checksums would be no proof.
func (c *Client) sameExtents(ctx context.Context, a, b *treeEntry) (bool, error) {
	for offset := uint64(0); offset < a.Attr.Size; {
		var layouts [2]*rpc.Layout
		for i, file := range []*treeEntry{a, b} {
			reply, err := c.onPath(ctx, "open", file.path, &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: file.ref(""), Access: unix.R_OK, Offset: offset}}})
			if err != nil {
				return false, err
			}
			layouts[i] = reply.Layout
		}
		equal := func(x, y *rpc.Extent) bool { return proto.Equal(x, y) }
		end := layouts[0].GetEnd()
		if end <= offset || end != layouts[1].GetEnd() || !slices.EqualFunc(layouts[0].Extents, layouts[1].Extents, equal) {
			return false, nil
		}
		offset = end
	}
	return true, nil
}

func (c *Client) xattrsOf(ctx context.Context, file *treeEntry) (map[string]string, error) {
	if !file.Attr.HasXattrs {
		return nil, nil
	}
	list, err := c.onPath(ctx, "listxattr", file.path, &rpc.Request{Op: &rpc.Request_ListXattrs{ListXattrs: &rpc.ListXattrs{Ref: file.ref("")}}})
	if err != nil {
		return nil, err
	}
	xattrs := map[string]string{}
	for _, name := range list.Names {
		reply, err := c.onPath(ctx, "getxattr", file.path, &rpc.Request{Op: &rpc.Request_GetXattr{GetXattr: &rpc.GetXattr{Ref: file.ref(""), Name: name}}})
		if err != nil {
			return nil, err
		}
		xattrs[string(name)] = string(reply.Value)
	}
	return xattrs, nil
}
