package store

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"dfs/dn/buffer"
	"dfs/rpc"
)

var drainBuffers = buffer.NewPool(1)

// drain makes a few passes, and says whether they were enough.
func (r *rig) drain() (done bool) {
	for range 3 {
		if !r.Drain(context.Background(), drainBuffers, unpaced) {
			return true
		}
	}
	return false
}

// replaceDisk lists only a new disk in place of the first.
func (r *rig) replaceDisk() error {
	r.paths = []string{"/mnt/b"}
	return r.SetDisks(r.paths, 0)
}

func TestADrainSurvivesAPowerCutAtEveryStep(t *testing.T) {
	for n, finished := 1, false; !finished; n++ {
		r := newRig(uint64(n))
		check(t, r.open(r.files))
		check(t, r.append(Key{Block: 1}, 100, 0))
		check(t, r.append(Key{Block: 2}, 30_000, 0, 5, 0))
		check(t, r.replace(Key{Block: 3, Shard: 1}, 20_000))
		r.files.CutAt(n)
		_ = r.replaceDisk()
		r.drain()
		finished = !r.files.Down()
		check(t, r.open(r.files.PowerCut()))
		check(t, r.settle())
		if !r.drain() || len(r.all()) != 1 || len(r.Keys()) != 3 {
			t.Fatalf("cut at step %d: the disks are %v", n, r.Disks())
		}
		check(t, r.settle())
	}
}

func TestADrainKeepsTheSoundChunksOfACorruptReplica(t *testing.T) {
	r := started(t)
	key := Key{Block: 1}
	check(t, r.append(key, 10*chunkSize, 0))
	check(t, r.files.Corrupt("/mnt/a/"+fileName(key, r.lookup(key, 0).serial), 0))
	check(t, r.replaceDisk())
	if !r.drain() {
		t.Fatalf("the disks are %v", r.Disks())
	}
	check(t, r.restart())
	if state, _ := r.Stat(key); state != rpc.Replica_CORRUPT {
		t.Fatalf("the replica is %v", state)
	}
	var p rpc.Packet
	wantCode(t, r.read(Range{Key: key, End: chunkSize}, r.buffer, &p, true), rpc.Code_CORRUPT)
	check(t, r.read(Range{Key: key, Offset: chunkSize, End: 10 * chunkSize}, r.buffer, &p, true))
	if !bytes.Equal(p.Data, r.current(key)[chunkSize:]) {
		t.Fatal("the sound chunks have changed")
	}
}

func TestADrainWaitsForAWriterAndForAMissingMount(t *testing.T) {
	r := started(t)
	check(t, r.append(Key{}, 100, 0))
	w, err := r.Append(Key{}, 100)
	check(t, err)
	check(t, r.replaceDisk())
	if r.drain() {
		t.Fatal("the disk was drained under a writer")
	}
	check(t, r.write(w, Key{}, r.current(Key{}), []int{50, 0}))

	r.Close()
	check(t, r.files.Rename("/mnt/a", "/mnt/away"))
	check(t, r.open(r.files))
	check(t, r.files.Rename("/mnt/away", "/mnt/a"))
	check(t, r.restart())
	if !r.drain() || !slices.ContainsFunc(r.Disks(), func(disk *rpc.Disk) bool { return disk.Removal == rpc.Disk_DRAINED }) {
		t.Fatalf("the disks are %v", r.Disks())
	}
	check(t, r.settle())
}

func TestADiskUnderANewPathIsNotDrained(t *testing.T) {
	r := started(t)
	check(t, r.append(Key{}, 100, 0))
	r.paths = []string{"mnt/a"} // the same folder
	check(t, r.SetDisks(r.paths, 0))
	if disks := r.Disks(); len(disks) != 1 || disks[0].Removal != rpc.Disk_LISTED || disks[0].Failure != "" {
		t.Fatalf("the disks are %v", disks)
	}
	check(t, r.settle())
}
