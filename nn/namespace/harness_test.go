package namespace

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"dfs/internal/settings"
	"dfs/rpc"
)

// cluster drives a State as the server would.
type cluster struct {
	testing.TB
	*State
	now         int64
	lastSession uint64
	lastRequest uint64
	observe     func(*rpc.Edit) // sees each edit, once it is applied
	recorder    func(*rpc.Edit) // the same, for a golden log
}

const testEpoch = 0x0badcafe

func newCluster(tb testing.TB) *cluster {
	c := newFirstLevelCluster(tb)
	c.mustEdit(&rpc.RaiseLevel{Level: uint32(rpc.LatestLevel), Defaults: settings.Defaults()})
	return c
}

func newFirstLevelCluster(tb testing.TB) *cluster {
	c := &cluster{TB: tb, State: New(), now: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC).UnixNano()}
	c.recorder = recorderFor(tb)
	c.mustEdit(&rpc.NewEpoch{Epoch: testEpoch, Cluster: "test", Secret: []byte("secret")})
	return c
}

// setOp puts op in the field of a message's oneof that has its type.
func setOp(message, op proto.Message) {
	fields := message.ProtoReflect().Descriptor().Oneofs().ByName("op").Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); field.Message() == op.ProtoReflect().Descriptor() {
			message.ProtoReflect().Set(field, protoreflect.ValueOfMessage(op.ProtoReflect()))
			return
		}
	}
	panic(fmt.Sprintf("%T is no op of %T", op, message))
}

func (c *cluster) edit(op proto.Message) *rpc.Reply {
	c.now += 1001
	edit := &rpc.Edit{Time: c.now}
	if c.Level() > rpc.FirstLevel {
		edit.SteadyTime = c.now
	}
	setOp(edit, op)
	reply := c.Apply(c.Index()+1, edit)
	c.recorder(edit)
	if c.observe != nil {
		c.observe(edit)
	}
	return reply
}

func (c *cluster) mustEdit(op proto.Message) *rpc.Reply {
	c.Helper()
	return c.expect(rpc.Code_OK, op, c.edit(op))
}

func (c *cluster) expect(code rpc.Code, op proto.Message, reply *rpc.Reply) *rpc.Reply {
	c.Helper()
	if got := reply.Error.GetCode(); got != code {
		c.Fatalf("%T{%.300v}: got %v (%s), want %v", op, op, got, reply.Error.GetMessage(), code)
	}
	return reply
}

func (c *cluster) configure(name string, value int64) {
	c.Helper()
	c.mustEdit(&rpc.Configure{Settings: map[string]int64{name: value}})
}

// finishMaintenance returns how many edits it took.
func (c *cluster) finishMaintenance() (edits int) {
	c.Helper()
	for ; c.MaintenanceDue(c.now); edits++ {
		c.mustEdit(&rpc.Maintenance{})
		if edits > 1e6 {
			c.Fatal("the maintenance does not end")
		}
	}
	return edits
}

func (c *cluster) pass(d time.Duration) int {
	c.now += int64(d)
	return c.finishMaintenance()
}

func (c *cluster) image() []byte {
	var image bytes.Buffer
	if n, err := c.WriteTo(&image); err != nil || n != int64(image.Len()) {
		c.Fatalf("WriteTo wrote %d bytes and returned %d, %v", image.Len(), n, err)
	}
	return image.Bytes()
}

func (c *cluster) restart() {
	c.Helper()
	loaded, err := Read(bytes.NewReader(c.image()))
	if err != nil {
		c.Fatal(err)
	}
	loaded.workLimit = c.workLimit
	c.State = loaded
}

// dump returns every row but those of some tables, whatever pages they lie in.
func dump(s *State, except ...table) []byte {
	var out codec
	for in := range tableCount {
		if slices.Contains(except, in) {
			continue
		}
		for k, value := range s.under(in, nil) {
			out.data = append(append(append(out.data, byte(in), byte(len(k)), byte(len(value))), k...), value...)
		}
	}
	return out.data
}

func (c *cluster) target(block uint64) Block {
	c.Helper()
	b, liveness := c.Block(block)
	if liveness != Live {
		c.Fatalf("block %x has liveness %d", block, liveness)
	}
	return b
}

func (c *cluster) liveness(block uint64) Liveness {
	_, liveness := c.Block(block)
	return liveness
}

// user is a process with a session of its own.
type user struct {
	*cluster
	session uint64
	caller  *rpc.Caller
}

