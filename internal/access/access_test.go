package access

import (
	"testing"

	"dfs/rpc"
)

var (
	owner    = User{UID: 1, GID: 10}
	member   = User{UID: 2, GID: 20, Groups: []uint32{10}}
	stranger = User{UID: 3, GID: 30}
	root     = UserOf(&rpc.Caller{})
)

func file(mode uint32) File { return File{Mode: typeRegular | mode, UID: 1, GID: 10} }
func dir(mode uint32) File  { return File{Mode: typeDirectory | mode, UID: 1, GID: 10} }

func TestRules(t *testing.T) {
	theirs := File{Mode: typeRegular, UID: stranger.UID}
	for rule, holds := range map[string]bool{
		"only the owner's bits count for the owner": !owner.May(file(0o077), Read) && owner.May(file(0o400), Read),
		"only the group's bits count for a member":  !member.May(file(0o707), Read) && member.May(file(0o040), Read),
		"the other bits count for the rest":         !stranger.May(file(0o770), Read) && stranger.May(file(0o004), Read),
		"every right is needed":                     !owner.May(file(0o500), Read|Write),
		"root passes":                               root.May(file(0), Read|Write) && root.MayMakeDevice() && !owner.MayMakeDevice(),
		"no caller is not root":                     !UserOf(nil).Owns(File{}),
		"an owner could chmod":                      owner.OwnsOrMay(file(0), Write) && !member.OwnsOrMay(file(0), Write),
		"a sticky directory protects entries":       !member.StickyAllowsRemove(dir(0o1777), theirs) && member.StickyAllowsRemove(dir(0o777), theirs),
		"but not from either owner":                 owner.StickyAllowsRemove(dir(0o1777), theirs) && stranger.StickyAllowsRemove(dir(0o1777), theirs),
		"a sticky directory protects its xattrs":    !member.StickyAllowsXattrs(dir(0o1777)) && member.StickyAllowsXattrs(file(0o1777)),
		"a link takes reading and writing":          member.MayLink(file(0o660)) && !member.MayLink(file(0o640)) && owner.MayLink(file(0)),
		"set-id programs are not linked":            !member.MayLink(file(0o4666)) && !member.MayLink(file(0o2676)) && member.MayLink(file(0o2666)),
		"a planted symlink is not followed":         !root.MayFollow(dir(0o1777), theirs) && stranger.MayFollow(dir(0o1777), theirs) && root.MayFollow(dir(0o1775), theirs),
		"a write clears set-id bits":                owner.ModeAfterWrite(0o6755) == 0o755 && owner.ModeAfterWrite(0o6745) == 0o2745 && root.ModeAfterWrite(0o6755) == 0o6755,
		"a setgid directory is inherited":           stranger.NewFile(dir(0o2777), typeDirectory, 0) == File{Mode: typeDirectory | setgid, UID: 3, GID: 10},
		"a stranger makes no setgid file":           stranger.NewFile(dir(0o2777), 0o2755, 0) == File{Mode: 0o755, UID: 3, GID: 10},
		"another directory passes on nothing":       stranger.NewFile(dir(0o777), 0o2755, 0) == File{Mode: 0o2755, UID: 3, GID: 30},
	} {
		if !holds {
			t.Errorf("not true: %s", rule)
		}
	}
}

func TestChanges(t *testing.T) {
	now := &rpc.AttrChange{AtimeNow: true, MtimeNow: true}
	for name, c := range map[string]struct {
		user          User
		before, after File
		change        *rpc.AttrChange
		want          Verdict
	}{
		"nothing":               {stranger, file(0), file(0), nil, Allowed},
		"another's chmod":       {member, file(0o777), File{}, &rpc.AttrChange{Mode: new(uint32(0))}, NeedsOwner},
		"one time":              {member, file(0o777), File{}, &rpc.AttrChange{MtimeNow: true}, NeedsOwner},
		"touch":                 {member, file(0o660), file(0o660), now, Allowed},
		"touch without writing": {member, file(0o640), File{}, now, NeedsWrite},
		"giving away":           {owner, file(0), File{}, &rpc.AttrChange{Uid: new(uint32(2))}, NeedsPrivilege},
		"another group":         {owner, file(0), File{}, &rpc.AttrChange{Gid: new(uint32(20))}, NeedsGroup},
		"chown of a program":    {root, file(0o6755), File{Mode: typeRegular | 0o755, UID: 2, GID: 10}, &rpc.AttrChange{Uid: new(uint32(2))}, Allowed},
		"chown of a directory":  {root, dir(0o6755), File{Mode: typeDirectory | 0o6755, UID: 2, GID: 10}, &rpc.AttrChange{Uid: new(uint32(2))}, Allowed},
		"setgid out of a group": {User{UID: 1}, file(0), file(0o755), &rpc.AttrChange{Mode: new(uint32(0o2755))}, Allowed},
	} {
		if got := c.user.CheckChange(c.before, c.change); got != c.want {
			t.Errorf("%s: got verdict %d, want %d", name, got, c.want)
		}
		if got := c.user.AfterChange(c.before, c.change); c.want == Allowed && got != c.after {
			t.Errorf("%s: got %+v, want %+v", name, got, c.after)
		}
	}
}

func TestNothingIsAllocated(t *testing.T) {
	caller, attr, change := &rpc.Caller{Uid: 2, Groups: []uint32{10}}, &rpc.Attr{Gid: 10}, &rpc.AttrChange{Gid: new(uint32(10))}
	allocations := testing.AllocsPerRun(10, func() {
		u, f := UserOf(caller), FileOf(attr)
		u.CheckChange(u.AfterChange(f, change), change)
		u.MayLink(f)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
