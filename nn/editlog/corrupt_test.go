package editlog

import (
	"fmt"
	"iter"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

// harms yields a copy of a log for each way to harm one file: each block
// corrupted, and the file unreadable, cut in half or removed.
func harms(t *testing.T, fs *faultdisk.FS) iter.Seq2[string, *faultdisk.FS] {
	return func(yield func(string, *faultdisk.FS) bool) {
		for _, path := range filesOf(fs, logDir) {
			data := readFile(t, fs, path)
			ways := map[string]func(*faultdisk.FS) error{
				"removed": func(fs *faultdisk.FS) error { return fs.Remove(path) },
				"halved":  func(fs *faultdisk.FS) error { return disk.WriteFile(fs, path, []byte(data[:len(data)/2])) },
				"unreadable": func(fs *faultdisk.FS) error {
					fs.Inject(func(op faultdisk.Op) error {
						if op.Kind == faultdisk.Read && op.Path == path && len(filesOf(fs, ".old")) == 0 {
							return syscall.EIO
						}
						return nil
					})
					return nil
				},
			}
			for offset := 0; offset < len(data); offset += faultdisk.BlockSize {
				ways[fmt.Sprint("corrupt at ", offset)] = func(fs *faultdisk.FS) error { return fs.Corrupt(path, int64(offset)) }
			}
			for way, harm := range ways {
				harmed := copyOf(t, fs)
				must(t, harm(harmed))
				if !yield(path+" "+way, harmed) {
					return
				}
			}
		}
	}
}

// fill commits 22 edits, with checkpoints after 8 and after 15.
func fill(t *testing.T, leader, checkpointer *node) {
	for _, count := range []int{8, 15} {
		leader.commitUpTo(t, count)
		synctest.Wait()
		must(t, checkpointer.log.Checkpoint(t.Context()))
	}
	leader.commitUpTo(t, 22)
	synctest.Wait()
}

var manualCheckpoints = limits{segment: small.segment, checkpoint: 1 << 30, cache: small.cache}

func TestAnOnlyVoterWithAnyOneFaultIsWholeOrRefuses(t *testing.T) {
	for _, idle := range []bool{true, false} {
		scenario(t, func(t *testing.T, fs *faultdisk.FS, config Config) {
			config.limits = &manualCheckpoints
			n := createAndLead(t, config)
			fill(t, n, n)
			if idle {
				time.Sleep(2 * idleInterval)
			}
			fs = fs.PowerCut()
			lastPath, lastOffset := lastBatchPage(t, fs)
			refusals := 0
			for harm, harmed := range harms(t, fs) {
				n, err := start(configOn(harmed, "nn1"))
				if rpc.CodeOf(err) == rpc.Code_CORRUPT && strings.Contains(harm, "segment") && strings.Contains(err.Error(), "backup") {
					refusals++
					continue
				}
				if err != nil {
					t.Fatalf("%s: %v", harm, err)
				}
				want := 22
				if !idle && harm == fmt.Sprint(lastPath, " corrupt at ", lastOffset) {
					want--
				}
				must(t, n.awaitLead())
				if got := len(n.all()); got != want {
					t.Errorf("%s: %d edits are left", harm, got)
				}
				n.commitUpTo(t, 30)
				must(t, n.stop())
				n = lead(t, configOn(harmed.PowerCut(), "nn1"))
				n.mustHave(t, 30)
				must(t, n.stop())
			}
			if refusals == 0 {
				t.Error("nothing was refused")
			}
		})
	}
}

func TestOneOfThreeVotersWithAnyOneFaultLosesNothing(t *testing.T) {
	withCluster(t, three, func(t *testing.T, c *cluster) {
		c.limits = manualCheckpoints
		c.stop("nn2")
		victim := c.start("nn2")
		time.Sleep(electionTimeout)
		fill(t, c.leader(), victim)
		// The last edit is on the victim and one other.
		c.crash("nn3")
		c.leader().commitUpTo(t, 23)
		c.crash("nn2", "nn1")
		first, third := c.disks["nn1"], c.disks["nn3"]
		for harm, harmed := range harms(t, c.disks["nn2"]) {
			t.Log(harm)
			c.disks["nn1"], c.disks["nn2"], c.disks["nn3"] = copyOf(t, first), harmed, copyOf(t, third)
			c.start("nn2")
			c.start("nn3")
			time.Sleep(3 * electionTimeout)
			c.start("nn1")
			c.converge(23)
			c.close()
		}
	})
}

func TestDamageToSeveralLastBatchesIsNoTornWrite(t *testing.T) {
	scenario(t, func(t *testing.T, fs *faultdisk.FS, config Config) {
		createAndLead(t, config).commitUpTo(t, 3)
		fs = fs.PowerCut()
		path, offset := lastBatchPage(t, fs)
		must(t, fs.Corrupt(path, offset), fs.Corrupt(path, offset-faultdisk.BlockSize))
		_, err := start(configOn(fs, "nn1"))
		wantCode(t, err, rpc.Code_CORRUPT)
	})
}
