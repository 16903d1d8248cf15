package gateway

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/internal/access"
	"dfs/rpc"
)

// Uploads stores whole files. Its methods may be called concurrently.
//
// The Check methods let a server refuse an upload before its peer sends any bytes.
// They change nothing.
type Uploads struct{ dfs *client.Client }

// NewUploads returns the uploads that go through a client.
func NewUploads(dfs *client.Client) Uploads { return Uploads{dfs} }

// UploadOptions says how Create makes a file.
type UploadOptions struct {
	// Overwrite sends a file that has the name to the trash, and makes a new one, as HDFS
	// does. The user must be allowed to write both that file and its directory.
	Overwrite bool
	// Parents makes missing directories.
	Parents bool
	// These are as in client.OpenOptions.
	Mode, Umask, Replication uint32
	BlockSize                uint64
}

// Appendable says whether the mode lets an ordinary owner open the file again, to append to it.
func (o UploadOptions) Appendable() bool {
	owner := access.User{UID: 1}
	return owner.May(access.File{Mode: o.Mode &^ o.Umask, UID: owner.UID}, access.Write)
}

// Create stores all of body as a new file, or changes no file. It writes a file
// without a name, and names it once its bytes are durable. So even a crash of
// this process leaves no partial file.
func (u Uploads) Create(ctx context.Context, name string, body io.Reader, options UploadOptions) error {
	name = path.Clean("/" + name)
	old, err := u.CheckCreate(ctx, name, options)
	if err != nil {
		return err
	}
	dir, err := u.directory(ctx, path.Dir(name), options.Parents)
	if err != nil {
		return err
	}
	// The namenode counts a file against quotas only when it has a name, which is too late to stop the peer.
	room, err := u.dfs.ByRef().QuotaRoom(ctx, client.PathRef(path.Dir(name)))
	if err != nil {
		return err
	}
	f, err := u.dfs.OpenAt(ctx, &rpc.Ref{Inode: dir}, client.OpenOptions{
		Flag: os.O_WRONLY | unix.O_TMPFILE, Mode: options.Mode, Umask: options.Umask, Replication: options.Replication, BlockSize: options.BlockSize,
	})
	if err != nil {
		return err
	}
	defer f.Close() // deletes the file, if it still has no name
	if err := newAppender(ctx, f, room+old.GetSize()).copyFrom(body); err != nil {
		return err
	}
	return f.Publish(ctx, &rpc.Ref{Inode: dir, Path: []byte(path.Base(name))}, options.Overwrite)
}

// directory returns the inode of a directory. With create, it first makes a missing one.
func (u Uploads) directory(ctx context.Context, name string, create bool) (inode uint64, err error) {
	info, err := u.dfs.Stat(ctx, name)
	if create && errors.Is(err, fs.ErrNotExist) {
		if err := u.dfs.MkdirWith(ctx, name, client.MkdirOptions{Mode: 0o777, Umask: 0o022, Parents: true}); err != nil {
			return 0, err
		}
		info, err = u.dfs.Stat(ctx, name)
	}
	if err != nil {
		return 0, err
	}
	return info.Attr.Inode, nil
}

var errIsDirectory = rpc.Errorf(rpc.Code_EXISTS, "it already exists as a directory")

// CheckCreate says whether Create would refuse. It returns the file that Create would replace, or nil.
func (u Uploads) CheckCreate(ctx context.Context, name string, options UploadOptions) (old *rpc.Attr, err error) {
	info, err := u.dfs.Stat(ctx, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errIsDirectory
	case !options.Overwrite:
		return nil, rpc.Errorf(rpc.Code_EXISTS, "it already exists")
	default:
		if old, err = u.dfs.ByRef().Access(ctx, client.PathRef(name), unix.W_OK); err != nil {
			return nil, err
		}
	}
	// With Parents, the first new entry goes in the nearest directory that exists.
	for dir := path.Dir(path.Clean("/" + name)); ; dir = path.Dir(dir) {
		_, err := u.dfs.ByRef().Access(ctx, client.PathRef(dir), unix.W_OK|unix.X_OK)
		if !options.Parents || !errors.Is(err, fs.ErrNotExist) || dir == "/" {
			return old, err
		}
	}
}

// CreateEmpty makes an empty file, to which the caller can append later. It fails
// with EXISTS if the name is taken, whatever options.Overwrite says.
func (u Uploads) CreateEmpty(ctx context.Context, name string, options UploadOptions) (*rpc.Attr, error) {
	made, err := u.dfs.ByRef().Create(ctx, &rpc.Create{
		Ref: client.LinkRef(name), Mode: syscall.S_IFREG | options.Mode, Umask: options.Umask, Exclusive: true,
		Parents: options.Parents, Replication: options.Replication, BlockSize: options.BlockSize,
	})
	return made.Attr, err
}

// Rewrite makes all of body the contents of an existing file, or leaves the file as it
// is. Like cp, it keeps the file's inode, owner and mode. Old is what CheckRewrite returned.
func (u Uploads) Rewrite(ctx context.Context, name string, old *rpc.Attr, body io.Reader) error {
	room, err := u.dfs.ByRef().QuotaRoom(ctx, client.PathRef(name))
	if err != nil {
		return err
	}
	return u.dfs.ReplaceContents(ctx, name, func(f *client.File) error {
		return newAppender(ctx, f, room+old.Size).copyFrom(body)
	})
}

// CheckRewrite says whether Rewrite would refuse. It returns the file, or nil if the name is free.
func (u Uploads) CheckRewrite(ctx context.Context, name string) (*rpc.Attr, error) {
	old, err := u.dfs.ByRef().Access(ctx, client.PathRef(name), unix.W_OK)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := u.dfs.Lstat(ctx, name); err == nil {
			return nil, rpc.Errorf(rpc.Code_EXISTS, "it is a symbolic link to nothing: delete it first")
		}
		return nil, nil
	case err != nil:
		return nil, err
	case old.Mode&syscall.S_IFMT == syscall.S_IFDIR:
		return nil, errIsDirectory
	case old.Mode&syscall.S_IFMT != syscall.S_IFREG:
		return nil, rpc.Errorf(rpc.Code_EXISTS, "it already exists, and is not a regular file")
	}
	return old, u.checkSymlink(ctx, name)
}

// checkSymlink refuses a symbolic link that Linux would not follow under fs.protected_symlinks.
// Another user could have put it there, to have one of this user's files overwritten.
func (u Uploads) checkSymlink(ctx context.Context, name string) error {
	symlink, err := u.dfs.Lstat(ctx, name)
	if err != nil || symlink.Mode().Type() != fs.ModeSymlink {
		return err
	}
	user := access.UserOf(client.CallerOf(ctx))
	dir, err := u.dfs.Stat(ctx, path.Dir(name))
	if err != nil || user.MayFollow(access.FileOf(dir.Attr), access.FileOf(symlink.Attr)) {
		return err
	}
	return rpc.Errorf(rpc.Code_ACCESS_DENIED, "it is another user's symbolic link in a sticky directory: upload under another name")
}
