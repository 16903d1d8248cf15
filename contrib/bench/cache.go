package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// evict makes the kernel forget what it has cached of the files under dir. It leaves
// alone the caches of other file systems, and so those of the servers' disks.
func evict(dir string) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	if stat.Type != unix.FUSE_SUPER_MAGIC {
		return evictPages(dir)
	}
	if err := evictMount(dir); err != nil {
		return fmt.Errorf("cannot drop the kernel's cache of %s, which takes root: %w", dir, err)
	}
	return nil
}

// evictMount remounts dir's mount with no change of options. That drops all its unused
// directory entries, and FUSE keeps no inode, attribute or page that has no entry.
func evictMount(dir string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	// Only the root of a mount can be picked.
	mount, err := unix.Fspick(unix.AT_FDCWD, dir, unix.FSPICK_CLOEXEC)
	if errors.Is(err, unix.EINVAL) && dir != "/" {
		return evictMount(filepath.Dir(dir))
	}
	if err != nil {
		return err
	}
	return errors.Join(unix.FsconfigReconfigure(mount), unix.Close(mount))
}

// evictPages drops the files' contents only.
func evictPages(dir string) error {
	settle()
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return using(path, os.O_RDONLY, func(f *os.File) error {
			return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)
		})
	})
}

// touchMemory uses, and frees, about as much memory as the servers will cache. A virtual
// machine's first touch of a page is slow, and the first target would pay for it.
func touchMemory(scale float64) error {
	size := max(int(min(scale, 1)*2048*mib), mib)
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err != nil {
		return fmt.Errorf("cannot get %d MiB of memory, so lower -scale: %w", size/mib, err)
	}
	return unix.Munmap(memory)
}
