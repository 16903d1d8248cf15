package hdfs

import (
	"fmt"
	"testing"

	"dfs/gateway/hdfs/wire"
)

func (s site) linksInListings(t *testing.T) {
	s.Shell(`mkdir -p $M/links/{in,data}; cd $M/links/in; echo row > ../data/f
		ln -s ../data/f file; ln -s ../data dir; ln -s nowhere dangling; ln -s loop loop; ln -s . self; ln -s .. up`)
	p := connect(t, s.first, root, "root")
	for withBlocks, want := range map[bool]string{
		false: "dangling:SYMLINK dir:SYMLINK file:SYMLINK,4,0 loop:SYMLINK self:SYMLINK up:SYMLINK ",
		true:  "dangling:SYMLINK dir:DIRECTORY file:FILE,4,1 loop:SYMLINK self:SYMLINK up:SYMLINK ",
	} {
		listed := ""
		for _, entry := range call(p, "getListing", &wire.ListRequest{Path: new("/links/in"), WithBlocks: &withBlocks}, new(wire.ListReply)).Page.Entries {
			listed += fmt.Sprintf("%s:%v", entry.Name, entry.GetType())
			if entry.GetLength() > 0 {
				listed += fmt.Sprintf(",%d,%d", entry.GetLength(), len(entry.Blocks.GetBlocks()))
			}
			listed += " "
		}
		equal(t, "the listing", listed, want)
	}
}
