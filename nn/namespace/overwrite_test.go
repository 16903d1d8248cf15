package namespace

import (
	"testing"

	"dfs/internal/access"
	"dfs/rpc"
)

func allowOverwrite(path string) *rpc.SetXattr { return setXattr(path, rpc.OverwriteXattr, "on") }

// overwrites checks what getxattr and an Open for writing say of a file.
func (u *user) overwrites(path string, want bool) {
	u.Helper()
	equal(u, "the setting of "+path, u.xattr(path, rpc.OverwriteXattr) == "on", want)
	equal(u, "opening "+path, u.ok(&rpc.Open{Ref: at(path), Access: uint32(access.Write)}).Overwrite, want)
}

// sharedFile returns users who all may change /team, /team/a, /team/b and /bob. Bob owns /bob, and
// Alice the others, with the file /team/a/f.
func sharedFile(t *testing.T) (root, alice, bob *user) {
	c := newCluster(t)
	root, alice, bob = c.login(0), c.login(1001), c.login(1002)
	root.ok(chmod("/", 0o777))
	for _, dir := range []string{"team", "team/a", "team/b"} {
		alice.ok(mkdir(dir, 0o777))
	}
	bob.ok(mkdir("bob", 0o777))
	alice.write("team/a/f", 10)
	alice.ok(chmod("team/a/f", 0o666))
	return root, alice, bob
}

func TestTheNearestOverwriteSettingApplies(t *testing.T) {
	root, alice, bob := sharedFile(t)
	alice.overwrites("team/a/f", false)
	alice.ok(allowOverwrite("team"))
	alice.overwrites("team/a/f", true)
	alice.ok(snap("team", "s"))
	root.ok(setXattr("team/a", rpc.OverwriteXattr, "off"))
	alice.overwrites("team/a/f", false)
	equal(t, "in the snapshot", alice.xattr("team/.snapshot/s/a/f", rpc.OverwriteXattr), "on")
	alice.ok(allowOverwrite("team/a/f"))
	root.restart()
	alice.overwrites("team/a/f", true)
	alice.fails(rpc.Code_INVALID, setXattr("team", rpc.OverwriteXattr, "yes"))

	made := bob.ok(&rpc.Create{Ref: at("team/b/g"), Mode: 0o644, Lease: true})
	equal(t, "create", made.Overwrite, true)
	equal(t, "commit", bob.ok(appended(made.Attr, made.Grant, 1)).Overwrite, true)
	equal(t, "lease", bob.ok(&rpc.Lease{Inode: made.Attr.Inode}).Overwrite, true)
	equal(t, "clear", bob.ok(&rpc.Clear{Ref: at("team/b/g"), Lease: true}).Overwrite, true)

	bob.caller.Checked = true
	bob.fails(rpc.Code_NOT_PERMITTED, allowOverwrite("team/a"))
	bob.fails(rpc.Code_NOT_PERMITTED, allowOverwrite("team/a/f"))
}

func TestAnOpenFileWithoutANameCanStillBeOverwritten(t *testing.T) {
	_, alice, _ := sharedFile(t)
	unnamed := &rpc.Create{Ref: at("team"), Mode: 0o600, Unnamed: true, Lease: true}
	equal(t, "unnamed, by default", alice.ok(unnamed).Overwrite, false)
	alice.ok(allowOverwrite("team"))
	equal(t, "unnamed", alice.ok(unnamed).Overwrite, true)
	id := alice.attr("team/a/f").Inode
	alice.ok(&rpc.Remove{Ref: at("team/a/f"), Hold: id})
	equal(t, "removed", alice.ok(&rpc.Lease{Inode: id}).Overwrite, true)
	alice.ok(&rpc.LetGo{Inode: id})
	alice.overwrites(alice.deletions()[0]+"/team/a/f", false)
}

