package web

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/rpc"
)

// UploadOptions says how Upload makes a file.
type UploadOptions struct {
	// Overwrite sends a file that has the name to the trash, and makes a new one, as HDFS
	// does. The user must be allowed to write both that file and its directory.
	Overwrite bool
	// Parents makes missing directories.
	Parents bool
	// These are as in client.OpenOptions.
	Mode, Replication uint32
	BlockSize         uint64
}

// Upload stores all of body under a name, or changes no file. It writes an
// unnamed file and links it into place once it is safe, so even a crash of this
// process leaves nothing behind.
func (s *Server) Upload(ctx context.Context, name string, body io.Reader, options UploadOptions) error {
	name = path.Clean("/" + name)
	old, err := s.CheckUpload(ctx, name, options)
	if err != nil {
		return err
	}
	dir, room, err := s.destination(ctx, path.Dir(name), options.Parents)
	if err != nil {
		return err
	}
	f, err := s.Client.OpenAt(ctx, &rpc.Ref{Inode: dir}, client.OpenOptions{
		Flag: os.O_WRONLY | unix.O_TMPFILE, Mode: options.Mode, Replication: options.Replication, BlockSize: options.BlockSize,
	})
	if err != nil {
		return err
	}
	defer f.Close() // without a name, that deletes it
	if err := (&tail{ctx: ctx, file: f, room: room + old.GetSize()}).receive(body); err != nil {
		return err
	}
	return f.Publish(ctx, &rpc.Ref{Inode: dir, Path: []byte(path.Base(name))}, options.Overwrite)
}

// CheckUpload makes the refusals of Upload that need no change and no bytes. It
// returns the file that would be replaced, if there is one.
func (s *Server) CheckUpload(ctx context.Context, name string, options UploadOptions) (old *rpc.Attr, err error) {
	info, err := s.Client.Stat(ctx, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, rpc.Errorf(rpc.Code_EXISTS, "it already exists as a directory")
	case !options.Overwrite:
		return nil, rpc.Errorf(rpc.Code_EXISTS, "it already exists")
	default:
		if old, err = s.Access(ctx, name, unix.W_OK); err != nil {
			return nil, err
		}
	}
	for dir := path.Dir(path.Clean("/" + name)); ; dir = path.Dir(dir) {
		if _, err := s.Access(ctx, dir, unix.W_OK|unix.X_OK); !options.Parents || !errors.Is(err, fs.ErrNotExist) || dir == "/" {
			return old, err
		}
	}
}

// Rewrite makes all of body the contents of a file that CheckRewrite found, as cp
// onto it would, or leaves the file as it is.
func (s *Server) Rewrite(ctx context.Context, name string, old *rpc.Attr, body io.Reader) error {
	room, err := s.room(ctx, name)
	if err != nil {
		return err
	}
	return s.Client.ReplaceContents(ctx, name, func(f *client.File) error {
		return (&tail{ctx: ctx, file: f, room: room + old.Size}).receive(body)
	})
}

// CheckRewrite makes the refusals of Rewrite that need no change and no bytes. It
// returns the file, or nil if the name is free.
func (s *Server) CheckRewrite(ctx context.Context, name string) (*rpc.Attr, error) {
	old, err := s.Access(ctx, name, unix.W_OK)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := s.Client.Lstat(ctx, name); err == nil {
			return nil, rpc.Errorf(rpc.Code_EXISTS, "it is a symbolic link to nothing: delete it first")
		}
		return nil, nil
	case err != nil:
		return nil, err
	case old.Mode&syscall.S_IFMT == syscall.S_IFDIR:
		return nil, rpc.Errorf(rpc.Code_EXISTS, "it already exists as a directory")
	case old.Mode&syscall.S_IFMT != syscall.S_IFREG:
		return nil, rpc.Errorf(rpc.Code_EXISTS, "it already exists, and is not a regular file")
	}
	return old, s.checkLinkOwner(ctx, name)
}

// checkLinkOwner refuses a symbolic link that Linux would not follow, by its setting
// fs.protected_symlinks: anyone could have left it there, to have another file overwritten.
func (s *Server) checkLinkOwner(ctx context.Context, name string) error {
	link, err := s.Client.Lstat(ctx, name)
	if err != nil || link.Mode().Type() != fs.ModeSymlink || link.Attr.Uid == Bearer(ctx).GetUid() {
		return err
	}
	const openToAll = syscall.S_ISVTX | syscall.S_IWOTH
	dir, err := s.Client.Stat(ctx, path.Dir(name))
	if err != nil || dir.Attr.Mode&openToAll != openToAll || dir.Attr.Uid == link.Attr.Uid {
		return err
	}
	return rpc.Errorf(rpc.Code_ACCESS_DENIED, "it is another user's symbolic link in a sticky directory: upload under another name")
}

