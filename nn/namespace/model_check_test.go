package namespace

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"dfs/rpc"
	"dfs/rpc/crc"
)

// check compares all that can be seen with the model. It finishes the maintenance only on
// a clone, so that later edits meet unfinished ones.
func (r *modelRun) check() {
	reached := map[uint64]bool{}
	r.compare(at("/"), r.root, r.root, reached)
	r.root.visit("", func(path string, dir *modelNode) {
		for name, copied := range dir.snapshots {
			r.compare(at(path+"/.snapshot/"+name), copied, copied, reached)
			equal(r, "snapshot "+name+" is unchanged", r.everything(path+"/.snapshot/"+name) == r.frozen[name], true)
		}
	})
	for id, n := range r.held {
		r.compare(&rpc.Ref{Inode: id}, n, r.root, reached)
	}

	settled := &user{&cluster{TB: r.TB, State: r.Clone(), now: r.now, recorder: ignoreEdit}, r.session, r.caller}
	settled.finishMaintenance()
	for _, path := range settled.find("/.trash") {
		if attr := settled.attr("/.trash/" + path); attr.Mode&typeMask == typeRegular {
			for _, e := range settled.extents(byID(attr)) {
				reached[e.Block] = true
			}
		}
	}
	for id, open := range r.open {
		for _, block := range open {
			reached[block] = reached[block] || settled.do(&rpc.Stat{Ref: &rpc.Ref{Inode: id}}).Error == nil
		}
	}
	for _, block := range r.made {
		equal(r, fmt.Sprintf("block %x is freed", block), settled.liveness(block) == Freed, !reached[block])
	}
	equal(r, "reported blocks", uint64(len(r.reported)), r.BlockCount())
	for b := range r.Blocks(0) {
		equal(r, "the last change of a block", fmt.Sprint(r.reported[b.ID]), fmt.Sprint(b))
	}
	checkRecords(r.TB, r.State)
}

// compare checks an inode and all under it, in the tree that starts at top.
func (r *modelRun) compare(ref *rpc.Ref, n, top *modelNode, reached map[uint64]bool) {
	summary := r.ok(&rpc.Summarize{Ref: ref})
	attr, want := summary.Attr, &rpc.Usage{}
	n.visit("", func(_ string, below *modelNode) {
		want.Bytes += below.size
		if below.isDir() {
			want.Directories++
		} else {
			want.Files++
		}
	})
	xattr := r.do(&rpc.GetXattr{Ref: byID(attr), Name: []byte("user.x")}).Value
	equal(r, "attributes and usage",
		fmt.Sprint(attr.Inode, attr.Mode, attr.Size, string(xattr), summary.Usage.Bytes, summary.Usage.Files, summary.Usage.Directories),
		fmt.Sprint(n.id, n.mode, n.size, n.xattr, want.Bytes, want.Files, want.Directories))
	if !n.isDir() {
		r.compareFile(attr, n, top, reached)
		return
	}
	var names []string
	for _, e := range r.entries(byID(attr), 2) {
		names = append(names, string(e.Name))
	}
	equal(r, "listing", words(names), words(slices.Sorted(maps.Keys(n.children))))
	for name, child := range n.children {
		r.compare(&rpc.Ref{Inode: attr.Inode, Snapshot: attr.Snapshot, Path: []byte(name)}, child, top, reached)
	}
}

func (r *modelRun) compareFile(attr *rpc.Attr, n, top *modelNode, reached map[uint64]bool) {
	var links uint32
	top.visit("", func(_ string, other *modelNode) {
		if other.id == n.id {
			links++
		}
	})
	equal(r, "links", attr.Links, links)
	same := func(a, b *rpc.Extent) bool {
		return a.Offset == b.Offset && a.Length == b.Length && a.Block == b.Block && a.BlockOffset == b.BlockOffset && a.Crc == b.Crc
	}
	if got := r.extents(byID(attr)); !slices.EqualFunc(got, n.extents, same) {
		r.Fatalf("inode %d has extents %v, want %v", n.id, got, n.extents)
	}
	data, stored := make([]byte, n.size), uint64(0)
	for _, e := range n.extents {
		copy(data[e.Offset:], blockBytes(e.Block, e.BlockOffset, e.Length))
		reached[e.Block], stored = true, stored+e.Length
		equal(r, "a block in use is live", r.liveness(e.Block), Live)
	}
	equal(r, "stored bytes", attr.Stored, stored)
	equal(r, "checksum", r.ok(&rpc.Checksum{Ref: byID(attr)}).Crc, crc.Sum(data))
}

// checkRecords checks what directories and branches record against what they hold.
func checkRecords(tb testing.TB, s *State) {
	t := s.newTxn()
	for k := range s.under(inodes, nil) {
		id, _ := k.cutID()
		n := t.inodes.get(id)
		if !n.isDir() {
			checkBranches(tb, t, n.pieces, 0, minFanout)
			continue
		}
		want := directory{usage: usage{directories: 1, owners: ownerHash(n.UID), snapshots: t.snapshots.count(id), protected: n.protectedCount()}}
		for k := range s.under(snapshotsOf, idKey(id)) {
			taken, _ := k.cutID()
			want.usage.kept = want.usage.kept.plus(t.snapshots.get(uint32(taken)).kept)
		}
		for name, child := t.tree.nextChild(n, ""); child != nil; name, child = t.tree.nextChild(n, name) {
			want.children++
			want.usage, want.height = want.usage.plus(child.usagePerName()), max(want.height, uint32(child.levels()))
			equal(tb, "a child knows its parent", child.parentIndex(id) >= 0, true)
		}
		equal(tb, "a directory's sums", fmt.Sprint(n.children, n.height, n.usage), fmt.Sprint(want.children, want.height, want.usage))
	}
}

func checkBranches(tb testing.TB, t *txn, pieces []piece, fewest, most int) {
	if len(pieces) < fewest || len(pieces) > most || len(pieces) > 0 && runLength(pieces, pieces[0].height) != len(pieces) {
		tb.Fatalf("a tree of extents is out of balance: %v", pieces)
	}
	for _, p := range pieces {
		if p.height > 0 {
			checkBranches(tb, t, t.extents.branch(p.id).pieces, minFanout, maxFanout)
		}
	}
}
