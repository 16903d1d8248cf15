package namespace

import (
	"bytes"
	"encoding/binary"
)

// Snapshots are numbered from 1, and taking one only advances lastSnapshot. Each
// row of a versioned table starts with a stamp: lastSnapshot when it was written.
// Snapshot s therefore sees a present row only if its stamp is below s.
//
// Before a row changes for the first time since a snapshot that contains its
// inode, it is copied to the table's past, under
//
//	key | 0 | until u32
//
// where until is lastSnapshot at the time. That version serves the snapshots s
// with stamp < s <= until. A past inode keeps its references to blocks.
//
// A snapshot contains an inode if the inode's parents, as they were then, lead to
// the snapshot's directory. Every version on that way is itself contained, and so
// was kept: the question can always be answered, and exactly. Each past version is
// pinned by the newest snapshot that contains it. When that snapshot is deleted,
// the version passes to the next newest, or goes.

// past returns the table that holds the old versions of a versioned one.
func (in table) past() table { return in + 1 }

const pastSuffix = 5 // what pastKey adds

func pastKey(k key, until uint32) key {
	return binary.BigEndian.AppendUint32(append(k[:len(k):len(k)], 0), until)
}

// cutUntil undoes pastKey.
func cutUntil(past []byte) (k key, until uint32) {
	end := len(past) - pastSuffix
	return past[:end], binary.BigEndian.Uint32(past[end+1:])
}

func cutStamp(row []byte) (stamp uint32, data []byte) {
	c := reader(row)
	number(&c, &stamp)
	return stamp, c.data
}

// version returns a row as it was at a snapshot, or is now for snapshot 0.
func (s *State) version(in table, k key, snapshot uint32) (stamp uint32, data []byte, ok bool) {
	if row, ok := s.tables[in].Get(k); ok {
		if stamp, data = cutStamp(row); snapshot == 0 || stamp < snapshot {
			return stamp, data, true
		}
	}
	if snapshot == 0 {
		return 0, nil, false
	}
	for found, row := range s.tables[in.past()].Ascend(pastKey(k, snapshot)) {
		found, _ = cutUntil(found)
		stamp, data = cutStamp(row)
		return stamp, data, bytes.Equal(found, k) && stamp < snapshot
	}
	return 0, nil, false
}

// getVersion decodes what version returns.
func (t *txn) getVersion(in table, k key, snapshot uint32, r record) bool {
	_, data, ok := t.version(in, k, snapshot)
	if ok {
		t.decode(data, r)
	}
	return ok
}

// setStamped writes a row of a versioned table, whose old value has been preserved.
func (t *txn) setStamped(in table, k key, r record) {
	t.encoder.data = t.encoder.data[:0]
	number(&t.encoder, &t.lastSnapshot)
	r.code(&t.encoder)
	t.tables[in].Set(k, t.encoder.data)
}

// preserve copies a row to the past if a snapshot needs it, and says whether it did.
func (t *txn) preserve(in table, k key) bool {
	if t.tables[snapshots].Len() == 0 {
		return false
	}
	row, ok := t.tables[in].Get(k)
	if !ok {
		return false
	}
	past := pastKey(k, t.lastSnapshot)
	if !t.pin(in.past(), past, row, t.lastSnapshot) {
		return false
	}
	t.tables[in.past()].Set(past, row)
	return true
}

// pin gives a past row to the newest snapshot, up to limit, that needs it, if any does.
func (t *txn) pin(in table, k key, row []byte, limit uint32) bool {
	stamp, _ := cutStamp(row)
	if stamp >= limit {
		return false
	}
	id, _ := k.cutID()
	holder := t.newestHolder(id, limit)
	if holder <= stamp {
		return false
	}
	t.tables[pins].Set(append(idKey(uint64(holder)).id(uint64(in)), k...), nil)
	return true
}

// moment is an inode at a snapshot.
type moment struct {
	inode    uint64
	snapshot uint32
}

// newestHolder returns the newest snapshot, up to limit, that contains an inode, or 0.
// It reads only stored rows: the txn's unflushed changes are after every snapshot.
func (t *txn) newestHolder(id uint64, limit uint32) uint32 {
	if limit == 0 {
		return 0
	}
	if holder, ok := t.holders[moment{id, limit}]; ok {
		return holder
	}
	t.budget--
	var holder uint32
	if n := t.load(id, limit); n == nil {
		holder = t.newestHolder(id, t.lastVersionBefore(id, limit))
	} else if holder = t.newestAbove(n); holder <= n.stamp {
		holder = t.newestHolder(id, n.stamp) // it may have lain elsewhere before
	}
	if t.holders == nil {
		t.holders = map[moment]uint32{}
	}
	t.holders[moment{id, limit}] = holder
	return holder
}

// newestAbove returns the newest snapshot, up to the one that n was read from, of n
// itself or that contains one of its parents.
func (t *txn) newestAbove(n *inode) uint32 {
	holder := uint32(t.greatest(snapshotsOf, n.id, uint64(n.snapshot)))
	for _, p := range n.parents {
		if holder < n.snapshot {
			holder = max(holder, t.newestHolder(p.dir, n.snapshot))
		}
	}
	return holder
}

// lastVersionBefore returns the until of an inode's newest past version that ends
// before a snapshot, or 0.
func (s *State) lastVersionBefore(id uint64, snapshot uint32) uint32 {
	for found := range s.tables[pastInodes].Descend(pastKey(idKey(id), snapshot-1)) {
		if k, until := cutUntil(found); bytes.Equal(k, idKey(id)) {
			return until
		}
		break
	}
	return 0
}

// unpin is the job that passes on or drops what a deleted snapshot pinned.
func (t *txn) unpin(snapshot uint64) (done bool) {
	for t.spend() {
		rest, _, ok := t.first(pins, idKey(snapshot))
		if !ok {
			return true
		}
		t.tables[pins].Delete(append(idKey(snapshot), rest...))
		in, k := rest.cutID()
		row, _ := t.tables[in].Get(k)
		if t.pin(table(in), k, row, uint32(snapshot)) {
			continue
		}
		var old inode
		if table(in) == pastInodes {
			_, data := cutStamp(row)
			t.decode(data, &old)
		}
		t.tables[in].Delete(k)
		if t.release(old.pieces); len(old.pieces) > 0 {
			id, _ := k.cutID()
			t.startJob(retargetJob, id, 0) // its blocks may now be the present file's alone
		}
	}
	return false
}
