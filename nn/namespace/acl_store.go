package namespace

import (
	"crypto/sha256"
	"math"

	"dfs/internal/access"
)

// Files that have the same ACLs share one row of the acls table, and each stores only the row's id.
// The table has two kinds of keys:
//
//	id                     -> aclRow
//	0, SHA-256 of the ACLs -> id
//
// A row counts what refers to it: present inodes, past inodes, and gates.
// Handlers only change an inode's access.File. The counts follow when the inode is written.

// aclRow is a file's access and default ACL, as access.File has them.
type aclRow struct {
	references    uint64
	acl, defaults access.ACL
}

func (r *aclRow) code(c *codec) {
	number(c, &r.references)
	c.text((*string)(&r.acl))
	c.text((*string)(&r.defaults))
}

func (r *aclRow) indexKey() key {
	sum := sha256.Sum256(appendField(appendField(nil, []byte(r.acl)), []byte(r.defaults)))
	return append(idKey(0), sum[:]...)
}

// storedFile is an access.File as a record has it.
type storedFile struct {
	access.File
	aclID uint64 // the row that the stored record refers to, or 0
}

// aclStore keeps the acls table. Its methods do nothing for a file without ACLs.
type aclStore struct{ *env }

func (e *env) acls() aclStore { return aclStore{e} }

func (as aclStore) row(id uint64) (row aclRow) {
	as.getRow(acls, idKey(id), &row)
	return row
}

// load completes a file that has been decoded.
func (as aclStore) load(f *storedFile) {
	if f.aclID != 0 {
		row := as.row(f.aclID)
		f.ACL, f.DefaultACL = row.acl, row.defaults
	}
}

// save makes a file refer to the row of its ACLs, before it is encoded.
func (as aclStore) save(f *storedFile) {
	before := f.aclID
	f.aclID = 0
	if f.HasACL() {
		f.aclID = as.findOrAdd(aclRow{acl: f.ACL, defaults: f.DefaultACL})
	}
	if f.aclID != before {
		as.retain(f.aclID)
		as.release(before)
	}
}

func (as aclStore) findOrAdd(row aclRow) uint64 {
	var id scalar
	index := row.indexKey()
	if as.getRow(acls, index, &id) {
		return uint64(id)
	}
	id = 1
	for k := range as.tables[acls].Descend(idKey(math.MaxUint64)) {
		last, _ := key(k).cutID()
		id += scalar(last)
		break
	}
	as.setRow(acls, index, &id)
	as.setRow(acls, idKey(uint64(id)), &row)
	return uint64(id)
}

func (as aclStore) retain(id uint64) {
	if id != 0 {
		row := as.row(id)
		row.references++
		as.setRow(acls, idKey(id), &row)
	}
}

func (as aclStore) release(id uint64) {
	if id == 0 {
		return
	}
	row := as.row(id)
	row.references--
	if row.references > 0 {
		as.setRow(acls, idKey(id), &row)
		return
	}
	as.tables[acls].Delete(idKey(id))
	as.tables[acls].Delete(row.indexKey())
}
