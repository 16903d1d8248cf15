package store

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"dfs/dn/buffer"
	"dfs/dn/memo"
	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

func put(s *Store, key Key, offset int, data []byte) error {
	w, err := s.Append(key, uint64(offset))
	if err != nil {
		return err
	}
	defer w.Close()
	return errors.Join(w.Write(packet(offset, data)), w.Sync())
}

func TestSmallWritesCostOneWriteAndOneSync(t *testing.T) {
	r := started(t)
	check(t, r.append(Key{Block: 1}, 100_000, 0))
	var changes []faultdisk.Kind
	r.files.Inject(func(op faultdisk.Op) error {
		if op.Kind.Changes() {
			changes = append(changes, op.Kind)
		}
		return nil
	})
	check(t, r.append(Key{Block: 1}, 200, 0))
	check(t, r.append(Key{Block: 2}, 3000, 5000, 0))
	if want := []faultdisk.Kind{faultdisk.Write, faultdisk.Sync, faultdisk.Write, faultdisk.Sync}; !slices.Equal(changes, want) {
		t.Fatalf("two small writes cost %v", changes)
	}
}

func TestWritersShareASync(t *testing.T) {
	r := started(t)
	v := r.all()[0]
	var syncs atomic.Int32
	r.files.Inject(func(op faultdisk.Op) error {
		if op.Kind == faultdisk.Sync {
			syncs.Add(1)
		}
		return nil
	})
	const writers = 3 * tableRecords
	var writing sync.WaitGroup
	v.log.writing.Lock()
	for block := range uint64(writers) {
		r.promised[Key{Block: block}] = [][]byte{noise[block:][:10]}
		writing.Go(func() {
			if err := put(r.Store, Key{Block: block}, 0, noise[block:][:10]); err != nil {
				t.Error(err)
			}
		})
	}
	for gathered := false; !gathered; time.Sleep(time.Millisecond) {
		v.log.mu.Lock()
		gathered = v.log.gathering != nil && len(v.log.gathering.changes) == writers
		v.log.mu.Unlock()
	}
	v.log.writing.Unlock()
	writing.Wait()
	if syncs.Load() != 1 {
		t.Fatalf("%d writers took %d syncs", writers, syncs.Load())
	}
	check(t, r.open(r.files.PowerCut()))
	check(t, r.settle())
}

func TestSyncedPagesAreNeverWrittenAgain(t *testing.T) {
	r := started(t)
	written, synced := map[string]int64{}, map[string]int64{}
	r.files.Inject(func(op faultdisk.Op) error {
		switch {
		case op.Kind == faultdisk.Sync:
			synced[op.Path] = written[op.Path]
		case op.Kind != faultdisk.Write || op.Length == int64(len(zeros)):
		case op.Offset%pageSize != 0 || op.Offset < synced[op.Path]:
			t.Errorf("%+v touches a page that was synced", op)
		default:
			written[op.Path] = op.Offset + op.Length
		}
		return nil
	})
	for _, size := range []int{1, 1, 4094, 1, 20_001, 7, 13_000, 13_000, 1} {
		check(t, r.append(Key{}, size, 0))
	}
}

func TestThousandsOfAppendsLeaveFewRunsAndLittleWaste(t *testing.T) {
	r := started(t)
	const appends, size = 4000, 200
	for i := range appends {
		check(t, r.append(Key{}, size, 0))
		if i%50 == 0 {
			r.maintain()
		}
	}
	check(t, r.restart())
	r.maintain()
	check(t, r.settle())
	if runs := len(r.all()[0].index.several[Key{}]); runs > appends*size/(mergeRuns*chunkSize)+mergeRuns {
		t.Errorf("the replica has %d runs", runs)
	}
	if used := r.spaceUsed(); used > 2*appends*size+200<<10 {
		t.Errorf("the disk holds %d bytes", used)
	}
}

func TestReadsAndScrubsRaceWithEverything(t *testing.T) {
	dir := t.TempDir()
	s := newStore(disk.OS, dir)
	s.geometry = tiny
	check(t, s.SetDisks([]string{dir + "/data"}, 0))
	defer s.Close()
	var done atomic.Bool
	var others sync.WaitGroup
	others.Go(func() {
		for v := s.all()[0]; !done.Load(); time.Sleep(time.Millisecond) {
			v.renewPacks()
			v.compactor.round()
		}
	})
	others.Go(func() {
		for space := buffer.New(64 << 10); !done.Load(); {
			state, length := s.Stat(Key{})
			got, err := contents(s, Key{}, 0, int(length), space)
			if err = errors.Join(err, s.Verify(Key{}, nil, space, unpaced)); err != nil || state == rpc.Replica_CORRUPT || !bytes.HasPrefix(noise, got) {
				t.Errorf("the replica is %v at %d bytes: %v", state, length, err)
				return
			}
		}
	})
	defer others.Wait()
	defer done.Store(true)
	for i, end := 0, 0; i < 300; i++ {
		size := []int{1, 777, 3001, 15_000}[i%7%4]
		check(t, put(s, Key{}, end, noise[end:][:size]))
		if end += size; i%50 == 49 {
			w, err := s.Replace(Key{})
			check(t, err)
			check(t, errors.Join(w.Write(packet(0, noise[:end])), w.Sync()))
			w.Close()
		}
	}
}

