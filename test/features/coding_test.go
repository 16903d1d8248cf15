package features

import (
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"dfs/internal/health"
	"dfs/test/cluster"
)

var (
	codedMiB  = flag.Int("mib", 32, "the size of the coded file, which has eight blocks")
	everyLoss = flag.Bool("every-loss", false, "lose each of the 84 sets of three shards, and not 3 of them")
)

// codedFile is a cluster with one file, $M/f, whose bytes are also in the local f.
type codedFile struct {
	*cluster.Cluster
	t testing.TB
}

func startWithFile(t testing.TB, mib int, options cluster.Options) codedFile {
	c := codedFile{cluster.Start(t, options), t}
	c.Shell(fmt.Sprintf("head -c %dM /dev/urandom > f; cp f $M/f", mib))
	c.WaitForHealth()
	return c
}

func (c codedFile) sh(script string) string {
	c.t.Helper()
	return c.Shell(functions + script)
}

// awaitHolders waits until every block has so many, and nothing else is left on the datanodes.
func (c codedFile) awaitHolders(count int) {
	c.t.Helper()
	c.sh(fmt.Sprintf(`await 'test "$(holders $M/f | xargs -n 1 | uniq)" = %d'`, count))
	c.WaitForHealth()
}

// firstHolders names the datanodes that hold the first block.
func (c codedFile) firstHolders() (names []string) {
	for holder := range strings.SplitSeq(strings.Fields(c.sh("get blocks $M/f"))[2], ",") {
		names = append(names, filepath.Base(holder))
	}
	return names
}

// shards returns the file of each BLOCK.SHARD on the datanodes that run.
func (c codedFile) shards() map[string]string {
	paths, err := filepath.Glob(filepath.Join(c.Data, "dn*/data/blocks/*/*"))
	must(c.t, err)
	shards := map[string]string{}
	for _, path := range paths {
		if node, _, _ := strings.Cut(strings.TrimPrefix(path, c.Data+"/"), "/"); c.Running(node) {
			shards[strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))] = path
		}
	}
	return shards
}

func (c codedFile) digests() map[string]string {
	digests := map[string]string{}
	for shard, path := range c.shards() {
		if file, err := os.Open(path); err == nil { // it may just have been replaced
			digest := crc32.NewIEEE() // not the checksum that the datanodes use
			_, _ = io.Copy(digest, file)
			digests[shard] = string(digest.Sum(nil))
			must(c.t, file.Close())
		}
	}
	return digests
}

func (c codedFile) revive(names ...string) {
	for _, name := range names {
		c.Restart(name)
		c.WaitForState(name, "live")
	}
}

func TestACodedFileOutlivesThreeShards(t *testing.T) {
	c := startWithFile(t, *codedMiB, cluster.Options{
		Datanodes: 12, Racks: 4, Timeout: time.Hour,
		Settings: []string{"heartbeat_interval=1s", fmt.Sprintf("block_size=%dk", *codedMiB<<10/8)},
	})
	c.sh("put ec rs-6-3 $M/f")
	c.awaitHolders(9)
	c.WaitFor("the replicas to go", func() bool { return len(c.shards()) == 8*9 })
	c.checkSpace()
	if report := c.sh("dfs fsck"); strings.Contains(report, "fatal") {
		t.Errorf("the shards are not spread over the racks:\n%s", report)
	}
	originals, holders := c.digests(), c.firstHolders()

	for set := range uint(1 << 9) {
		if bits.OnesCount(set) != 3 || !*everyLoss && set != 0o7 && set != 0o70 && set != 0o700 {
			continue
		}
		var lost []string
		for rest := set; rest != 0; rest &= rest - 1 {
			lost = append(lost, holders[bits.TrailingZeros(rest)])
		}
		c.Kill(lost...)
		c.sh("same f $M/f")
		c.revive(lost...)
	}

	c.Kill(holders[:4]...)
	c.sh(`dfs admin config io_timeout=1s
		fails 'Input/output error' dd if=$M/f iflag=direct bs=1M of=/dev/null
		await 'dfs fsck; test $? = 2'
		dfs admin config io_timeout=default`)
	c.revive(holders[3])

	rebuilt := func() bool { return maps.Equal(c.digests(), originals) }
	c.sh("dfs admin config dead_after=1s")
	c.WaitForState(holders[2], "dead")
	c.WaitForHealth()
	c.WaitFor("the rebuilt shards to equal the originals", rebuilt)

	shards := c.shards()
	names := slices.Sorted(maps.Keys(shards))
	c.damage(shards[names[0]]) // data, which a reader finds
	c.sh("same f $M/f")
	c.WaitFor("the corrupt shard to be replaced", rebuilt)
	c.damage(shards[names[8]]) // parity, which only the scrubber reads
	c.sh("dfs admin config scrub_interval=1s")
	c.WaitFor("the scrubbed shard to be replaced", rebuilt)
}

// checkSpace allows each datanode the log that it fills with zeros ahead, if the file is small.
func (c codedFile) checkSpace() {
	limit := 1.55 * float64(*codedMiB)
	if *codedMiB < 1024 {
		limit += 12 * 4
	}
	var used float64
	defer func() { c.t.Logf("%d MiB take %.1f MiB of disk", *codedMiB, used) }()
	c.WaitFor(fmt.Sprintf("the datanodes to use at most %.0f MiB", limit), func() bool {
		kib, err := strconv.Atoi(strings.TrimSpace(c.TryShell("du -ck $DATA/dn* | tail -1 | cut -f 1").Stdout))
		used = float64(kib) / 1024
		return err == nil && used <= limit
	})
}

func (c codedFile) damage(path string) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(c.t, err)
	_, err = file.WriteAt([]byte("not what was written"), 70000)
	must(c.t, err)
	must(c.t, file.Close())
}

// The client's tests cut the power at each step. This one kills real processes, in
// conversions that are throttled so as to be under way.
func TestAConversionOutlivesAnyProcess(t *testing.T) {
	c := startWithFile(t, 8, cluster.Options{Namenodes: 3, Datanodes: 5, Settings: []string{"heartbeat_interval=1s", "block_size=4m"}})
	kills := []func(){
		func() { c.Restart(c.Status().Leader) },
		func() { c.revive(c.firstHolders()[:2]...) },
		func() { c.KillAll(); c.Up() },
	}
	for _, kill := range kills {
		for _, form := range []struct {
			policy  string
			holders int
		}{{"rs-3-2", 5}, {"none", 3}} {
			c.sh("dfs admin config repair_bandwidth=64k; put ec " + form.policy + " $M/f")
			c.WaitForStatus("the conversion to be under way", func(s health.Status) bool { return s.Copying > 0 })
			kill()
			c.sh("same f $M/f; dfs admin config repair_bandwidth=default")
			c.awaitHolders(form.holders)
			c.sh("same f $M/f")
		}
	}
	c.sh("put trash off $M; rm $M/f")
	c.WaitFor("the datanodes to hold nothing", func() bool { return len(c.shards()) == 0 })
}
