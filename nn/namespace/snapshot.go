package namespace

import (
	"cmp"
	"slices"

	"dfs/internal/access"
	"dfs/rpc"
)

// maxSnapshots bounds the snapshots of one directory, because finding one by name reads them all.
const maxSnapshots = 4096

// snapshot is a row of the snapshots table.
type snapshot struct {
	dir  uint64
	name string
	time int64
	// followsPermissions is false if it was taken at feature level 1: see snapshot_access.go.
	followsPermissions bool
	// counted says that a non-admin took it, from level 2 on. kept is then what it adds to usage.kept.
	counted bool
	kept    cost
}

func (s *snapshot) code(c *codec) {
	number(c, &s.dir)
	c.text(&s.name)
	c.time(&s.time)
	if c.reading && len(c.data) > 0 || !c.reading && s.followsPermissions {
		c.flags(&s.followsPermissions, &s.counted)
	}
	if s.counted {
		s.kept.code(c)
	}
}

// snapshotIndex lists the snapshots, by id and by directory. What they contain is kept by history.
type snapshotIndex struct {
	*env
}

// get returns a snapshot, or a zero one if it was deleted.
func (si *snapshotIndex) get(id uint32) (s snapshot) {
	data, _ := si.tables[snapshots].Get(idKey(uint64(id)))
	c := reader(data)
	s.code(&c)
	return s
}

func (si *snapshotIndex) remove(dir uint64, id uint32) {
	si.tables[snapshots].Delete(idKey(uint64(id)))
	si.tables[snapshotsOf].Delete(idKey(dir).id(uint64(id)))
}

// find returns the id of a directory's snapshot, or 0.
func (si *snapshotIndex) find(dir uint64, name string) uint32 {
	for rest, found := range si.under(snapshotsOf, idKey(dir)) {
		if string(found) == name {
			id, _ := rest.cutID()
			return uint32(id)
		}
	}
	return 0
}

func (si *snapshotIndex) count(dir uint64) (count uint64) {
	for range si.under(snapshotsOf, idKey(dir)) {
		count++
	}
	return count
}

// snapshotDirectory returns the inode of a directory's .snapshot, which is not stored.
func snapshotDirectory(dir *inode) *inode {
	n := &inode{
		id: dir.id, snapshot: rpc.SnapshotDirectory,
		times:     dir.times,
		directory: &directory{name: rpc.SnapshotName},
	}
	n.File = access.File{Mode: typeDirectory | dir.Mode&0o555, UID: dir.UID, GID: dir.GID, ACL: dir.ACL}
	return n
}

// entries returns the entries of a directory's .snapshot whose names sort after a name.
func (si *snapshotIndex) entries(dir uint64, after string) (found []entry) {
	for rest, name := range si.under(snapshotsOf, idKey(dir)) {
		if id, _ := rest.cutID(); string(name) > after {
			found = append(found, entry{name: string(name), inode: dir, snapshot: uint32(id)})
		}
	}
	slices.SortFunc(found, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
	return found
}

func (si *snapshotIndex) checkName(dir *inode, name string) *rpc.Error {
	if err := rpc.CheckName(name); err != nil {
		return err
	}
	if si.find(dir.id, name) != 0 {
		return rpc.Errorf(rpc.Code_EXISTS, "%q already has a snapshot %q", dir.name, name)
	}
	return nil
}

func (si *snapshotIndex) put(id uint32, s *snapshot) {
	si.setRow(snapshots, idKey(uint64(id)), s)
	si.tables[snapshotsOf].Set(idKey(s.dir).id(uint64(id)), []byte(s.name))
}

func (n *inode) mustHaveNoSnapshots() *rpc.Error {
	if n.usage.snapshots > 0 {
		return rpc.Errorf(rpc.Code_NOT_EMPTY, "%q or a directory in it has snapshots: delete them first", n.name).Because(rpc.Error_HAS_SNAPSHOTS)
	}
	return nil
}
