package namespace

import (
	"cmp"
	"slices"

	"dfs/rpc"
)

func init() {
	handle((*txn).createSnapshot)
	handle((*txn).deleteSnapshot)
	handle((*txn).renameSnapshot)
	handle((*txn).listSnapshots)
}

// maxSnapshots bounds those of one directory, which are searched by name.
const maxSnapshots = 4096

// snapshot describes one. history.go keeps what it holds.
type snapshot struct {
	dir  uint64
	name string
	time int64
}

func (s *snapshot) code(c *codec) {
	number(c, &s.dir)
	c.text(&s.name)
	c.time(&s.time)
}

// snapshotRoot returns the directory that a snapshot is of, or 0 if it was deleted.
func (t *txn) snapshotRoot(id uint32) uint64 {
	var s snapshot
	t.get(snapshots, idKey(uint64(id)), &s)
	return s.dir
}

// findSnapshot returns the id of a directory's snapshot, or 0.
func (t *txn) findSnapshot(dir uint64, name string) uint32 {
	for rest, found := range t.under(snapshotsOf, idKey(dir)) {
		if string(found) == name {
			id, _ := rest.cutID()
			return uint32(id)
		}
	}
	return 0
}

func (t *txn) countSnapshots(dir uint64) (count uint64) {
	for range t.under(snapshotsOf, idKey(dir)) {
		count++
	}
	return count
}

// snapshotDirectory makes up a directory's .snapshot.
func snapshotDirectory(dir *inode) *inode {
	return &inode{
		id: dir.id, snapshot: rpc.SnapshotDirectory,
		mode: typeDirectory | dir.mode&0o555, uid: dir.uid, gid: dir.gid,
		atime: dir.atime, mtime: dir.mtime, ctime: dir.ctime,
		directory: &directory{name: rpc.SnapshotName},
	}
}

// snapshotEntries returns those entries of a .snapshot whose names follow after.
func (t *txn) snapshotEntries(dir uint64, after string) (found []entry) {
	for rest, name := range t.under(snapshotsOf, idKey(dir)) {
		if id, _ := rest.cutID(); string(name) > after {
			found = append(found, entry{name: string(name), inode: dir, snapshot: uint32(id)})
		}
	}
	slices.SortFunc(found, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
	return found
}

// ownDirectory resolves a directory whose snapshots the caller may change.
func (t *txn) ownDirectory(ref *rpc.Ref) (*inode, *rpc.Error) {
	dir, err := t.resolvePresent(ref)
	switch {
	case err != nil:
		return nil, err
	case !dir.isDir():
		return nil, rpc.Errorf(rpc.Code_NOT_DIRECTORY, "only a directory has snapshots")
	case !t.caller.owns(dir):
		return nil, rpc.Errorf(rpc.Code_NOT_PERMITTED, "only the owner of %q may change its snapshots", dir.name)
	}
	return dir, t.mustBeLive(dir)
}

// ownSnapshot resolves an existing snapshot that the caller may change.
func (t *txn) ownSnapshot(ref *rpc.Ref, name []byte) (dir *inode, id uint32, err *rpc.Error) {
	if dir, err = t.ownDirectory(ref); err != nil {
		return nil, 0, err
	}
	if id = t.findSnapshot(dir.id, string(name)); id == 0 {
		return nil, 0, rpc.Errorf(rpc.Code_NOT_FOUND, "%q has no snapshot %.255q", dir.name, name)
	}
	return dir, id, nil
}

func (t *txn) checkSnapshotName(dir *inode, name string) *rpc.Error {
	if err := rpc.CheckName(name); err != nil {
		return err
	}
	if t.findSnapshot(dir.id, name) != 0 {
		return rpc.Errorf(rpc.Code_EXISTS, "%q already has a snapshot %q", dir.name, name)
	}
	return nil
}

func (t *txn) putSnapshot(id uint32, s *snapshot) {
	t.set(snapshots, idKey(uint64(id)), s)
	t.tables[snapshotsOf].Set(idKey(s.dir).id(uint64(id)), []byte(s.name))
}

func (t *txn) createSnapshot(request *rpc.CreateSnapshot) *rpc.Error {
	dir, err := t.ownDirectory(request.GetRef())
	if err != nil {
		return err
	}
	name := string(request.GetName())
	if err := t.checkSnapshotName(dir, name); err != nil {
		return err
	}
	if t.countSnapshots(dir.id) >= maxSnapshots {
		return rpc.Errorf(rpc.Code_NO_SPACE, "%q has %d snapshots, the most allowed: delete some", dir.name, maxSnapshots)
	}
	if t.lastSnapshot+1 == rpc.SnapshotDirectory {
		return rpc.Errorf(rpc.Code_NO_SPACE, "the cluster has used every snapshot id")
	}
	t.charge(dir, usage{snapshots: 1})
	t.flush() // with the old stamp
	t.lastSnapshot++
	t.putSnapshot(t.lastSnapshot, &snapshot{dir.id, name, t.now})
	t.describeSnapshot(t.lastSnapshot)
	return nil
}

func (t *txn) deleteSnapshot(request *rpc.DeleteSnapshot) *rpc.Error {
	dir, id, err := t.ownSnapshot(request.GetRef(), request.GetName())
	if err != nil {
		return err
	}
	t.tables[snapshots].Delete(idKey(uint64(id)))
	t.tables[snapshotsOf].Delete(idKey(dir.id).id(uint64(id)))
	t.charge(dir, usage{snapshots: 1}.negated())
	t.startJob(unpinJob, uint64(id), 0)
	return nil
}

func (t *txn) renameSnapshot(request *rpc.RenameSnapshot) *rpc.Error {
	dir, id, err := t.ownSnapshot(request.GetRef(), request.GetName())
	if err != nil {
		return err
	}
	var s snapshot
	t.get(snapshots, idKey(uint64(id)), &s)
	s.name = string(request.GetNewName())
	if err := t.checkSnapshotName(dir, s.name); err != nil {
		return err
	}
	t.putSnapshot(id, &s)
	return nil
}

// describeSnapshot adds a snapshot to the reply, if the caller may list it.
func (t *txn) describeSnapshot(id uint32) {
	var s snapshot
	t.get(snapshots, idKey(uint64(id)), &s)
	dir := t.inode(s.dir)
	if _, allowed := t.reach(dir); !allowed || !t.caller.owns(dir) && !t.caller.may(dir, mayRead|maySearch) {
		return
	}
	path := joinPath(t.namesTo(dir))
	t.budget -= len(path) / 256
	t.reply.Snapshots = append(t.reply.Snapshots, &rpc.Snapshot{Id: id, Name: []byte(s.name), Path: path, Time: s.time})
}

func (t *txn) listSnapshots(request *rpc.ListSnapshots) *rpc.Error {
	from := idKey(uint64(request.GetAfter()) + 1)
	rows := t.underFrom(snapshots, nil, from)
	if request.GetRef() != nil {
		dir, err := t.resolvePresent(request.GetRef())
		if err != nil {
			return err
		}
		rows = t.underFrom(snapshotsOf, idKey(dir.id), from)
	}
	for k := range rows {
		if t.reply.More = !t.spend(); t.reply.More {
			break
		}
		t.reply.Count, _ = k.cutID()
		t.describeSnapshot(uint32(t.reply.Count))
	}
	return nil
}