func (c *cluster) login(uid uint32, groups ...uint32) *user {
	c.lastSession++
	u := &user{c, c.lastSession, &rpc.Caller{Uid: uid, Gid: uid, Groups: groups}}
	u.ok(&rpc.StartSession{})
	return u
}

// request wraps an op in a request that acknowledges all before it.
func (u *user) request(op proto.Message) *rpc.ClientEdit {
	u.lastRequest++
	request := &rpc.Request{Id: u.lastRequest, Caller: proto.CloneOf(u.caller)}
	setOp(request, op)
	return &rpc.ClientEdit{Session: u.session, Floor: request.Id, Request: request}
}

func (u *user) do(op proto.Message) *rpc.Reply {
	edit := u.request(op)
	if edit.Request.IsChange() {
		return u.edit(edit)
	}
	return u.Query(edit.Request)
}

func (u *user) ok(op proto.Message) *rpc.Reply {
	u.Helper()
	return u.expect(rpc.Code_OK, op, u.do(op))
}

// fails also checks that the request changed nothing.
func (u *user) fails(code rpc.Code, op proto.Message) {
	u.Helper()
	before := dump(u.State, sessions, replies)
	u.expect(code, op, u.do(op))
	if !bytes.Equal(before, dump(u.State, sessions, replies)) {
		u.Fatalf("%T{%.300v} failed, and changed the state", op, op)
	}
}

func at(path string) *rpc.Ref { return &rpc.Ref{Path: []byte(path)} }

func byID(attr *rpc.Attr) *rpc.Ref { return &rpc.Ref{Inode: attr.Inode, Snapshot: attr.Snapshot} }

func mkdir(path string, mode uint32) *rpc.Create {
	return &rpc.Create{Ref: at(path), Mode: typeDirectory | mode, Parents: true}
}

func touch(path string) *rpc.Create {
	return &rpc.Create{Ref: at(path), Mode: typeRegular | 0o644, Exclusive: true}
}

func symlink(target, path string) *rpc.Create {
	return &rpc.Create{Ref: at(path), Mode: typeSymlink, Target: []byte(target)}
}

func stat(path string) *rpc.Stat     { return &rpc.Stat{Ref: at(path)} }
func rm(path string) *rpc.Remove     { return &rpc.Remove{Ref: at(path)} }
func mv(from, to string) *rpc.Rename { return &rpc.Rename{From: at(from), To: at(to)} }
func ln(from, to string) *rpc.Link   { return &rpc.Link{From: at(from), To: at(to)} }

func rmTree(path string) *rpc.Remove { return &rpc.Remove{Ref: at(path), Kind: rpc.Remove_TREE} }

func destroy(path string) *rpc.Remove {
	return &rpc.Remove{Ref: at(path), Kind: rpc.Remove_TREE, SkipTrash: true}
}

func chmod(path string, mode uint32) *rpc.SetAttr {
	return &rpc.SetAttr{Ref: at(path), Change: &rpc.AttrChange{Mode: &mode}}
}

func chown(path string, uid, gid uint32) *rpc.SetAttr {
	return &rpc.SetAttr{Ref: at(path), Change: &rpc.AttrChange{Uid: &uid, Gid: &gid}}
}

func setXattr(path, name, value string) *rpc.SetXattr {
	return &rpc.SetXattr{Ref: at(path), Name: []byte(name), Value: []byte(value)}
}

func getXattr(path, name string) *rpc.GetXattr {
	return &rpc.GetXattr{Ref: at(path), Name: []byte(name)}
}

func snap(path, name string) *rpc.CreateSnapshot {
	return &rpc.CreateSnapshot{Ref: at(path), Name: []byte(name)}
}

func unsnap(path, name string) *rpc.DeleteSnapshot {
	return &rpc.DeleteSnapshot{Ref: at(path), Name: []byte(name)}
}

// appended commits so many bytes, written under a grant, at the end of a file.
func appended(file *rpc.Attr, grant *rpc.Grant, length uint64) *rpc.Commit {
	return &rpc.Commit{
		Inode:   file.Inode,
		Blocks:  []*rpc.BlockUpdate{{Block: grant.Block, Length: grant.Offset + length, Next: rpc.BlockUpdate_CLOSE}},
		Splices: []*rpc.Splice{{Start: file.Size, End: file.Size + length, Extents: []*rpc.Extent{{Offset: file.Size, Length: length, Block: grant.Block, BlockOffset: grant.Offset}}}},
		Release: true,
	}
}

