package namespace

import (
	"bytes"
	"cmp"
	"math"
	"slices"
)

// What only a non-admin's snapshots keep counts toward the quotas over their directories.
//
// A past version of a file keeps the bytes that its next version lacks, unless a copy has them:
// one in the trash, or one that was restored from the snapshot. The cost belongs to the newest
// snapshot that has the version. It is worked out again, at the end of an edit, when any of these changes.

// pastVersion names a row of pastInodes.
type pastVersion struct {
	inode uint64
	until uint32
}

func (v pastVersion) key() key { return idKey(v.inode).id(uint64(v.until)) }

func cutPastVersion(k key) (v pastVersion) {
	v.inode, k = k.cutID()
	until, _ := k.cutID()
	return pastVersion{v.inode, uint32(until)}
}

// keptVersion is a row of the keptCosts table. A row that would be zero is left out.
type keptVersion struct {
	cost
	snapshot uint32 // that has the cost
	copy     uint64 // the inode that shares most of the bytes, or 0; keptCopies leads back from it
	// replicas, unless it is 0, is what the live file was raised to. The blocks that it shares keep that many.
	replicas uint32
}

func (k *keptVersion) code(c *codec) {
	k.cost.code(c)
	number(c, &k.snapshot)
	number(c, &k.copy)
	number(c, &k.replicas)
}

// recount is a past version whose cost may have changed, with a new copy of it, or 0.
type recount struct {
	pastVersion
	copy uint64
}

// noteChanged is told that a past version has been dropped, or has another owner.
func (h *history) noteChanged(past key) {
	k, until := cutUntil(past)
	id, _ := k.cutID()
	if h.level >= 2 {
		h.recounts = append(h.recounts, recount{pastVersion: pastVersion{id, until}}, recount{pastVersion: pastVersion{id, h.lastVersionBefore(id, until)}})
	}
}

// noteCopy is told of a new file that shares the blocks of another, which may be in a snapshot.
func (h *history) noteCopy(original, made *inode) {
	if h.level < 2 || h.tables[snapshots].Len() == 0 {
		return
	}
	v := pastVersion{inode: original.id} // the newest, which this edit may still add
	if original.snapshot != 0 {
		v, _ = h.keeperOf(original)
	}
	h.recounts = append(h.recounts, recount{v, made.id})
}

// keeperOf returns the first version, from that of a file in a snapshot on, that has a cost.
func (h *history) keeperOf(file *inode) (v pastVersion, row keptVersion) {
	for rest, data := range h.underFrom(keptCosts, idKey(file.id), idKey(uint64(file.snapshot))) {
		until, _ := rest.cutID()
		h.decode(data, &row)
		if row.cost != (cost{}) {
			return pastVersion{file.id, uint32(until)}, row
		}
	}
	return pastVersion{inode: file.id}, keptVersion{}
}

// keptCounter keeps keptCosts, and the usage that follows from it.
type keptCounter struct{ *txn }

// update works out every cost that the edit may have changed.
func (kc keptCounter) update() {
	todo := kc.history.recounts
	kc.history.recounts = nil
	if kc.level < 2 || kc.tables[pastInodes].Len()+kc.tables[keptCosts].Len() == 0 {
		return
	}
	for _, n := range kc.inodes.dirty {
		if n.isDir() {
			continue
		}
		todo = append(todo, recount{pastVersion: pastVersion{inode: n.id}})
		for k := range kc.under(keptCopies, idKey(n.id)) {
			todo = append(todo, recount{pastVersion: cutPastVersion(k)})
		}
	}
	for _, r := range todo {
		r.until = cmp.Or(r.until, kc.lastVersionBefore(r.inode, math.MaxUint32))
		if r.until != 0 {
			kc.recount(r)
		}
	}
}

func (kc keptCounter) recount(r recount) {
	var before, after keptVersion
	kc.getRow(keptCosts, r.key(), &before)
	if old, next := kc.versions(r.pastVersion); old != nil && !old.isDir() {
		owner := kc.history.newestContaining(r.inode, r.until)
		if owner > old.stamp && kc.snapshots.get(owner).counted {
			after = kc.measure(old, next, before.replicas, before.copy, r.copy)
			if after != (keptVersion{}) {
				after.snapshot = owner
			}
		}
	}
	if after == before {
		return
	}
	kc.charge(before.snapshot, before.negated())
	kc.charge(after.snapshot, after.cost)
	kc.tables[keptCopies].Delete(append(idKey(before.copy), r.key()...))
	if after.copy != 0 {
		kc.tables[keptCopies].Set(append(idKey(after.copy), r.key()...), nil)
	}
	if after == (keptVersion{}) {
		kc.tables[keptCosts].Delete(r.key())
	} else {
		kc.setRow(keptCosts, r.key(), &after)
	}
}

