package namespace

import (
	"testing"

	"dfs/rpc"
)

func TestTheDirectoriesOfAnInode(t *testing.T) {
	root, alice, bob := household(t)
	alice.write("d/f", 10)
	alice.ok(mkdir("d/private", 0o700))
	alice.ok(&rpc.Link{From: at("d/f"), To: at("d/private/link")})
	alice.ok(snap("d", "s"))
	for path, want := range map[string]string{
		"":                      "/\x00",
		"d":                     "/d\x00",
		"d/f":                   "/d\x00/d/private\x00",
		"d/.snapshot":           "/d/.snapshot\x00",
		"d/.snapshot/s/private": "/d/.snapshot/s/private\x00",
		"d/.snapshot/s/f":       "/d/.snapshot/s\x00/d/.snapshot/s/private\x00",
		".trash":                "/.trash\x00",
	} {
		equal(t, "the directories of "+path, root.xattr(path, rpc.DirectoriesXattr), want)
	}
	equal(t, "what another user sees", bob.xattr("d/f", rpc.DirectoriesXattr), "/d\x00")

	request := bob.request(getXattr("d/f", rpc.DirectoriesXattr))
	request.Request.Caller.Checked = true
	reply := bob.Query(request.Request)
	equal(t, "what another user sees on a mount", string(reply.Value), "/d\x00")
}
