package namespace

import (
	"dfs/internal/access"
	"dfs/rpc"
)

// A confined caller sees each directory above its tree as if that held nothing else. So programs
// can list their way down from the root, and can browse the trash.

// answerForPassage answers a query whose ref ends at a passage. It refuses all that it does not know.
func (t *txn) answerForPassage(request *rpc.Request, dir *inode) *rpc.Error {
	if _, depth := t.tree.followSubdir(dir); !dir.isTop() && !t.tree.isLive(dir) && !t.leadsToTree(dir, depth) {
		return rpc.Errorf(rpc.Code_NOT_FOUND, "nothing in it was deleted under %q", t.caller.subdir)
	}
	t.reply = &rpc.Reply{}
	switch op := request.Op.(type) {
	case *rpc.Request_Stat:
		t.reply.Attr = t.passageAttr(dir)
		return nil
	case *rpc.Request_Open:
		rights := access.Rights(op.Open.GetAccess())
		if rights&access.Write == 0 {
			t.reply.Attr = t.passageAttr(dir)
			return t.caller.require(dir, rights)
		}
	case *rpc.Request_List:
		return t.listPassage(dir, op.List)
	case *rpc.Request_GetXattr:
		return errNoXattr(string(op.GetXattr.GetName()))
	case *rpc.Request_ListXattrs:
		return nil
	case *rpc.Request_StatFs:
		if top := t.treeBelow(t.inodes.get(rpc.RootInode), 0); top != nil {
			t.reply.Space = t.quotas.space(top)
		}
		return nil
	case *rpc.Request_Summarize:
		_, depth := t.tree.followSubdir(dir)
		if top := t.treeBelow(dir, depth); top != nil {
			t.reply.Attr, t.reply.Usage = t.passageAttr(dir), top.exportUsage()
			return t.requireUsage(top)
		}
	}
	return t.caller.errOutside()
}

// passageAttr leaves out what would tell of the other entries.
func (t *txn) passageAttr(dir *inode) *rpc.Attr {
	all := t.attr(dir)
	return &rpc.Attr{
		Inode: all.Inode, Mode: all.Mode, Uid: all.Uid, Gid: all.Gid, Links: 3, Children: 1,
		Atime: all.Atime, Mtime: all.Mtime, Ctime: all.Ctime, Replication: all.Replication, BlockSize: all.BlockSize,
	}
}

// treeBelow returns the top of the caller's tree below a passage, or nil if that is missing or
// out of the caller's reach. Depth is that of followSubdir.
func (t *txn) treeBelow(dir *inode, depth int) *inode {
	if depth < 0 {
		return nil
	}
	for _, name := range t.caller.names[depth:] {
		if !t.caller.May(dir.File, access.Search) {
			return nil
		}
		if dir = t.tree.child(dir, name); dir == nil || !dir.isDir() {
			return nil
		}
	}
	return dir
}

// leadsToTree says whether a directory of the trash, below its top, holds anything of the caller's tree.
func (t *txn) leadsToTree(dir *inode, depth int) bool {
	if depth >= 0 {
		return t.treeBelow(dir, depth) != nil
	}
	if dir.UID == t.caller.UID || !t.caller.May(dir.File, access.Search) {
		return dir.UID == t.caller.UID
	}
	searched := 0
	for _, row := range t.under(entries, idKey(dir.id)) {
		searched++
		if searched > skipFactor*t.workLimit { // it would take too long to be sure, and only a user's name is shown
			return true
		}
		if t.leadsToTree(t.history.load(entryInode(row), 0), 0) {
			return true
		}
	}
	return false
}

func (t *txn) listPassage(dir *inode, request *rpc.List) *rpc.Error {
	if err := t.caller.require(dir, access.Read|access.Search); err != nil {
		return err
	}
	t.reply.Attr = t.passageAttr(dir)
	_, depth := t.tree.followSubdir(dir)
	after := string(request.GetAfter())
	if depth >= 0 {
		name := t.caller.names[depth]
		if next := t.tree.child(dir, name); name > after && next != nil && next.isDir() {
			t.addPassageEntry(name, next)
		}
		return nil
	}
	for name, n := t.tree.nextChild(dir, after); n != nil; name, n = t.tree.nextChild(dir, name) {
		if !t.leadsToTree(n, depth+1) {
			continue
		}
		if len(t.reply.Entries) == request.PageSize() {
			t.reply.More, t.reply.Value = true, t.reply.Entries[len(t.reply.Entries)-1].Name
			break
		}
		t.addPassageEntry(name, n)
	}
	return nil
}

func (t *txn) addPassageEntry(name string, dir *inode) {
	attr := t.namedAttr
	if t.tree.scopeOf(dir) == passage {
		attr = t.passageAttr
	}
	t.reply.Entries = append(t.reply.Entries, &rpc.Entry{Name: []byte(name), Attr: attr(dir)})
}
