package namespace

import (
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"dfs/rpc"
)

// newTeams returns root, and root confined to /teams/a. Each team has the file f.
func newTeams(t *testing.T) (root, confined *user) {
	c := newCluster(t)
	root, confined = c.login(0), c.login(0)
	confined.caller.Subdir, confined.caller.Checked = []byte("/teams/a"), true
	root.ok(mkdir("/teams", 0o755))
	for _, team := range []string{"/teams/a", "/teams/ab"} {
		root.ok(mkdir(team, 0o777))
		root.write(team+"/f", 10)
	}
	return root, confined
}

func TestNoPathLeadsOutOfAConfinedTree(t *testing.T) {
	root, confined := newTeams(t)
	root.ok(snap("/", "all"))
	root.ok(snap("/teams/ab", "theirs"))
	confined.ok(snap("/teams/a", "own"))
	confined.ok(symlink("/teams/ab", "/teams/a/absolute"))
	confined.ok(symlink("../ab", "/teams/a/relative"))
	confined.ok(symlink("/teams/a", "/teams/a/back"))
	for _, path := range []string{
		"/teams/ab", "/teams/ab/f", "/teams/missing", "/teams/a/../ab/f", "/teams/ab/../a/f", "/teams/a/absolute/f", "/teams/a/relative/f",
		"/.snapshot", "/.snapshot/all/teams/a/f", "/teams/.snapshot", "/teams/a/.snapshot/own/../../../ab/f",
	} {
		confined.fails(rpc.Code_ACCESS_DENIED, stat(path))
	}
	for _, path := range []string{"/teams/a/../a/f", "/teams/a/back/f", "/teams/a/.snapshot/own/f"} {
		equal(t, path, confined.attr(path).Size, 10)
	}
	equal(t, "the listings", words(append(confined.ls("/"), confined.ls("/teams")...)), "teams a")
	equal(t, "the children", confined.attr("/teams").Children, 1)
	equal(t, "the usage", confined.ok(&rpc.Summarize{Ref: at("/")}).Usage.Bytes, root.ok(&rpc.Summarize{Ref: at("/teams/a")}).Usage.Bytes)
	equal(t, "the snapshots", len(confined.ok(&rpc.ListSnapshots{}).Snapshots), 1)

	for _, change := range []proto.Message{
		touch("/teams/new"), mkdir("/new", 0o755), mv("/teams/a/f", "/teams/f"), mv("/teams/ab/f", "/teams/a/g"), ln("/teams/ab/f", "/teams/a/g"),
		ln("/teams/a/f", "/f"), chmod("/teams", 0o777), snap("/teams", "s"), unsnap("/", "all"), rmTree("/teams"), rmTree("/teams/a/.."),
	} {
		confined.fails(rpc.Code_ACCESS_DENIED, change)
	}
	confined.fails(rpc.Code_INVALID, rmTree("/teams/a"))
	confined.fails(rpc.Code_NOT_PERMITTED, setXattr("/teams/a", rpc.QuotaBytesXattr, "1T"))
	confined.ok(mkdir("/teams/a/d", 0o755))
	confined.ok(setXattr("/teams/a/d", rpc.QuotaBytesXattr, "1000"))

	// The tree is whichever directory has the path, and never a link.
	root.ok(mv("/teams/a", "/teams/old"))
	confined.fails(rpc.Code_NOT_FOUND, mkdir("/teams/a", 0o755))
	root.ok(symlink("old", "/teams/a"))
	confined.fails(rpc.Code_ACCESS_DENIED, stat("/teams/a/f"))
}

// A new kind of request is covered without being named here.
func TestEveryRequestIsConfined(t *testing.T) {
	root, confined := newTeams(t)
	file, dir := root.attr("/teams/ab/f"), root.attr("/teams/ab")
	fields := new(rpc.Request).ProtoReflect().Descriptor().Oneofs().ByName("op").Fields()
	for _, ref := range []*rpc.Ref{at("/teams/ab/f"), at("/teams/ab"), at("/teams/ab/new"), byID(file), byID(dir), {Inode: dir.Inode, Path: []byte("f")}} {
		for i := range fields.Len() {
			request := new(rpc.Request)
			op := request.ProtoReflect().Mutable(fields.Get(i)).Message()
			if handlers[request.Operation()] == nil || request.GetLetGo() != nil {
				continue
			}
			aimAt(op, ref, file.Inode)
			before := dump(root.State, sessions, replies)
			if reply := confined.do(op.Interface()); reply.Error == nil || string(before) != string(dump(root.State, sessions, replies)) {
				t.Errorf("%s of %v: %v", request.Operation().Name, ref, reply)
			}
		}
	}
}

