package hadoop

import (
	"context"
	"errors"
	"path"
	"syscall"

	"dfs/internal/access"
	"dfs/rpc"
)

// ModeBits are the bits of a mode that Hadoop knows: all but setuid and setgid.
const ModeBits = 0o1777

// FileType is Hadoop's name for a type of file.
type FileType string

// Hadoop knows no FIFOs or devices, so those show as File.
const (
	File      FileType = "FILE"
	Directory FileType = "DIRECTORY"
	Symlink   FileType = "SYMLINK"
)

// Status is Hadoop's HdfsFileStatus.
type Status struct {
	Name               string // within a listed directory; otherwise empty
	ID                 uint64
	Type               FileType
	Owner, Group       string
	Permission         uint32
	HasACL             bool // an access or a default one
	Accessed, Modified int64
	Policy             *Policy // nil unless it is erasure coded

	Length, BlockSize uint64 // of a File
	Replication       uint32 // of a File
	Children          uint64 // of a Directory
	Target            string // of a Symlink
}

// Status describes a file, under a name.
func (h *FileSystem) Status(name string, attr *rpc.Attr) Status {
	s := Status{
		Name: name, ID: attr.Inode, Owner: h.userName(attr.Uid), Group: h.names.Group(attr.Gid),
		Permission: attr.Mode & ModeBits, HasACL: access.FileOf(attr).HasACL(), Policy: PolicyOf(attr.Coding),
		Accessed: Milliseconds(attr.Atime), Modified: Milliseconds(attr.Mtime),
	}
	switch attr.Mode & syscall.S_IFMT {
	case syscall.S_IFDIR:
		s.Type, s.Children = Directory, attr.Children
	case syscall.S_IFLNK:
		s.Type, s.Target = Symlink, string(attr.Target)
	default:
		s.Type, s.Length, s.BlockSize, s.Replication = File, attr.Size, attr.BlockSize, attr.Replication
	}
	return s
}

// TakeLength gives a listed link the length of what it leads to, which may be nil. Jobs take their
// input's lengths from a listing, and would otherwise skip the link without a word.
func (s *Status) TakeLength(target *rpc.Attr) {
	if target.GetMode()&syscall.S_IFMT == syscall.S_IFREG {
		s.Length, s.BlockSize = target.Size, target.BlockSize
	}
}

// userName names the owner of a file. An ordinary user's own files get the name
// in the user's token, because this machine may have no account for that user.
func (h *FileSystem) userName(uid uint32) string {
	if uid == h.user.Uid && h.user.Role == string(rpc.RoleUser) {
		return h.user.Name
	}
	return h.names.User(uid)
}

// List calls add for each entry of a directory that sorts after a name, and stops
// at add's first error. A file lists as itself, with an empty name.
func (h *FileSystem) List(ctx context.Context, name, after string, add func(Status) error) error {
	for info, err := range h.dfs.Entries(ctx, name, after) {
		if rpc.CodeOf(err) == rpc.Code_NOT_DIRECTORY {
			if info, err = h.dfs.Stat(ctx, name); err == nil {
				return add(h.Status("", info.Attr))
			}
		}
		if err != nil {
			return err
		}
		status := h.Status(info.Name(), info.Attr)
		if status.Type == Symlink {
			target, err := h.LinkTarget(ctx, path.Join(name, info.Name()))
			if err != nil {
				return err
			}
			status.TakeLength(target)
		}
		if err := add(status); err != nil {
			return err
		}
	}
	return nil
}

// LinkTarget returns what a symbolic link leads to, or nil if the user cannot follow it.
func (h *FileSystem) LinkTarget(ctx context.Context, link string) (*rpc.Attr, error) {
	info, err := h.dfs.Stat(ctx, link)
	for _, deadEnd := range []error{syscall.ENOENT, syscall.ENOTDIR, syscall.EACCES, syscall.ELOOP, syscall.ENAMETOOLONG} {
		if errors.Is(err, deadEnd) {
			return nil, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return info.Attr, nil
}