func TestNobodyGainsOverwritingByBringingAFileIn(t *testing.T) {
	// Each way returns where Bob has put Alice's file.
	ways := map[string]func(bob *user) string{
		"link": func(bob *user) string { bob.ok(ln("team/a/f", "bob/f")); return "bob/f" },
		"move": func(bob *user) string { bob.ok(mv("team/a/f", "bob/f")); return "bob/f" },
		"move twice": func(bob *user) string {
			bob.ok(mv("team/a/f", "bob/g"))
			bob.ok(mv("bob/g", "bob/f"))
			return "bob/f"
		},
		"move the directory": func(bob *user) string { bob.ok(mv("team/a", "bob/a")); return "bob/a/f" },
		"exchange": func(bob *user) string {
			bob.ok(touch("bob/f"))
			bob.ok(&rpc.Rename{From: at("bob/f"), To: at("team/a/f"), Exchange: true})
			return "bob/f"
		},
		"move his own directory": func(bob *user) string {
			bob.ok(mkdir("team/a/box", 0o777))
			bob.ok(mv("team/a/f", "team/a/box/f"))
			bob.ok(mv("team/a/box", "bob/box"))
			return "bob/box/f"
		},
		"move out of the trash": func(bob *user) string {
			bob.ok(rm("team/a/f"))
			bob.ok(mv(bob.deletions()[0]+"/team/a/f", "bob/f"))
			return "bob/f"
		},
		"move a placeholder": func(bob *user) string {
			bob.ok(rm("team/a/f"))
			bob.ok(allowOverwrite(bob.deletions()[0] + "/team/a"))
			bob.overwrites(bob.deletions()[0]+"/team/a/f", false)
			bob.ok(mv(bob.deletions()[0]+"/team", "bob/team"))
			return "bob/team/a/f"
		},
		"restore into another directory": func(bob *user) string {
			bob.ok(rm("team/a/f"))
			bob.ok(mv("team/a", "team/old"))
			bob.ok(mkdir("team/a", 0o777))
			bob.ok(allowOverwrite("team/a"))
			bob.ok(&rpc.RestoreTrash{Path: []byte("/team/a/f")})
			return "team/a/f"
		},
		"take the old version": func(bob *user) string {
			bob.ok(&rpc.Clear{Ref: at("team/a/f")})
			bob.ok(mv(bob.deletions()[0]+"/team", "bob/team"))
			return "bob/team/a/f"
		},
	}
	for name, bringIn := range ways {
		t.Run(name, func(t *testing.T) {
			root, alice, bob := sharedFile(t)
			alice.ok(allowOverwrite("team"))
			path := bringIn(bob)
			alice.ok(&rpc.SetXattr{Ref: at("team"), Name: []byte(rpc.OverwriteXattr), Remove: true})
			bob.ok(allowOverwrite("bob"))
			root.restart()
			bob.overwrites(path, false)
			root.ok(allowOverwrite("/"))
			root.ok(allowOverwrite(path))
			bob.overwrites(path, true)
		})
	}
}

func TestNobodyGainsOverwritingByMovingAFileOut(t *testing.T) {
	_, alice, bob := sharedFile(t)
	alice.ok(allowOverwrite("team"))
	alice.ok(setXattr("team/a", rpc.OverwriteXattr, "off"))
	bob.ok(mv("team/a/f", "team/f"))
	bob.overwrites("team/f", false)
	alice.ok(mv("team/f", "team/b/f"))
	bob.overwrites("team/b/f", true)
}

func TestATeamMayRearrangeItsOverwritableFiles(t *testing.T) {
	_, alice, bob := sharedFile(t)
	bob.ok(mv("team/a/f", "team/b/f"))
	alice.ok(allowOverwrite("team"))
	bob.ok(ln("team/b/f", "bob/f"))
	bob.overwrites("team/b/f", true)
	bob.ok(rm("bob/f"))
	bob.ok(mv("team/b", "team/a/b"))
	bob.overwrites("team/a/b/f", true)
	for range 2 {
		bob.rmR("team")
		bob.ok(&rpc.RestoreTrash{Path: []byte("/team")})
		bob.overwrites("team/a/b/f", true)
	}
}
