package namespace

import (
	"dfs/internal/access"
	"dfs/rpc"
)

func init() {
	handle((*txn).createSnapshot)
	handle((*txn).deleteSnapshot)
	handle((*txn).renameSnapshot)
	handle((*txn).listSnapshots)
}

func (t *txn) createSnapshot(request *rpc.CreateSnapshot) *rpc.Error {
	dir, err := t.ownDirectory(request.GetRef())
	if err != nil {
		return err
	}
	name := string(request.GetName())
	if err := t.snapshots.checkName(dir, name); err != nil {
		return err
	}
	if t.snapshots.count(dir.id) >= maxSnapshots {
		return rpc.Errorf(rpc.Code_NO_SPACE, "%q has %d snapshots, the most allowed: delete some", dir.name, maxSnapshots)
	}
	if t.lastSnapshot+1 == rpc.SnapshotDirectory {
		return rpc.Errorf(rpc.Code_NO_SPACE, "the cluster has used every snapshot id")
	}
	t.footprint.noteSnapshot(dir)
	t.tree.charge(dir, usage{snapshots: 1})
	t.flush() // so that the changed inodes get the stamp from before the snapshot
	t.lastSnapshot++
	counted := t.level >= 2 && (!t.caller.admin || t.caller.isConfined()) // root on a confined mount is bound by its tree's quota
	t.snapshots.put(t.lastSnapshot, &snapshot{dir: dir.id, name: name, time: t.now, followsPermissions: t.level >= 2, counted: counted})
	t.describeSnapshot(t.lastSnapshot)
	return nil
}

func (t *txn) deleteSnapshot(request *rpc.DeleteSnapshot) *rpc.Error {
	dir, id, err := t.ownSnapshot(request.GetRef(), request.GetName())
	if err != nil {
		return err
	}
	kept := t.snapshots.get(id).kept
	t.snapshots.remove(dir.id, id)
	t.tree.charge(dir, usage{snapshots: 1, kept: kept}.negated())
	t.jobs.start(snapshotJob, uint64(id), 0)
	return nil
}

func (t *txn) renameSnapshot(request *rpc.RenameSnapshot) *rpc.Error {
	dir, id, err := t.ownSnapshot(request.GetRef(), request.GetName())
	if err != nil {
		return err
	}
	s := t.snapshots.get(id)
	s.name = string(request.GetNewName())
	if err := t.snapshots.checkName(dir, s.name); err != nil {
		return err
	}
	t.snapshots.put(id, &s)
	return nil
}

func (t *txn) listSnapshots(request *rpc.ListSnapshots) *rpc.Error {
	from := idKey(uint64(request.GetAfter()) + 1)
	rows := t.underFrom(snapshots, nil, from)
	if request.GetRef() != nil {
		dir, err := t.paths.resolvePresent(request.GetRef())
		if err != nil {
			return err
		}
		rows = t.underFrom(snapshotsOf, idKey(dir.id), from)
	}
	for k := range rows {
		t.reply.More = !t.spend()
		if t.reply.More {
			break
		}
		t.reply.Count, _ = k.cutID()
		t.describeSnapshot(uint32(t.reply.Count))
	}
	return nil
}

// describeSnapshot adds a snapshot to the reply, if the caller may list it.
func (t *txn) describeSnapshot(id uint32) {
	s := t.snapshots.get(id)
	dir := t.inodes.get(s.dir)
	if _, allowed := t.paths.checkReachable(dir); !allowed || !t.caller.OwnsOrMay(dir.File, access.Read|access.Search) {
		return
	}
	path := joinPath(t.tree.namesTo(dir))
	t.budget -= len(path) / 256
	t.reply.Snapshots = append(t.reply.Snapshots, &rpc.Snapshot{Id: id, Name: []byte(s.name), Path: path, Time: s.time})
}

// ownDirectory resolves a directory whose snapshots the caller may change.
func (t *txn) ownDirectory(ref *rpc.Ref) (*inode, *rpc.Error) {
	dir, err := t.paths.resolvePresent(ref)
	switch {
	case err != nil:
		return nil, err
	case !dir.isDir():
		return nil, rpc.Errorf(rpc.Code_NOT_DIRECTORY, "only a directory has snapshots")
	case !t.caller.Owns(dir.File):
		return nil, rpc.Errorf(rpc.Code_NOT_PERMITTED, "only the owner of %q may change its snapshots", dir.name)
	}
	return dir, t.tree.mustBeLive(dir)
}

// ownSnapshot resolves an existing snapshot that the caller may change.
func (t *txn) ownSnapshot(ref *rpc.Ref, name []byte) (dir *inode, id uint32, err *rpc.Error) {
	if dir, err = t.ownDirectory(ref); err != nil {
		return nil, 0, err
	}
	id = t.snapshots.find(dir.id, string(name))
	if id == 0 {
		return nil, 0, rpc.Errorf(rpc.Code_NOT_FOUND, "%q has no snapshot %.255q", dir.name, name)
	}
	return dir, id, nil
}
