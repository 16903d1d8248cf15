package client_test

import (
	"os"
	"testing"

	"dfs/client"
	"dfs/rpc"
)

func TestRecoverLeaseFencesEveryKindOfWriter(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	old, next := c.client(0), c.client(0)
	write := func(f *client.File, text string) error {
		if _, err := f.Write([]byte(text)); err != nil {
			return err
		}
		return f.Sync()
	}
	for name, prepare := range map[string]func(f *client.File){
		"/in-a-block":     func(*client.File) {},
		"/between-blocks": func(f *client.File) { must(old.Checksum(ctx, f.Name())) }, // that ends its writer
		"/after-its-turn": func(f *client.File) {
			other := must(next.OpenFile(ctx, f.Name(), os.O_WRONLY|os.O_APPEND, 0))
			must(other.HoldLease(ctx, rpc.TurnWait*10))
			check(t, other.Close())
		},
	} {
		f := must(old.OpenFile(ctx, name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))
		check(t, write(f, "old "))
		prepare(f)
		must(next.RecoverLease(ctx, client.PathRef(name)))
		if err := write(f, "late "); rpc.AsError(err).GetReason() != rpc.Error_LEASE_RECOVERED {
			t.Errorf("%s: the old writer got %v", name, err)
		}

		again := must(old.OpenFile(ctx, name, os.O_WRONLY|os.O_APPEND, 0))
		check(t, write(again, "new"))
		if write(f, "later ") == nil || f.Truncate(0) == nil {
			t.Errorf("%s: the old writer goes on under its client's new lease", name)
		}
		f.Close()
		check(t, again.Close())
		if got := string(must(next.ReadFile(ctx, name))); got != "old new" {
			t.Errorf("%s holds %q", name, got)
		}
	}
}
