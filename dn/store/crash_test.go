package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

// workload is a first start and then a mix of everything. It stops at an error.
func (r *rig) workload(seed uint64, steps int) error {
	if err := r.open(r.files); err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(seed, 1))
	for i := range steps {
		err := errors.Join(r.step(random), r.all()[0].err())
		if err == nil && i == steps*2/3 {
			err = r.restart()
		}
		if err != nil {
			return err
		}
	}
	for _, key := range r.keys() {
		err := r.delete(key)
		r.maintain()
		if err := errors.Join(err, r.all()[0].err()); err != nil {
			return err
		}
	}
	return nil
}

// crashEverywhere cuts the power at each disk operation of the workload. In every
// other run the process is killed there first, and the power fails after the next
// one has shown what it holds and added to it.
func crashEverywhere(seed uint64, steps int, prepare func(*faultdisk.FS) disk.FS) error {
	for n, finished := 2, false; !finished; n++ {
		r := newRig(seed<<32 + uint64(n))
		r.wrap = prepare
		r.files.CutAt(n / 2)
		err := r.workload(seed, steps)
		if finished = !r.files.Down(); finished && err != nil {
			return err
		}
		if err := r.recover(n%2 == 1); err != nil {
			return fmt.Errorf("seed %d, operation %d: %w", seed, n/2, err)
		}
	}
	return nil
}

