package namespace

import (
	"cmp"
	"math"
	"time"

	"dfs/internal/settings"
	"dfs/rpc"
)

// deletion is the row of a DELETION directory. The row stays until it expires, even if the
// directory is removed or moved out of the trash before then.
type deletion struct {
	uid  uint32
	user uint64 // the USER directory
	// queued is its time in trashDue. An addition leaves it alone, and expire corrects it.
	queued  int64
	deleter string // its key in deleters
	// added is the steady time of its last addition. If it is 0, the directory's mtime counts.
	added int64
	why   reason
	// sinceLevel2 is false if it began at feature level 1. It may then hold both removals and old versions.
	sinceLevel2 bool
	holdsOthers bool // it may hold files that its user does not own
}

func (d *deletion) code(c *codec) {
	number(c, &d.uid)
	number(c, &d.user)
	c.time(&d.queued)
	c.text(&d.deleter)
	if c.reading && len(c.data) > 0 || !c.reading && (d.added != 0 || d.sinceLevel2) {
		c.delta(&d.added, d.queued)
	}
	if c.reading && len(c.data) > 0 || !c.reading && d.sinceLevel2 {
		c.flags(&d.sinceLevel2, &d.holdsOthers)
		number(c, &d.why)
	} else if c.reading {
		d.why = removed
	}
}

// deletionIndex makes the USER and DELETION directories, and removes them when they expire. A
// deletion collects what one process removes within deletionSpan, or what it replaces.
type deletionIndex struct {
	*env
	inodes  *inodeCache
	tree    *tree
	remover *remover
}

// deleterKey identifies the calling process.
func (di *deletionIndex) deleterKey(why reason) key {
	k := sessionKey(di.session).id(uint64(di.caller.UID)).id(di.caller.process)
	if di.level < 2 {
		return k
	}
	return k.id(uint64(why))
}

func (di *deletionIndex) row(id uint64) (d deletion) {
	di.getRow(deletions, idKey(id), &d)
	return d
}

func (di *deletionIndex) markHoldsOthers(dir *inode) {
	if d := di.row(dir.id); !d.holdsOthers {
		d.holdsOthers = true
		di.setRow(deletions, idKey(dir.id), &d)
	}
}

func trashDueKey(queued int64, id uint64) key { return newKey().time(queued).id(id) }

// dir returns a DELETION directory, or nil if it is no longer in the trash.
func (di *deletionIndex) dir(id uint64) *inode {
	if dir := di.inodes.get(id); dir != nil && dir.isDir() && dir.trash.role == deletionRoot {
		if top, _ := di.tree.top(dir); top == trashInode {
			return dir
		}
	}
	return nil
}

// current returns the DELETION directory that the calling process is adding to, or nil.
func (di *deletionIndex) current(why reason) *inode {
	var id scalar
	if !di.getRow(deleters, di.deleterKey(why), &id) {
		return nil
	}
	if dir := di.dir(uint64(id)); dir != nil && di.now-dir.atime < deletionSpan {
		return dir
	}
	return nil
}

func (di *deletionIndex) begin(why reason) *inode {
	user := di.userFolder()
	dir := di.inodes.create(typeDirectory|0o700, di.caller.UID, di.caller.GID)
	dir.trash.role = deletionRoot
	di.lastDeletion = max(di.now/1000, di.lastDeletion+1)
	di.tree.attach(user, time.UnixMicro(di.lastDeletion).UTC().Format(deletionLayout), dir)
	di.inodes.touch(user)

	id := scalar(dir.id)
	di.setRow(deleters, di.deleterKey(why), &id)
	di.queue(dir.id, &deletion{
		uid: di.caller.UID, user: user.id, queued: di.expiryTime(di.now), deleter: string(di.deleterKey(why)),
		why: why, sinceLevel2: di.level >= 2,
	})
	return dir
}

func (di *deletionIndex) queue(id uint64, d *deletion) {
	di.setRow(deletions, idKey(id), d)
	di.tables[trashDue].Set(trashDueKey(d.queued, id), nil)
}

// unqueue takes a deletion out of trashDue, and returns it.
func (di *deletionIndex) unqueue(id uint64) (d deletion) {
	di.getRow(deletions, idKey(id), &d)
	di.tables[trashDue].Delete(trashDueKey(d.queued, id))
	return d
}

