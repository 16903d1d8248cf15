package namespace

import (
	"fmt"
	"testing"

	"dfs/internal/access"
	"dfs/internal/settings"
	"dfs/rpc"
)

// aclFor gives one user some rights, the owner all, and nobody else any.
func aclFor(uid uint32, rights access.Rights) []byte {
	acl, _ := access.NewACL([]access.Entry{
		{Tag: access.Owner, Rights: 7}, {Tag: access.NamedUser, ID: uid, Rights: rights}, {Tag: access.OwningGroup}, {Tag: access.Mask, Rights: 7}, {Tag: access.Other},
	})
	return []byte(acl)
}

func setACL(path string, acl []byte) *rpc.SetACL { return &rpc.SetACL{Ref: at(path), Acl: acl} }
func openToRead(path string) *rpc.Open           { return &rpc.Open{Ref: at(path), Access: uint32(access.Read)} }

func TestACLsAreCheckedInheritedAndKept(t *testing.T) {
	c := newCluster(t)
	root, owner, guest, member := c.login(0), c.login(1), c.login(2), c.login(3, 1)
	root.ok(mkdir("p", 0o777))
	owner.ok(mkdir("p/d", 0o700))
	acl := aclFor(2, access.Read|access.Search)
	guest.fails(rpc.Code_NOT_PERMITTED, setACL("p/d", acl))
	owner.fails(rpc.Code_INVALID, setACL("p/d", acl[:len(acl)-8]))
	owner.fails(rpc.Code_CONFLICT, &rpc.SetACL{Ref: at("p/d"), Acl: acl, Expected: &rpc.SetACL_Expected{Acl: acl, DefaultAcl: acl}})
	owner.ok(&rpc.SetACL{Ref: at("p/d"), Acl: acl, DefaultAcl: acl})
	made := owner.ok(&rpc.Create{Ref: at("p/d/e/f"), Mode: 0o666, Umask: 0o077, Parents: true}).Attr
	equal(t, "the mode under a default ACL", made.Mode, typeRegular|0o660)
	equal(t, "the mode without one", owner.ok(&rpc.Create{Ref: at("p/f"), Mode: 0o666, Umask: 0o077}).Attr.Mode, typeRegular|0o600)
	owner.fails(rpc.Code_ACCESS_DENIED, &rpc.SetACL{Ref: at("p/f"), DefaultAcl: acl})
	owner.grow("p/d/e/f", 10)

	check := func(top string) {
		t.Helper()
		c.restart()
		guest.ok(openToRead(top + "/e/f"))
		member.fails(rpc.Code_ACCESS_DENIED, stat(top+"/e"))
		member.fails(rpc.Code_ACCESS_DENIED, stat(top+"/.snapshot"))
		equal(t, "the default ACL", string(owner.attr(top+"/e").DefaultAcl), string(acl))
		equal(t, "the file's ACL", string(owner.attr(top+"/e/f").Acl), string(made.Acl))
	}
	check("p/d")
	root.ok(snap("p", "s"))
	owner.ok(&rpc.Clone{From: at("p/.snapshot/s/d/e/f"), To: at("p/clone")})
	equal(t, "a clone's ACL", string(owner.attr("p/clone").Acl), string(made.Acl))
	owner.ok(&rpc.Clear{Ref: at("p/d/e/f")})
	equal(t, "an old version's ACL", string(owner.attr(owner.deletions()[0]+"/p/d/e/f").Acl), string(made.Acl))
	owner.rmR("p/d")
	owner.ok(&rpc.RestoreTrash{Path: []byte("/p/d")})
	check("p/d")
	c.checkEmpty()
}

func TestAKernelThatIgnoresACLsIsNotTrustedWithThem(t *testing.T) {
	c := newCluster(t)
	root, old := c.login(0), c.login(3, 0)
	old.caller.Checked, old.caller.IgnoresAcls = true, true
	root.ok(mkdir("d", 0o700))
	root.write("d/f", 10)
	file := old.ok(openToRead("d/f")).Attr
	root.ok(setACL("d/f", aclFor(2, access.Read|access.Write)))
	old.fails(rpc.Code_ACCESS_DENIED, openToRead("d/f"))
	old.fails(rpc.Code_ACCESS_DENIED, &rpc.Lease{Inode: file.Inode})
	old.fails(rpc.Code_ACCESS_DENIED, &rpc.Clear{Ref: at("d/f")})
	old.fails(rpc.Code_NOT_PERMITTED, ln("d/f", "g"))
	old.fails(rpc.Code_ACCESS_DENIED, &rpc.SetAttr{Ref: at("d/f"), Change: &rpc.AttrChange{AtimeNow: true, MtimeNow: true}})
	equal(t, "the layout", old.ok(&rpc.Open{Ref: at("d/f")}).Layout, nil)
	root.ok(setACL("d/f", aclFor(3, access.Read)))
	old.ok(openToRead("d/f"))
	root.ok(setACL("d", aclFor(2, access.Search)))
	old.fails(rpc.Code_ACCESS_DENIED, &rpc.Stat{Ref: byID(file)})
}

func TestFilesShareAnACL(t *testing.T) {
	const files = 5000
	imageSize := func(defaults []byte) int {
		c := newCluster(t)
		c.recorder = ignoreEdit
		root := c.login(0)
		root.ok(&rpc.SetACL{Ref: at("/"), DefaultAcl: defaults})
		for i := range files {
			root.ok(&rpc.Create{Ref: at(fmt.Sprint(i)), Mode: uint32(i % 0o1000)})
		}
		root.ok(&rpc.EndSession{})
		c.finishMaintenance()
		return len(c.image())
	}
	each := float64(imageSize(aclFor(2, 7))-imageSize([]byte{})) / files
	t.Logf("an ACL costs %.1f bytes for each file", each)
	equal(t, "an ACL costs under 8 bytes for each file", each > 0 && each < 8, true)
}

