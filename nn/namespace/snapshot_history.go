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
// counted by the newest snapshot that contains it. When that snapshot is deleted,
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

type history struct {
	*env
	jobs    *jobQueue
	extents *extentStore

	containing map[inodeAt]uint32 // remembers the answers of newestContaining during one edit
}

// getVersion decodes what version returns.
func (h *history) getVersion(in table, k key, snapshot uint32, r record) bool {
	_, data, ok := h.version(in, k, snapshot)
	if ok {
		h.decode(data, r)
	}
	return ok
}

// setStamped writes a row of a versioned table, whose old value has been preserved.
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

// assignOwner gives a past row to the newest snapshot, up to limit, that needs it, if any does.
func (h *history) assignOwner(in table, k key, row []byte, limit uint32) bool {
	stamp, _ := cutStamp(row)
	if stamp >= limit {
		return false
	}
	id, _ := k.cutID()
	holder := h.newestContaining(id, limit)
	if holder <= stamp {
		return false
	}
	h.tables[pastOwners].Set(append(idKey(uint64(holder)).id(uint64(in)), k...), nil)
	return true
}

// inodeAt is an inode at a snapshot.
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
	if holder, ok := h.containing[inodeAt{id, limit}]; ok {
		return holder
	}
	h.budget--
	var holder uint32
	if n := h.load(id, limit); n == nil {
		holder = h.newestContaining(id, h.lastVersionBefore(id, limit))
	} else if holder = h.newestAbove(n); holder <= n.stamp {
		holder = h.newestContaining(id, n.stamp) // it may have lain elsewhere before
	}
	if h.containing == nil {
		h.containing = map[inodeAt]uint32{}
	}
	h.containing[inodeAt{id, limit}] = holder
	return holder
}

// newestAbove returns the newest snapshot, up to the one that n was read from, of n
// itself or that contains one of its parents.
func (h *history) newestAbove(n *inode) uint32 {
	holder := uint32(h.greatest(snapshotsOf, n.id, uint64(n.snapshot)))
	for _, p := range n.parents {
		if holder < n.snapshot {
			holder = max(holder, h.newestContaining(p.dir, n.snapshot))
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

// releaseSnapshot is the job that passes on or drops what a deleted snapshot counted.
func (h *history) releaseSnapshot(snapshot uint64) (done bool) {
	for h.spend() {
		rest, _, ok := h.first(pastOwners, idKey(snapshot))
		if !ok {
			return true
		}
		h.tables[pastOwners].Delete(append(idKey(snapshot), rest...))
		in, k := rest.cutID()
		row, _ := h.tables[in].Get(k)
		if h.assignOwner(table(in), k, row, uint32(snapshot)) {
			continue
		}
		var old inode
		if table(in) == pastInodes {
			_, data := cutStamp(row)
			h.decode(data, &old)
		}
		h.tables[in].Delete(k)
		if h.extents.release(old.pieces); len(old.pieces) > 0 {
			id, _ := k.cutID()
			h.jobs.start(policyJob, id, 0) // its blocks may now be the present file's alone
		}
	}
	return false
}

// load decodes a copy of an inode that the txn does not track.
func (h *history) load(id uint64, snapshot uint32) *inode {
	stamp, data, ok := h.version(inodes, idKey(id), snapshot)
	if !ok {
		return nil
	}
	n := &inode{id: id, snapshot: snapshot, stamp: stamp}
	h.decode(data, n)
	return n
}

// forget drops what was remembered during the last edit.
func (h *history) forget() { h.containing = nil }