// write makes a file, and returns its block.
func (u *user) write(path string, length uint64) uint64 {
	u.Helper()
	made := u.ok(&rpc.Create{Ref: at(path), Mode: 0o644, Exclusive: true, Parents: true, Lease: true})
	u.ok(appended(made.Attr, made.Grant, length))
	return made.Grant.Block
}

// grow adds a block to a file, and returns it.
func (u *user) grow(path string, length uint64) uint64 {
	u.Helper()
	leased := u.ok(&rpc.Lease{Inode: u.attr(path).Inode, Block: rpc.Lease_FRESH})
	u.ok(appended(leased.Attr, leased.Grant, length))
	return leased.Grant.Block
}

func (u *user) attr(path string) *rpc.Attr {
	u.Helper()
	return u.ok(stat(path)).Attr
}

func (u *user) xattr(path, name string) string {
	u.Helper()
	return string(u.ok(getXattr(path, name)).Value)
}

func (u *user) entries(dir *rpc.Ref, limit uint32) (all []*rpc.Entry) {
	u.Helper()
	for page := (&rpc.Reply{More: true}); page.More; {
		page = u.ok(&rpc.List{Ref: dir, After: page.Value, Limit: limit})
		all = append(all, page.Entries...)
	}
	return all
}

func (u *user) ls(dir string) (names []string) {
	u.Helper()
	for _, e := range u.entries(at(dir), 0) {
		names = append(names, string(e.Name))
	}
	return names
}

func (u *user) extents(file *rpc.Ref) (all []*rpc.Extent) {
	u.Helper()
	for offset := uint64(0); ; {
		reply := u.ok(&rpc.Open{Ref: file, Offset: offset})
		all = append(all, reply.Layout.Extents...)
		offset = reply.Layout.End
		if offset == reply.Attr.Size {
			return all
		}
	}
}

// find returns the paths under a directory, relative to it.
func (u *user) find(dir string) (paths []string) {
	u.Helper()
	for _, e := range u.entries(at(dir), 0) {
		paths = append(paths, string(e.Name))
		if e.Attr.Mode&typeMask == typeDirectory {
			for _, below := range u.find(path.Join(dir, string(e.Name))) {
				paths = append(paths, string(e.Name)+"/"+below)
			}
		}
	}
	return paths
}

// rmR removes a tree from the bottom up.
func (u *user) rmR(dir string) {
	u.Helper()
	for _, below := range slices.Backward(u.find(dir)) {
		u.ok(rm(dir + "/" + below))
	}
	u.ok(rm(dir))
}

// deletions returns the paths of the DELETION directories of a user without a name.
func (u *user) deletions() (paths []string) {
	u.Helper()
	dir := fmt.Sprintf("/.trash/%d", u.caller.Uid)
	for _, name := range u.ls(dir) {
		paths = append(paths, dir+"/"+name)
	}
	return paths
}

// describe returns what `rsync -aHX` compares of a tree.
func (u *user) describe(dir string) string {
	u.Helper()
	var out strings.Builder
	for _, name := range append(u.find(dir), ".") {
		a := u.attr(dir + "/" + name)
		a.Ctime = 0
		if a.Mode&typeMask == typeDirectory {
			a.Inode = 0
		}
		fmt.Fprintln(&out, name, a, u.ok(&rpc.ListXattrs{Ref: at(dir + "/" + name)}).Names)
	}
	return out.String()
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got\n%v\nwant\n%v", what, got, want)
	}
}

func words(list []string) string { return strings.Join(list, " ") }

// checkEmpty ends every session, deletes everything, and expects no row to be left.
func (c *cluster) checkEmpty() {
	c.Helper()
	root := c.login(0)
	for page := (&rpc.Reply{More: true}); page.More; {
		page = root.ok(&rpc.ListSnapshots{After: uint32(page.Count)})
		for _, s := range page.Snapshots {
			root.ok(unsnap(string(s.Path), string(s.Name)))
		}
	}
	for _, name := range root.ls("/") {
		root.ok(rmTree(name))
	}
	for _, session := range slices.Collect(c.Sessions()) {
		c.mustEdit(&rpc.ExpireSession{Session: session})
	}
	c.pass(30 * 24 * time.Hour)
	for in := range tableCount {
		want := map[table]int{inodes: 2, epochs: c.tables[epochs].Len(), xattrs: min(c.tables[xattrs].Len(), 1)}[in]
		equal(c, fmt.Sprint("rows left in table ", in), c.tables[in].Len(), want)
	}
	live, trash := c.Usage()
	equal(c, "usage left", live.String()+trash.String(), strings.Repeat((&rpc.Usage{Directories: 1}).String(), 2))
}
