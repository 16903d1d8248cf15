package faultdisk_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, fs disk.FS, path string) disk.File {
	t.Helper()
	file, err := fs.OpenFile(path, os.O_RDWR|os.O_CREATE)
	must(t, err)
	return file
}

// fill writes a sector of each letter.
func fill(file disk.File, sector int64, letters string) error {
	var data []byte
	for _, letter := range []byte(letters) {
		data = append(data, bytes.Repeat([]byte{letter}, faultdisk.SectorSize)...)
	}
	_, err := file.WriteAt(data, sector*faultdisk.SectorSize)
	return err
}

// describe lists every file with a letter for each sector, or _ for zeros.
func describe(t *testing.T, fs *faultdisk.FS) string {
	t.Helper()
	var files []string
	for _, path := range slices.Sorted(maps.Keys(fs.Files())) {
		data, err := disk.ReadFile(fs, path)
		must(t, err)
		text := path[1:] + "="
		for sector := range slices.Chunk(data, faultdisk.SectorSize) {
			if bytes.Count(sector, sector[:1]) != len(sector) {
				t.Fatalf("a sector of %s is torn", path)
			}
			text += string(max(sector[0], '_'))
		}
		files = append(files, text)
	}
	return strings.Join(files, " ")
}

// TestOutcomes checks that a power cut can give each state that it may, and no other.
func TestOutcomes(t *testing.T) {
	// Each scenario starts with a durable file f that holds "aa".
	for name, scenario := range map[string]struct {
		run  func(fs *faultdisk.FS, f disk.File) []error
		want []string
	}{
		"synced write": {
			func(_ *faultdisk.FS, f disk.File) []error { return []error{fill(f, 1, "bb"), f.Sync()} },
			[]string{"f=abb"},
		},
		"torn write": {
			func(_ *faultdisk.FS, f disk.File) []error { return []error{fill(f, 0, "bb")} },
			[]string{"f=aa", "f=ab", "f=ba", "f=bb"},
		},
		"two writes of a sector": {
			func(_ *faultdisk.FS, f disk.File) []error { return []error{fill(f, 0, "b"), fill(f, 0, "c")} },
			[]string{"f=aa", "f=ba", "f=ca"},
		},
		"append": {
			func(_ *faultdisk.FS, f disk.File) []error { return []error{fill(f, 2, "b")} },
			[]string{"f=aa", "f=aa_", "f=aab"},
		},
		"truncate": {
			func(_ *faultdisk.FS, f disk.File) []error { return []error{f.Truncate(512)} },
			[]string{"f=a", "f=a_", "f=aa"},
		},
		"a synced file with an unsynced name": {
			func(fs *faultdisk.FS, _ disk.File) []error {
				g := open(t, fs, "g")
				return []error{fill(g, 0, "b"), g.Sync()}
			},
			[]string{"f=aa", "f=aa g=b"},
		},
		"reordered names": {
			func(fs *faultdisk.FS, _ disk.File) []error { return []error{open(t, fs, "g").Close(), fs.Remove("f")} },
			[]string{"", "f=aa", "f=aa g=", "g="},
		},
		"renames are atomic": {
			func(fs *faultdisk.FS, _ disk.File) []error {
				return []error{fs.Rename("f", "g"), fs.Rename("g", "d/h")}
			},
			[]string{"d/h=aa", "f=aa", "g=aa"},
		},
		"a sync of another directory": {
			func(fs *faultdisk.FS, _ disk.File) []error { return []error{fs.Remove("f"), fs.SyncDir("d")} },
			[]string{"", "f=aa"},
		},
		"a sync after a failed sync": {
			func(fs *faultdisk.FS, f disk.File) []error {
				must(t, fill(f, 0, "b"))
				fs.Inject(func(faultdisk.Op) error { return syscall.EIO })
				if err := f.Sync(); !errors.Is(err, syscall.EIO) {
					t.Errorf("Sync returned %v", err)
				}
				if fs.Inject(nil); describe(t, fs) != "f=ba" {
					t.Error("the cache lost the write")
				}
				return []error{f.Sync()}
			},
			[]string{"f=aa", "f=ba"},
		},
	} {
		seen := map[string]bool{}
		for seed := range uint64(300) {
			fs := faultdisk.New(seed, "d")
			f := open(t, fs, "f")
			must(t, fill(f, 0, "aa"), f.Sync(), fs.SyncDir("/"))
			must(t, scenario.run(fs, f)...)
			before := describe(t, fs)
			if fs = fs.Kill(); describe(t, fs) != before {
				t.Fatalf("%s: a kill changed the files", name)
			}
			fs = fs.PowerCut()
			outcome := describe(t, fs)
			if seen[outcome] = true; describe(t, fs.PowerCut()) != outcome {
				t.Fatalf("%s: what survived one cut did not survive the next", name)
			}
		}
		if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, scenario.want) {
			t.Errorf("%s: the outcomes are %q, want %q", name, got, scenario.want)
		}
	}
}

