package namespace

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
	"dfs/rpc/crc"
)

// The model is a tree of Go values whose snapshots are deep copies. It has no trash:
// what the namespace keeps there is found by walking it.
type modelNode struct {
	id, size  uint64
	mode      uint32
	xattr     string
	extents   []*rpc.Extent
	children  map[string]*modelNode // nil for a file
	snapshots map[string]*modelNode
}

func (n *modelNode) isDir() bool { return n.children != nil }

func (n *modelNode) copy() *modelNode {
	copied := &modelNode{id: n.id, size: n.size, mode: n.mode, xattr: n.xattr, extents: slices.Clone(n.extents)}
	if n.isDir() {
		copied.children = map[string]*modelNode{}
		for name, child := range n.children {
			copied.children[name] = child.copy()
		}
	}
	return copied
}

// visit calls f for each name in a tree, in order.
func (n *modelNode) visit(path string, f func(string, *modelNode)) {
	f(path, n)
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		n.children[name].visit(path+"/"+name, f)
	}
}

func (n *modelNode) has(test func(*modelNode) bool) (found bool) {
	n.visit("", func(_ string, below *modelNode) { found = found || test(below) })
	return found
}

func hasSnapshots(n *modelNode) bool { return len(n.snapshots) > 0 }

// blockBytes makes up what a block holds.
func blockBytes(block, offset, length uint64) (data []byte) {
	for i := range length {
		data = append(data, byte(ownerHash(uint32(block*1000+offset+i))))
	}
	return data
}

func extentOf(offset, length, block, blockOffset uint64) *rpc.Extent {
	return &rpc.Extent{Offset: offset, Length: length, Block: block, BlockOffset: blockOffset, Crc: crc.Sum(blockBytes(block, blockOffset, length))}
}

type modelRun struct {
	*user
	*rand.Rand
	root     *modelNode
	held     map[uint64]*modelNode
	open     map[uint64][]uint64 // the blocks left open under each file's lease
	frozen   map[string]string   // all that each snapshot showed when it was taken
	reported map[uint64]Block    // as TakeChanges tells it
	made     []uint64
	replica  *State
	trashOn  bool
}

var modelSeeds = flag.Uint64("seeds", 18, "how many runs the model test makes")

func TestRandomEditsAgainstAModel(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { runModel(t, seed, 400) })
	}
}

func runModel(t *testing.T, seed uint64, steps int) {
	c := newCluster(t)
	c.workLimit = []int{1, 5, standardWorkLimit}[seed%3]
	r := &modelRun{
		Rand: rand.New(rand.NewPCG(seed, 1)), trashOn: seed%2 == 0,
		root: &modelNode{id: rpc.RootInode, mode: typeDirectory | 0o755, children: map[string]*modelNode{}},
		held: map[uint64]*modelNode{}, open: map[uint64][]uint64{}, frozen: map[string]string{}, reported: map[uint64]Block{},
	}
	r.user = c.login(0)
	r.replica, c.observe = c.Clone(), r.follow
	if !r.trashOn {
		c.configure("trash_retention", 0)
	}
	actions := []func(){
		r.create, r.create, r.create, r.create, r.rewrite, r.rewrite, r.rewrite, r.truncate, r.clear, r.remove, r.remove,
		r.rename, r.rename, r.rename, r.link, r.changeAttributes, r.cloneFile, r.concat, r.snapshot, r.snapshot, r.dropSnapshot,
		r.useTrash, r.disturb,
	}
	for range steps {
		actions[r.IntN(len(actions))]()
		if r.IntN(20) == 0 {
			r.check()
		}
	}
	r.check()
	c.checkEmpty()
	equal(t, "blocks that were never reported freed", len(r.reported), 0)
	equal(t, "the replica's state is the same", bytes.Equal(dump(r.replica), dump(c.State)), true)
}

// follow does with each edit what a follower and a block map do.
func (r *modelRun) follow(edit *rpc.Edit) {
	r.replica.Apply(r.replica.Index()+1, edit)
	for _, change := range r.TakeChanges() {
		if _, known := r.reported[change.Block.ID]; !known {
			r.made = append(r.made, change.Block.ID)
		}
		r.reported[change.Block.ID] = change.Block
		if change.Freed {
			delete(r.reported, change.Block.ID)
		}
	}
}

