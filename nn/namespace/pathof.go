package namespace

import "dfs/rpc"

// PathOf returns a path of an inode, for a record of what is done to it. A file does
// not know its name, so its directory is searched, unless the hint is right. If that
// is too large, or the file has no name, found is false and the path leads only as
// far as is known. Like Apply, it needs the state to itself.
func (s *State) PathOf(id uint64, hint string) (path string, found bool) {
	t := s.beginEdit(0)
	n := t.inode(id)
	switch {
	case n == nil || !n.isDir() && len(n.parents) == 0:
		return "", false
	case n.isDir():
		return t.pathTo(n, nil)
	}
	dir := t.inode(n.parents[0].dir)
	if row, ok := t.tables[entries].Get(entryKey(dir.id, hint)); ok && entryInode(row) == id {
		return t.pathTo(dir, &hint)
	}
	for name, row := range t.under(entries, idKey(dir.id)) {
		if entryInode(row) == id {
			return t.pathTo(dir, new(string(name)))
		}
		if !t.spend() {
			break
		}
	}
	path, _ = t.pathTo(dir, new(""))
	return path, false
}

// pathTo returns the path of a directory, or of a name in it.
func (t *txn) pathTo(dir *inode, name *string) (path string, found bool) {
	names := t.namesTo(dir)
	if name != nil {
		names = append(names, *name)
	}
	switch top, _ := t.top(dir); top {
	case rpc.RootInode:
	case trashInode:
		names = append([]string{rpc.TrashName}, names...)
	default:
		return "", false
	}
	return string(joinPath(names)), true
}

// Answered says whether a client's edit is a repeat, which will change nothing.
func (s *State) Answered(edit *rpc.ClientEdit) bool {
	_, ok := s.tables[replies].Get(sessionKey(edit.GetSession()).id(edit.GetRequest().GetId()))
	return ok
}
