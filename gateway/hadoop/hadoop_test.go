package hadoop

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"syscall"
	"testing"

	"dfs/gateway"
	"dfs/internal/require"
	"dfs/rpc"
	"dfs/test/cluster"
)

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestStatus(t *testing.T) {
	h := New(nil, &rpc.Credential{Role: string(rpc.RoleUser), Name: "ann", Uid: 4001})
	attr := &rpc.Attr{Inode: 7, Uid: 4001, Gid: 4002, Size: 5, BlockSize: 1 << 20, Replication: 2, Children: 3, Mtime: 1_999_999, Target: []byte("t")}
	common := Status{Name: "n", ID: 7, Owner: "ann", Group: "4002", Permission: 0o1750, Modified: 1}
	file, directory, symlink := common, common, common
	file.Type, file.Length, file.BlockSize, file.Replication = File, 5, 1<<20, 2
	directory.Type, directory.Children = Directory, 3
	symlink.Type, symlink.Target = Symlink, "t"
	for kind, want := range map[uint32]Status{syscall.S_IFREG: file, syscall.S_IFIFO: file, syscall.S_IFDIR: directory, syscall.S_IFLNK: symlink} {
		attr.Mode = kind | 0o7750
		equal(t, h.Status("n", attr), want)
	}
}

func TestEveryCodingHasAPolicy(t *testing.T) {
	for _, name := range rpc.CodingNames() {
		coding, _ := rpc.ParseCoding(name)
		policy := PolicyOf(coding)
		if coding.GetData() == 0 {
			equal(t, policy, nil)
		} else if policy == nil || policy.Name != strings.ToUpper(name)+"-1024k" {
			t.Errorf("%s shows as %+v", name, policy)
		}
	}
}

func TestHolesAreBlocksThatAreNotMissing(t *testing.T) {
	layout := &rpc.Layout{
		End:       50,
		Extents:   []*rpc.Extent{{Offset: 10, Length: 10, Block: 1}, {Offset: 30, Length: 10, Block: 2}},
		Locations: []*rpc.Location{{Holders: []*rpc.Holder{{}}}, {}},
	}
	var got []string
	for _, block := range blocksOf(layout, 5) {
		got = append(got, fmt.Sprint(block.Offset, block.Length, block.ID, block.Missing()))
	}
	equal(t, strings.Join(got, ", "), "5 5 0 false, 10 10 1 false, 20 10 0 false, 30 10 2 true, 40 10 0 false")
}

// user is the admin of a test's cluster.
type user struct {
	*FileSystem
	cluster *cluster.Cluster
	ctx     context.Context
}

func TestFileSystem(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Datanodes: 1, Settings: []string{"replication=1", "block_size=1m"}})
	dfs := c.Client()
	ctx, err := gateway.Authenticate(t.Context(), dfs, strings.TrimSpace(c.Run("dfs", "token")))
	require.OK(t, err)
	u := user{New(dfs, gateway.Bearer(ctx)), c, ctx}
	t.Run("BlocksAndChecksums", u.blocksAndChecksums)
	t.Run("ContentSummary", u.contentSummary)
	t.Run("RenameAndDelete", u.renameAndDelete)
}

func (u user) blocksAndChecksums(t *testing.T) {
	const mib = 1 << 20
	data := make([]byte, 2*mib+5)
	require.OK(t, u.dfs.WriteFile(u.ctx, "/big", data, 0o644))
	file, err := u.Readable(u.ctx, "/big")
	require.OK(t, err)
	var offsets []uint64
	require.OK(t, u.Blocks(u.ctx, file, mib-1, 2, func(block Block) error {
		offsets = append(offsets, block.Offset)
		return nil
	}))
	if !slices.Equal(offsets, []uint64{0, mib}) {
		t.Errorf("two bytes are in the blocks at %v", offsets)
	}
	last, err := u.LastBlock(u.ctx, file)
	require.OK(t, err)
	equal(t, fmt.Sprint(last.Offset, last.Length, len(last.Holders)), fmt.Sprint(2*mib, 5, 1))

	sum, err := u.CompositeChecksum(u.ctx, "/big")
	require.OK(t, err)
	equal(t, fmt.Sprintf("%x", sum.Bytes), fmt.Sprintf("%08x", crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))))
	sum, err = u.MD5Checksum(u.ctx, "/big")
	require.OK(t, err)
	equal(t, sum.Algorithm, "MD5-of-2048MD5-of-512CRC32C")
	_, err = u.Readable(u.ctx, "/")
	equal(t, Exception(rpc.CodeOf(err)), FileNotFound)
}

func (u user) contentSummary(t *testing.T) {
	u.cluster.Shell("mkdir -p $M/tree/sub; printf 12345 > $M/tree/sub/f")
	want := ContentSummary{Files: 1, Directories: 2, Length: 5, SpaceConsumed: 5}
	for _, step := range []struct{ names, bytes, wantNames, wantBytes int64 }{
		{NoQuota, KeepQuota, NoQuota, NoQuota},
		{10, 100, 10, 100},
		{KeepQuota, NoQuota, 10, NoQuota},
	} {
		require.OK(t, u.SetQuota(u.ctx, "/tree", step.names, step.bytes))
		got, err := u.ContentSummary(u.ctx, "/tree")
		require.OK(t, err)
		want.NameQuota, want.SpaceQuota = step.wantNames, step.wantBytes
		equal(t, got, want)
	}
}

func (u user) renameAndDelete(t *testing.T) {
	u.cluster.Shell("mkdir -p $M/r/dir; touch $M/r/{a,b,c,d}")
	trash, err := u.TrashRoot(u.ctx)
	require.OK(t, err)
	outcome := func(done bool, err error) string { return fmt.Sprint(done, rpc.CodeOf(err)) }
	equal(t, outcome(u.Rename(u.ctx, "/r/a", "/r/dir", RenameInto)), "true OK")
	equal(t, outcome(u.Rename(u.ctx, "/r/b", "/r/c", RenameInto)), "false OK")
	equal(t, outcome(u.Rename(u.ctx, "/r/b", "/r/c", RenameNoReplace)), "false EXISTS")
	equal(t, outcome(u.Rename(u.ctx, "/r/b", "/r/c", RenameOverwrite)), "true OK")
	equal(t, outcome(u.Rename(u.ctx, "/r/d", trash+"/Current/r/d", RenameNoReplace)), "true OK")
	equal(t, outcome(u.Delete(u.ctx, "/r/none", false)), "false OK")
	equal(t, outcome(u.Delete(u.ctx, "/r/dir", false)), "false NOT_EMPTY")
	equal(t, outcome(u.Delete(u.ctx, "/", true)), "false OK")

	for dir, want := range map[string]string{"/r": "[c dir]", "/r/dir": "[a]", "/r/c": "[]"} {
		var names []string
		require.OK(t, u.List(u.ctx, dir, "", func(entry Status) error {
			names = append(names, entry.Name)
			return nil
		}))
		equal(t, fmt.Sprint(names), want)
	}
}