// try sends a change, sometimes twice, and expects it to succeed if and only if allowed.
func (r *modelRun) try(allowed bool, op proto.Message) *rpc.Reply {
	r.Helper()
	var before []byte
	if !allowed {
		before = dump(r.State, sessions, replies)
	}
	edit := r.request(op)
	reply := r.edit(edit)
	if (reply.Error == nil) != allowed {
		r.Fatalf("%T{%v}: got error %v, and the model says allowed=%v", op, op, reply.Error, allowed)
	}
	if allowed && r.IntN(8) != 0 {
		return reply
	}
	if allowed {
		before = dump(r.State, sessions, replies)
	}
	if again := r.edit(edit); !proto.Equal(again, reply) || !bytes.Equal(before, dump(r.State, sessions, replies)) {
		r.Fatalf("%T{%v} was refused or repeated, yet changed the state or its reply", op, op)
	}
	return reply
}

// pick returns a random path that passes a test, or a nil node.
func (r *modelRun) pick(test func(*modelNode) bool) (path string, node *modelNode) {
	seen := 0
	r.root.visit("", func(p string, n *modelNode) {
		if test(n) {
			seen++
			if r.IntN(seen) == 0 {
				path, node = p, n
			}
		}
	})
	return path, node
}

func (r *modelRun) pickFile() (string, *modelNode) {
	return r.pick(func(n *modelNode) bool { return !n.isDir() })
}

type modelPlace struct {
	path, name string
	dir, node  *modelNode
}

func (r *modelRun) pickPlace() modelPlace {
	path, dir := r.pick((*modelNode).isDir)
	name := string(rune('a' + r.IntN(4)))
	return modelPlace{path + "/" + name, name, dir, dir.children[name]}
}

func (r *modelRun) pickEntry() (p modelPlace) {
	for range 10 {
		p = r.pickPlace()
		if p.node != nil {
			break
		}
	}
	return p
}

func (r *modelRun) create() {
	p, n := r.pickPlace(), &modelNode{mode: typeRegular | 0o644}
	if r.IntN(5) < 2 {
		n = &modelNode{mode: typeDirectory | 0o755, children: map[string]*modelNode{}}
	}
	if reply := r.try(p.node == nil, &rpc.Create{Ref: at(p.path), Mode: n.mode, Exclusive: true}); p.node == nil {
		n.id, p.dir.children[p.name] = reply.Attr.Inode, n
	}
}

// rewrite replaces some extents of a file with new ones, splitting the first.
func (r *modelRun) rewrite() {
	_, file := r.pickFile()
	if file == nil {
		return
	}
	from := r.IntN(len(file.extents) + 1)
	to := min(len(file.extents), from+r.IntN(1+r.IntN(60)))
	splice := &rpc.Splice{End: 1 << 20}
	if from > 0 {
		splice.Start = file.extents[from-1].End()
	}
	if to < len(file.extents) {
		splice.End = file.extents[to].Offset
	}
	offset := splice.Start
	if from < to && file.extents[from].Length > 1 {
		old := file.extents[from]
		splice.Extents, offset = append(splice.Extents, extentOf(old.Offset, 1, old.Block, old.BlockOffset)), old.Offset+1
	}
	grant := r.try(true, &rpc.Lease{Inode: file.id, Block: rpc.Lease_Block(1 + r.IntN(2))}).Grant
	update := &rpc.BlockUpdate{Block: grant.Block, Length: grant.Offset, Next: rpc.BlockUpdate_Next(r.IntN(3))}
	for count := r.IntN(1 + []int{3, 20, 200}[r.IntN(3)]); count > 0 && offset+4 < splice.End; count-- {
		e := extentOf(offset+r.Uint64N(2), 1+r.Uint64N(3), grant.Block, update.Length)
		splice.Extents, offset, update.Length = append(splice.Extents, e), e.End(), update.Length+e.Length
	}
	commit := &rpc.Commit{Inode: file.id, Blocks: []*rpc.BlockUpdate{update}, Splices: []*rpc.Splice{splice}, Release: update.Next != rpc.BlockUpdate_STAY_OPEN}
	uncovered := proto.CloneOf(commit)
	uncovered.Splices = append(uncovered.Splices, &rpc.Splice{Start: 1 << 21, End: 1 << 22, Extents: []*rpc.Extent{extentOf(1<<21, 1, grant.Block, update.Length)}})
	r.try(false, uncovered)
	r.try(true, commit)
	r.open[file.id] = append(r.open[file.id], grant.Block)
	if commit.Release {
		delete(r.open, file.id)
	}
	file.extents = slices.Replace(file.extents, from, to, splice.Extents...)
	if len(splice.Extents) > 0 {
		file.size = max(file.size, offset)
	}
}

