package namespace

import (
	"bytes"
	"slices"
)

// A quota's trash may hold as much as the quota. Past that, files of the user who has most in it
// expire early: replaced versions before removals, and of each kind the oldest first.
//
// trashOrder has a queue for each quota, user and kind. A row may outlive its entry, which can
// leave the trash within a tree. Such a row is dropped when it reaches the head of its queue.

// trashed says where an entry was put in the trash.
type trashed struct {
	serial     uint64 // counts the entries, so it gives their order
	dir, inode uint64
	name       string
}

func (e *trashed) code(c *codec) {
	number(c, &e.serial)
	number(c, &e.dir)
	number(c, &e.inode)
	c.text(&e.name)
}

// queued is a row of trashOrder.
type queued struct {
	trashed
	share uint64 // the placeholder
}

func (q *queued) code(c *codec) {
	q.trashed.code(c)
	number(c, &q.share)
}

func orderKey(s share, why reason, serial uint64) key {
	return s.accountKey().id(uint64(why)).id(serial)
}

// enqueue records a new entry of the trash in the queue of each quota that it was under.
func (t *trash) enqueue(into *inode, name string, n *inode, why reason) trashed {
	t.lastTrashed++
	entry := trashed{t.lastTrashed, into.id, n.id, name}
	for _, above := range t.tree.sharesAbove(into) {
		t.setRow(trashOrder, orderKey(above.trash.share, why, entry.serial), &queued{entry, above.id})
	}
	return entry
}

// find returns the place of an entry, or the zero place if it has moved or is gone.
func (t *trash) find(entry trashed) place {
	dir := t.inodes.get(entry.dir)
	if dir == nil {
		return place{}
	}
	if n := t.tree.child(dir, entry.name); n != nil && n.id == entry.inode {
		return place{dir: dir, name: entry.name, node: n}
	}
	return place{}
}

// findQueued is find for a row of trashOrder, whose entry must still lie under its share.
func (t *trash) findQueued(row []byte) place {
	var q queued
	t.decode(row, &q)
	p := t.find(q.trashed)
	if !slices.ContainsFunc(t.tree.sharesAbove(p.dir), func(above *inode) bool { return above.id == q.share }) {
		return place{}
	}
	return p
}

// trimGrown trims the trash of each quota to which this edit has added.
func (t *trash) trimGrown() {
	grown := t.tree.grownTrash
	t.tree.grownTrash = nil
	slices.Sort(grown)
	for _, quota := range slices.Compact(grown) {
		t.jobs.start(trimJob, quota, 0)
	}
}

// trim is the job that expires files until a quota's trash fits.
func (t *trash) trim(quota uint64) (done bool) {
	dir := t.tree.quotaDir(quota)
	for dir != nil {
		var measure func(cost) uint64
		switch held := t.trashOf(dir); {
		case dir.quota.hasBytes && t.quotaBytes(held) > dir.quota.bytes:
			measure = t.quotaBytes
		case dir.quota.hasFiles && held.files > dir.quota.files:
			measure = func(k cost) uint64 { return k.files }
		default:
			return true
		}
		// The shares in a USER directory that was removed count until the purge reaches them.
		if _, _, purging := t.first(jobs, idKey(uint64(purgeJob))); purging || !t.spend() {
			return false
		}
		if !t.expireOldest(dir, t.largestAccount(quota, measure)) {
			break
		}
	}
	return true
}

// largestAccount returns the user who has most in a quota's trash.
func (t *trash) largestAccount(quota uint64, measure func(cost) uint64) (largest share) {
	var most uint64
	for rest, row := range t.under(trashAccounts, idKey(quota)) {
		var held cost
		t.decode(row, &held)
		if len(rest) > 0 && measure(held) > most {
			uid, _ := rest.cutID()
			largest, most = share{quota, uint32(uid)}, measure(held)
		}
	}
	return largest
}

// expireOldest takes one step at the head of a user's queues. It returns false if they are empty.
func (t *trash) expireOldest(quotaDir *inode, account share) bool {
	rest, row, ok := t.first(trashOrder, account.accountKey())
	if !ok {
		return false
	}
	p := t.findQueued(row)
	if p.node == nil || p.node.usagePerName().files == 0 {
		t.tables[trashOrder].Delete(append(account.accountKey(), rest...))
		return true
	}
	for p.node.isDir() && p.node.children > 0 { // a tree that was removed at once goes in name order
		p.dir = p.node
		p.name, p.node = t.tree.nextChild(p.dir, "")
		t.budget--
	}
	t.expireEarly(p, expiryNote{dir: quotaDir.id, byQuota: true, deleter: account.uid})
	return true
}

// expireEarly destroys an entry of the trash, and the directories that this leaves empty.
func (t *trash) expireEarly(p place, note expiryNote) {
	if !p.node.isDir() {
		t.noteExpiry(note, p.node)
	}
	deletion := t.tree.deletionAbove(p.dir)
	t.remover.discard(p.dir, p.name, p.node)
	for dir := p.dir; dir.children == 0 && dir.trash.role != userTrash; {
		up := t.tree.parent(dir)
		t.remover.discard(up, dir.name, dir)
		dir = up
	}
	t.deletions.forgetIfGone(deletion.id)
}

// cleanOrder is the job that drops the rows without entries from the heads of a quota's queues.
// The cursor is the uid and the kind of a queue.
func (t *trash) cleanOrder(quota uint64, queue *uint64) (done bool) {
	for t.spend() {
		var head key
		var row []byte
		for rest, value := range t.underFrom(trashOrder, idKey(quota), idKey(*queue/reasons).id(*queue%reasons)) {
			head, row = bytes.Clone(rest), value
			break
		}
		if head == nil {
			return true
		}
		uid, rest := head.cutID()
		why, _ := rest.cutID()
		*queue = uid*reasons + why
		if t.findQueued(row).node != nil {
			*queue++
		} else {
			t.tables[trashOrder].Delete(append(idKey(quota), head...))
		}
	}
	return false
}
