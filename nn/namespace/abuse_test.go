package namespace

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"dfs/rpc"
)

// These send what package client never would.

func TestAnOversizedResumeIsNotEchoed(t *testing.T) {
	_, alice, _ := household(t)
	alice.workLimit = 4
	for range 2 * alice.workLimit {
		alice.ok(touch("f"))
		alice.ok(rm("f"))
	}
	var resume codec
	(&progress{before: math.MaxUint64, after: strings.Repeat("x", rpc.MaxRequest)}).code(&resume)
	alice.fails(rpc.Code_INVALID, &rpc.RestoreTrash{Path: []byte("g"), Resume: resume.data})
}

func TestASharedBlockIsNotReopened(t *testing.T) {
	for _, blocks := range []int{1, 40} {
		root, alice, bob := household(t)
		alice.write("f", 10)
		for range blocks - 1 {
			alice.grow("f", 10)
		}
		reopens := func(u *user, path string) bool {
			leased := u.ok(&rpc.Lease{Inode: u.attr(path).Inode, Block: rpc.Lease_TAIL})
			update := &rpc.BlockUpdate{Block: leased.Grant.Block, Length: leased.Grant.Offset, Next: rpc.BlockUpdate_CLOSE}
			u.ok(&rpc.Commit{Inode: leased.Attr.Inode, Blocks: []*rpc.BlockUpdate{update}, Release: true})
			return leased.Grant.Offset > 0
		}
		bob.ok(&rpc.Clone{From: at("f"), To: at("g")})
		equal(t, "reopened through a reader's clone", reopens(bob, "g"), false)
		equal(t, "reopened beside a clone", reopens(alice, "f"), false)
		bob.ok(destroy("g"))
		root.ok(snap("/", "s"))
		equal(t, "reopened under a snapshot", reopens(alice, "f"), false)
		root.ok(unsnap("/", "s"))
		equal(t, "reopened once nothing shares it", reopens(alice, "f"), true)
		root.checkEmpty()
	}
}

func TestARewriteCannotKeepAnothersSetuidBit(t *testing.T) {
	_, alice, bob := household(t)
	alice.write("f", 10)
	file := alice.ok(chmod("f", 0o4777)).Attr
	grant := bob.ok(&rpc.Lease{Inode: file.Inode, Block: rpc.Lease_FRESH, RewriteVersion: &file.Version}).Grant
	bob.fails(rpc.Code_CONFLICT, appended(file, grant, 10))
}

func TestConcatCannotDoubleAFileForEver(t *testing.T) {
	_, alice, _ := household(t)
	alice.write("f", 1)
	for range 30 {
		alice.ok(&rpc.Clone{From: at("f"), To: at("g")})
		if code := alice.do(&rpc.Concat{Target: at("f"), Sources: []*rpc.Ref{at("g")}}).Error.GetCode(); code != rpc.Code_OK {
			extents := alice.attr("f").Size
			equal(t, fmt.Sprint("the refusal at ", extents, " extents"), fmt.Sprint(code, extents >= 1<<18), "FILE_TOO_LARGE true")
			return
		}
	}
	t.Fatalf("the file has %d extents", alice.attr("f").Size)
}

func TestARepeatedReplyGivesOnlyRightsThatStillHold(t *testing.T) {
	for name, forbid := range map[string]*rpc.SetAttr{"file": chmod("d/f", 0o600), "directory": chmod("d", 0o700)} {
		_, alice, bob := household(t)
		alice.write("d/f", 10)
		alice.ok(chmod("d", 0o755))
		alice.ok(chmod("d/f", 0o666))
		lease := bob.request(&rpc.Lease{Inode: bob.attr("d/f").Inode, Block: rpc.Lease_TAIL})
		first := bob.mustEdit(lease)
		equal(t, "an honest retry", bob.mustEdit(lease).String(), first.String())

		release := bob.request(appended(first.Attr, first.Grant, 1))
		release.Floor = lease.Floor
		bob.mustEdit(release)
		alice.ok(forbid)
		alice.ok(lease.Request.GetLease())
		again := bob.mustEdit(lease)
		equal(t, "locations, behind a private "+name, len(again.Layout.Locations), 0)
		equal(t, "the grant", again.Grant.Refusal.GetCode(), rpc.Code_STALE)
	}
}

func TestNobodyAppendsToTheBlockOfAWriterWhoMayNotRead(t *testing.T) {
	_, alice, bob := household(t)
	alice.write("dropbox", 10)
	alice.ok(chmod("dropbox", 0o622))
	equal(t, "bob's block", alice.target(bob.grow("dropbox", 1)).State, Sealed)
	equal(t, "alice's block", alice.target(alice.grow("dropbox", 1)).State, Closed)
}

func TestAFileInTheTrashGrowsNoFurtherThanItWouldHave(t *testing.T) {
	root, alice, _ := household(t)
	alice.write("q/sub/f", 60)
	alice.write("q/other", 10)
	root.ok(setXattr("q", rpc.QuotaBytesXattr, "100"))
	lease := &rpc.Lease{Inode: alice.attr("q/sub/f").Inode, Block: rpc.Lease_FRESH, WantedSize: new(uint64(90))}
	alice.ok(rmTree("q/sub"))
	leased := alice.ok(lease)
	equal(t, "room", leased.GetQuotaRoom(), 30)
	alice.fails(rpc.Code_QUOTA, &rpc.Commit{Inode: lease.Inode, Size: new(uint64(91))})
	alice.ok(appended(leased.Attr, leased.Grant, 30))
	leased = alice.ok(lease)
	alice.fails(rpc.Code_QUOTA, appended(leased.Attr, leased.Grant, 1))
	equal(t, "the usage", alice.xattr("q", "user.dfs.usage"), "10 1")
}
