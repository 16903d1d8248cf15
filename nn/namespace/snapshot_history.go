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
// the snapshot's directory. The snapshot contains those parents too, so their old
// versions were kept, and this can always be decided exactly. The owner of a past
// version is the newest snapshot that contains it. When the owner is deleted, the
// version passes to the next newest snapshot, or is dropped if there is none.

// past returns the table that holds the old versions of a versioned table's rows.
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
		stamp, data = cutStamp(row)
		if snapshot == 0 || stamp < snapshot {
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

// history keeps the old versions of rows that snapshots need. It owns the three past tables
// and pastOwners.
type history struct {
	*env
	jobs    *jobQueue
	extents *extentStore
	later   laterAccess // for the inodes that load returns

	containing map[inodeAt]uint32 // remembers the answers of newestContaining during one edit
	recounts   []recount          // until the end of the edit
}

// getVersion decodes what version returns.
func (h *history) getVersion(in table, k key, snapshot uint32, r record) bool {
	_, data, ok := h.version(in, k, snapshot)
	if ok {
		h.decode(data, r)
	}
	return ok
}

// setStamped writes a row of a versioned table. The caller must have preserved the old value.
func (h *history) setStamped(in table, k key, r record) {
	h.encoder.data = h.encoder.data[:0]
	number(&h.encoder, &h.lastSnapshot)
	r.code(&h.encoder)
	h.tables[in].Set(k, h.encoder.data)
}

// preserve copies a row to the past if a snapshot needs it, and says whether it did.
func (h *history) preserve(in table, k key) bool {
	if h.tables[snapshots].Len() == 0 {
		return false
	}
	row, ok := h.tables[in].Get(k)
	if !ok {
		return false
	}
	past := pastKey(k, h.lastSnapshot)
	if !h.assignOwner(in.past(), past, row, h.lastSnapshot) {
		return false
	}
	h.tables[in.past()].Set(past, row)
	return true
}

// assignOwner records the newest snapshot, up to limit, that needs a past row as its owner. It
// returns false if no snapshot needs the row.
func (h *history) assignOwner(in table, k key, row []byte, limit uint32) bool {
	stamp, _ := cutStamp(row)
	if stamp >= limit {
		return false
	}
	id, _ := k.cutID()
	newest := h.newestContaining(id, limit)
	if newest <= stamp {
		return false
	}
	h.tables[pastOwners].Set(append(idKey(uint64(newest)).id(uint64(in)), k...), nil)
	return true
}

// inodeAt names an inode in a snapshot or, with snapshot 0, in the present.
type inodeAt struct {
	inode    uint64
	snapshot uint32
}

// newestContaining returns the newest snapshot, up to limit, that contains an inode, or 0.
// It reads only stored rows: the txn's unflushed changes are after every snapshot.
func (h *history) newestContaining(id uint64, limit uint32) uint32 {
	if limit == 0 {
		return 0
	}
	if newest, ok := h.containing[inodeAt{id, limit}]; ok {
		return newest
	}
	h.budget--
	var newest uint32
	if n := h.load(id, limit); n == nil {
		newest = h.newestContaining(id, h.lastVersionBefore(id, limit))
	} else {
		newest = h.newestAbove(n)
		if newest <= n.stamp {
			newest = h.newestContaining(id, n.stamp) // an earlier version may have had other parents
		}
	}
	if h.containing == nil {
		h.containing = map[inodeAt]uint32{}
	}
	h.containing[inodeAt{id, limit}] = newest
	return newest
}

// newestAbove returns the newest snapshot that is of n, or that contains one of n's parents. It
// ignores snapshots after the one that n was read from.
func (h *history) newestAbove(n *inode) uint32 {
	newest := uint32(h.greatest(snapshotsOf, n.id, uint64(n.snapshot)))
	for _, p := range n.parents {
		if newest < n.snapshot {
			newest = max(newest, h.newestContaining(p.dir, n.snapshot))
		}
	}
	return newest
}

// lastVersionBefore finds the newest past version of an inode that ends before a snapshot.
// It returns that version's until, or 0.
func (s *State) lastVersionBefore(id uint64, snapshot uint32) uint32 {
	for found := range s.tables[pastInodes].Descend(pastKey(idKey(id), snapshot-1)) {
		if k, until := cutUntil(found); bytes.Equal(k, idKey(id)) {
			return until
		}
		break
	}
	return 0
}

// releaseSnapshot is the job that gives each row of a deleted snapshot to another, or drops it.
func (h *history) releaseSnapshot(snapshot uint64) (done bool) {
	for h.spend() {
		rest, _, ok := h.first(pastOwners, idKey(snapshot))
		if !ok {
			return true
		}
		h.tables[pastOwners].Delete(append(idKey(snapshot), rest...))
		in, k := rest.cutID()
		row, _ := h.tables[in].Get(k)
		if table(in) == pastInodes {
			h.noteChanged(k)
		}
		if h.assignOwner(table(in), k, row, uint32(snapshot)) {
			continue
		}
		var old inode
		if table(in) == pastInodes {
			_, data := cutStamp(row)
			h.decode(data, &old)
		}
		h.tables[in].Delete(k)
		h.extents.release(old.pieces)
		h.acls().release(old.aclID)
		id, _ := k.cutID()
		h.dropLastAccess(id)
		if len(old.pieces) > 0 {
			h.jobs.start(policyJob, id, 0) // its blocks may no longer be shared
		}
	}
	return false
}

// load decodes an inode as it was at a snapshot, or as it is stored now for snapshot 0. Changes
// to the copy are not written: use inodeCache for that.
func (h *history) load(id uint64, snapshot uint32) *inode {
	stamp, data, ok := h.version(inodes, idKey(id), snapshot)
	if !ok {
		return nil
	}
	n := &inode{id: id, snapshot: snapshot, stamp: stamp}
	h.decode(data, n)
	h.acls().load(&n.storedFile)
	if snapshot != 0 {
		n.later = h.later
	}
	return n
}

// forget drops what was remembered during the last edit.
func (h *history) forget() { h.containing = nil }
