package namespace

import (
	"slices"

	"dfs/rpc"
)

// getDirectories leaves out those of a file's directories that the caller may not enter, and those that do not fit.
func getDirectories(t *txn, n *inode) (string, *rpc.Error) {
	if n.isDir() {
		return string(t.tree.appendPath(nil, n)), nil
	}
	// A mount's kernel has checked the path to only one of the file's names.
	defer func(was bool) { t.caller.Privileged = was }(t.caller.Privileged)
	t.caller.Privileged = t.caller.admin
	var paths []byte
	for _, p := range n.parents {
		dir := t.inodes.at(p.dir, n.snapshot)
		if underRoot, searchable := t.tree.checkAncestors(dir, true); underRoot && searchable {
			longer := t.tree.appendPath(paths, dir)
			if len(longer) > maxXattrValues {
				break
			}
			paths = longer
		}
	}
	return string(paths), nil
}

// appendPath appends a directory's path and a NUL, or nothing if it has been deleted. Unlike
// pathTo, it also takes a directory in a snapshot.
func (t *tree) appendPath(to []byte, dir *inode) []byte {
	var names []string
	for ; dir != nil && !dir.isRoot(); dir = t.above(dir) {
		switch {
		case dir.snapshot == rpc.SnapshotDirectory:
			names = append(names, rpc.SnapshotName)
		case dir.snapshot != 0 && dir.id == t.snapshots.get(dir.snapshot).dir:
			names = append(names, t.snapshots.get(dir.snapshot).name)
		default:
			names = append(names, dir.name)
		}
	}
	if dir == nil {
		return to
	}
	slices.Reverse(names)
	return append(append(to, joinPath(names)...), 0)
}