func (r *rig) recover(killed bool) error {
	var steps []func() error
	if killed {
		steps = append(steps, func() error { return r.open(r.files.Kill()) }, r.settle, func() error { return r.append(Key{Block: 77}, 10, 0) })
	}
	cut := func() error { return r.open(r.files.PowerCut()) }
	for _, step := range append(steps, cut, r.settle, func() error { return r.append(Key{}, 5000, 0) }, r.settle) {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func TestPowerCutAtEveryOperation(t *testing.T) {
	for seed := range uint64(2) {
		check(t, crashEverywhere(seed, 45, nil))
	}
}

// deaf is a disk that ignores the syncs of one site. A site is the innermost
// caller that does more than pass a sync on, together with what it syncs.
type deaf struct {
	disk.FS
	ignored string
	sites   map[string]bool
}

type deafFile struct {
	disk.File
	disk *deaf
}

func (d *deaf) hears(what string) bool {
	for depth := 2; ; depth++ {
		pc, file, _, _ := runtime.Caller(depth)
		name := runtime.FuncForPC(pc).Name()
		if name = name[strings.LastIndexByte(name, '.')+1:]; name != "sync" && name != "syncDir" && path.Base(file) != "watch.go" {
			site := name + " " + what
			d.sites[site] = true
			return site != d.ignored
		}
	}
}

func (d *deaf) OpenFile(path string, flag int) (disk.File, error) {
	file, err := d.FS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	return deafFile{file, d}, nil
}

func (d *deaf) SyncDir(dir string) error {
	name := path.Clean(dir)
	if path.Base(path.Dir(name)) == blocksName {
		name = "a folder of files"
	}
	if !d.hears(name) {
		return nil
	}
	return d.FS.SyncDir(dir)
}

func (f deafFile) Sync() error {
	if !f.disk.hears("file") {
		return nil
	}
	return f.File.Sync()
}

func TestEverySyncIsNeeded(t *testing.T) {
	sites := map[string]bool{}
	ignoring := func(site string) func(*faultdisk.FS) disk.FS {
		return func(files *faultdisk.FS) disk.FS { return &deaf{files, site, sites} }
	}
	check(t, crashEverywhere(0, 20, ignoring("")))
	// These make later syncs cheap, and guard the list of disks, which is no replica.
	delete(sites, "createPack file")
	delete(sites, "Replace /node")
	if len(sites) < 13 {
		t.Fatalf("the workload reaches only %v", sites)
	}
	for _, site := range slices.Sorted(maps.Keys(sites)) {
		noticed := false
		for seed := uint64(0); seed < 100 && !noticed; seed++ {
			noticed = crashEverywhere(seed, int(seed%4)*4, ignoring(site)) != nil
		}
		if !noticed {
			t.Errorf("nothing was lost without the sync %q", site)
		}
	}
}

func TestAnyOneCallMayFail(t *testing.T) {
	for _, failure := range []error{syscall.EIO, syscall.ENOSPC, syscall.EMFILE} {
		for n, finished := 1, false; !finished; n++ {
			r := newRig(uint64(n))
			calls, lostSync := 0, false
			r.files.Inject(func(op faultdisk.Op) error {
				if calls++; calls != n {
					return nil
				}
				lostSync = op.Kind == faultdisk.Sync && strings.Count(op.Path, "/") > 3
				return failure
			})
			_ = r.workload(1, 25)
			finished = calls < n
			r.files.Inject(nil)
			if lostSync && r.Disks()[0].Failure == "" {
				t.Fatalf("call %d, a sync, failed with %v, and the disk is still in use", n, failure)
			}
			if err := r.recover(n%2 == 1); err != nil {
				t.Fatalf("call %d failed with %v: %v", n, failure, err)
			}
		}
	}
}

func TestFullDiskAtEveryStepOfACompaction(t *testing.T) {
	for n, finished := 1, false; !finished; n++ {
		r := started(t)
		for block := range uint64(40) {
			check(t, r.append(Key{Block: block}, 5000, 0))
			r.all()[0].renewPacks()
		}
		for block := range uint64(40) {
			if block%4 != 0 {
				check(t, r.delete(Key{Block: block}))
			}
		}
		before, writes := r.spaceUsed(), 0
		r.files.Inject(func(op faultdisk.Op) error {
			if op.Kind == faultdisk.Write || op.Kind == faultdisk.Create {
				if writes++; writes >= n {
					return syscall.ENOSPC
				}
			}
			return nil
		})
		r.maintain()
		finished = writes < n
		check(t, r.settle())
		r.files.Inject(nil)
		r.maintain()
		if after := r.spaceUsed(); after > before/2 {
			t.Fatalf("full at write %d: compaction took the disk from %d bytes to %d", n, before, after)
		}
		check(t, r.recover(false))
	}
}

func TestDiskWithNoFreeBlockStillDeletes(t *testing.T) {
	r := started(t)
	check(t, r.append(Key{Block: 1}, 100_000, 0))
	r.files.SetCapacity(1)
	for block := uint64(2); ; block++ { // uses up the zeros that were written ahead
		r.all()[0].space.credit.Store(1 << 20)
		if err := r.append(Key{Block: block}, 10, 0); err != nil {
			wantCode(t, err, rpc.Code_NO_SPACE)
			break
		}
	}
	r.files.SetCapacity(r.spaceUsed() - 50_000)
	check(t, r.settle())
	check(t, r.restart())
	check(t, r.settle())
	check(t, r.delete(Key{Block: 1}))
	check(t, r.recover(false))
}

func TestCommitThatWasRefusedNeverComesBack(t *testing.T) {
	for seed := range uint64(40) {
		r := newRig(seed)
		check(t, r.open(r.files))
		check(t, r.append(Key{}, 20_000, 0))
		r.files.SetCapacity(r.spaceUsed() + 8<<10)
		// Two tables, of which only the first fits.
		changes := make([]change, tableRecords+1)
		for i := range changes {
			changes[i].record = record{serial: r.lookup(Key{}, 0).serial, kind: kindDeleted}
		}
		changes[tableRecords] = change{record{key: Key{Block: 1}, serial: 9, kind: kindBytes, end: 64 << 10}, noise[:64], noise[:64<<10]}
		wantCode(t, r.all()[0].commit(changes...), rpc.Code_NO_SPACE)
		r.files.SetCapacity(1 << 30)
		check(t, r.recover(false))
	}
}