func (r *modelRun) truncate() {
	_, file := r.pickFile()
	if file == nil {
		return
	}
	size := r.Uint64N(file.size + 10)
	inside := slices.ContainsFunc(file.extents, func(e *rpc.Extent) bool { return e.Offset < size && size < e.End() })
	r.try(r.open[file.id] != nil, &rpc.KeepContents{Inode: file.id})
	r.try(true, &rpc.Lease{Inode: file.id})
	r.try(true, &rpc.KeepContents{Inode: file.id, Length: r.Uint64N(2*file.size + 1)})
	r.try(!inside, &rpc.Commit{Inode: file.id, Size: &size})
	if !inside {
		file.size, file.extents = size, slices.DeleteFunc(file.extents, func(e *rpc.Extent) bool { return e.Offset >= size })
	}
	r.try(true, &rpc.Commit{Inode: file.id, Release: true})
	delete(r.open, file.id)
}

func (r *modelRun) clear() {
	if _, file := r.pickFile(); file != nil {
		r.try(true, &rpc.Clear{Ref: &rpc.Ref{Inode: file.id}})
		file.size, file.extents = 0, nil
	}
}

func (r *modelRun) remove() {
	p := r.pickEntry()
	request := &rpc.Remove{Ref: at(p.path), Kind: rpc.Remove_Kind(r.IntN(4)), SkipTrash: r.IntN(3) == 0}
	allowed := p.node != nil && !p.node.has(hasSnapshots)
	if allowed && p.node.isDir() {
		allowed = request.Kind == rpc.Remove_TREE || request.Kind != rpc.Remove_FILE && len(p.node.children) == 0
	} else if allowed {
		allowed = request.Kind != rpc.Remove_DIRECTORY
		if allowed && r.IntN(3) == 0 {
			request.Hold, r.held[p.node.id] = p.node.id, p.node
		}
	}
	r.try(allowed, request)
	if allowed {
		delete(p.dir.children, p.name)
	}
}

func (r *modelRun) rename() {
	from, to := r.pickEntry(), r.pickPlace()
	request := &rpc.Rename{From: at(from.path), To: at(to.path), Exchange: r.IntN(4) == 0}
	nested := func(a, b modelPlace) bool { return strings.HasPrefix(b.path, a.path+"/") }
	allowed := from.node != nil && !nested(from, to) && !nested(to, from)
	switch {
	case !allowed || from.node == to.node:
	case request.Exchange:
		allowed = to.node != nil
	case to.node != nil:
		allowed = from.node.isDir() == to.node.isDir() && len(to.node.children) == 0 && !hasSnapshots(to.node)
	}
	r.try(allowed, request)
	if !allowed || from.node == to.node {
		return
	}
	delete(from.dir.children, from.name)
	if request.Exchange {
		from.dir.children[from.name] = to.node
	}
	to.dir.children[to.name] = from.node
}

func (r *modelRun) link() {
	if path, file := r.pickFile(); file != nil {
		to, replace := r.pickPlace(), r.IntN(2) == 0
		allowed := to.node == nil || replace && !to.node.isDir()
		r.try(allowed, &rpc.Link{From: at(path), To: at(to.path), Replace: replace})
		if allowed {
			to.dir.children[to.name] = file
		}
	}
}

func (r *modelRun) changeAttributes() {
	path, n := r.pick(func(*modelNode) bool { return true })
	switch r.IntN(4) {
	case 0:
		n.mode = n.mode&typeMask | r.Uint32N(0o1000)
		r.try(true, chmod(path, n.mode))
	case 1:
		r.try(true, chown(path, r.Uint32N(3), 0))
	case 2:
		r.try(true, setXattr(path, rpc.ReplicationXattr, fmt.Sprint(1+r.IntN(4))))
	default:
		n.xattr = fmt.Sprint(r.Int())
		r.try(true, setXattr(path, "user.x", n.xattr))
	}
}

func (r *modelRun) pickSnapshot() (dirPath, name string, dir *modelNode) {
	dirPath, dir = r.pick(hasSnapshots)
	if dir != nil {
		name = slices.Sorted(maps.Keys(dir.snapshots))[r.IntN(len(dir.snapshots))]
	}
	return dirPath, name, dir
}

