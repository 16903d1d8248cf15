package namespace

import (
	"slices"

	"dfs/rpc"
)

func init() { handle((*txn).listQuotas) }

// From feature level 2 on, quotaDirs has every directory with a quota, also in the trash, by its identity.

// indexQuota is told that a directory's quota has changed, or that the directory has taken over another's.
func (e *env) indexQuota(dir *inode) {
	if e.level < 2 {
		return
	}
	var indexed scalar
	k, id := idKey(dir.identity()), scalar(dir.id)
	if dir.quota.isSet() && !dir.gone {
		e.setRow(quotaDirs, k, &id)
	} else if e.getRow(quotaDirs, k, &indexed) && indexed == id {
		e.tables[quotaDirs].Delete(k)
	}
}

// quotaDir returns the live directory that has an identity and a quota, or nil.
func (t *tree) quotaDir(identity uint64) *inode {
	var id scalar
	if !t.getRow(quotaDirs, idKey(identity), &id) {
		return nil
	}
	if dir := t.inodes.get(uint64(id)); t.isLive(dir) {
		return dir
	}
	return nil
}

// scanQuotas calls found for the directories with quotas, from an inode on, by reading every inode.
func (t *txn) scanQuotas(from *uint64, found func(dir *inode)) (done bool) {
	const inodesPerRecord = 4
	var dirs []uint64
	rowsLeft := inodesPerRecord * t.budget
	done = true
	for k, row := range t.underFrom(inodes, nil, idKey(*from)) {
		*from, _ = k.cutID()
		if rowsLeft == 0 {
			done = false
			break
		}
		rowsLeft--
		var n inode
		_, data := cutStamp(row)
		t.decode(data, &n)
		if n.isDir() && n.quota.isSet() {
			dirs = append(dirs, *from)
		}
	}
	t.budget = rowsLeft / inodesPerRecord
	for _, id := range dirs {
		if dir := t.inodes.get(id); dir != nil {
			found(dir)
		}
	}
	return done
}

func (t *txn) listQuotas(request *rpc.ListQuotas) *rpc.Error {
	path, from, err := t.beginTrashRequest(request.GetPath(), request.GetResume())
	if err != nil {
		return err
	}
	describe := func(dir *inode) { t.describeQuota(dir, path) }
	if len(request.GetResume()) == 0 && (t.level < 2 || t.jobs.has(quotaIndexJob, 0)) {
		from.offset = 1 // the index is not complete, so this listing scans to its end
	}
	if from.offset == 1 {
		if !t.scanQuotas(&from.id, describe) {
			t.replyMore(from)
		}
		return nil
	}
	for k := range t.underFrom(quotaDirs, nil, idKey(from.id)) {
		identity, _ := k.cutID()
		if !t.spend() {
			t.replyMore(cursor{id: identity})
			break
		}
		if dir := t.tree.quotaDir(identity); dir != nil {
			describe(dir)
		}
	}
	return nil
}

// describeQuota adds a quota to the reply, if it lies at or under a path, and the caller may see its usage.
func (t *txn) describeQuota(dir *inode, under []string) {
	names := t.tree.namesTo(dir)
	if !t.tree.isLive(dir) || len(names) < len(under) || !slices.Equal(names[:len(under)], under) {
		return
	}
	if _, allowed := t.paths.checkReachable(dir); !allowed || t.requireUsage(dir) != nil {
		return
	}
	limits := dir.exportUsage()
	found := &rpc.Quota{
		Dir: joinPath(names), Bytes: limits.QuotaBytes, Files: limits.QuotaFiles,
		Used: t.exportCost(dir.usage.cost()), Snapshots: t.exportCost(dir.usage.kept), Trash: t.exportCost(t.trashOf(dir)),
	}
	t.budget -= len(found.Dir) / 256
	t.reply.Quotas = append(t.reply.Quotas, found)
}
