package client_test

import (
	"errors"
	"testing"

	"dfs/client"
	"dfs/rpc"
)

func TestAFileIsReplacedInPlaceAtTheFirstLevelToo(t *testing.T) {
	_, m := setUp(t, 3)
	check(t, m.Mkdir(ctx, "/d", 0o777))
	check(t, m.WriteFile(ctx, "/d/f", []byte("old"), 0o666))
	old := must(m.Stat(ctx, "/d/f")).Attr
	other := client.WithCaller(ctx, &rpc.Caller{Uid: 1000, Gid: 1000, Name: "other"})
	broken := errors.New("broken off")
	for _, step := range []struct {
		failure error
		want    string
	}{{broken, "old"}, {nil, "newer"}} {
		err := client.ReplaceInSteps(m, other, client.PathRef("/d/f"), old, func(f *client.File) error {
			must(f.Write([]byte("newer")))
			return step.failure
		})
		entries, got := must(m.ReadDir(ctx, "/d")), string(must(m.ReadFile(ctx, "/d/f")))
		if !errors.Is(err, step.failure) || got != step.want || len(entries) != 1 || must(m.Stat(ctx, "/d/f")).Attr.Inode != old.Inode {
			t.Errorf("got %v, %q and %v", err, got, entries)
		}
	}
	if deletions := must(m.ReadDir(ctx, "/.trash/other")); len(deletions) != 1 {
		t.Errorf("the trash has %v", deletions)
	}
}

func TestAReplacementFollowsNoLinkThatCameMeanwhile(t *testing.T) {
	_, m := setUp(t, 3)
	check(t, m.WriteFile(ctx, "/f", []byte("old"), 0o666))
	check(t, m.WriteFile(ctx, "/precious", []byte("precious"), 0o600))
	err := m.ReplaceContents(ctx, "/f", func(f *client.File) error {
		must(f.Write([]byte("newer")))
		return errors.Join(m.Remove(ctx, "/f"), m.Symlink(ctx, "precious", "/f"))
	})
	if got := string(must(m.ReadFile(ctx, "/precious"))); err == nil || got != "precious" {
		t.Errorf("got %v, and the link's target holds %q", err, got)
	}
}