// aimAt makes each field that can name a file name one, and asks for a real lock.
func aimAt(op protoreflect.Message, ref *rpc.Ref, inode uint64) {
	for i := range op.Descriptor().Fields().Len() {
		switch field := op.Descriptor().Fields().Get(i); {
		case field.IsList():
		case field.Message() == ref.ProtoReflect().Descriptor():
			op.Set(field, protoreflect.ValueOf(ref.ProtoReflect()))
		case field.Name() == "lock":
			op.Set(field, protoreflect.ValueOf((&rpc.Lock{Kind: rpc.Lock_SHARED}).ProtoReflect()))
		case field.Name() == "inode":
			op.Set(field, protoreflect.ValueOf(inode))
		case field.Name() == "path":
			op.Set(field, protoreflect.ValueOf([]byte("/teams/ab/f")))
		}
	}
}

func TestNoInodeNumberLeadsOutOfAConfinedTree(t *testing.T) {
	root, confined := newTeams(t)
	root.ok(snap("/", "all"))
	unnamed := &rpc.Create{Ref: at("/teams/a"), Mode: syscall.S_IFREG | 0o666, Unnamed: true}
	for _, attr := range []*rpc.Attr{root.attr("/teams/ab/f"), root.attr("/.snapshot/all/teams/a/f"), root.attr("/.snapshot"), root.ok(unnamed).Attr} {
		confined.fails(rpc.Code_STALE, &rpc.Stat{Ref: byID(attr)})
	}
	own := confined.ok(unnamed).Attr
	root.restart()
	confined.ok(&rpc.Link{From: byID(own), To: at("/teams/a/named")})

	root.ok(ln("/teams/ab/f", "/teams/a/shared"))
	equal(t, "the directories of a link", confined.xattr("/teams/a/shared", rpc.DirectoriesXattr), "/teams/a\x00")

	// Starting at a passage needs the same permissions as walking there.
	root.ok(chmod("/", 0o700))
	ann := root.login(1001)
	ann.caller.Subdir = confined.caller.Subdir
	ann.fails(rpc.Code_ACCESS_DENIED, &rpc.Stat{Ref: &rpc.Ref{Inode: root.attr("/teams").Inode, Path: []byte("a/f")}})
}

func TestAConfinedCallerSeesOnlyItsPartOfTheTrash(t *testing.T) {
	root, confined := newTeams(t)
	root.login(1001).ok(rm("/teams/ab/f"))
	root.write("/teams/ab/g", 1)
	theirs := root.attr("/teams/ab/g")
	root.ok(rm("/teams/ab/g"))
	root.ok(rm("/teams/a/f"))

	seen := words(confined.find("/.trash"))
	if !strings.Contains(seen, "teams/a/f") || strings.Contains(seen, "ab") || len(confined.ls("/.trash")) != 1 {
		t.Errorf("the trash shows %s", seen)
	}
	confined.fails(rpc.Code_NOT_FOUND, stat("/.trash/1001"))
	confined.fails(rpc.Code_STALE, &rpc.Open{Ref: byID(theirs)})
	deletion := confined.deletions()[0]
	confined.fails(rpc.Code_ACCESS_DENIED, stat(deletion+"/teams/ab/g"))
	confined.fails(rpc.Code_ACCESS_DENIED, rmTree(deletion))
	for _, path := range []string{"/", "/teams", "/teams/ab/g"} {
		confined.fails(rpc.Code_ACCESS_DENIED, &rpc.RestoreTrash{Path: []byte(path)})
	}
	equal(t, "the restored", confined.ok(&rpc.RestoreTrash{Path: []byte("/teams/a")}).Count, 1)
	equal(t, "the other team's files", words(root.ls("/teams/ab")), "")
}

func TestAFileThatHadThePathOfAConfinedTreeIsOutside(t *testing.T) {
	root, confined := newTeams(t)
	root.ok(mv("/teams/a", "/teams/aside"))
	root.write("/teams/a", 5)
	root.ok(rm("/teams/a"))
	root.ok(mv("/teams/aside", "/teams/a"))
	confined.fails(rpc.Code_NOT_FOUND, &rpc.RestoreTrash{Path: []byte("/teams/a"), To: []byte("/teams/a/got")})
}

func TestAConfinedRootsSnapshotsCountTowardItsQuota(t *testing.T) {
	root, confined := newTeams(t)
	root.ok(setXattr("/teams/a", rpc.QuotaBytesXattr, "1000"))
	confined.ok(snap("/teams/a", "s"))
	confined.ok(destroy("/teams/a/f"))
	root.finishMaintenance()
	equal(t, "what the snapshot keeps", confined.ok(&rpc.ListQuotas{}).Quotas[0].Snapshots.GetBytes(), 10)
}
