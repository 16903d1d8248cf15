package faults

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"dfs/dn/memo"
	"dfs/internal/config"
	"dfs/internal/disk"
	"dfs/internal/health"
	"dfs/rpc"
)

// idlePacks is the most that an empty disk keeps: the pack in use, and a spare.
const idlePacks = 32 * miB

// largeReplicas lists the files on a disk that hold one replica each.
func largeReplicas(disk string) []string {
	paths, _ := filepath.Glob(filepath.Join(disk, "blocks", "*", "*"))
	return paths
}

// packs lists the files on a disk that hold small replicas and all checksums.
func packs(disk string) []string {
	paths, _ := filepath.Glob(filepath.Join(disk, "packs", "*"))
	return paths
}

func sizeOf(paths []string) (size int64) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return size
}

// mountDisk puts an empty file system in memory at a path. It needs root.
func (r *rig) mountDisk(path string, size int64) {
	r.t.Helper()
	r.must(os.MkdirAll(path, 0o700))
	r.must(syscall.Mount("disk", path, "tmpfs", 0, fmt.Sprint("mode=700,size=", size)))
}

func resize(disk string, size int64) error {
	return syscall.Mount("", disk, "", syscall.MS_REMOUNT, fmt.Sprint("size=", size))
}

// fill leaves a disk of mountDisk without a free block, until it is resized.
func (r *rig) fill(disk string) {
	r.t.Helper()
	r.WaitFor(disk+" to fill", func() bool {
		var space syscall.Statfs_t
		r.must(syscall.Statfs(disk, &space))
		return resize(disk, int64(space.Blocks-space.Bfree)*space.Bsize) == nil // not if it has grown meanwhile
	})
}

// newDisks has a running datanode use only new disks of a size.
func (r *rig) newDisks(name string, count int, size int64) (disks []string) {
	r.t.Helper()
	for i := range count {
		disks = append(disks, filepath.Join(r.Dir, "disks", fmt.Sprint(name, "-", i+1)))
		r.mountDisk(disks[i], size)
	}
	r.configure(name, func(node *config.Node) { node.Disks = disks })
	r.waitForDisks(name, disks)
	return disks
}

// configure edits the file of a running datanode, and has it read again.
func (r *rig) configure(name string, edit func(*config.Node)) {
	r.t.Helper()
	node, err := config.LoadNode(r.Folder(name), rpc.RoleDatanode)
	r.must(err)
	edit(node)
	r.must(node.Save(node.Dir))
	r.Signal(name, syscall.SIGHUP)
}

func datanode(status health.Status, name string) health.Datanode {
	for _, node := range status.Datanodes {
		if node.Name == name {
			return node
		}
	}
	return health.Datanode{}
}

// waitForDisks waits until a datanode is live, and just these of its disks work.
func (r *rig) waitForDisks(name string, disks []string) {
	r.t.Helper()
	r.WaitForStatus(fmt.Sprint(name, " to serve from ", disks), func(s health.Status) bool {
		var working []string
		node := datanode(s, name)
		for _, disk := range node.Disks {
			if disk.Failure == "" {
				working = append(working, disk.Path)
			}
		}
		slices.Sort(working)
		return node.State == "live" && slices.Equal(working, disks)
	})
}

// replaceDisk pulls a disk out from under a running datanode, and gives it an empty one.
func (r *rig) replaceDisk(name, disk string, size int64) {
	r.t.Helper()
	r.must(syscall.Unmount(disk, syscall.MNT_DETACH))
	r.mountDisk(disk, size)
	r.must(os.WriteFile(filepath.Join(disk, "adopt"), nil, 0o600))
	r.Signal(name, syscall.SIGHUP)
	r.WaitFor(name+" to adopt "+disk, func() bool {
		_, err := os.Stat(filepath.Join(disk, "disk"))
		return err == nil
	})
}

// rot damages one page of a file that is not all zeros: it flips a bit, or zeroes
// or garbles the page. It reports whether the file has such a page.
func rot(random *rand.Rand, path string) bool {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	page, zeros := make([]byte, 4*kiB), make([]byte, 4*kiB)
	for _, number := range random.Perm((int(sizeOf([]string{path})) + len(page) - 1) / len(page)) {
		offset := int64(number * len(page))
		n, _ := file.ReadAt(page, offset)
		if bytes.Equal(page[:n], zeros[:n]) {
			continue
		}
		page[random.IntN(n)] ^= 1 << random.IntN(8)
		damaged := pick(random, [][]byte{page, zeros, randomBytes(random, n)})
		_, err := file.WriteAt(damaged[:n], offset)
		return err == nil
	}
	return false
}

// waitForScrub waits until a datanode has begun and ended a round of scrubbing.
func (r *rig) waitForScrub(name string) {
	r.t.Helper()
	type bookmark struct {
		Began time.Time `json:"began"`
		Next  *struct{} `json:"next"`
	}
	file := memo.File[bookmark]{FS: disk.OS, Path: filepath.Join(r.Folder(name), "scrub"), Kind: "scrub", Version: 1}
	now := time.Now()
	r.WaitFor(name+" to scrub", func() bool {
		mark, err := file.Read()
		return err == nil && mark.Began.After(now) && mark.Next == nil
	})
}
