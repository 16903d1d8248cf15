package namespace

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

func TestTheVersionThatIsBeingPutBackIsNotThinned(t *testing.T) {
	for name, putBack := range map[string]func(from string) proto.Message{
		"rename": func(from string) proto.Message { return mv(from, "/f") },
		"link":   func(from string) proto.Message { return &rpc.Link{From: at(from), To: at("/f"), Replace: true} },
	} {
		t.Run(name, func(t *testing.T) {
			root, alice, _ := household(t)
			for size := range uint64(keptVersions + 2) {
				alice.write("/new", size+1)
				alice.ok(mv("/new", "/f"))
			}
			alice.ok(putBack(alice.deletions()[1] + "/f")) // the next to be thinned
			root.restart()
			equal(t, "the size", alice.attr("/f").Size, 2)
			checkRecords(t, root.State)
			root.checkEmpty()
		})
	}
}

func TestFilesThatCameToAPathInTheirDirectoriesAreNotThinned(t *testing.T) {
	const projects = 2 * keptVersions
	root, alice, _ := household(t)
	for i := range projects {
		alice.write(fmt.Sprint("/p", i, "/config"), 1)
	}
	root.pass(2 * time.Minute)
	for i := range projects {
		alice.ok(mv(fmt.Sprint("/p", i), "/work"))
		alice.ok(&rpc.Clear{Ref: at("/work/config")})
		alice.ok(mv("/work", fmt.Sprint("/p", i)))
	}
	equal(t, "versions", len(alice.deletions()), projects)
	root.checkEmpty()
}

// sparseReplacement returns a request that gives a file new contents: so many bytes, and then a hole up to a size.
func (u *user) sparseReplacement(path string, stored, size uint64) *rpc.ReplaceContents {
	source := u.ok(&rpc.CreateReplacement{Ref: at(path)}).Attr
	leased := u.ok(&rpc.Lease{Inode: source.Inode, Block: rpc.Lease_FRESH})
	commit := appended(leased.Attr, leased.Grant, stored)
	commit.Size = &size
	u.ok(commit)
	return &rpc.ReplaceContents{Target: at(path), Source: source.Inode}
}

func TestReplacedContentsMustFit(t *testing.T) {
	root, alice, _ := underQuota(t, 100)
	alice.write("/q/f", 1)
	alice.ok(alice.sparseReplacement("/q/f", 1, 50))
	alice.ok(setXattr("/q/f", rpc.ReplicationXattr, "30"))
	alice.fails(rpc.Code_QUOTA, alice.sparseReplacement("/q/f", 50, 50))
	alice.ok(alice.sparseReplacement("/q/f", 10, 50))
	root.ok(setXattr("/q", rpc.QuotaBytesXattr, "1"))
	alice.ok(alice.sparseReplacement("/q/f", 5, 40))

	root.recorder = ignoreEdit
	for i := range maxTotal/rpc.MaxFileSize - 1 {
		made := root.ok(&rpc.Create{Ref: at(fmt.Sprint(i)), Lease: true})
		root.ok(&rpc.Commit{Inode: made.Attr.Inode, Size: new(uint64(rpc.MaxFileSize)), Release: true})
	}
	root.fails(rpc.Code_NO_SPACE, root.sparseReplacement("/0", 1, rpc.MaxFileSize)) // the trash would keep the old size
}

func TestARestoredDirectorySharesNoQuotaWithWhatStaysBehind(t *testing.T) {
	root, alice, _ := underQuota(t, 100)
	alice.write("/q/a", 1)
	alice.write("/q/b", 1)
	alice.ok(rmTree("/q"))
	alice.restore("/q/a", nil)
	alice.ok(mv(alice.deletions()[0]+"/q", "/rest"))
	root.ok(setXattr("/rest", rpc.QuotaBytesXattr, "1"))
	alice.write("/q/c", 50)
	alice.ok(rm("/q/c"))
	equal(t, "deletions under the large quota", len(alice.trashed("/q/c")), 1)
	equal(t, "quotas", len(root.quotas()), 2)
	root.checkEmpty()
}

func TestARestoreMakesNoHiddenName(t *testing.T) {
	_, alice, _ := household(t)
	alice.write("/d/"+rpc.TrashName+"/f", 1)
	alice.ok(rmTree("/d"))
	reply := alice.ok(&rpc.RestoreTrash{Path: []byte("/d"), To: []byte("/")})
	equal(t, "restored, and left", fmt.Sprintf("%d %s", reply.Count, reply.Names), "0 [/d/.trash]")
}

func TestAConfinedRestoreCopiesNoDirectoryFromAbove(t *testing.T) {
	root, confined := newTeams(t)
	root.ok(setXattr("/teams", "user.secret", "x"))
	root.ok(rmTree("/teams"))
	root.ok(mkdir("/teams/a", 0o777))
	confined.ok(&rpc.RestoreTrash{Path: []byte("/teams/a/f"), To: []byte("/teams/a/x/y/f")})
	confined.fails(rpc.Code_NOT_FOUND, stat("/teams/a/x"))
}

func TestALaterChangeDoesNotRedateARemoval(t *testing.T) {
	root, alice, _ := household(t)
	alice.write("/f", 1)
	alice.ok(ln("/f", "/lock"))
	alice.ok(rm("/lock"))
	removed := root.now
	root.pass(time.Minute)
	alice.ok(chmod("/f", 0o600))
	equal(t, "the time of the removal", alice.trashed("/lock")[0].Top.Removed, removed)
}

func TestADirectoryIsRestoredWithoutItsEntries(t *testing.T) {
	root, alice, _ := underQuota(t, 100)
	alice.write("/q/sub/f", 1)
	alice.rmR("/q")
	restore := &rpc.RestoreTrash{Path: []byte("/q/sub"), WithoutEntries: true}
	root.ok(chmod("/", 0o755))
	equal(t, "where she may not create files", alice.ok(restore).Refusals[0].Code, rpc.Code_ACCESS_DENIED)
	root.ok(chmod("/", 0o777))
	equal(t, "restored, and then again", fmt.Sprint(alice.ok(restore).Count, alice.ok(restore).Count), "1 0")
	equal(t, "what is back", words(alice.find("/q")), "sub")
	equal(t, "the quota", root.quotas()["/q"].GetBytes(), 100)
	equal(t, "the rest", alice.restore("/q", nil), "1 []")
	root.checkEmpty()
}
