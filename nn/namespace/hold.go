package namespace

import "dfs/rpc"

func init() { handle((*txn).endHold) }

// A hold keeps an inode that a client has open, whatever becomes of its names. It
// also lets the user who took it go on using the inode by its id.

func holdKey(inode, session uint64) key { return idKey(inode).u64(session) }

func (t *txn) hold(n *inode) {
	uid := scalar(t.caller.uid)
	t.set(holds, holdKey(n.id, t.session), &uid)
	t.claim(holdClaim, moment{inode: n.id})
}

func (t *txn) letGo(session, id uint64) {
	if t.tables[holds].Delete(holdKey(id, session)) {
		t.unclaim(session, holdClaim, moment{inode: id})
		t.collect(t.inode(id))
	}
}

func (t *txn) isHeld(id uint64) bool {
	_, _, held := t.first(holds, idKey(id))
	return held
}

func (t *txn) isHeldByCaller(id uint64) bool {
	for _, data := range t.under(holds, idKey(id)) {
		var uid scalar
		if t.decode(data, &uid); uid == scalar(t.caller.uid) || t.caller.trusted() {
			return true
		}
	}
	return false
}

func (t *txn) endHold(request *rpc.LetGo) *rpc.Error {
	t.letGo(t.session, request.GetInode())
	return nil
}
