// Package up_test runs `dfs up` as people do, and tries the failures that they try.
package up_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"dfs/internal/health"
	"dfs/test/cluster"
)

// block is a line of user.dfs.blocks.
type block struct {
	offset, length int64
	nodes, racks   []string
}

func blocksOf(t *testing.T, c *cluster.Cluster, name string) (blocks []block) {
	t.Helper()
	for line := range strings.Lines(c.Shell("getfattr --only-values -n user.dfs.blocks $M/" + name)) {
		var b block
		var holders string
		if _, err := fmt.Sscan(line, &b.offset, &b.length, &holders); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		for holder := range strings.SplitSeq(holders, ",") {
			b.nodes = append(b.nodes, path.Base(holder))
			if rack := path.Dir(holder); !slices.Contains(b.racks, rack) {
				b.racks = append(b.racks, rack)
			}
		}
		blocks = append(blocks, b)
	}
	return blocks
}

func TestGoSourceTreeIsTheSameOnTwoMounts(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Timeout: 10 * time.Minute})
	c.NewMount()
	c.Shell(`src=$(go env GOROOT)/src; cp -r "$src/." $M/src; diff -r "$src" $M/src; diff -r "$src" $N/src`)
}

func TestLargeFileIsCutIntoBlocks(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	c.NewMount()
	c.Shell(`head -c 514M /dev/urandom > big; cp big $M/big; cmp big $M/big; cmp big $N/big`)
	var lengths []int64
	for _, block := range blocksOf(t, c, "big") {
		lengths = append(lengths, block.length)
	}
	if want := []int64{128 << 20, 128 << 20, 128 << 20, 128 << 20, 2 << 20}; !slices.Equal(lengths, want) {
		t.Errorf("the blocks have %v bytes, want %v", lengths, want)
	}
}

func TestClosedFilesSurviveKillingEveryProcess(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	for round := range 3 {
		c.Shell(fmt.Sprintf(`mkdir -p local/%d; cd local
			for i in $(seq 30); do head -c $((i * i * 1001)) /dev/urandom > %[1]d/$i; done
			cp -r %[1]d $M/tmp; mv $M/tmp $M/%[1]d; echo %[1]d | tee -a log >> $M/log`, round))
		c.KillAll()
		c.Up()
		c.Shell(`diff -r local $M`)
	}
}

func TestReplicationChangesTheCopiesOnDisk(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	c.Shell(`(echo a-line-to-find-on-disk; head -c 8M /dev/urandom) > f; cp f $M/f`)
	await := func(copies int) {
		t.Helper()
		c.WaitFor(fmt.Sprint(copies, " copies on the disks"), func() bool {
			found := c.TryShell(`cd $DATA; grep -rl a-line-to-find-on-disk dn* | cut -d/ -f1 | sort -u`).Stdout
			return len(strings.Fields(found)) == copies && c.Shell(`getfattr --only-values -n user.dfs.replicas $M/f`) == fmt.Sprint(copies)
		})
	}
	await(3)
	for _, copies := range []int{4, 1} {
		c.Shell(fmt.Sprintf(`setfattr -n user.dfs.replication -v %d $M/f`, copies))
		await(copies)
	}
	c.NewMount()
	c.Shell(`cmp f $N/f`)
}

func TestThreeReplicasLieOnTwoRacksAndOutliveAHolder(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Datanodes: 6, Racks: 3, Settings: []string{"block_size=1m"}})
	c.Shell(`head -c 20M /dev/urandom > f; cp f $M/f`)
	c.WaitForHealth()
	blocks := blocksOf(t, c, "f")
	if len(blocks) != 20 {
		t.Errorf("got %d blocks, want 20", len(blocks))
	}
	for _, block := range blocks {
		if len(block.nodes) != 3 || len(block.racks) != 2 {
			t.Errorf("a block is on %v, racks %v", block.nodes, block.racks)
		}
	}
	c.NewMount()
	c.Kill(blocks[0].nodes[0])
	c.Shell(`cmp f $N/f`)
}

func TestClosedBytesCannotBeOverwritten(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	result := c.TryShell(`echo original > $M/f; echo other | dd of=$M/f conv=notrunc`)
	if result.Status == 0 || !strings.Contains(result.Stderr, "Operation not permitted") || c.Shell(`cat $M/f`) != "original\n" {
		t.Errorf("got %+v", result)
	}
}

func TestAppendsMakeOneBlock(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	c.Shell(`for i in $(seq 500); do echo $i >> $M/log; done; seq 500 | cmp - $M/log`)
	if blocks := blocksOf(t, c, "log"); len(blocks) != 1 {
		t.Errorf("got %d blocks", len(blocks))
	}
	c.WaitForStatus("one block in all", func(s health.Status) bool { return s.Blocks == 1 })
}

func TestAFileThatWasOpenInACrashCanBeWrittenAtOnce(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Settings: []string{"lease_timeout=1h"}})
	writer := c.Background("writer", c.Script(`exec 3>> $M/log; echo a >&3; echo written; exec sleep 600`))
	writer.WaitForLog("written")
	c.KillAll()
	writer.Kill()
	c.Up()
	if got := c.Shell(`echo b >> $M/log; cat $M/log`); got != "a\nb\n" {
		t.Errorf("got %q", got)
	}
}
