package editlog

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

// scenario runs a test in fake time, on a fresh disk.
func scenario(t *testing.T, test func(t *testing.T, fs *faultdisk.FS, config Config)) {
	synctest.Test(t, func(t *testing.T) {
		fs := newDisk(1)
		test(t, fs, configOn(fs, "nn1"))
	})
}

// holdSyncs makes the syncs of segments wait until the returned function is called, and counts them.
func holdSyncs(fs *faultdisk.FS) (count *atomic.Int64, release func()) {
	count, gate := new(atomic.Int64), make(chan struct{})
	fs.Inject(func(op faultdisk.Op) error {
		if op.Kind == faultdisk.Sync && !strings.HasSuffix(op.Path, ".tmp") {
			count.Add(1)
			<-gate
		}
		return nil
	})
	return count, func() { close(gate) }
}

func TestEditsOutliveRestartsAndOldFilesGo(t *testing.T) {
	scenario(t, func(t *testing.T, fs *faultdisk.FS, config Config) {
		n := createAndLead(t, config)
		for round := 1; round <= 4; round++ {
			n.commitUpTo(t, 50*round)
			must(t, n.stop())
			n = lead(t, config)
			n.mustHave(t, 50*round)
		}
		synctest.Wait() // the last start may have begun a checkpoint
		images, segments := filesOf(fs, "image-"), filesOf(fs, "segment-")
		if len(images) != 2 || len(segments) > 20 || strings.HasSuffix(segments[0], "01") {
			t.Errorf("the folder holds %q and %q", images, segments)
		}
		if n.restores != 1 {
			t.Errorf("the last start loaded %d images", n.restores)
		}
	})
}

func TestAnOnlyVoterLeadsAtOnceAndThenRests(t *testing.T) {
	scenario(t, func(t *testing.T, fs *faultdisk.FS, config Config) {
		must(t, Create(config))
		n, err := start(config)
		must(t, err)
		synctest.Wait()
		must(t, n.commit("a"), n.log.Barrier(t.Context()))
		time.Sleep(2 * idleInterval)
		before := fs.Ops()
		time.Sleep(checkpointInterval / 2)
		if fs.Ops() != before || n.log.Leader().GetName() != "nn1" {
			t.Errorf("the idle log made %d disk operations, and its leader is %v", fs.Ops()-before, n.log.Leader())
		}
		time.Sleep(checkpointInterval)
		if images := filesOf(fs, "image-"); len(images) != 1 {
			t.Errorf("in time, there are the images %q", images)
		}
		must(t, n.stop())
		wantCode(t, n.commit("b"), rpc.Code_NOT_LEADER)
		wantCode(t, n.log.Barrier(t.Context()), rpc.Code_NOT_LEADER)
		wantCode(t, n.log.Checkpoint(t.Context()), rpc.Code_UNAVAILABLE)
	})
}

func TestProposalsShareOneSyncAndApplyAfterIt(t *testing.T) {
	scenario(t, func(t *testing.T, fs *faultdisk.FS, config Config) {
		n := createAndLead(t, config)
		syncs, release := holdSyncs(fs)
		var fates []fate
		for i := range 100 {
			fates = append(fates, n.propose(edit(i)))
			synctest.Wait()
		}
		n.mustHave(t, 0)
		release()
		for _, fate := range fates {
			must(t, <-fate)
		}
		n.mustHave(t, 100)
		if syncs.Load() != 2 {
			t.Errorf("one edit and the 99 behind it took %d syncs", syncs.Load())
		}
	})
}

func TestQueueAndMemoryAreBounded(t *testing.T) {
	scenario(t, func(t *testing.T, fs *faultdisk.FS, config Config) {
		n := createAndLead(t, config)
		wantCode(t, n.commit(strings.Repeat("x", MaxEdit+1)), rpc.Code_TOO_BIG)
		wantCode(t, n.log.Propose(n.leads()+1, nil, nil), rpc.Code_NOT_LEADER)
		_, release := holdSyncs(fs)
		large := strings.Repeat("x", MaxEdit)
		n.propose(large)
		must(t, n.log.WaitForRoom(t.Context()))
		n.propose(large)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := n.log.WaitForRoom(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with a full queue, WaitForRoom returned %v", err)
		}
		time.AfterFunc(time.Second, release)
		must(t, n.log.WaitForRoom(t.Context()), n.commit("last"), n.stop())
		if kept := sizeOf(n.log.loop.cache.from(n.log.loop.cache.first())); kept > small.cache || kept != n.log.loop.cache.bytes {
			t.Errorf("%d bytes of entries are in memory, counted as %d", kept, n.log.loop.cache.bytes)
		}
		if got := lead(t, config).all(); !slices.Equal(got, []string{large, large, "last"}) {
			t.Errorf("%d edits came back", len(got))
		}
	})
}

func TestAMissingLogIsNeverANewCluster(t *testing.T) {
	scenario(t, func(t *testing.T, fs *faultdisk.FS, config Config) {
		for range 2 {
			if _, err := start(config); !errors.Is(err, ErrNoLog) {
				t.Fatalf("got %v", err)
			}
			_ = fs.Mkdir(logDir)
		}
		must(t, Join(config))
		wantCode(t, Create(config), rpc.Code_EXISTS)
		n, err := start(config)
		must(t, err)
		time.Sleep(time.Minute)
		wantCode(t, n.commit("a"), rpc.Code_NOT_LEADER)
		wantCode(t, n.log.Backup(t.Context(), io.Discard), rpc.Code_UNAVAILABLE)
		must(t, n.stop())
	})
}

