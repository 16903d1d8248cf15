package namespace

import (
	"cmp"
	"math"
	"time"

	"dfs/internal/settings"
)

// deletion is what indexes a DELETION directory of the trash. It lasts until its time
// is up, even if the directory is removed or moved out before.
type deletion struct {
	uid  uint32
	user uint64 // the USER directory
	// queued is its time in trashDue. An addition does not move it: expireDeletion does.
	queued  int64
	deleter string // its key in deleters
	// added is the steady time of its last addition. If it is 0, the directory's mtime counts.
	added int64
}

func (d *deletion) code(c *codec) {
	number(c, &d.uid)
	number(c, &d.user)
	c.time(&d.queued)
	c.text(&d.deleter)
	if c.reading && len(c.data) > 0 || !c.reading && d.added != 0 {
		c.delta(&d.added, d.queued)
	}
}

func (t *txn) deleterKey() key {
	return sessionKey(t.session).id(uint64(t.caller.uid)).id(t.caller.process)
}

func trashDueKey(queued int64, id uint64) key { return newKey().time(queued).id(id) }

// deletionDir returns a DELETION directory, or nil if it is no longer in the trash.
func (t *txn) deletionDir(id uint64) *inode {
	if dir := t.inode(id); dir != nil && dir.isDir() && dir.role == deletionRoot {
		if top, _ := t.top(dir); top == trashInode {
			return dir
		}
	}
	return nil
}

// currentDeletion returns the one that the calling process is adding to, or nil.
func (t *txn) currentDeletion() *inode {
	var id scalar
	if !t.get(deleters, t.deleterKey(), &id) {
		return nil
	}
	if dir := t.deletionDir(uint64(id)); dir != nil && t.now-dir.atime < deletionSpan {
		return dir
	}
	return nil
}

func (t *txn) newDeletion() *inode {
	user := t.userTrash()
	dir := t.newInode(typeDirectory|0o700, t.caller.uid, t.caller.gid)
	dir.role = deletionRoot
	t.lastDeletion = max(t.now/1000, t.lastDeletion+1)
	t.attach(user, time.UnixMicro(t.lastDeletion).UTC().Format(deletionLayout), dir)
	t.touch(user)

	id := scalar(dir.id)
	t.set(deleters, t.deleterKey(), &id)
	t.queueDeletion(dir.id, &deletion{uid: t.caller.uid, user: user.id, queued: t.expiryTime(t.now), deleter: string(t.deleterKey())})
	return dir
}

func (t *txn) queueDeletion(id uint64, d *deletion) {
	t.set(deletions, idKey(id), d)
	t.tables[trashDue].Set(trashDueKey(d.queued, id), nil)
}

// unqueueDeletion takes a deletion out of trashDue, and returns it.
func (t *txn) unqueueDeletion(id uint64) (d deletion) {
	t.get(deletions, idKey(id), &d)
	t.tables[trashDue].Delete(trashDueKey(d.queued, id))
	return d
}

// noteAddition starts the retention of a DELETION directory anew.
func (t *txn) noteAddition(dir *inode) {
	t.touch(dir)
	var d deletion
	if t.steady != 0 && t.get(deletions, idKey(dir.id), &d) {
		d.added = t.steady
		t.set(deletions, idKey(dir.id), &d)
	}
}

// postdatedDeletion returns one from feature level 1 whose date is after the steady
// time. If a clock was far ahead, it would otherwise stay for years.
func (s *State) postdatedDeletion() (id uint64, ok bool) {
	if s.steady == 0 {
		return 0, false
	}
	for k := range s.tables[trashDue].Descend(trashDueKey(math.MaxInt64, 0)) {
		queued, rest := key(k).cutTime()
		id, _ = rest.cutID()
		return id, queued > s.steady
	}
	return 0, false
}

func (t *txn) redateDeletion(id uint64) {
	d := t.unqueueDeletion(id)
	d.queued, d.added = t.steady, t.steady
	t.queueDeletion(id, &d)
}

// retention returns how long a deletion stays after its last addition.
func (h *header) retention() time.Duration {
	return cmp.Or(setting(h, settings.TrashRetention), h.keptRetention)
}

// takeSettings changes the settings. Turning the trash off only stops additions to it.
func (h *header) takeSettings(values settings.Values) {
	before := h.retention()
	if h.settings, h.keptRetention = values, 0; h.retention() == 0 {
		h.keptRetention = before
	}
}

func (s *State) hasExpired(lastAddition, now int64) bool {
	return lastAddition <= now && uint64(now-lastAddition) >= uint64(s.retention())
}

// dueDeletion returns a deletion that may have expired.
func (s *State) dueDeletion(now int64) (id uint64, ok bool) {
	k, _, ok := s.first(trashDue, nil)
	if !ok {
		return 0, false
	}
	queued, k := k.cutTime()
	id, _ = k.cutID()
	return id, s.hasExpired(queued, now)
}

func (t *txn) expireDeletion(id uint64) {
	d := t.unqueueDeletion(id)
	if dir := t.deletionDir(id); dir != nil {
		if added := cmp.Or(d.added, dir.mtime); !t.hasExpired(added, t.expiryTime(t.now)) {
			d.queued = added
			t.queueDeletion(id, &d)
			return
		}
		path, _ := t.pathTo(dir, nil)
		t.expired = append(t.expired, Expired{path, dir.usage.files, dir.usage.bytes})
		t.discard(t.parent(dir), dir.name, dir)
	}
	t.tables[deletions].Delete(idKey(id))
	if current := scalar(0); t.get(deleters, key(d.deleter), &current) && uint64(current) == id {
		t.tables[deleters].Delete(key(d.deleter))
	}
	if user := t.inode(d.user); user != nil && user.role == userTrash {
		t.pruneTrash(user)
	}
}

// pruneTrash removes a directory of the trash, and those above it, while they are
// empty and were never deleted themselves.
func (t *txn) pruneTrash(dir *inode) {
	for dir.children == 0 && dir.id != trashInode && dir.isScaffolding() {
		up := t.parent(dir)
		t.discard(up, dir.name, dir)
		dir = up
	}
}

// isScaffolding says that a directory of the trash is only there to hold what was deleted.
func (n *inode) isScaffolding() bool {
	return n.isDir() && (n.role != ordinary || n.standIn.original != 0)
}
