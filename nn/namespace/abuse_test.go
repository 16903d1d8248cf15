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
	alice.effort = 4
	for range 2 * alice.effort {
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
