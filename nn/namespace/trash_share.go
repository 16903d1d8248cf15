package namespace

// A quota's trash is what was deleted under its directory while it had a quota, from feature level 2 on.
// Each deletion has that under one placeholder, which is called a share. This file adds the
// shares up, in trashAccounts, and trash_trim.go keeps the sum within the quota.

// share is zero in a directory that is not a share.
type share struct {
	quota uint64 // the identity of the quota's directory
	uid   uint32 // the user who deleted
}

func (s share) accountKey() key { return idKey(s.quota).id(uint64(s.uid)) }

// trashOf returns what the trash of a quota's directory holds.
func (e *env) trashOf(dir *inode) (total cost) {
	e.getRow(trashAccounts, idKey(dir.identity()), &total)
	return total
}

// lacksShare says that a directory has a quota, and that its placeholder is not a share.
func (e *env) lacksShare(placeholder, original *inode) bool {
	return e.level >= 2 && original.quota.isSet() && placeholder.trash.share == share{}
}

// startShare makes a new placeholder a share, if its original has a quota. A DELETION directory stands for the root.
func (t *tree) startShare(deletion, placeholder, original *inode) {
	if !t.lacksShare(placeholder, original) {
		return
	}
	placeholder.trash.share = share{original.identity(), t.caller.UID}
	t.tables[trashShares].Set(idKey(deletion.id).id(placeholder.id), nil)
}

// chargeShare is told of each change in the usage of a share.
func (t *tree) chargeShare(s share, change cost) {
	if change == (cost{}) {
		return
	}
	t.addCost(trashAccounts, idKey(s.quota), change)
	t.addCost(trashAccounts, s.accountKey(), change)
	if int64(change.bytes) > 0 || int64(change.files) > 0 || int64(change.raw) > 0 {
		t.grownTrash = append(t.grownTrash, s.quota)
	}
}

// endSharesIn ends the shares at and under a directory that is about to lose its name.
func (t *tree) endSharesIn(dir *inode) {
	if t.tables[trashShares].Len() == 0 || dir.subdirs == 0 && dir.trash.share == (share{}) {
		return
	}
	deletion := t.deletionAbove(dir)
	if deletion == nil {
		return
	}
	var ended []*inode
	for k := range t.under(trashShares, idKey(deletion.id)) {
		id, _ := k.cutID()
		if placeholder := t.inodes.get(id); t.isUnder(placeholder, dir) {
			ended = append(ended, placeholder)
		}
	}
	for _, placeholder := range ended {
		s := placeholder.trash.share
		t.chargeShare(s, placeholder.usage.ownCost().negated())
		t.inodes.modify(placeholder)
		placeholder.trash.share = share{}
		t.tables[trashShares].Delete(idKey(deletion.id).id(placeholder.id))
		t.jobs.postpone(trashOrderJob, s.quota, 0)
	}
}

// deletionAbove returns the DELETION directory at or above a directory, or nil.
func (t *tree) deletionAbove(dir *inode) *inode {
	for dir != nil && dir.trash.role != deletionRoot {
		dir = t.parent(dir)
	}
	return dir
}

// sharesAbove returns the shares at and above a directory.
func (t *tree) sharesAbove(dir *inode) (found []*inode) {
	for ; dir != nil; dir = t.parent(dir) {
		if dir.trash.share != (share{}) {
			found = append(found, dir)
		}
	}
	return found
}
