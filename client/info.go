package client

import (
	"io/fs"
	"path"
	"syscall"
	"time"

	"dfs/rpc"
)

// FileInfo is an fs.FileInfo, with all that the namenode said of the file.
type FileInfo struct {
	Attr *rpc.Attr
	name string
}

// NewFileInfo describes the file at a path.
func NewFileInfo(name string, attr *rpc.Attr) *FileInfo {
	return &FileInfo{Attr: attr, name: path.Base(name)}
}

// Name returns the last name of the path.
func (i *FileInfo) Name() string { return i.name }

// Size returns the length in bytes.
func (i *FileInfo) Size() int64 { return int64(i.Attr.Size) }

// ModTime returns the time of the last change of contents.
func (i *FileInfo) ModTime() time.Time { return time.Unix(0, i.Attr.Mtime) }

// IsDir says whether the file is a directory.
func (i *FileInfo) IsDir() bool { return i.Attr.Mode&syscall.S_IFMT == syscall.S_IFDIR }

// Sys returns Attr.
func (i *FileInfo) Sys() any { return i.Attr }

// Mode returns the type and the permissions.
func (i *FileInfo) Mode() fs.FileMode {
	mode := fileTypes[i.Attr.Mode&syscall.S_IFMT] | fs.FileMode(i.Attr.Mode)&fs.ModePerm
	for unix, bit := range specialBits {
		if i.Attr.Mode&unix != 0 {
			mode |= bit
		}
	}
	return mode
}

// UnixMode returns the permissions of a mode as chmod takes them.
func UnixMode(mode fs.FileMode) uint32 {
	permissions := uint32(mode.Perm())
	for unix, bit := range specialBits {
		if mode&bit != 0 {
			permissions |= unix
		}
	}
	return permissions
}

var fileTypes = map[uint32]fs.FileMode{
	syscall.S_IFDIR:  fs.ModeDir,
	syscall.S_IFLNK:  fs.ModeSymlink,
	syscall.S_IFIFO:  fs.ModeNamedPipe,
	syscall.S_IFSOCK: fs.ModeSocket,
	syscall.S_IFBLK:  fs.ModeDevice,
	syscall.S_IFCHR:  fs.ModeDevice | fs.ModeCharDevice,
}

var specialBits = map[uint32]fs.FileMode{
	syscall.S_ISUID: fs.ModeSetuid,
	syscall.S_ISGID: fs.ModeSetgid,
	syscall.S_ISVTX: fs.ModeSticky,
}
