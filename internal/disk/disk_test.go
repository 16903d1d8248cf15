package disk_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
)

var before, after = bytes.Repeat([]byte("old"), 2000), bytes.Repeat([]byte("newer"), 3000)

func diskWithOldFile(t *testing.T, seed uint64) *faultdisk.FS {
	t.Helper()
	fake := faultdisk.New(seed)
	if err := disk.WriteFile(fake, "/f", before); err != nil {
		t.Fatal(err)
	}
	return fake
}

// replaceIsSafe cuts the power at each step of a Replace, and after it.
func replaceIsSafe(t *testing.T, ignoredSync string) bool {
	for seed := range uint64(50) {
		for n, finished := 1, false; !finished; n++ {
			fake := diskWithOldFile(t, seed)
			fake.IgnoreSyncs(ignoredSync)
			fake.CutAt(n)
			finished = disk.WriteFile(fake, "/f", after) == nil
			data, _ := disk.ReadFile(fake.PowerCut(), "/f")
			if !bytes.Equal(data, after) && (finished || !bytes.Equal(data, before)) {
				return false
			}
		}
	}
	return true
}

func TestReplaceSurvivesPowerCutsAndNeedsEachSync(t *testing.T) {
	if !replaceIsSafe(t, "") {
		t.Error("a power cut damaged the file")
	}
	sites := diskWithOldFile(t, 0).SyncSites()
	if len(sites) != 2 {
		t.Errorf("the syncs are %q, want one of the file and one of the directory", sites)
	}
	for _, site := range sites {
		if replaceIsSafe(t, site) {
			t.Errorf("nothing was lost without the sync at %s", site)
		}
	}
}

func TestFailedReplaceLeavesOnlyTheOldFile(t *testing.T) {
	for _, kind := range []faultdisk.Kind{faultdisk.Create, faultdisk.Write, faultdisk.Sync, faultdisk.Close, faultdisk.Rename} {
		fake := diskWithOldFile(t, 0)
		fake.Inject(func(op faultdisk.Op) error {
			if op.Kind == kind {
				return syscall.ENOSPC
			}
			return nil
		})
		err := disk.WriteFile(fake, "/f", after)
		fake.Inject(nil)
		data, _ := disk.ReadFile(fake, "/f")
		if !errors.Is(err, syscall.ENOSPC) || !bytes.Equal(data, before) || len(fake.Files()) != 1 {
			t.Errorf("a failed %s returned %v and left %v", kind, err, fake.Files())
		}
	}
}

func TestRealDisk(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	large := bytes.Repeat(after, 100)
	if err := disk.WriteFile(disk.OS, path, large); err != nil {
		t.Fatal(err)
	}
	if data, err := disk.ReadFile(disk.OS, path); err != nil || !bytes.Equal(data, large) {
		t.Errorf("read %d bytes, %v", len(data), err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is not private: %v, %v", info, err)
	}
	if total, free, err := disk.OS.Space(path); err != nil || total <= 0 || free > total {
		t.Errorf("Space returned %d, %d, %v", total, free, err)
	}
	if _, err := disk.ReadFile(disk.OS, path+"x"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("reading a missing file returned %v", err)
	}
}

func TestReplaceWritesIntoNoFileThatWasThere(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	planted, err := os.Create(path + disk.TemporarySuffix)
	if err != nil {
		t.Fatal(err)
	}
	defer planted.Close()
	if err := disk.WriteFile(disk.OS, path, after); err != nil {
		t.Fatal(err)
	}
	if n, _ := planted.Read(make([]byte, 1)); n > 0 {
		t.Error("whoever made the temporary file can read the secret")
	}
}
