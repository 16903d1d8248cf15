package store

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"dfs/dn/buffer"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

var limits = Limits{Hung: 5 * time.Second, Lost: time.Minute}

// running returns a store of two disks that ticks, in a bubble of synctest. Time stands
// still there while anyone waits for a mutex, so a manual store is spared compaction.
func running(t *testing.T, manual bool) *rig {
	r := newRig(1, "/mnt/a", "/mnt/b")
	r.Store = newStore(r.files, "/node")
	r.manual = manual
	check(t, r.SetDisks(r.paths, 0))
	for _, v := range r.all() {
		if manual {
			v.upkeep.running.Go(v.runUpkeep)
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		for ; ctx.Err() == nil; time.Sleep(TickInterval) {
			r.Tick(limits)
		}
	}()
	t.Cleanup(func() {
		stop()
		r.Close()
		time.Sleep(TickInterval)
	})
	return r
}

// hang blocks every call to the first disk, reads too, until the result is called.
func (r *rig) hang() (end func()) {
	ended := make(chan struct{})
	r.files.Inject(func(op faultdisk.Op) error {
		if strings.HasPrefix(op.Path, "/mnt/a") {
			<-ended
		}
		return nil
	})
	return func() { close(ended) }
}

// onFirstDisk makes replicas on both disks, and returns two that are on the first.
func (r *rig) onFirstDisk(t *testing.T) (keys []Key) {
	for block := range uint64(4) {
		key := Key{Block: block}
		check(t, put(r.Store, key, 0, noise[:100]))
		if r.lookup(key, 0).volume.path == "/mnt/a" {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestOnlyItsOwnCallersWaitForAHungDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := running(t, false)
		keys := r.onFirstDisk(t)
		stuck, doomed := keys[0], keys[1]
		endHang := r.hang()
		appended := make(chan error)
		go func() { appended <- put(r.Store, stuck, 100, noise[100:200]) }()
		synctest.Wait()
		if err := r.Delete(stuck, doomed); !errors.Is(err, ErrHung) {
			t.Fatalf("deleting a replica whose writer is stuck: %v", err)
		}
		if state, _ := r.Stat(doomed); state != rpc.Replica_GONE {
			t.Fatal("a replica that is to be deleted is still reported")
		}
		if disks := r.Disks(); disks[0].Pace != rpc.Disk_HUNG || disks[0].Failure != "" || disks[1].Pace != rpc.Disk_PROMPT {
			t.Fatalf("the disks are %v", disks)
		}
		wantCode(t, r.Read(Range{Key: stuck, End: 100}, buffer.New(chunkSize), new(rpc.Packet)), rpc.Code_NO_REPLICA)
		for block := range uint64(4) {
			check(t, put(r.Store, Key{Block: 10 + block}, 0, noise[:100]))
		}
		check(t, r.SetDisks(r.paths, 0))

		time.Sleep(limits.Lost)
		if state, _ := r.Stat(stuck); state != rpc.Replica_GONE || r.Disks()[0].Failure == "" {
			t.Fatalf("the replica is %v, on %v", state, r.Disks()[0])
		}
		endHang()
		t.Log("the stuck append may go on or fail:", <-appended)
		time.Sleep(mostHold)
		if state, _ := r.Stat(stuck); state != rpc.Replica_GOOD || r.Disks()[0].DelayMs != 0 {
			t.Fatalf("the replica is %v, on %v", state, r.Disks()[0])
		}
		after := newStore(r.files.PowerCut(), "/node")
		defer after.Close()
		check(t, after.SetDisks(r.paths, 0))
		if state, _ := after.Stat(doomed); state != rpc.Replica_GONE {
			t.Fatal("the deletion never reached the disk")
		}
	})
}

func TestADiskThatStaysHungCanBeRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := running(t, false)
		endHang := r.hang()
		r.Disks()
		time.Sleep(limits.Lost + time.Second)
		check(t, r.SetDisks(r.paths[1:], 0))
		if disks := r.Disks(); len(disks) != 1 {
			t.Fatalf("the disks are %v", disks)
		}
		endHang()
	})
}

func TestSlowDisksAreUsedOnlyIfAllAreSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := running(t, true)
		used := func(slow string) (onFirst int) {
			r.files.Inject(func(op faultdisk.Op) error {
				if op.Kind == faultdisk.Sync && strings.HasPrefix(op.Path, slow) {
					time.Sleep(500 * time.Millisecond)
				}
				return nil
			})
			time.Sleep(2 * mostHold)
			for i := range 20 {
				key := Key{Block: r.serial.Load()}
				check(t, put(r.Store, key, 0, noise[:100]))
				if i >= 10 && r.lookup(key, 0).volume.path == "/mnt/a" {
					onFirst++
				}
			}
			return onFirst
		}
		if onFirst := used("/mnt/a"); onFirst != 0 {
			t.Errorf("the slow disk got %d replicas", onFirst)
		}
		used("/mnt")
		if onFirst := used("/mnt/b"); onFirst != 10 {
			t.Errorf("the disk that has recovered got %d replicas", onFirst)
		}
	})
}

func TestABadRequestFailsNoDisk(t *testing.T) {
	for _, refusal := range []error{syscall.EINVAL, syscall.EFBIG} {
		r := started(t, "/mnt/a", "/mnt/b")
		r.files.Inject(func(op faultdisk.Op) error {
			if op.Kind == faultdisk.Write && strings.Contains(op.Path, blocksName) {
				return refusal
			}
			return nil
		})
		for block := range uint64(2) {
			wantCode(t, r.append(Key{Block: block}, 100_000, 0), rpc.Code_IO)
		}
		for _, disk := range r.Disks() {
			if disk.Failure != "" {
				t.Fatal(disk.Failure)
			}
		}
		check(t, r.append(Key{Block: 2}, 100, 0))
	}
}

func TestALateCleanupSparesTheNextWritersFile(t *testing.T) {
	r := started(t)
	key := Key{Block: 1}
	check(t, put(r.Store, key, 0, noise[:100]))
	w, err := r.Append(key, 100)
	check(t, err)
	data := noise[100 : 2*r.small]
	check(t, w.Write(&rpc.Packet{Offset: 100, Data: data, Sums: rpc.AppendSums(nil, 100, data)}))

	answers := make(chan struct{})
	r.files.Inject(func(op faultdisk.Op) error {
		if op.Kind == faultdisk.Remove {
			<-answers
		}
		return nil
	})
	w.volume.pace.hung.Store(true)
	w.Close()
	w.volume.pace.hung.Store(false)
	check(t, put(r.Store, key, 100, data))
	close(answers)
	r.detached.Wait()
	check(t, r.Verify(key, nil, r.buffer, unpaced))
}
