package hdfs

import (
	"fmt"
	"strings"
	"testing"

	"dfs/gateway/hdfs/wire"
	"dfs/internal/require"
)

// changesWhileWriting has a file with bytes that the gateway has not committed. A mount would send these changes with that commit.
func (s site) changesWhileWriting(t *testing.T) {
	p, other, name := connect(t, s.first, root, "root"), connect(t, s.second, root, "root"), "/changes/f"
	out := p.create(name).addBlock()
	packet, err := out.packet(0, strings.Repeat("x", 200<<10))
	out.stream.send(packet[:len(packet)-1], err)
	s.WaitFor("the start of the packet", func() bool { return p.status(name).GetLength() > 0 })

	p.do("setPermission", &wire.SetPermissionRequest{Path: &name, Permission: mode(0o664)})
	equal(t, "the mode elsewhere", other.status(name).Permission.GetMode(), 0o664)
	p.do("setOwner", &wire.SetOwnerRequest{Path: &name, Owner: new("nobody")})
	equal(t, "the owner elsewhere", other.status(name).GetOwner(), "nobody")
	p.do("setTimes", &wire.SetTimesRequest{Path: &name, Modified: new(int64(5000)), Accessed: new(int64(-1))})
	equal(t, "the time elsewhere", other.status(name).GetModified(), 5000)
}

// handleWhileWriting asks for a file by its id just after each commit, when the gateway has its attributes at hand.
func (s site) handleWhileWriting(t *testing.T) {
	s.Shell("mkdir -m 700 $M/handle")
	out, other := connect(t, s.first, root, "root").create("/handle/f").addBlock(), connect(t, s.first, alice, "")
	handle := at(fmt.Sprint("/.reserved/.inodes/", *out.id))
	for i := range 10 {
		out.flush(i, "x")
		fails(t, other.try("getFileInfo", handle), "AccessControlException")
	}
	equal(t, "its owner's answer", out.status(handle.GetPath()).GetLength(), 10)
	require.OK(t, out.complete())
}

// handleOfCachedFile asks for a file by its id, when the gateway can answer for its directory from memory.
func (s site) handleOfCachedFile(t *testing.T) {
	s.Shell("mkdir -p $M/cached/open; echo secret > $M/cached/open/f; chmod 700 $M/cached")
	admin, other := connect(t, s.first, root, "root"), connect(t, s.first, alice, "")
	for range 5 {
		admin.do("getListing", &wire.ListRequest{Path: new("/cached/open")})
		equal(t, "the file", admin.read("/cached/open/f"), "secret\n")
		for _, name := range []string{"/cached/open", "/cached/open/f"} {
			handle := fmt.Sprint("/.reserved/.inodes/", admin.status(name).GetId())
			fails(t, other.try("getFileInfo", at(handle)), "AccessControlException")
			fails(t, other.try("getListing", &wire.ListRequest{Path: &handle}), "AccessControlException")
		}
		_, err := other.readBlock(admin.locate("/cached/open/f")[0], 0, 7)
		fails(t, err, "permission denied")
	}
}

// lostNames takes a file's name away after its writer's last flush. The writer must not believe that its bytes are there.
func (s site) lostNames(t *testing.T) {
	s.Shell("mkdir -m 777 $M/lost")
	p := connect(t, s.first, alice, "") // who cannot look into the other's trash
	for where, address := range map[string]string{"here": s.first, "elsewhere": s.second} {
		other := connect(t, address, root, "root")
		for how, take := range map[string]func(name string){
			"created": func(name string) { other.write(name, "theirs") },
			"deleted": func(name string) { other.do("delete", &wire.DeleteRequest{Path: &name, Recursive: new(false)}) },
			"renamed": func(name string) {
				other.write(name+".new", "theirs")
				other.do("rename2", &wire.RenameRequest{From: new(name + ".new"), To: &name, Overwrite: new(true)})
			},
		} {
			name := "/lost/" + how + "-" + where
			out := p.create(name).addBlock().flush(0, "mine")
			take(name)
			fails(t, out.complete(), "deleted or replaced")
		}
		out := p.create("/lost/moved").addBlock().flush(0, "mine")
		other.do("rename", &wire.RenameRequest{From: new("/lost/moved"), To: new("/lost/" + where)})
		require.OK(t, out.complete())
	}
}
