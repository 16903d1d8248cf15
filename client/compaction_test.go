package client_test

import (
	"errors"
	"os"
	"testing"

	"dfs/client"
	"dfs/rpc"
)

func TestAnAppenderThatMayNotReadOutlastsACompaction(t *testing.T) {
	c, m := setUp(t, 3, "compact_after=0", "trash_retention=0", "block_size=16MiB")
	f := must(m.Create(ctx, "/log"))
	write(t, f, make([]byte, 10*miB))
	check(t, errors.Join(f.Sync(), f.Truncate(1), f.Close(), m.Chmod(ctx, "/log", 0o622)))

	user := client.WithCaller(ctx, &rpc.Caller{Uid: 1000, Gid: 1000, Name: "user"})
	log, want := must(c.client(0).OpenFile(user, "/log", os.O_WRONLY|os.O_APPEND, 0)), []byte{0}
	add := func() {
		_, _, err := log.Append(user, []byte("x"))
		check(t, errors.Join(err, log.Flush(user)))
		want = append(want, 'x')
	}
	add()
	c.set("compact_after=50ms")
	eventually(t, "a compaction", func() bool {
		add()
		return must(m.Stat(ctx, "/log")).Attr.Moves > 0
	})
	add()
	check(t, log.Close())
	c.expect("/log", want)
}
