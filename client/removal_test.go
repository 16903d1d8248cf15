package client_test

import (
	"context"
	"fmt"
	"io/fs"
	"testing"

	"dfs/client"
	"dfs/client/internal/byref"
	"dfs/client/internal/removal"
	"dfs/rpc"
)

// rewording passes requests on, and takes the message out of each refusal. With
// noReason it takes the reason too, which an older namenode does not give.
type rewording struct {
	*client.Client
	noReason bool
}

func (r rewording) Call(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	reply, err := r.Client.Call(ctx, request)
	if err == nil {
		return reply, nil
	}
	refusal := &rpc.Error{Code: rpc.CodeOf(err)}
	if !r.noReason {
		refusal.Reason = rpc.AsError(err).Reason
	}
	return nil, refusal
}

func TestOnlyATreeWithoutSnapshotsIsRemovedEntryByEntry(t *testing.T) {
	const links = 1100 // more than the namenode checks in one request
	for _, noReason := range []bool{false, true} {
		t.Run(fmt.Sprint("noReason=", noReason), func(t *testing.T) {
			c, m := setUp(t, 3)
			user := client.WithCaller(ctx, &rpc.Caller{Uid: 1000, Gid: 1000, Name: "user"})
			check(t, m.Chmod(ctx, "/", 0o777))
			check(t, c.admin.MkdirAll(ctx, "/tree/z/inner", 0o777))
			for i := range links {
				check(t, m.Symlink(ctx, "x", fmt.Sprint("/tree/", i)))
			}
			remove := func() error {
				return removal.Tree(user, byref.New(rewording{m, noReason}), "/tree", client.LinkRef("/tree"), true)
			}
			refused := func(reason rpc.Error_Reason) {
				t.Helper()
				_, err := m.ByRef().Remove(user, &rpc.Remove{Ref: client.LinkRef("/tree"), Kind: rpc.Remove_TREE})
				fails(t, err, rpc.Code_NOT_EMPTY)
				if got := rpc.AsError(err).Reason; got != reason {
					t.Fatalf("the reason is %v, not %v", got, reason)
				}
			}

			check(t, c.admin.CreateSnapshot(ctx, "/tree/z/inner", "s"))
			for _, mode := range []fs.FileMode{0o700, 0o744, 0o777} { // only the last lets the user see the snapshot
				check(t, c.admin.Chmod(ctx, "/tree/z", mode))
				refused(rpc.Error_HAS_SNAPSHOTS)
				fails(t, remove(), rpc.Code_NOT_EMPTY)
				if left := must(m.Stat(ctx, "/tree")).Attr.Children; left != links+1 {
					t.Fatalf("%d entries are left", left)
				}
			}

			check(t, c.admin.DeleteSnapshot(ctx, "/tree/z/inner", "s"))
			refused(rpc.Error_TREE_TOO_LARGE)
			check(t, remove())
			_, err := m.Stat(ctx, "/tree")
			fails(t, err, rpc.Code_NOT_FOUND)
		})
	}
}