func TestAnotherNodesLogIsRefused(t *testing.T) {
	scenario(t, func(t *testing.T, fs *faultdisk.FS, config Config) {
		wantCode(t, Create(configOn(fs, "")), rpc.Code_INVALID)
		must(t, Create(config))
		_, err := start(configOn(fs, "nn2"))
		wantCode(t, err, rpc.Code_INVALID)
	})
}

func TestAFailedSyncStopsTheNode(t *testing.T) {
	for _, failure := range []error{syscall.EIO, syscall.ENOSPC} {
		scenario(t, func(t *testing.T, fs *faultdisk.FS, config Config) {
			n := createAndLead(t, config)
			n.commitUpTo(t, 2)
			synctest.Wait()
			fs.Inject(failOnce(faultdisk.Sync, failure))
			wantCode(t, n.commit(edit(2)), rpc.Code_NOT_LEADER)
			<-n.done
			if n.err == nil {
				t.Fatal("Run returned no error")
			}
			// The batch can still be read, though it never reached the disk.
			n = lead(t, config)
			n.commitUpTo(t, 5)
			lead(t, configOn(fs.PowerCut(), "nn1")).mustHave(t, 5)
		})
	}
}

func failOnce(kind faultdisk.Kind, err error) func(faultdisk.Op) error {
	var failed atomic.Bool
	return func(op faultdisk.Op) error {
		if op.Kind == kind && !failed.Swap(true) {
			return err
		}
		return nil
	}
}

func TestAFullDiskIsSurvived(t *testing.T) {
	scenario(t, func(t *testing.T, fs *faultdisk.FS, config Config) {
		n := createAndLead(t, config)
		n.commitUpTo(t, 2)
		synctest.Wait()
		fs.SetCapacity(0)
		wantCode(t, n.log.Checkpoint(t.Context()), rpc.Code_NO_SPACE)
		for !n.log.Full() {
			n.commitUpTo(t, len(n.all())+1)
			time.Sleep(idleInterval)
		}
		must(t, n.stop())
		n = lead(t, config)

		var waiting fate
		for waiting == nil || len(waiting) > 0 {
			waiting = n.propose(edit(len(n.all())))
			time.Sleep(time.Minute)
		}
		count := len(n.all()) + 1
		must(t, n.log.Barrier(t.Context()), n.log.Backup(t.Context(), io.Discard))
		fs.SetCapacity(1 << 30)
		must(t, <-waiting, n.log.Checkpoint(t.Context()))
		eventually(t, "the disk has room", func() bool { return !n.log.Full() })

		fs.Inject(failOnce(faultdisk.Write, syscall.ENOSPC)) // as on a copy-on-write file system
		n.commitUpTo(t, count+1)
		lead(t, configOn(fs.PowerCut(), "nn1")).mustHave(t, count+1)
	})
}

func TestACheckpointHoldsUpNoEdit(t *testing.T) {
	scenario(t, func(t *testing.T, fs *faultdisk.FS, config Config) {
		n := createAndLead(t, config)
		gate, outcome := make(chan struct{}), make(chan error)
		fs.Inject(func(op faultdisk.Op) error {
			if strings.Contains(op.Path, "image-") {
				<-gate
			}
			return nil
		})
		go func() { outcome <- n.log.Checkpoint(t.Context()) }()
		synctest.Wait()
		n.commitUpTo(t, 30)
		close(gate)
		must(t, <-outcome, n.stop())
		lead(t, config).mustHave(t, 30)
	})
}

func TestRebuildFromABackup(t *testing.T) {
	scenario(t, func(t *testing.T, _ *faultdisk.FS, config Config) {
		n := createAndLead(t, config)
		n.commitUpTo(t, 12)
		var backup bytes.Buffer
		must(t, n.log.Backup(t.Context(), &backup), n.stop())
		whole := backup.Bytes()
		wantCode(t, Rebuild(config, bytes.NewReader(whole)), rpc.Code_EXISTS)

		fs := newDisk(2)
		config = configOn(fs, "other")
		altered := bytes.Clone(whole)
		altered[len(altered)/2]++
		for _, bad := range [][]byte{nil, whole[:len(whole)-1], altered} {
			wantCode(t, Rebuild(config, bytes.NewReader(bad)), rpc.Code_CORRUPT)
			if files := fs.Files(); len(files) > 0 {
				t.Fatalf("a bad backup left %v", files)
			}
		}
		must(t, Rebuild(config, bytes.NewReader(whole)))
		n = lead(t, config)
		n.mustHave(t, 12)
		n.commitUpTo(t, 40)
		must(t, n.stop())
		lead(t, config).mustHave(t, 40)
	})
}

func TestSalvageKeepsWhatPrecedesTheDamage(t *testing.T) {
	scenario(t, func(t *testing.T, fs *faultdisk.FS, config Config) {
		config.limits = &limits{segment: small.segment, checkpoint: 1 << 30}
		n := createAndLead(t, config)
		n.commitUpTo(t, 30)
		must(t, n.stop(), fs.Corrupt(filesOf(fs, "segment-")[3], 0))
		before := fs.Files()
		_, err := start(config)
		wantCode(t, err, rpc.Code_CORRUPT)
		if !maps.Equal(before, fs.Files()) {
			t.Error("a refusal changed the folder")
		}
		must(t, Salvage(config, logDir))
		if kept := filesOf(fs, "log.old-1/"); len(kept) != len(before) {
			t.Errorf("the old folder holds %q", kept)
		}
		n = lead(t, config)
		n.mustHave(t, 11) // the second and third segments have room for these
	})
}
