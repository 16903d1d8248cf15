package store

import (
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

// batchOf returns a batch that appends size bytes to each of the first blocks. The rig then
// allows each replica to be with them or without.
func (r *rig) batchOf(blocks, size int) (writes []*BatchWrite) {
	for block := range blocks {
		key := Key{Block: uint64(block)}
		old := r.current(key)
		next := noise[block:][:len(old)+size]
		r.promised[key] = [][]byte{old, next}
		writes = append(writes, &BatchWrite{Key: key, Packet: packet(len(old), next[len(old):])})
	}
	return writes
}

// writeBatch makes a promise of each write that succeeds, and returns the failures.
func (r *rig) writeBatch(writes []*BatchWrite) (failures error) {
	r.WriteBatch(writes, func(done []*BatchWrite) {
		for _, write := range done {
			if failures = errors.Join(failures, write.Err); write.Err == nil {
				r.promised[write.Key] = r.promised[write.Key][1:]
			}
		}
	})
	return failures
}

func TestABatchCostsOneSync(t *testing.T) {
	r := started(t)
	check(t, r.append(Key{Block: 1 << 20}, 1, 0)) // makes a pack
	var syncs atomic.Int32
	r.files.Inject(func(op faultdisk.Op) error {
		if op.Kind == faultdisk.Sync {
			syncs.Add(1)
		}
		return nil
	})
	for range 2 {
		check(t, r.writeBatch(r.batchOf(rpc.MaxBatchWrites, 100)))
	}
	if syncs.Load() != 2 {
		t.Fatalf("two batches took %d syncs", syncs.Load())
	}
	check(t, r.open(r.files.PowerCut()))
	check(t, r.settle())
}

func TestAPowerCutAnywhereInABatchBreaksNoPromise(t *testing.T) {
	for cut := 1; ; cut++ {
		r := newRig(uint64(cut))
		check(t, r.open(r.files))
		r.files.CutAt(r.files.Ops() + cut)
		for _, size := range []int{100, 5000, 4 * chunkSize, 1} { // the third needs files
			if r.writeBatch(r.batchOf(3, size)) != nil {
				break
			}
		}
		down := r.files.Down()
		check(t, r.open(r.files.PowerCut()))
		check(t, r.settle())
		if !down {
			return
		}
	}
}

func TestAFailedSyncFailsEveryWriteOfABatch(t *testing.T) {
	r := started(t)
	check(t, r.writeBatch(r.batchOf(5, 100)))
	r.files.Inject(func(op faultdisk.Op) error {
		if op.Kind == faultdisk.Sync {
			return syscall.EIO
		}
		return nil
	})
	writes := r.batchOf(5, 100)
	_ = r.writeBatch(writes)
	for _, write := range writes {
		wantCode(t, write.Err, rpc.Code_IO)
	}
}

func TestABatchThatTakesInEarlierRunsIsCommittedInParts(t *testing.T) {
	r := started(t)
	for range 2 * mergeRuns {
		check(t, r.writeBatch(r.batchOf(64, 2*chunkSize)))
	}
	if largest := cap(r.all()[0].log.encoded); largest > 2*maxCommit {
		t.Errorf("a commit took %d bytes", largest)
	}
	check(t, r.open(r.files.PowerCut()))
	check(t, r.settle())
}

func TestAHungDiskHoldsUpOnlyItsOwnPartOfABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := running(t, true)
		resume := r.hang()
		var synced atomic.Int32
		go r.WriteBatch(r.batchOf(10, 100), func(done []*BatchWrite) {
			for _, write := range done {
				if write.Err == nil {
					synced.Add(1)
				}
			}
		})
		synctest.Wait()
		before := synced.Load()
		resume()
		synctest.Wait()
		if before != 5 || synced.Load() != 10 {
			t.Fatalf("of 10 writes to two disks, %d were synced while one hung, and %d in the end", before, synced.Load())
		}
	})
}
