package namespace

import (
	"cmp"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() {
	handle((*txn).beginHold)
	handle((*txn).endHold)
}

func holdKey(inode, session uint64) key { return idKey(inode).u64(session) }

// hold is a row of the holds table: who took the hold.
type hold struct {
	uid    uint64
	subdir string // stored only for a confined caller
}

func (h *hold) code(c *codec) {
	number(c, &h.uid)
	if c.reading && len(c.data) > 0 || !c.reading && h.subdir != "" {
		c.text(&h.subdir)
	}
}

// holdStore keeps the holds. A session holds an inode that its client has open, so that the inode
// outlives its names. The user who took the hold may go on using the inode by its id.
type holdStore struct {
	*env
	sessions *sessionStore
}

func (hs *holdStore) add(n *inode) {
	hs.setRow(holds, holdKey(n.id, hs.session), &hold{uid: uint64(hs.caller.UID), subdir: hs.caller.subdir})
	hs.sessions.addResource(holdResource, inodeAt{inode: n.id})
}

// remove ends a session's hold on an inode, and says whether it had one.
func (hs *holdStore) remove(session, id uint64) bool {
	held := hs.tables[holds].Delete(holdKey(id, session))
	if held {
		hs.sessions.dropResource(session, holdResource, inodeAt{inode: id})
	}
	return held
}

// letGo ends a hold, and destroys the inode if nothing else keeps it.
func (t *txn) letGo(session, id uint64) {
	if t.holds.remove(session, id) {
		t.remover.destroyIfUnused(t.inodes.get(id))
	}
}

func (hs *holdStore) isHeld(id uint64) bool {
	_, _, held := hs.first(holds, idKey(id))
	return held
}

func (hs *holdStore) isHeldByCaller(id uint64) bool {
	for _, data := range hs.under(holds, idKey(id)) {
		var h hold
		hs.decode(data, &h)
		if (h.uid == uint64(hs.caller.UID) || hs.caller.Privileged) && (!hs.caller.isConfined() || h.subdir == hs.caller.subdir) {
			return true
		}
	}
	return false
}

func (t *txn) beginHold(request *rpc.Hold) *rpc.Error {
	file, err := t.paths.resolvePresent(request.GetRef())
	if err != nil {
		return err
	}
	if err := cmp.Or(file.mustBeRegular(), t.caller.require(file, access.Read)); err != nil {
		return err
	}
	t.holds.add(file)
	return nil
}

func (t *txn) endHold(request *rpc.LetGo) *rpc.Error {
	t.letGo(t.session, request.GetInode())
	return nil
}