func TestDeleteEndsAWriter(t *testing.T) {
	r := started(t)
	before := r.spaceUsed()
	w, err := r.Replace(Key{})
	check(t, err)
	defer w.Close()
	check(t, w.Write(packet(0, noise[:50_000])))
	check(t, r.Delete(Key{}))
	wantCode(t, w.Sync(), rpc.Code_NO_REPLICA)
	if r.spaceUsed() != before {
		t.Fatalf("the writer left %v", r.files.Files())
	}
}

func TestSpaceComesBackByItselfAndThenNothingRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(1)
		r.Store = newStore(r.files, "/node")
		check(t, r.SetDisks(r.paths, 0))
		defer r.Close()
		for block := range uint64(1000) {
			check(t, r.append(Key{Block: block}, 20_000, 0))
			synctest.Wait()
		}
		check(t, r.Delete(r.Keys()...))
		time.Sleep(time.Minute)
		if used := r.spaceUsed(); used > 3<<20 {
			t.Fatalf("everything is deleted, but there are %v", r.files.Files())
		}
		r.files.Inject(func(op faultdisk.Op) error {
			t.Errorf("an idle store did %+v", op)
			return nil
		})
		time.Sleep(time.Hour)
		r.files.Inject(nil)
	})
}

func TestReserveIsLeftForOthers(t *testing.T) {
	r := started(t)
	r.files.SetCapacity(4 << 20)
	check(t, r.SetDisks(r.paths, 2<<20))
	r.Disks()
	var err error
	for block := uint64(0); err == nil; block++ {
		err = r.append(Key{Block: block}, 50_000, 0)
	}
	wantCode(t, err, rpc.Code_NO_SPACE)
	if _, free, _ := r.files.Space("/mnt/a"); free < 2<<20 || r.Disks()[0].Failure != "" || r.Disks()[0].FreeBytes > 60_000 {
		t.Fatalf("%d bytes are free, and the disk is %v", free, r.Disks())
	}
	check(t, r.settle())
	check(t, r.delete(Key{Block: 0}))
	check(t, r.delete(Key{Block: 1}))
	check(t, r.append(Key{Block: 0}, 50_000, 0))
}

func TestOneDiskFailsAndComesBack(t *testing.T) {
	r := started(t, "/mnt/a", "/mnt/b")
	for block := range uint64(4) {
		check(t, r.append(Key{Block: block}, 100, 0))
	}
	var changed []Key
	r.changed = func(key Key) { changed = append(changed, key) }
	broken := r.lookup(Key{}, 0).volume
	_ = broken.fail(errors.New("worn out"))
	if len(changed) != 2 || len(r.Keys()) != 2 {
		t.Fatalf("%v changed, and %v are left", changed, r.Keys())
	}
	check(t, put(r.Store, Key{}, 0, r.current(Key{})[:200]))
	r.promised[Key{}] = [][]byte{r.current(Key{})[:200]}

	check(t, r.SetDisks(r.paths, 0))
	check(t, r.settle())
	check(t, r.Verify(Key{}, nil, r.buffer, unpaced))
	if keys := r.Keys(); len(keys) != 4 {
		t.Fatalf("after a scrub the disks hold %v", keys)
	}
	check(t, r.recover(false))
}

func TestDisksAreKnownByTheirMarkers(t *testing.T) {
	r := started(t, "/mnt/a", "/mnt/b")
	check(t, r.append(Key{Block: 1}, 100, 0))
	check(t, r.append(Key{Block: 2}, 100, 0))
	refused := func(why string) {
		t.Helper()
		ops := r.files.Files()
		if err := r.restart(); err == nil || !strings.Contains(err.Error(), why) {
			t.Fatalf("got %v, want %q", err, why)
		}
		if _, marked := r.files.Files()["/mnt/b/disk"]; marked != (ops["/mnt/b/disk"] > 0) {
			t.Fatal("the refused disk was marked")
		}
	}
	r.Close()
	check(t, r.files.Rename("/mnt/b", "/mnt/away"))
	check(t, r.files.Mkdir("/mnt/b"))
	refused("mount it")
	refused("mount it")
	r.Close()
	check(t, r.files.Remove("/mnt/b"))
	check(t, r.files.Rename("/mnt/away", "/mnt/b"))

	file := memo.File[marker]{FS: r.files, Path: "/mnt/b/disk", Kind: "disk", Version: formatVersion}
	own, err := file.Read()
	check(t, err)
	check(t, file.Write(marker{Disk: own.Disk, Node: 2}))
	refused("another datanode")
	check(t, disk.WriteFile(r.files, "/mnt/b/adopt", nil))
	check(t, r.restart())
	check(t, r.settle())
	wantCode(t, r.SetDisks([]string{"/mnt/a", "/mnt/a/"}, 0), rpc.Code_INVALID)

	r.Close()
	file.Version++
	check(t, file.Write(own))
	before := r.files.Ops()
	wantCode(t, r.open(r.files), rpc.Code_UNSUPPORTED)
	if r.files.Ops() != before {
		t.Fatal("a disk was touched although one is of a newer format")
	}
}
