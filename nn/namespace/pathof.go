package namespace

// PathOf returns a path of an inode, for the audit log. A file does not store its name, so PathOf
// tries the hint and then searches the directory. If the directory is too large, or the file has
// no name, found is false and the path has only the known part. It needs exclusive access.
func (s *State) PathOf(id uint64, hint string) (path string, found bool) {
	t := s.beginEdit(0)
	n := t.inodes.get(id)
	switch {
	case n == nil || !n.isDir() && len(n.parents) == 0:
		return "", false
	case n.isDir():
		return t.tree.pathTo(n, nil)
	}
	dir := t.inodes.get(n.parents[0].dir)
	if row, ok := t.tables[entries].Get(entryKey(dir.id, hint)); ok && entryInode(row) == id {
		return t.tree.pathTo(dir, &hint)
	}
	for name, row := range t.under(entries, idKey(dir.id)) {
		if entryInode(row) == id {
			return t.tree.pathTo(dir, new(string(name)))
		}
		if !t.spend() {
			break
		}
	}
	path, _ = t.tree.pathTo(dir, new(""))
	return path, false
}
