package dircache

import (
	"strings"
	"syscall"

	"google.golang.org/protobuf/proto"

	"dfs/internal/access"
	"dfs/rpc"
)

// answer returns the reply that the namenode would give to a cacheable request, or nil.
func (c *Cache) answer(caller *rpc.Caller, request *rpc.Request) *rpc.Reply {
	key := keyOf(caller)
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	user, known := c.users[key]
	if !known {
		return nil
	}
	reply := query{store: c.store, nodes: &c.nodes, user: user, now: now}.answer(request)
	if reply == nil {
		return nil
	}
	// A delegation is worth renewing if it has the answer, even one that comes too late to be used.
	if c.timer.noteUse(now) {
		c.active.Raise()
	}
	if !c.timer.isRunning(now) {
		return nil
	}
	c.noteOpen(request, now)
	return reply
}

// query answers one request. Its methods return a nil reply if they cannot. Cache.mu is held.
type query struct {
	store *store
	nodes *datanodeNames
	user  access.User
	now   instant
}

func (q query) answer(request *rpc.Request) *rpc.Reply {
	switch op := request.Op.(type) {
	case *rpc.Request_Stat:
		_, reply := q.resolve(op.Stat.GetRef())
		return reply
	case *rpc.Request_Open:
		return q.open(op.Open)
	}
	return q.list(request.GetList())
}

// resolve returns the reply to a Stat. Unless that is of a directory, it also returns the file.
func (q query) resolve(ref *rpc.Ref) (*file, *rpc.Reply) {
	if ref.GetSnapshot() != 0 {
		return nil, nil
	}
	id, path := max(ref.GetInode(), rpc.RootInode), string(ref.GetPath())
	if f := q.store.files[id]; f != nil && !f.isDirectory {
		if path != "" || f.dir == nil || !q.store.use(f.dir.id).isVisibleTo(q.user) {
			return nil, nil
		}
		return f, replyWith(f.attr)
	}
	dir := q.store.use(id)
	if dir == nil || !dir.isVisibleTo(q.user) {
		return nil, nil
	}
	for rest := strings.TrimLeft(path, "/"); rest != ""; rest = strings.TrimLeft(rest, "/") {
		var name string
		var slash bool
		name, rest, slash = strings.Cut(rest, "/")
		if !dir.isVisibleTo(q.user) || isSpecial(name) {
			return nil, nil
		}
		f, known := dir.find(name)
		switch {
		case !known:
			return nil, nil
		case f == nil:
			return nil, &rpc.Reply{Error: rpc.ErrNoSuchName(name)}
		case !f.isDirectory:
			reply := replyWith(f.attr)
			if slash || ref.Follow && reply.GetAttr().GetMode()&syscall.S_IFMT == syscall.S_IFLNK {
				return nil, nil
			}
			return f, reply
		}
		if dir = q.store.use(f.inode); dir == nil {
			return nil, nil
		}
	}
	return nil, replyWith(dir.attr)
}

// isSpecial says whether the namenode does more with a name than look it up.
func isSpecial(name string) bool {
	return name == rpc.SnapshotName || name == rpc.TrashName || rpc.CheckName(name) != nil
}

func replyWith(encodedAttr []byte) *rpc.Reply {
	if attr := decodeAttr(encodedAttr); attr != nil {
		return &rpc.Reply{Attr: attr}
	}
	return nil
}

func decodeAttr(encoded []byte) *rpc.Attr {
	attr := new(rpc.Attr)
	if len(encoded) == 0 || proto.Unmarshal(encoded, attr) != nil {
		return nil
	}
	return attr
}

func (q query) open(open *rpc.Open) *rpc.Reply {
	f, reply := q.resolve(open.GetRef())
	if reply.GetAttr() == nil {
		return reply
	}
	opened := access.FileOf(reply.Attr)
	if open.Offset != 0 || !q.user.May(opened, access.Rights(open.Access)) {
		return nil
	}
	if opened.Mode&syscall.S_IFMT != syscall.S_IFREG || reply.Attr.Size == 0 {
		return reply
	}
	if !f.hasLayout(q.now) || !q.user.OwnsOrMay(opened, access.Read) {
		return nil
	}
	if reply.Layout = q.nodes.decodeLayout(f.layout); reply.Layout == nil {
		return nil
	}
	return reply
}

func (f *file) hasLayout(now instant) bool {
	return f.layout != nil && now.since(f.layoutAt) < rpc.LayoutTime
}

func (q query) list(list *rpc.List) *rpc.Reply {
	_, reply := q.resolve(list.GetRef())
	if reply.GetAttr() == nil {
		return reply
	}
	dir, from := q.store.directories[reply.Attr.Inode], ""
	if dir == nil || !dir.isVisibleTo(q.user) {
		return nil
	}
	if len(list.After) > 0 {
		from = string(list.After) + "\x00"
	}
	known, ok := dir.known.around(from)
	first, end := dir.in(nameRange{from, known.to})
	if !ok || first == end && known.to != "" {
		return nil
	}
	page := dir.entries[first:min(end, first+list.PageSize())]
	for _, e := range page {
		if q.attrOf(e.file) == nil {
			return nil
		}
	}
	reply.Entries = make([]*rpc.Entry, len(page))
	for i, e := range page {
		reply.Entries[i] = &rpc.Entry{Name: []byte(e.name), Attr: decodeAttr(q.attrOf(e.file))}
		if reply.Entries[i].Attr == nil {
			return nil
		}
	}
	if reply.More = first+len(page) < end || known.to != ""; reply.More {
		reply.Value = []byte(page[len(page)-1].name)
	}
	return reply
}

// attrOf returns the encoded attributes of an entry's file, or nil.
func (q query) attrOf(f *file) []byte {
	if !f.isDirectory {
		return f.attr
	}
	if dir := q.store.directories[f.inode]; dir != nil {
		return dir.attr
	}
	return nil
}
