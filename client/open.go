package client

import (
	"context"
	"io/fs"
	"os"
	"syscall"

	"dfs/client/internal/openfile"
	"dfs/rpc"
)

// OpenOptions says how OpenAt opens a file.
type OpenOptions struct {
	// Flag is as for open(2): the access mode, O_APPEND, O_CREAT, O_EXCL, O_TRUNC,
	// O_SYNC and O_TMPFILE (the ref is then the directory). Other flags are ignored.
	Flag int
	// Execute checks for the right to run the file, not to read it.
	Execute bool
	// Name is the name by which the caller knows the file, if the ref is a bare
	// inode. Old contents go to the trash under it. It may be nil.
	Name *rpc.Ref
	// Inode, if not 0, is what the ref must mean. If it means another, the open
	// fails with STALE and changes nothing. It is not for O_CREAT.
	Inode uint64
	// KeepLease keeps other clients from writing between this descriptor's writes, from
	// the first until it is closed. Without it, appenders take turns.
	KeepLease bool
	// OwnerMayWrite lets the context's caller write a file of their own whatever its mode,
	// as in NFS. It is for a server that opens a file again for a program that had it open.
	OwnerMayWrite bool

	// The rest is for a new file.
	Mode        uint32 // permission bits as in st_mode
	Umask       uint32 // taken out of Mode, unless the directory has a default ACL
	Parents     bool   // make missing directories
	Replication uint32 // 0 inherits
	BlockSize   uint64 // 0 inherits
}

// OpenAt opens a file as it is now, with all that any client has committed.
func (c *Client) OpenAt(ctx context.Context, ref *rpc.Ref, options OpenOptions) (*File, error) {
	descriptor, err := c.files.Open(ctx, ref, openfile.Options(options))
	if err != nil {
		return nil, err
	}
	return &File{client: c, descriptor: descriptor, ctx: ctx, name: string(ref.GetPath()), appends: options.Flag&os.O_APPEND != 0}, nil
}

// OpenFile is like os.OpenFile. No umask applies. The file's methods that take no
// context use ctx.
func (c *Client) OpenFile(ctx context.Context, name string, flag int, perm fs.FileMode) (*File, error) {
	if name == "" {
		return nil, &fs.PathError{Op: "open", Path: name, Err: &rpc.Error{Code: rpc.Code_NOT_FOUND}}
	}
	const exclusive = os.O_CREATE | os.O_EXCL
	ref := &rpc.Ref{Path: []byte(name), Follow: flag&syscall.O_NOFOLLOW == 0 && flag&exclusive != exclusive}
	f, err := c.OpenAt(ctx, ref, OpenOptions{Flag: flag, Mode: UnixMode(perm)})
	return f, pathError("open", name, err)
}

// Open opens a file for reading.
func (c *Client) Open(ctx context.Context, name string) (*File, error) {
	return c.OpenFile(ctx, name, os.O_RDONLY, 0)
}

// Create makes or empties a file, and opens it for reading and writing. A new
// one has mode 0644.
func (c *Client) Create(ctx context.Context, name string) (*File, error) {
	return c.OpenFile(ctx, name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o644)
}

// ReadFile returns the contents of a file.
func (c *Client) ReadFile(ctx context.Context, name string) ([]byte, error) {
	f, err := c.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size := f.Attr().Size
	if size > maxReadFile {
		return nil, pathError("read", name, rpc.Errorf(rpc.Code_FILE_TOO_LARGE, "%d bytes are too many to hold at once: use Open", size))
	}
	data := make([]byte, size)
	n, err := f.descriptor.Read(ctx, data, 0, 0)
	return data[:n], pathError("read", name, err)
}

// maxReadFile keeps a huge sparse file from ending the program.
const maxReadFile = 16 << 30

// WriteFile makes or replaces a file. When it returns, the bytes are safe.
func (c *Client) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error {
	f, err := c.OpenFile(ctx, name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm)
	if err != nil {
		return err
	}
	if _, err := f.Write(data); err != nil {
		_ = f.Close() // the write's error says more
		return err
	}
	return f.Close()
}

// Truncate changes the size of a file.
func (c *Client) Truncate(ctx context.Context, name string, size int64) error {
	_, err := c.TruncateAt(ctx, PathRef(name), nil, size)
	return pathError("truncate", name, err)
}

// TruncateAt changes the size of a file, open or not, and commits. The name is
// as in OpenOptions.
func (c *Client) TruncateAt(ctx context.Context, ref, name *rpc.Ref, size int64) (*rpc.Attr, error) {
	f, err := c.OpenAt(ctx, ref, OpenOptions{Flag: os.O_WRONLY, Name: name})
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := f.TruncateContext(ctx, size); err != nil {
		return nil, err
	}
	return f.Attr(), nil
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
