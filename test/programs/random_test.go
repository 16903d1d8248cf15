package programs

import (
	"flag"
	"testing"
	"time"

	"dfs/test/cluster"
	"dfs/test/twin"
)

var (
	operations = flag.Int("operations", 4000, "how many operations TestRandomOverwritesAgreeWithALocalFile makes")
	seed       = flag.Uint64("seed", 1, "chooses those operations")
)

func TestRandomOverwritesAgreeWithALocalFile(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{
		Settings: []string{"block_size=1MiB", "trash_retention=5s"},
		Timeout:  5*time.Minute + time.Duration(*operations)*5*time.Millisecond,
	})
	second := c.NewMount()
	c.Shell("mkdir $M/dir; setfattr -n user.dfs.overwrite -v on $M/dir")
	outcome := twin.Run(t, c, twin.Plan{
		Paths: []string{c.Mount + "/dir/file", second.Dir + "/dir/file"}, Local: c.Dir + "/twin",
		Seed: *seed, Operations: *operations,
	})
	if outcome.Failure != "" {
		t.Fatal(outcome.Failure)
	}
	t.Log(outcome.Counts)
}
