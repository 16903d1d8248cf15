package fuseops

import (
	"fmt"
	"runtime"
	"testing"

	"dfs/rpc"
)

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestNodesAreSmallAndGoWhenForgotten(t *testing.T) {
	const count = 250_000
	table, before := newNodeTable(), liveBytes()
	for inode := uint64(2); inode < count; inode++ {
		table.lookUp(name{rpc.RootInode, fmt.Sprintf("part-%010d", inode)}, &rpc.Attr{Inode: inode})
	}
	if each := (liveBytes() - before) / count; each > 180 {
		t.Errorf("a node takes %d bytes", each)
	}
	for inode := uint64(2); inode < count; inode++ {
		table.forget(inode, 1)
	}
	if left := liveBytes() - before; left > 1<<20 {
		t.Errorf("%d bytes are left", left)
	}
	runtime.KeepAlive(table)
}

func TestANodeStaysUntilItsLastReference(t *testing.T) {
	table := newNodeTable()
	for range 3 {
		table.lookUp(name{rpc.RootInode, "f"}, &rpc.Attr{Inode: 5})
	}
	if table.forget(5, 2); table.path(5) != "/f" {
		t.Fatal("it went too soon")
	}
	if table.forget(5, 1); table.get(5) != nil {
		t.Fatal("it stayed")
	}
}

func TestEveryVersionOfAFileIsANodeOfItsOwn(t *testing.T) {
	table, ids := newNodeTable(), map[uint64]bool{}
	for _, snapshot := range []uint32{0, 1, 2, 1 + 1<<24, rpc.SnapshotDirectory} {
		attr := &rpc.Attr{Inode: 5, Snapshot: snapshot}
		n := table.lookUp(name{rpc.RootInode, "f"}, attr)
		if ids[n.id] || table.lookUp(name{rpc.RootInode, "f"}, attr) != n {
			t.Fatalf("snapshot %d has node %d", snapshot, n.id)
		}
		ids[n.id] = true
	}
}

func TestAnOpenFileIsHeldUnderItsNewName(t *testing.T) {
	table, attr := newNodeTable(), &rpc.Attr{Inode: 5}
	from, to := name{rpc.RootInode, "from"}, name{rpc.RootInode, "to"}
	n := table.lookUp(from, attr)
	table.addHandle(n)
	table.moved(attr, from, to)
	if table.inodeToHold(to) != 5 || table.inodeToHold(from) == 5 {
		t.Fatal("the hold did not move")
	}
	if table.removeHandle(n); len(table.opened) > 0 {
		t.Fatal("a closed file is held")
	}
}
