package openfile

import (
	"testing"

	"dfs/rpc"
)

func TestACloseOutdatesOnlyRepliesAboutItsFile(t *testing.T) {
	table := &Table{inodes: map[inodeKey]*inode{}}
	written, read := &rpc.Attr{Inode: 5}, &rpc.Attr{Inode: 6}
	n := table.findOrAdd(written)
	n.local.version = localVersionBit
	n.unref()
	table.findOrAdd(read).unref()

	if !table.closedSince(0, &rpc.Reply{Attr: written}) || !table.closedSince(0, &rpc.Reply{Entries: []*rpc.Entry{{Attr: written}}}) {
		t.Error("a reply from before the close is taken as current")
	}
	if table.closedSince(0, &rpc.Reply{Attr: read}) || table.closedSince(1, &rpc.Reply{Attr: written}) {
		t.Error("a current reply would be asked for again")
	}
}
