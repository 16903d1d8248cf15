package client

import (
	"testing"

	"dfs/rpc"
)

func TestACloseOvertakesOnlyRepliesAboutItsFile(t *testing.T) {
	c := &Client{files: &table{inodes: map[inodeKey]*inode{}}}
	written, read := &rpc.Attr{Inode: 5}, &rpc.Attr{Inode: 6}
	n := c.enter(written)
	n.version = localVersion
	n.drop()
	c.enter(read).drop()

	if !c.files.overtaken(&rpc.Reply{Attr: written}, 0) || !c.files.overtaken(&rpc.Reply{Entries: []*rpc.Entry{{Attr: written}}}, 0) {
		t.Error("a reply from before the close is taken as current")
	}
	if c.files.overtaken(&rpc.Reply{Attr: read}, 0) || c.files.overtaken(&rpc.Reply{Attr: written}, 1) {
		t.Error("a current reply would be asked for again")
	}
}