// Access is access(2). It returns the file's attributes.
func (s *Server) Access(ctx context.Context, name string, access uint32) (*rpc.Attr, error) {
	// No file has extents at that offset, so none are looked up.
	open := &rpc.Open{Ref: client.PathRef(name), Access: access, Offset: rpc.MaxFileSize}
	reply, err := s.Client.Do(ctx, &rpc.Request{Op: &rpc.Request_Open{Open: open}})
	return reply.GetAttr(), err
}

// destination returns a directory's inode, and how many bytes its quotas leave.
// The namenode would count an unnamed file against them only when it is linked.
func (s *Server) destination(ctx context.Context, dir string, create bool) (inode, room uint64, err error) {
	info, err := s.Client.Stat(ctx, dir)
	if create && errors.Is(err, fs.ErrNotExist) {
		if err = s.Client.MkdirAll(ctx, dir, 0o755); err == nil {
			info, err = s.Client.Stat(ctx, dir)
		}
	}
	if err != nil {
		return 0, 0, err
	}
	room, err = s.room(ctx, dir)
	return info.Attr.Inode, room, err
}

// room returns how many bytes the quotas over a file or a directory leave.
func (s *Server) room(ctx context.Context, name string) (uint64, error) {
	reply, err := s.Client.Do(ctx, &rpc.Request{Op: &rpc.Request_StatFs{StatFs: &rpc.StatFS{Ref: client.PathRef(name)}}})
	if err != nil || reply.QuotaRoom == nil {
		return rpc.MaxFileSize, err
	}
	return min(*reply.QuotaRoom, rpc.MaxFileSize), nil
}

// Append adds all of body to the end of a file. If the body breaks off, it takes
// back what it had added.
func (s *Server) Append(ctx context.Context, ref *rpc.Ref, body io.Reader) error {
	return s.alter(ctx, ref, func(f *client.File) error {
		end := &tail{ctx: ctx, file: f, room: math.MaxUint64}
		if err := end.receive(body); err != nil {
			end.retract()
			return err
		}
		if err := f.CloseContext(ctx); err != nil {
			return err
		}
		if end.length > 0 && f.Attr().Links == 0 {
			return rpc.Errorf(rpc.Code_STALE, "it was deleted or replaced while it was being written")
		}
		return nil
	})
}

// Truncate cuts a file shorter.
func (s *Server) Truncate(ctx context.Context, name string, size int64) error {
	return s.alter(ctx, client.PathRef(name), func(f *client.File) error {
		switch old := int64(f.Attr().Size); {
		case size > old:
			return rpc.Errorf(rpc.Code_INVALID, "it holds %d bytes, and cannot be cut to a larger size of %d", old, size)
		case size == old:
			return nil
		}
		return f.TruncateContext(ctx, size)
	})
}

// alter lets one request at a time change a file. The namenode's lease cannot tell
// them apart, as they share a client.
func (s *Server) alter(ctx context.Context, ref *rpc.Ref, change func(*client.File) error) error {
	f, err := s.Client.OpenAt(ctx, ref, client.OpenOptions{Flag: os.O_WRONLY})
	if err != nil {
		return err
	}
	defer f.Close()
	attr := f.Attr()
	if attr.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return rpc.Errorf(rpc.Code_INVALID, "it is not a regular file")
	}
	done, err := s.writers.enter(ctx, attr.Inode)
	if err != nil {
		return err
	}
	defer done()
	err = change(f)
	_ = f.Close() // before the next request's turn; a change that succeeded has committed
	// The peer's next request may go to another server, which must find the lease free.
	return cmp.Or(err, s.Client.Settle(ctx))
}

// tail is a run of bytes that one request is adding to the end of a file.
type tail struct {
	ctx           context.Context
	file          *client.File
	room          uint64
	start, length int64
	torn          bool // another writer got in between
}

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func (t *tail) receive(body io.Reader) error {
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(t, struct{ io.Reader }{body}, buffer[:])
	return err
}

func (t *tail) Write(p []byte) (int, error) {
	if uint64(t.length)+uint64(len(p)) > t.room {
		return 0, rpc.Errorf(rpc.Code_QUOTA, "a quota leaves room for only %d bytes: delete something, or ask an admin for more", t.room)
	}
	offset, n, err := t.file.Append(t.ctx, p)
	if t.length == 0 {
		t.start = offset
	}
	if n > 0 && offset != t.start+t.length {
		t.torn = true
		return n, rpc.Errorf(rpc.Code_BUSY, "another writer took the file while this server was out of touch")
	}
	t.length += int64(n)
	return n, err
}

// retract takes the bytes back if it can. The request's context has usually ended by now.
func (t *tail) retract() {
	if t.length == 0 || t.torn {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), writerWait)
	defer cancel()
	_ = t.file.Retract(ctx, t.start, t.start+t.length) // the upload's own failure is the one to tell
}
