package snapshots

import (
	"context"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"dfs/client/internal/byref"
	"dfs/rpc"
)

// DifferenceKind is how a path differs, as `hdfs snapshotDiff` writes it.
type DifferenceKind string

// The kinds of difference. A rename is a removal and an addition.
const (
	Added    DifferenceKind = "+"
	Removed  DifferenceKind = "-"
	Modified DifferenceKind = "M" // in contents, owner, mode, ACLs or xattrs, or in the mtime of what is not a directory
)

// Difference is one path at which two trees differ. A directory that was added or
// removed stands for all that it holds.
type Difference struct {
	Kind  DifferenceKind
	Path  string // from the top of the trees, which is "."
	IsDir bool
}

// Diff reports, in name order, what changed in a directory from one snapshot to
// another. A snapshot of "" is the present.
func Diff(ctx context.Context, calls byref.Calls, dir, from, to string, report func(Difference)) error {
	t := treeReader{calls}
	before, err := t.treeAt(ctx, dir, from)
	if err != nil {
		return err
	}
	after, err := t.treeAt(ctx, dir, to)
	if err != nil {
		return err
	}
	return t.diffTrees(ctx, ".", before, after, report)
}

func (t treeReader) diffTrees(ctx context.Context, name string, before, after *treeEntry, report func(Difference)) error {
	if !before.sameType(after) {
		if before != nil {
			report(Difference{Removed, name, before.isDir()})
		}
		if after != nil {
			report(Difference{Added, name, after.isDir()})
		}
		return nil
	}
	same, err := t.sameEntry(ctx, before, after)
	if err != nil {
		return err
	}
	if !same {
		report(Difference{Modified, name, after.isDir()})
	}
	if !after.isDir() {
		return nil
	}
	return t.pairEntries(ctx, before, after, func(child string, before, after *treeEntry) error {
		return t.diffTrees(ctx, path.Join(name, child), before, after, report)
	})
}

// sameEntry compares two files of one type. It ignores the entries of directories.
func (t treeReader) sameEntry(ctx context.Context, a, b *treeEntry) (bool, error) {
	x, y := a.Attr, b.Attr
	if x.Mode != y.Mode || x.Uid != y.Uid || x.Gid != y.Gid || x.Device != y.Device || !slices.Equal(x.Target, y.Target) || !a.sameACLs(b) {
		return false, nil
	}
	if !a.isDir() && (x.Size != y.Size || x.Mtime != y.Mtime) {
		return false, nil
	}
	if x.Inode == y.Inode && x.Ctime == y.Ctime && x.Version == y.Version {
		return true, nil
	}
	if a.isRegular() && (x.Inode != y.Inode || x.Version != y.Version) {
		if same, err := t.sameExtents(ctx, a, b); !same {
			return false, err
		}
	}
	inA, err := t.xattrsOf(ctx, a)
	if err != nil {
		return false, err
	}
	inB, err := t.xattrsOf(ctx, b)
	return maps.Equal(inA, inB), err
}

// sameExtents says whether two files are made of the very same bytes of the same
// blocks, as a restored file and its snapshot are. Equal checksums would be no proof.
func (t treeReader) sameExtents(ctx context.Context, a, b *treeEntry) (bool, error) {
	for offset := uint64(0); offset < a.Attr.Size; {
		var layouts [2]*rpc.Layout
		for i, file := range []*treeEntry{a, b} {
			_, layout, err := t.calls.ForPath("open", file.path).Locate(ctx, file.ref(), unix.R_OK, offset)
			if err != nil {
				return false, err
			}
			layouts[i] = layout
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

func (t treeReader) xattrsOf(ctx context.Context, file *treeEntry) (map[string]string, error) {
	if !file.Attr.HasXattrs {
		return nil, nil
	}
	names, err := t.calls.ForPath("listxattr", file.path).ListXattrs(ctx, file.ref())
	if err != nil {
		return nil, err
	}
	xattrs := map[string]string{}
	for _, name := range names {
		value, err := t.calls.ForPath("getxattr", file.path).GetXattr(ctx, file.ref(), string(name))
		if err != nil {
			return nil, err
		}
		xattrs[string(name)] = string(value)
	}
	return xattrs, nil
}
