package namespace

import (
	"cmp"
	"slices"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() { handle((*txn).list) }

const (
	maxPageBytes = 512 << 10
	parentCost   = 128 // what each parent of a file adds to maxPageBytes, as counting links visits them all
	// skipFactor is how many rows a scan may skip for the cost of one record of its budget.
	skipFactor = 32
)

// entry is a name in a listing.
type entry struct {
	name     string
	inode    uint64
	snapshot uint32
}

func (t *txn) list(request *rpc.List) *rpc.Error {
	dir, err := t.paths.resolve(request.GetRef())
	if err != nil {
		return err
	}
	if !dir.isDir() {
		return rpc.Errorf(rpc.Code_NOT_DIRECTORY, "it is not a directory")
	}
	if err := t.caller.require(dir, access.Read); err != nil {
		return err
	}
	limit := request.PageSize()
	found, upTo := t.tree.entriesAfter(dir, string(request.GetAfter()), limit+1)

	t.reply.Attr = t.attr(dir)
	t.reply.Entries = make([]*rpc.Entry, 0, min(len(found), limit))
	bytes := 0
	for i, e := range found {
		if i == limit || bytes > maxPageBytes {
			upTo = found[i-1].name
			break
		}
		n := t.history.load(e.inode, e.snapshot)
		t.reply.Entries = append(t.reply.Entries, &rpc.Entry{Name: []byte(e.name), Attr: t.entryAttr(dir, n)})
		bytes += len(e.name) + len(n.target) + n.aclBytes() + parentCost*len(n.parents)
	}
	t.reply.More, t.reply.Value = upTo != "", []byte(upTo)
	return nil
}

// entryAttr returns an entry's attributes. A caller who may not search the directory gets only
// what readdir shows.
func (t *txn) entryAttr(dir, n *inode) *rpc.Attr {
	if t.caller.may(dir, access.Search) {
		return t.namedAttr(n)
	}
	return &rpc.Attr{Inode: n.id, Snapshot: n.snapshot, Mode: n.kind()}
}

// entriesAfter returns a directory's entries whose names sort after a name, through the name
// upTo. If upTo is empty, the listing has reached the end.
func (t *tree) entriesAfter(dir *inode, after string, enough int) (found []entry, upTo string) {
	if dir.snapshot == rpc.SnapshotDirectory {
		return t.snapshots.entries(dir.id, after), ""
	}
	found, upTo = t.scanEntries(entries, dir, after, enough)
	if dir.snapshot == 0 {
		return found, upTo
	}
	past, pastUpTo := t.scanEntries(pastEntries, dir, after, enough)
	if upTo == "" || pastUpTo != "" && pastUpTo < upTo {
		upTo = pastUpTo
	}
	found = slices.DeleteFunc(append(found, past...), func(e entry) bool { return upTo != "" && e.name > upTo })
	slices.SortFunc(found, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
	return found, upTo
}

// scanEntries is entriesAfter for the present or the past rows alone.
func (t *tree) scanEntries(in table, dir *inode, after string, enough int) (found []entry, upTo string) {
	var last []byte
	rowsLeft := skipFactor * t.workLimit
	for name, row := range t.underFrom(in, idKey(dir.id), key(after+"\x01")) {
		until := dir.snapshot
		if in == pastEntries {
			name, until = cutUntil(name)
		}
		rowsLeft--
		if (len(found) == enough || rowsLeft < 0) && string(name) != string(last) {
			return found, string(last)
		}
		last = append(last[:0], name...)
		if stamp, _ := cutStamp(row); dir.snapshot == 0 || stamp < dir.snapshot && dir.snapshot <= until {
			found = append(found, entry{string(name), entryInode(row), dir.snapshot})
		}
	}
	return found, ""
}