func TestASnapshotShowsNoMoreThanThePresent(t *testing.T) {
	for name, restrict := range map[string]func(owner *user){
		"chmod":              func(u *user) { u.ok(chmod("p/d/f", 0o600)) },
		"an ACL":             func(u *user) { u.ok(setACL("p/d/f", aclFor(9, access.Read))) },
		"chmod of a parent":  func(u *user) { u.ok(chmod("p/d", 0o700)) },
		"a move":             func(u *user) { u.ok(mv("p/d/f", "private/f")) },
		"a move of a parent": func(u *user) { u.ok(mv("p/d", "private/d")) },
	} {
		for ending, end := range map[string]func(owner *user){
			"nothing": func(*user) {},
			"rm -r":   func(u *user) { u.rmR("p/d"); u.rmR("private") },
			"rm":      func(u *user) { u.do(rmTree("p/d")); u.ok(rmTree("private")) },
			"destroy": func(u *user) { u.do(destroy("p/d")); u.ok(destroy("private")) },
			"replace": func(u *user) { u.ok(touch("new")); u.do(mv("new", "p/d/f")) },
		} {
			if name == "a move of a parent" && ending == "rm -r" {
				continue // p/d is not there to be walked
			}
			t.Run(name+" then "+ending, func(t *testing.T) {
				c := newCluster(t)
				c.login(0).ok(chmod("/", 0o777))
				owner, other, mounted := c.login(1), c.login(2), c.login(2)
				mounted.caller.Checked = true
				owner.ok(mkdir("private", 0o700))
				owner.write("p/d/f", 10)
				owner.write("p/open/f", 10)
				owner.ok(snap("p", "s"))
				file := other.ok(openToRead("p/.snapshot/s/d/f")).Attr
				restrict(owner)
				end(owner)
				owner.ok(rmTree("p/open"))
				for range 2 {
					for _, u := range []*user{other, mounted} {
						u.fails(rpc.Code_ACCESS_DENIED, openToRead("p/.snapshot/s/d/f"))
						u.fails(rpc.Code_ACCESS_DENIED, &rpc.Clone{From: byID(file), To: at("copy")})
						equal(t, "the layout", u.do(&rpc.Open{Ref: byID(file)}).Layout, nil)
						u.ok(openToRead("p/.snapshot/s/open/f"))
					}
					owner.ok(openToRead("p/.snapshot/s/d/f"))
					c.now += int64(settings.TrashRetention.Get(c.Settings())) * 2
					c.finishMaintenance()
					c.restart()
				}
				c.checkEmpty()
			})
		}
	}
}

func TestASnapshotFromBeforeTheUpgradeKeepsItsRules(t *testing.T) {
	c := newFirstLevelCluster(t)
	root, other := c.login(0), c.login(2)
	root.write("f", 10)
	root.ok(snap("/", "old"))
	c.mustEdit(&rpc.RaiseLevel{Level: 2, Defaults: settings.Defaults()})
	root.ok(snap("/", "new"))
	root.ok(chmod("f", 0o600))
	other.ok(openToRead(".snapshot/old/f"))
	other.fails(rpc.Code_ACCESS_DENIED, openToRead(".snapshot/new/f"))
	root.ok(chmod("f", 0o644))
	other.ok(openToRead(".snapshot/new/f"))
}

func TestPrivilegedAttributes(t *testing.T) {
	c := newCluster(t)
	root, owner, other := c.login(0), c.login(1), c.login(2)
	root.ok(chmod("/", 0o777))
	owner.write("f", 10)
	grant := setXattr("f", rpc.CapabilityXattr, "\x01\x00\x00\x02"+string(make([]byte, 16)))
	owner.fails(rpc.Code_NOT_PERMITTED, grant)
	owner.fails(rpc.Code_NOT_PERMITTED, setXattr("f", "trusted.x", "1"))
	root.fails(rpc.Code_INVALID, setXattr("f", rpc.CapabilityXattr, "short"))
	root.ok(setXattr("f", "trusted.x", "1"))
	root.ok(grant)
	owner.fails(rpc.Code_NO_XATTR, getXattr("f", "trusted.x"))
	equal(t, "the names that a user sees", fmt.Sprintf("%s", owner.ok(&rpc.ListXattrs{Ref: at("f")}).Names), "[security.capability]")
	other.fails(rpc.Code_NOT_PERMITTED, &rpc.SetXattr{Ref: at("f"), Name: grant.Name, Remove: true})
	equal(t, "another user's clone has attributes", other.ok(&rpc.Clone{From: at("f"), To: at("g")}).Attr.HasXattrs, false)
	for name, change := range map[string]func(){
		"a write": func() { root.grow("f", 1) },
		"a cut":   func() { owner.ok(&rpc.Clear{Ref: at("f")}) },
		"a chown": func() { root.ok(chown("f", 1, 1)) },
	} {
		equal(t, "capable before "+name, root.ok(grant).Attr.HasCapability, true)
		change()
		root.fails(rpc.Code_NO_XATTR, getXattr("f", rpc.CapabilityXattr))
	}
	equal(t, "trusted.x", root.xattr("f", "trusted.x"), "1")
}
