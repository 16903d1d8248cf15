package gateway_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/sync/errgroup"

	"dfs/client"
	"dfs/gateway"
	"dfs/internal/require"
	"dfs/rpc"
	"dfs/test/cluster"
)

// server is a gateway's client, and the contexts of two of its users.
type server struct {
	*cluster.Cluster
	dfs      *client.Client
	uploads  gateway.Uploads
	ann, bob context.Context
}

func (s server) login(t *testing.T, name, uid string) context.Context {
	token := strings.TrimSpace(s.Run("dfs", "token", "--user", name, "--uid", uid))
	ctx, err := gateway.Authenticate(t.Context(), s.dfs, token)
	require.OK(t, err)
	return ctx
}

func (s server) expect(t *testing.T, name, want string) {
	t.Helper()
	got, err := s.dfs.ReadFile(t.Context(), name)
	require.OK(t, err)
	if string(got) != want {
		t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func (s server) create(t *testing.T, name, text string) {
	t.Helper()
	require.OK(t, s.uploads.Create(s.ann, name, strings.NewReader(text), gateway.UploadOptions{Mode: 0o644, Parents: true}))
}

var errBroken = errors.New("the peer has gone")

func brokenBody() io.Reader {
	return io.MultiReader(strings.NewReader("part"), iotest.ErrReader(errBroken))
}

func requireBroken(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, errBroken) {
		t.Fatalf("a broken body gives %v", err)
	}
}

func TestGateway(t *testing.T) {
	s := server{Cluster: cluster.Start(t, cluster.Options{Datanodes: 1, Settings: []string{"replication=1"}})}
	s.dfs = s.Client()
	s.uploads = gateway.NewUploads(s.dfs)
	s.ann, s.bob = s.login(t, "ann", "4001"), s.login(t, "bob", "4002")
	s.Shell("mkdir -m 1777 $M/tmp")

	t.Run("Authenticate", s.authenticate)
	t.Run("CreateIsAllOrNothing", s.createIsAllOrNothing)
	t.Run("CreateStopsAtAQuota", s.createStopsAtAQuota)
	t.Run("Rewrite", s.rewrite)
	t.Run("AppendAndTruncate", s.appendAndTruncate)
	t.Run("AppendsDoNotInterleave", s.appendsDoNotInterleave)
}

func (s server) authenticate(t *testing.T) {
	if ann := gateway.Bearer(s.ann); ann.Name != "ann" || ann.Uid != 4001 || gateway.Bearer(t.Context()) != nil {
		t.Errorf("the bearer is %v", ann)
	}
	for _, token := range []string{"", "unknown", "two words", strings.Repeat("x", 1000)} {
		_, err := gateway.Authenticate(t.Context(), s.dfs, token)
		require.Code(t, err, rpc.Code_UNAUTHENTICATED)
	}
}

func (s server) createIsAllOrNothing(t *testing.T) {
	const name = "/tmp/new/f"
	overwrite := gateway.UploadOptions{Mode: 0o644, Overwrite: true}
	require.Code(t, s.uploads.Create(s.ann, name, strings.NewReader("x"), overwrite), rpc.Code_NOT_FOUND)
	s.create(t, name, "first")
	require.Code(t, s.uploads.Create(s.ann, name, strings.NewReader("x"), gateway.UploadOptions{}), rpc.Code_EXISTS)
	require.Code(t, s.uploads.Create(s.bob, name, strings.NewReader("x"), overwrite), rpc.Code_ACCESS_DENIED)
	requireBroken(t, s.uploads.Create(s.ann, name, brokenBody(), overwrite))
	s.expect(t, name, "first")
	require.OK(t, s.uploads.Create(s.ann, name, strings.NewReader("second"), overwrite))
	s.expect(t, name, "second")

	requireBroken(t, s.uploads.Create(s.ann, "/tmp/partial", brokenBody(), overwrite))
	_, err := s.dfs.Stat(t.Context(), "/tmp/partial")
	require.Code(t, err, rpc.Code_NOT_FOUND)
}

func (s server) createStopsAtAQuota(t *testing.T) {
	s.create(t, "/tmp/small/f", "12345")
	require.OK(t, s.dfs.SetXattr(t.Context(), "/tmp/small", rpc.QuotaBytesXattr, []byte("8")))
	// The body would fail if it were read to its end.
	require.Code(t, s.uploads.Create(s.ann, "/tmp/small/g", brokenBody(), gateway.UploadOptions{}), rpc.Code_QUOTA)
	require.OK(t, s.uploads.Create(s.ann, "/tmp/small/f", strings.NewReader("12345678"), gateway.UploadOptions{Overwrite: true}))
}

func (s server) rewrite(t *testing.T) {
	const name = "/tmp/rewritten"
	s.create(t, name, "first")
	old, err := s.uploads.CheckRewrite(s.ann, name)
	require.OK(t, err)
	requireBroken(t, s.uploads.Rewrite(s.ann, name, old, brokenBody()))
	s.expect(t, name, "first")
	require.OK(t, s.uploads.Rewrite(s.ann, name, old, strings.NewReader("second")))
	s.expect(t, name, "second")

	require.OK(t, s.dfs.Symlink(s.bob, "rewritten", "/tmp/bobs"))
	_, err = s.uploads.CheckRewrite(s.ann, "/tmp/bobs")
	require.Code(t, err, rpc.Code_ACCESS_DENIED)
	require.OK(t, s.dfs.Symlink(s.ann, "rewritten", "/tmp/anns"))
	now, err := s.uploads.CheckRewrite(s.ann, "/tmp/anns")
	require.OK(t, err)
	if now.Inode != old.Inode {
		t.Errorf("the inode was %d, and is %d", old.Inode, now.Inode)
	}
}

func (s server) appendAndTruncate(t *testing.T) {
	const name = "/tmp/log"
	leases := gateway.NewLeases(s.dfs)
	empty, err := s.uploads.CreateEmpty(s.ann, name, gateway.UploadOptions{Mode: 0o644})
	require.OK(t, err)
	require.OK(t, leases.Append(s.ann, client.InodeRef(empty), strings.NewReader("one two")))
	requireBroken(t, leases.Append(s.ann, client.PathRef(name), brokenBody()))
	require.Code(t, leases.Append(s.bob, client.PathRef(name), strings.NewReader("x")), rpc.Code_ACCESS_DENIED)
	require.Code(t, leases.Truncate(s.ann, name, 8), rpc.Code_INVALID)
	s.expect(t, name, "one two")
	require.OK(t, leases.Truncate(s.ann, name, 3))
	s.expect(t, name, "one")

	f, err := s.dfs.Open(s.ann, name)
	require.OK(t, err)
	defer f.Close()
	var got strings.Builder
	require.Code(t, gateway.CopyRange(s.ann, &got, f, 1, 6), rpc.Code_CONFLICT)
	if got.String() != "ne" {
		t.Errorf("a range that passes the end gives %q", &got)
	}
}

func (s server) appendsDoNotInterleave(t *testing.T) {
	const name = "/tmp/shared"
	require.OK(t, s.uploads.Create(s.ann, name, strings.NewReader(""), gateway.UploadOptions{Mode: 0o666}))
	leases := gateway.NewLeases(s.dfs)
	anns, bobs := strings.Repeat("a", 1000), strings.Repeat("b", 1000)
	var both errgroup.Group
	for text, user := range map[string]context.Context{anns: s.ann, bobs: s.bob} {
		both.Go(func() error {
			return leases.Append(user, client.PathRef(name), iotest.OneByteReader(strings.NewReader(text)))
		})
	}
	require.OK(t, both.Wait())
	got, err := s.dfs.ReadFile(t.Context(), name)
	require.OK(t, err)
	if !slices.Contains([]string{anns + bobs, bobs + anns}, string(got)) {
		t.Errorf("the file holds %q", got)
	}
}

func TestOnlyAModeThatLetsTheOwnerWriteIsAppendable(t *testing.T) {
	for mode, want := range map[uint32]bool{0o644: true, 0o200: true, 0o466: false, 0: false} {
		if got := (gateway.UploadOptions{Mode: mode}).Appendable(); got != want {
			t.Errorf("mode %o: %v", mode, got)
		}
	}
}