// versions returns a past version, or nil if it was dropped, and the next one, or nil.
func (kc keptCounter) versions(v pastVersion) (old, next *inode) {
	var found []*inode
	for past, row := range kc.tables[pastInodes].Ascend(pastKey(idKey(v.inode), v.until)) {
		k, until := cutUntil(past)
		if !bytes.Equal(k, idKey(v.inode)) || len(found) == 2 || len(found) == 0 && until != v.until {
			break
		}
		n := &inode{id: v.inode}
		stamp, data := cutStamp(row)
		kc.decode(data, n)
		n.stamp = stamp
		found = append(found, n)
	}
	if len(found) == 0 {
		return nil, nil
	}
	return found[0], append(found, kc.named(v.inode))[1]
}

// named returns a present inode that has a name, or nil.
func (kc keptCounter) named(id uint64) *inode {
	if n := kc.inodes.get(id); n != nil && len(n.parents) > 0 {
		return n
	}
	return nil
}

// measure returns what a version keeps beside the next one, or beside the best of some copies.
func (kc keptCounter) measure(old, next *inode, replicas uint32, copies ...uint64) (row keptVersion) {
	heir, shared := next, uint64(0)
	if next != nil {
		shared = kc.extents.sharedBytes(old.pieces, next.pieces)
	}
	for _, id := range copies {
		if n := kc.named(id); n != nil {
			if inCopy := kc.extents.sharedBytes(old.pieces, n.pieces); heir == nil || inCopy > shared || inCopy == shared && row.copy != 0 {
				heir, shared, row.copy = n, inCopy, id
			}
		}
	}
	stored, safest := storedBytes(old.pieces), old.policy
	if heir == nil {
		row.files = 1
	} else if shared > 0 {
		replicas = max(replicas, heir.replication)
	}
	if replicas > old.replication {
		row.replicas, safest = replicas, policy{replication: replicas}
	}
	row.bytes, row.raw = stored-shared, safest.rawBytes(stored)
	if shared > 0 {
		row.raw = left(row.raw, heir.rawBytes(shared))
	}
	return row
}

// charge adds to what a snapshot keeps. A snapshot that was deleted has given all of that up already.
func (kc keptCounter) charge(id uint32, change cost) {
	if s := kc.snapshots.get(id); s.counted && change != (cost{}) {
		s.kept = s.kept.plus(change)
		kc.snapshots.put(id, &s)
		kc.tree.charge(kc.inodes.get(s.dir), usage{kept: change})
	}
}

// refund returns the change of usage that comes from copying a file out of a snapshot, beside the copy's own.
func (kc keptCounter) refund(original *inode) usageChange {
	if original.snapshot == 0 {
		return usageChange{}
	}
	v, row := kc.history.keeperOf(original)
	s := kc.snapshots.get(row.snapshot)
	if !s.counted {
		return usageChange{}
	}
	old, _ := kc.versions(v)
	after := kc.measure(old, original, row.replicas)
	if after.bytes > row.bytes {
		return usageChange{}
	}
	return usageChange{kc.inodes.get(s.dir), usage{kept: after.plus(row.negated())}}
}

// sharedBytes returns how many bytes two files have in the same place of the same block, at the same
// offset. It skips the branches that they share. What lies past a bound on its work counts as not shared.
func (es *extentStore) sharedBytes(a, b []piece) (shared uint64) {
	open := func(pieces []piece) []piece {
		return slices.Concat(shift(es.branch(pieces[0].id).pieces, pieces[0].offset), pieces[1:])
	}
	for steps := 4 * standardWorkLimit; len(a) > 0 && len(b) > 0 && steps > 0; steps-- {
		p, q := a[0], b[0]
		switch {
		case p.end() <= q.offset:
			a = a[1:]
		case q.end() <= p.offset:
			b = b[1:]
		case p.height > 0 && p == q:
			shared, a, b = shared+p.stored, a[1:], b[1:]
		case p.height > 0 && p.height >= q.height:
			a = open(a)
		case q.height > 0:
			b = open(b)
		default:
			if p.id == q.id && p.blockOffset-p.offset == q.blockOffset-q.offset {
				shared += min(p.end(), q.end()) - max(p.offset, q.offset)
			}
			if p.end() <= q.end() {
				a = a[1:]
			} else {
				b = b[1:]
			}
		}
	}
	return shared
}
