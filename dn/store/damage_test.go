package store

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

func unpaced(int) error { return nil }

// populated returns a disk with every kind of record, in sealed packs and an unsealed one.
func populated(t *testing.T) *rig {
	r := started(t)
	for block := range uint64(12) {
		key := Key{Block: block}
		check(t, r.append(key, []int{100, 6000, 20_000}[block%3], 0))
		if block%4 == 1 {
			check(t, r.append(key, 5000, 0))
		}
		r.all()[0].renewPacks()
	}
	check(t, r.delete(Key{Block: 2}))
	check(t, r.replace(Key{Block: 3}, 14_000))
	check(t, r.append(Key{Block: 4}, 10, 0))
	return r
}

// losses scrubs the store, and counts the replicas that are not as promised. It
// fails if any serves a wrong byte, or passes for good with bytes that it lacks.
func (r *rig) losses(t *testing.T, what string) (lost int) {
	t.Helper()
	for _, key := range r.keys() {
		want := r.current(key)
		_, length := r.Stat(key)
		got, _ := contents(r.Store, key, 0, int(length), r.buffer)
		if want != nil && key.Block != 3 && !bytes.HasPrefix(want, got) { // block 3 has had other bytes
			t.Fatalf("%s: %v served wrong bytes", what, key)
		}
		_ = r.Verify(key, nil, r.buffer, unpaced)
		state, length := r.Stat(key)
		if state == rpc.Replica_GOOD && int(length) != len(got) {
			t.Fatalf("%s: %v passes for %d good bytes, and serves %d", what, key, length, len(got))
		}
		if state == rpc.Replica_CORRUPT || !bytes.Equal(got, want) {
			lost++
		}
	}
	return lost
}

func TestDamageToAnyBlockCostsOnlyItsReplica(t *testing.T) {
	files, harmful := populated(t).files.Files(), 0
	for _, path := range slices.Sorted(maps.Keys(files)) {
		for offset := int64(0); offset < files[path]; offset += faultdisk.BlockSize {
			for _, how := range []string{"changed while running", "changed while down", "unreadable"} {
				r := populated(t)
				if how != "changed while running" {
					r.files = r.files.Kill()
				}
				if how == "unreadable" {
					r.files.Inject(func(op faultdisk.Op) error {
						if op.Kind == faultdisk.Read && op.Path == path && op.Offset < offset+faultdisk.BlockSize && op.Offset+op.Length > offset {
							return syscall.EIO
						}
						return nil
					})
				} else {
					check(t, r.files.Corrupt(path, offset))
				}
				if how != "changed while running" {
					check(t, r.open(r.files))
				}
				// Each commit of this workload has one replica.
				lost := r.losses(t, path)
				r.maintain()
				check(t, r.restart())
				if later := r.losses(t, path); max(lost, later) > 1 {
					t.Fatalf("%s at %d, %s: %d replicas were lost, and then %d", path, offset, how, lost, later)
				}
				harmful += lost
			}
		}
	}
	if harmful == 0 {
		t.Fatal("no damage was ever noticed")
	}
}

func TestFilesCutAtAnyLength(t *testing.T) {
	for path, size := range populated(t).files.Files() {
		if strings.Count(path, "/") < 4 {
			continue
		}
		for length := int64(0); length < size; length += 997 {
			r := populated(t)
			file, err := r.files.OpenFile(path, os.O_WRONLY)
			check(t, err)
			check(t, file.Truncate(length))
			r.losses(t, path)
			check(t, r.open(r.files.Kill()))
			r.losses(t, path)
		}
	}
}

func TestEveryGarbledChecksumIsReportedForGood(t *testing.T) {
	key := Key{Block: 1}
	for at := range sumsSize(30_000) {
		r := started(t)
		check(t, r.append(key, 30_000, 0))
		check(t, r.append(Key{Block: 2}, 1, 0))
		found := r.lookup(key, 0)
		file, err := r.files.OpenFile(found.volume.pathOf(packName(found.run.pack)), os.O_RDWR)
		check(t, err)
		var one [1]byte
		check(t, readAt(file, one[:], found.run.sums+at))
		_, err = file.WriteAt([]byte{^one[0]}, int64(found.run.sums+at))
		check(t, err)

		chunk := int(at / rpc.SumSize * chunkSize)
		_, err = contents(r.Store, key, chunk+1, chunk+2, r.buffer)
		wantCode(t, err, rpc.Code_CORRUPT)
		check(t, r.restart())
		r.maintain()
		check(t, r.open(r.files.PowerCut()))
		if state, _ := r.Stat(key); state != rpc.Replica_CORRUPT {
			t.Fatalf("byte %d: the replica is %v after a restart", at, state)
		}
		_, err = r.Append(key, 30_000)
		wantCode(t, err, rpc.Code_CORRUPT)
		if got, err := contents(r.Store, key, 0, chunk, r.buffer); err != nil || !bytes.Equal(got, r.current(key)[:chunk]) {
			t.Fatalf("byte %d: the sound chunks are not served: %v", at, err)
		}
	}
}

func TestFileWithoutRecordsIsKeptAndReported(t *testing.T) {
	r := started(t)
	key := Key{Block: 1}
	check(t, r.append(key, 50_000, 0))
	r.Close()
	for path := range r.files.Files() {
		if strings.Contains(path, packsName) {
			check(t, r.files.Remove(path))
		}
	}
	check(t, r.open(r.files))
	before := r.spaceUsed()
	if state, length := r.Stat(key); state != rpc.Replica_CORRUPT || length != 0 {
		t.Fatalf("the replica is %v with %d bytes", state, length)
	}
	check(t, r.delete(key))
	if freed := before - r.spaceUsed(); freed != 50_000&^(chunkSize-1) {
		t.Fatalf("deleting freed %d bytes", freed)
	}
}

func TestBytesThatLookLikeAPackAreNotTakenForOne(t *testing.T) {
	other := started(t)
	check(t, other.append(Key{Block: 666}, 10, 0))
	forged := other.all()[0].log.active.appendCommit(nil, other.all()[0].id, []change{{record: record{key: Key{Block: 1}, serial: 1 << 62, kind: kindDeleted}}})

	r := started(t)
	w, err := r.Append(Key{Block: 1}, 0)
	check(t, err)
	defer w.Close()
	data := append(make([]byte, pageSize-headerSize-recordSize-2*rpc.SumSize), forged...) // lands where it says it is
	check(t, w.Write(packet(0, data)))
	check(t, r.attempt(Key{Block: 1}, data, w.Sync))
	check(t, r.recover(false))
}

func TestLostFileCostsItsReplicaAndNotTheDisk(t *testing.T) {
	r := started(t)
	check(t, r.append(Key{}, 5*chunkSize, 0))
	check(t, r.files.Remove("/mnt/a/"+fileName(Key{}, 1)))
	wantCode(t, r.append(Key{}, 5*chunkSize, 0), rpc.Code_CORRUPT)
	check(t, r.append(Key{Block: 1}, 5*chunkSize, 0))
}