func TestASeedRepeats(t *testing.T) {
	run := func() string {
		fs := faultdisk.New(7)
		for i := range 30 {
			must(t, fill(open(t, fs, fmt.Sprint(i)), 0, strings.Repeat("abc", 20)))
		}
		must(t, fs.SyncDir("/"))
		return describe(t, fs.PowerCut())
	}
	if first, second := run(), run(); first != second {
		t.Errorf("one seed gave\n%s\n%s", first, second)
	}
}

func TestEverythingFailsAfterTheCut(t *testing.T) {
	fs := faultdisk.New(1)
	f := open(t, fs, "f")
	fs.CutAt(3)
	must(t, fill(f, 0, "a"), f.Sync())
	if describe(t, fs); fs.Down() || fs.Ops() != 3 {
		t.Fatalf("after 3 changes and some reads, Down is %v and Ops is %d", fs.Down(), fs.Ops())
	}
	first := fs.SyncDir("/")
	must(t, fs.PowerCut().Mkdir("new"))
	_, read := f.ReadAt(make([]byte, 1), 0)
	_, list := fs.List("/")
	for i, err := range []error{first, read, list, fill(f, 0, "b"), f.Sync(), f.Close(), fs.Remove("new")} {
		if !errors.Is(err, faultdisk.ErrDown) || !errors.Is(err, syscall.EIO) {
			t.Errorf("call %d returned %v", i, err)
		}
	}
}

func TestCapacity(t *testing.T) {
	const block = faultdisk.BlockSize
	fs := faultdisk.New(1)
	fs.SetCapacity(3 * block)
	wantFree := func(want int64) {
		t.Helper()
		if total, free, err := fs.Space("/"); total != 3*block || free != want || err != nil {
			t.Fatalf("Space returned %d, %d, %v, want %d free", total, free, err, want)
		}
	}
	f := open(t, fs, "f")
	if n, err := f.WriteAt(make([]byte, 4*block), 0); n != 3*block || !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("WriteAt returned %d, %v", n, err)
	}
	must(t, fill(f, 0, "a"), f.Truncate(2*block), f.Sync(), fs.SyncDir("/"))
	wantFree(block)
	fs = fs.PowerCut()
	f = open(t, fs, "f")
	must(t, fs.Remove("f"))
	wantFree(block)
	must(t, f.Close())
	wantFree(3 * block)
}

func TestCorrupt(t *testing.T) {
	fs := faultdisk.New(1)
	must(t, disk.WriteFile(fs, "f", bytes.Repeat([]byte("a"), 6000)), fs.Corrupt("f", 5000))
	data, err := disk.ReadFile(fs.PowerCut(), "f")
	must(t, err)
	if len(data) != 6000 || bytes.Count(data[:4096], []byte("a")) != 4096 || bytes.Contains(data[4096:], []byte("a")) {
		t.Errorf("the file holds %q", data)
	}
}
