package namespace

import (
	"crypto/sha256"
	"math"

	"dfs/internal/access"
)

// Files that have the same ACLs share one aclRow, and each stores only the row's id. The rows
// lie in the xattrs table under inode 0, which no file has. They have no stamp and no past:
//
//	0, id                           -> aclRow
//	0, 0, 'a' | SHA-256 of the ACLs -> id
//	0, 0, 'g' | inode               -> gateList (snapshot_access.go)
//
// A row counts what refers to it: present inodes, past inodes, and gates.
// Handlers only change an inode's access.File. The counts follow when the inode is written.

func aclKey(id uint64) key        { return idKey(0).id(id) }
func lastAccessKey(id uint64) key { return aclKey(0).text("g").id(id) }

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
	return append(aclKey(0).text("a"), sum[:]...)
}

// storedFile is an access.File as a record has it.
type storedFile struct {
	access.File
	aclID uint64 // the row that the stored record refers to, or 0
}

// aclStore keeps those rows. Its methods do nothing for a file without ACLs.
type aclStore struct{ *env }

func (e *env) acls() aclStore { return aclStore{e} }

func (as aclStore) row(id uint64) (row aclRow) {
	as.getRow(xattrs, aclKey(id), &row)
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
	if as.getRow(xattrs, index, &id) {
		return uint64(id)
	}
	id = scalar(as.greatest(xattrs, 0, math.MaxUint64) + 1)
	as.setRow(xattrs, index, &id)
	as.setRow(xattrs, aclKey(uint64(id)), &row)
	return uint64(id)
}

func (as aclStore) retain(id uint64) {
	if id != 0 {
		row := as.row(id)
		row.references++
		as.setRow(xattrs, aclKey(id), &row)
	}
}

func (as aclStore) release(id uint64) {
	if id == 0 {
		return
	}
	row := as.row(id)
	row.references--
	if row.references > 0 {
		as.setRow(xattrs, aclKey(id), &row)
		return
	}
	as.tables[xattrs].Delete(aclKey(id))
	as.tables[xattrs].Delete(row.indexKey())
}
