package store

import (
	"bytes"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"dfs/dn/memo"
	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

var recordFormat = flag.Bool("record-format", false, "write testdata/format1, which must never change once released")

const goldenDir = "testdata/format1"

// pattern is the same in every version of Go, and shrinks to little in git.
func pattern(seed, length int) []byte {
	data := make([]byte, length)
	for i := range data {
		data[i] = byte(seed + i%251)
	}
	return data
}

// writeGolden leaves a sealed pack, an unsealed one, a file, and each kind of record.
func writeGolden(t *testing.T) *faultdisk.FS {
	r := newRig(1)
	check(t, r.files.Mkdir("/mnt/a"))
	check(t, r.files.Mkdir("/mnt/a/"+packsName))
	check(t, r.files.Mkdir("/mnt/a/"+blocksName))
	check(t, memo.File[marker]{FS: r.files, Path: "/mnt/a/disk", Kind: "disk", Version: 1}.Write(marker{Disk: 0x0123456789abcdef, Node: 1}))
	check(t, r.open(r.files))
	check(t, put(r.Store, Key{Block: 1}, 0, pattern(1, 100)))
	check(t, put(r.Store, Key{Block: 0x1234567800000402, Shard: 3}, 0, pattern(2, 13_000)))
	check(t, put(r.Store, Key{Block: 3}, 0, pattern(3, 10)))
	check(t, put(r.Store, Key{Block: 4}, 0, pattern(4, 10)))
	check(t, r.restart())
	check(t, put(r.Store, Key{Block: 1}, 100, pattern(1, 5000)[100:]))
	check(t, r.Delete(Key{Block: 3}))
	_ = r.all()[0].confirmDamage(Key{Block: 4}, 4, func() error { return fs.ErrNotExist })
	return r.files
}

func TestFormat1IsStillWritten(t *testing.T) {
	files := writeGolden(t)
	for path := range files.Files() {
		got, err := disk.ReadFile(files, path)
		check(t, err)
		golden := filepath.Join(goldenDir, path)
		if *recordFormat {
			check(t, os.MkdirAll(filepath.Dir(golden), 0o755))
			check(t, os.WriteFile(golden, got, 0o644))
		}
		if want, err := os.ReadFile(golden); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s differs from the released format (%v)", path, err)
		}
	}
}

func TestFormat1StillOpens(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(goldenDir)))
	r := newRig(1)
	r.Store = newStore(disk.OS, dir+"/node")
	check(t, r.SetDisks([]string{dir + "/mnt/a"}, 0))
	defer r.Close()
	if state, _ := r.Stat(Key{Block: 4}); state != rpc.Replica_CORRUPT {
		t.Errorf("block 4 is %v", state)
	}
	check(t, r.Delete(Key{Block: 4}))
	r.promised[Key{Block: 1}] = [][]byte{pattern(1, 5000)}
	r.promised[Key{Block: 0x1234567800000402, Shard: 3}] = [][]byte{pattern(2, 13_000)}
	check(t, r.settle())
}

// FuzzPack gives a store any records, with checksums that hold, and then any bytes.
func FuzzPack(f *testing.F) {
	good := record{key: Key{Block: 1}, serial: 1, kind: kindBytes, split: 4096, end: 5000, position: 100}
	f.Add(good.appendTo(nil), []byte("payload"))
	for _, name := range []string{"00000001", "00000002"} {
		contents, err := os.ReadFile(goldenDir + "/mnt/a/packs/" + name)
		check(f, err)
		f.Add([]byte{}, contents)
	}
	f.Fuzz(func(t *testing.T, records, contents []byte) {
		r := started(t)
		const id = 0x0123456789abcdef
		marked := r.all()[0].markerFile()
		r.Close()
		check(t, marked.Write(marker{Disk: id, Node: 1}))
		if records = records[:len(records)/recordSize*recordSize]; len(records) > 0 {
			head := make([]byte, headerSize)
			header{indexMagic, id, 1, uint32(len(contents)), 0, uint32(len(records) / recordSize)}.put(head, records)
			contents = bytes.Join([][]byte{contents, records, head}, nil)
		}
		check(t, disk.WriteFile(r.files, "/mnt/a/"+packName(1), contents))
		check(t, r.open(r.files))
		for _, key := range r.Keys() {
			err := r.Verify(key, nil, r.buffer, unpaced)
			if state, _ := r.Stat(key); err != nil && state != rpc.Replica_CORRUPT {
				t.Fatalf("%v cannot be read, and is %v: %v", key, state, err)
			}
		}
		check(t, r.Delete(r.Keys()...))
		r.maintain()
		check(t, r.restart())
		if keys := r.Keys(); len(keys) > 0 {
			t.Fatalf("%v came back", keys)
		}
	})
}

func FuzzFileName(f *testing.F) {
	f.Add(fileName(Key{Block: 1 << 40, Shard: 2}, 3))
	f.Add("blocks/00/lost+found")
	f.Fuzz(func(t *testing.T, name string) {
		if key, serial, ok := parseFileName(name); ok && (fileName(key, serial) != name || key.Shard > maxShard) {
			t.Fatalf("%q was taken for the file of %v", name, key)
		}
	})
}