func (r *modelRun) cloneFile() {
	path, file := r.pickFile()
	if dirPath, name, dir := r.pickSnapshot(); dir != nil {
		dir.snapshots[name].visit(dirPath+"/.snapshot/"+name, func(p string, n *modelNode) {
			if !n.isDir() && r.IntN(3) == 0 {
				path, file = p, n
			}
		})
	}
	if to := r.pickPlace(); file != nil {
		if reply := r.try(to.node == nil, &rpc.Clone{From: at(path), To: at(to.path)}); to.node == nil {
			to.dir.children[to.name] = file.copy()
			to.dir.children[to.name].id = reply.Attr.Inode
		}
	}
}

func (r *modelRun) concat() {
	path, target := r.pickFile()
	source := r.pickEntry()
	if target == nil || source.node == nil || target.size+source.node.size > 5000 {
		return
	}
	allowed := !source.node.isDir() && source.node != target && r.open[target.id] == nil && r.open[source.node.id] == nil
	r.try(allowed, &rpc.Concat{Target: at(path), Sources: []*rpc.Ref{at(source.path)}})
	if allowed {
		for _, e := range source.node.extents {
			target.extents = append(target.extents, extentOf(target.size+e.Offset, e.Length, e.Block, e.BlockOffset))
		}
		target.size += source.node.size
		delete(source.dir.children, source.name)
	}
}

func (r *modelRun) snapshot() {
	if len(r.frozen) >= 8 {
		r.dropSnapshot()
	}
	path, dir := r.pick((*modelNode).isDir)
	name := fmt.Sprint("s", r.Index())
	r.try(true, snap(path, name))
	if dir.snapshots == nil {
		dir.snapshots = map[string]*modelNode{}
	}
	dir.snapshots[name], r.frozen[name] = dir.copy(), r.everything(path+"/.snapshot/"+name)
}

func (r *modelRun) everything(dir string) string {
	var out []byte
	for _, path := range append(r.find(dir), "") {
		out, _ = proto.MarshalOptions{}.MarshalAppend(append(out, path...), r.attr(dir+"/"+path))
	}
	return string(out)
}

func (r *modelRun) dropSnapshot() {
	if path, name, dir := r.pickSnapshot(); dir != nil {
		r.try(true, unsnap(path, name))
		delete(dir.snapshots, name)
		delete(r.frozen, name)
	}
}

// useTrash restores something. The model learns what came back, and checks that it
// displaced nothing.
func (r *modelRun) useTrash() {
	request := &rpc.RestoreTrash{Path: []byte(r.pickPlace().path)}
	if r.IntN(2) == 0 {
		request.Since = new(r.now - r.Int64N(200_000))
	}
	for reply := (&rpc.Reply{More: true}); reply.More; {
		request = &rpc.RestoreTrash{Path: request.Path, Since: request.Since, Resume: reply.Value}
		reply = r.do(request)
		if reply.Error != nil {
			r.expect(rpc.Code_NOT_FOUND, request, reply)
		}
	}
	known := maps.Clone(r.held)
	r.root.visit("", func(_ string, n *modelNode) { known[n.id] = n })
	r.learn(r.root, known)
}

func (r *modelRun) learn(dir *modelNode, known map[uint64]*modelNode) {
	for _, e := range r.entries(&rpc.Ref{Inode: dir.id}, 0) {
		name := string(e.Name)
		if known[e.Attr.Inode] == nil {
			n := &modelNode{id: e.Attr.Inode, mode: e.Attr.Mode, size: e.Attr.Size}
			n.xattr = string(r.do(&rpc.GetXattr{Ref: byID(e.Attr), Name: []byte("user.x")}).Value)
			known[n.id] = n
			if n.mode&typeMask == typeDirectory {
				n.children = map[string]*modelNode{}
			} else {
				n.extents = r.extents(byID(e.Attr))
			}
		}
		if dir.children[name] == nil {
			dir.children[name] = known[e.Attr.Inode]
		}
		if dir.children[name].isDir() {
			r.learn(dir.children[name], known)
		}
	}
}

func (r *modelRun) disturb() {
	switch r.IntN(8) {
	case 0, 1:
		r.restart()
	case 2:
		r.mustEdit(&rpc.ExpireSession{Session: r.session})
		r.user = r.login(0)
		clear(r.held)
		clear(r.open)
	case 3:
		r.mustEdit(&rpc.NewEpoch{Epoch: uint32(r.Index())})
	case 4:
		r.now += int64(40 * time.Hour)
	case 5:
		for _, id := range slices.Sorted(maps.Keys(r.held)) {
			r.try(true, &rpc.LetGo{Inode: id})
		}
		clear(r.held)
	default:
		r.caller.Process++
		r.mustEdit(&rpc.Maintenance{})
	}
}
