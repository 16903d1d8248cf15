package faultdisk_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc/crc"
)

// TestAgreesWithTheRealDisk makes the same random calls on both.
func TestAgreesWithTheRealDisk(t *testing.T) {
	for seed := range uint64(20) {
		root := t.TempDir()
		want, got := transcript(disk.OS, root, seed), transcript(faultdisk.New(seed, root), root, seed)
		for i := range want {
			if got[i] != want[i] {
				t.Fatalf("seed %d, call %d: got %s, want %s", seed, i, got[i], want[i])
			}
		}
	}
}

func transcript(fs disk.FS, root string, seed uint64) (lines []string) {
	random := rand.New(rand.NewPCG(seed, 0))
	path := func() string { return filepath.Join(root, []string{"a", "b", "c", "a/x", "b/y"}[random.IntN(5)]) }
	for range 300 {
		var result string
		var err error
		kind, name := random.IntN(10), path()
		switch kind {
		case 0:
			err = fs.Mkdir(name)
		case 1:
			err = fs.Remove(name)
		case 2:
			err = fs.Rename(name, path())
		case 3:
			var names []string
			names, err = fs.List(name)
			slices.Sort(names)
			result = fmt.Sprint(names)
		default:
			result, err = useFile(fs, name, random)
		}
		errno, _ := errors.AsType[syscall.Errno](err)
		if kind == 2 {
			errno = 0 // Which of a rename's several faults comes first is not specified.
		}
		lines = append(lines, fmt.Sprint(kind, name, result, err != nil, errno))
	}
	return lines
}

func useFile(fs disk.FS, path string, random *rand.Rand) (result string, err error) {
	flag := []int{0, os.O_CREATE, os.O_CREATE, os.O_CREATE | os.O_EXCL, os.O_TRUNC}[random.IntN(5)]
	file, err := fs.OpenFile(path, os.O_RDWR|flag)
	if err != nil {
		return "", err
	}
	for range 4 {
		offset, buffer := random.Int64N(20000), make([]byte, 1+random.IntN(10000))
		n := 0
		switch random.IntN(5) {
		case 0:
			err = file.Truncate(offset)
		case 1, 2, 3:
			for i := range buffer {
				buffer[i] = byte(random.Uint32())
			}
			n, err = file.WriteAt(buffer, offset)
		default:
			n, err = file.ReadAt(buffer, offset)
		}
		result += fmt.Sprint(n, err, crc.Sum(buffer[:n]), ";")
	}
	data, err := disk.ReadFile(fs, path)
	return result + fmt.Sprint(len(data), crc.Sum(data)), errors.Join(err, file.Close())
}
