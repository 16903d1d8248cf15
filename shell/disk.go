package shell

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	localxattr "github.com/pkg/xattr"
	"golang.org/x/sys/unix"

	"dfs/rpc"
)

// disk is the volume of this machine's own files.
type disk struct{}

func (disk) stat(name string, follow bool) (*rpc.Attr, error) {
	var stat unix.Stat_t
	if !follow || unix.Stat(name, &stat) != nil {
		if err := unix.Lstat(name, &stat); err != nil {
			return nil, err
		}
	}
	attr := &rpc.Attr{
		Inode: stat.Ino, Mode: stat.Mode, Uid: stat.Uid, Gid: stat.Gid,
		Size: uint64(stat.Size), Atime: stat.Atim.Nano(), Mtime: stat.Mtim.Nano(),
	}
	if stat.Mode&syscall.S_IFMT != syscall.S_IFLNK {
		return attr, nil
	}
	target, err := os.Readlink(name)
	attr.Target = []byte(target)
	return attr, err
}

func (d disk) list(dir item) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		entries, err := os.ReadDir(dir.path)
		for _, entry := range entries {
			child, lookUpErr := dir.child(entry.Name(), nil).lookUp(false)
			if lookUpErr != nil {
				err = lookUpErr
				break
			}
			if child.exists() && !yield(child, nil) {
				return
			}
		}
		if err != nil {
			yield(item{}, err)
		}
	}
}

func (disk) open(file item) (source, error) {
	flag := os.O_RDONLY
	if file.depth > 0 {
		flag |= syscall.O_NOFOLLOW
	}
	f, err := os.OpenFile(file.path, flag, 0)
	if err != nil {
		return nil, err
	}
	return localSource{f, file.attr.Size}, nil
}

// localSource reads in large pieces, but takes no large buffer for a small file.
type localSource struct {
	io.ReadCloser
	size uint64 // 0 if it is unknown
}

func (s localSource) WriteTo(w io.Writer) (int64, error) {
	size := uint64(256 << 10)
	if s.size > 0 {
		size = min(size, max(s.size, 4<<10))
	}
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{s}, make([]byte, size))
}

func (disk) measure(tree item) (bytes int64) {
	if !tree.isDir() {
		return int64(tree.attr.Size)
	}
	_ = filepath.WalkDir(tree.path+"/", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil // the copy reports what cannot be read
	})
	return bytes
}

func (disk) xattrs(file item) (all []xattr, err error) {
	names, err := localxattr.List(file.path)
	for _, name := range slices.Sorted(slices.Values(names)) {
		if strings.HasPrefix(name, "user.") {
			value, err := localxattr.Get(file.path, name)
			if err != nil {
				return nil, err
			}
			all = append(all, xattr{name, value})
		}
	}
	return all, err
}

// openFolder needs no permission to list the directory.
func (disk) openFolder(dir item) (folder, error) {
	return openDirectory(unix.AT_FDCWD, dir.path, unix.O_PATH)
}

func (disk) uri(name string) string {
	if absolute, err := filepath.Abs(name); err == nil {
		name = absolute
	}
	return "file://" + name
}

// descriptor is an open local file or directory.
type descriptor int

func openDirectory(dir int, name string, flag int) (folder, error) {
	fd, err := unix.Openat(dir, name, flag|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return descriptor(fd), nil
}

func (d descriptor) subfolder(name string, mode newMode) (folder, error) {
	if err := unix.Mkdirat(int(d), name, mode.masked()); err != nil && !errors.Is(err, syscall.EEXIST) {
		return nil, err
	}
	return openDirectory(int(d), name, unix.O_NOFOLLOW)
}

// temporaryName returns a hidden name with the suffix that Hadoop uses.
func temporaryName() string { return "." + rand.Text()[:12] + "._COPYING_" }

func (d descriptor) symlink(name, target string, replace bool) error {
	temporary := temporaryName()
	if err := unix.Symlinkat(target, int(d), temporary); err != nil {
		return err
	}
	return d.rename(temporary, name, replace)
}

// rename gives a temporary file its name. If that fails, it removes the file.
func (d descriptor) rename(temporary, name string, replace bool) (err error) {
	if replace {
		err = unix.Renameat(int(d), temporary, int(d), name)
	} else {
		err = d.renameNoReplace(temporary, name)
	}
	if err != nil {
		_ = unix.Unlinkat(int(d), temporary, 0) // the first failure is the one to report
	}
	return err
}

func (d descriptor) renameNoReplace(from, to string) error {
	dir := int(d)
	err := unix.Renameat2(dir, from, dir, to, unix.RENAME_NOREPLACE)
	if !errors.Is(err, syscall.EINVAL) {
		return err
	}
	// NFS lacks the flag, so look first.
	err = unix.Fstatat(dir, to, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW)
	if !errors.Is(err, syscall.ENOENT) {
		return syscall.EEXIST
	}
	return unix.Renameat(dir, from, dir, to)
}

func (d descriptor) createTemp(mode newMode) (tempFile, error) {
	name := temporaryName()
	fd, err := unix.Openat(int(d), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode.masked())
	if err != nil {
		return nil, err
	}
	return localTempFile{os.NewFile(uintptr(fd), name), descriptor(fd), d}, nil
}

func (d descriptor) change(change *rpc.AttrChange) (err error) {
	if change.Uid != nil {
		err = unix.Fchown(int(d), int(*change.Uid), int(change.GetGid()))
	}
	if change.Mode != nil && err == nil {
		err = unix.Fchmod(int(d), *change.Mode)
	}
	if change.Mtime != nil && err == nil {
		times := []unix.Timespec{unix.NsecToTimespec(change.GetAtime()), unix.NsecToTimespec(*change.Mtime)}
		err = unix.UtimesNano("/proc/self/fd/"+strconv.Itoa(int(d)), times)
	}
	return err
}

func (d descriptor) setXattr(x xattr) error { return unix.Fsetxattr(int(d), x.name, x.value, 0) }
func (d descriptor) close()                 { _ = unix.Close(int(d)) } // nothing was written through it

type localTempFile struct {
	*os.File
	attributeSetter
	dir descriptor
}

func (d localTempFile) publish(name string, replace bool) error {
	if err := d.Close(); err != nil {
		d.discard()
		return err
	}
	return d.dir.rename(d.Name(), name, replace)
}

func (d localTempFile) discard() {
	_ = d.Close() // an error does not matter, as the file is thrown away
	_ = unix.Unlinkat(int(d.dir), d.Name(), 0)
}

// isSpecialFile recognises a local path such as /dev/stdout or a pipe. A copy
// writes to such a file, and must not replace it.
func (it item) isSpecialFile() bool {
	if it.volume != (disk{}) || !it.exists() || it.isDir() || it.isSymlink() {
		return false
	}
	dir := filepath.Dir(it.path)
	return !it.isFile() || dir == "/dev" || dir == "/dev/fd" || strings.HasPrefix(dir, "/proc/")
}

func writeToSpecialFile(file item, write func(io.Writer) error) error {
	f, err := os.OpenFile(file.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}
