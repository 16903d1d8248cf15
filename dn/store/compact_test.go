package store

import (
	"testing"
	"testing/synctest"
	"time"

	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

// withSmallReplicas runs a test on a real-sized store that has tried to take 100 KB replicas, up to a count.
func withSmallReplicas(t *testing.T, capacity int64, count uint64, test func(r *rig, written uint64)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(1)
		r.files.SetCapacity(capacity)
		r.Store = newStore(r.files, "/node")
		check(t, r.SetDisks(r.paths, 0))
		defer r.Close()
		test(r, r.fillWithSmallReplicas(t, 0, count))
	})
}

func (r *rig) fillWithSmallReplicas(t *testing.T, first, most uint64) (written uint64) {
	for ; written < most; written++ {
		if err := r.append(Key{Block: first + written}, 100_000, 0); err != nil {
			wantCode(t, err, rpc.Code_NO_SPACE)
			break
		}
		synctest.Wait()
	}
	return written
}

func (r *rig) deleteEveryEighth(t *testing.T, written uint64) (deleted uint64) {
	for block := uint64(0); block < written; block, deleted = block+8, deleted+1 {
		check(t, r.delete(Key{Block: block}))
	}
	time.Sleep(time.Minute)
	return deleted
}

func TestAFullDiskCompactsPacksThatAreMostlyLive(t *testing.T) {
	withSmallReplicas(t, 96<<20, 1000, func(r *rig, written uint64) {
		deleted := r.deleteEveryEighth(t, written)
		r.Disks()
		if again := r.fillWithSmallReplicas(t, written, 1000); again < deleted*9/10 {
			t.Errorf("%d of %d replicas were deleted, and then only %d fit", deleted, written, again)
		}
		check(t, r.settle())
		time.Sleep(time.Minute)
		r.files.Inject(func(op faultdisk.Op) error {
			t.Errorf("an idle, full store did %+v", op)
			return nil
		})
		time.Sleep(time.Hour)
		r.files.Inject(nil)
	})
}

func TestADiskWithRoomLeavesPacksThatAreMostlyLive(t *testing.T) {
	withSmallReplicas(t, 1<<30, 100, func(r *rig, written uint64) {
		time.Sleep(time.Minute)
		before := r.files.Files()
		r.deleteEveryEighth(t, written)
		for path := range before {
			if _, kept := r.files.Files()[path]; !kept {
				t.Errorf("%s was compacted", path)
			}
		}
	})
}