// noteAddition restarts the retention time of a DELETION directory.
func (di *deletionIndex) noteAddition(dir *inode) {
	di.inodes.touch(dir)
	var d deletion
	if di.steady != 0 && di.getRow(deletions, idKey(dir.id), &d) {
		d.added = di.steady
		di.setRow(deletions, idKey(dir.id), &d)
	}
}

// postdatedDeletion returns a deletion from feature level 1 whose date is after the steady time.
// A clock that was far ahead gave it that date, so it would otherwise stay for years.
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

func (di *deletionIndex) redate(id uint64) {
	d := di.unqueue(id)
	d.queued, d.added = di.steady, di.steady
	di.queue(id, &d)
}

// retention returns how long a deletion stays after its last addition.
func (h *header) retention() time.Duration {
	return cmp.Or(setting(h, settings.TrashRetention), h.keptRetention)
}

// takeSettings changes the settings. If they turn the trash off, what it holds keeps its retention.
func (h *header) takeSettings(values settings.Values) {
	before := h.retention()
	h.settings, h.keptRetention = values, 0
	if h.retention() == 0 {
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

// expire removes a deletion that is due. If something was added to it since it was queued, it
// is queued again instead.
func (di *deletionIndex) expire(id uint64) {
	d := di.unqueue(id)
	if dir := di.dir(id); dir != nil {
		if added := cmp.Or(d.added, dir.mtime); !di.hasExpired(added, di.expiryTime(di.now)) {
			d.queued = added
			di.queue(id, &d)
			return
		}
		path, _ := di.tree.pathTo(dir, nil)
		di.expired = append(di.expired, Expired{path, dir.usage.files, dir.usage.bytes})
		di.remover.discard(di.tree.parent(dir), dir.name, dir)
	}
	di.forget(id, d)
}

// forgetIfGone drops the rows of a deletion whose directory has been removed, without waiting for it to expire.
func (di *deletionIndex) forgetIfGone(id uint64) {
	if di.dir(id) == nil {
		di.forget(id, di.unqueue(id))
	}
}

func (di *deletionIndex) forget(id uint64, d deletion) {
	di.tables[deletions].Delete(idKey(id))
	var current scalar
	if di.getRow(deleters, key(d.deleter), &current) && uint64(current) == id {
		di.tables[deleters].Delete(key(d.deleter))
	}
	if user := di.inodes.get(d.user); user != nil && user.trash.role == userTrash {
		di.prune(user)
	}
}

// prune removes a directory of the trash, and then those above it, as long as each is an empty container.
func (di *deletionIndex) prune(dir *inode) {
	for dir.children == 0 && dir.id != trashInode && dir.isOnlyContainer() {
		up := di.tree.parent(dir)
		di.remover.discard(up, dir.name, dir)
		dir = up
	}
}

// userFolder returns the caller's folder in the trash, and makes it if need be.
func (di *deletionIndex) userFolder() (dir *inode) {
	root, c := di.inodes.get(trashInode), &di.caller
	for name := range rpc.TrashFolderNames(c.name, c.UID) {
		dir = di.tree.child(root, name)
		if dir == nil {
			dir = di.inodes.create(typeDirectory|0o700, c.UID, c.GID)
			dir.trash.role = userTrash
			di.tree.attach(root, name, dir)
			di.inodes.touch(root)
		}
		if dir.UID == c.UID {
			break
		}
	}
	return dir
}

// countNaming returns how many deletions have a name of a file.
func (di *deletionIndex) countNaming(n *inode) int {
	found := map[*inode]bool{}
	for _, p := range n.parents {
		for dir := di.inodes.get(p.dir); dir != nil; dir = di.tree.parent(dir) {
			if dir.trash.role == deletionRoot {
				found[dir] = true
			}
		}
	}
	return len(found)
}

// NewestDeletion returns when the newest deletion began. It returns false if none waits to expire.
func (s *State) NewestDeletion() (time.Time, bool) {
	_, _, waits := s.first(trashDue, nil)
	return time.UnixMicro(s.lastDeletion), waits
}

// Expired describes a deletion that has expired from the trash.
type Expired struct {
	Path         string
	Files, Bytes uint64
}

// TakeExpired returns the deletions that have expired since it was last called.
func (s *State) TakeExpired() []Expired {
	expired := s.expired
	s.expired = nil
	return expired
}
