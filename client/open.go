package client

import (
	"context"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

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

	// The rest is for a new file.
	Mode        uint32 // permission bits as in st_mode, with the umask applied
	Parents     bool   // make missing directories
	Replication uint32 // 0 inherits
	BlockSize   uint64 // 0 inherits
}

func (o OpenOptions) has(flag int) bool { return o.Flag&flag == flag }
func (o OpenOptions) reads() bool       { return o.Flag&syscall.O_ACCMODE != os.O_WRONLY }
func (o OpenOptions) writes() bool      { return o.Flag&syscall.O_ACCMODE != os.O_RDONLY }

func (o OpenOptions) access() (access uint32) {
	if o.Execute {
		access = unix.X_OK
	} else if o.reads() {
		access = unix.R_OK
	}
	if o.writes() || o.has(os.O_TRUNC) {
		access |= unix.W_OK
	}
	return access
}

// OpenAt opens a file. It always asks the namenode.
func (c *Client) OpenAt(ctx context.Context, ref *rpc.Ref, options OpenOptions) (*File, error) {
	open := c.openExisting
	if options.has(os.O_CREATE) || options.has(unix.O_TMPFILE) {
		open = c.openNew
	}
	f, err := open(ctx, ref, options)
	if err != nil {
		return nil, rpc.AsError(err)
	}
	if f.created || f.kind != syscall.S_IFREG {
		return f, nil
	}
	if options.access()&unix.W_OK != 0 && f.Attr().Size == 0 {
		err = c.files.awaitCreates(ctx)
	}
	if err == nil && options.has(os.O_TRUNC) {
		err = f.clear(ctx, true)
	}
	if err != nil {
		_ = f.CloseContext(ctx) // it has written nothing
		return nil, rpc.AsError(err)
	}
	return f, nil
}

func (c *Client) openExisting(ctx context.Context, ref *rpc.Ref, options OpenOptions) (*File, error) {
	reply, err := c.Do(ctx, &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: ref, Access: options.access()}}})
	if err != nil {
		return nil, err
	}
	if options.Inode != 0 && options.Inode != reply.Attr.Inode {
		return nil, rpc.Errorf(rpc.Code_STALE, "the name now means another file")
	}
	return c.newFile(ctx, ref, options, reply)
}

func (c *Client) openNew(ctx context.Context, ref *rpc.Ref, options OpenOptions) (*File, error) {
	create := &rpc.Create{
		Ref: ref, Mode: syscall.S_IFREG | options.Mode&^syscall.S_IFMT, Access: options.access(),
		Exclusive: options.has(os.O_EXCL), Unnamed: options.has(unix.O_TMPFILE), Lease: options.writes(),
		Parents: options.Parents, Replication: options.Replication, BlockSize: options.BlockSize,
	}
	lease, done := c.newLease(ctx), c.files.beginCreate()
	call := c.start(ctx, &rpc.Request{Op: &rpc.Request_Create{Create: create}})
	take := func(reply *rpc.Reply) (*File, error) {
		f, err := c.newFile(ctx, ref, options, reply)
		if err != nil || !reply.Created {
			return f, err
		}
		if create.Unnamed {
			f.inode.held.Store(true)
		}
		if create.Lease && f.inode.takeTurn(c.files.ctx) == nil {
			f.adopt(lease, reply)
			f.inode.endTurn()
		}
		return f, nil
	}
	reply, err := call.wait(ctx)
	if err != nil && ctx.Err() != nil {
		c.session.abandon(call)
		c.files.spawn(func() { // the file may be made all the same, and must not stay leased
			defer done()
			if reply, err := call.wait(c.files.ctx); err == nil {
				if f, err := take(reply); err == nil {
					_ = f.CloseContext(c.files.ctx)
				}
			}
		})
		return nil, err
	}
	defer done()
	if err != nil {
		return nil, err
	}
	return take(reply)
}

func (c *Client) newFile(ctx context.Context, ref *rpc.Ref, options OpenOptions, reply *rpc.Reply) (*File, error) {
	kind := reply.Attr.Mode & syscall.S_IFMT
	switch {
	case kind == syscall.S_IFLNK:
		return nil, rpc.Errorf(rpc.Code_SYMLINK_LOOP, "it is a symbolic link")
	case kind == syscall.S_IFDIR && (options.access()&unix.W_OK != 0 || options.has(os.O_CREATE)):
		return nil, &rpc.Error{Code: rpc.Code_IS_DIRECTORY}
	}
	if options.Name == nil && len(ref.GetPath()) > 0 {
		options.Name = ref
	}
	n := c.enter(reply.Attr)
	f := &File{inode: n, ctx: ctx, name: string(ref.GetPath()), options: options, kind: kind, created: reply.Created, changed: reply.Directories}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.learn(reply.Attr, reply.Layout)
	f.floor, f.ownFrom = n.size(), n.size()
	n.files = append(n.files, f)
	return f, nil
}

// OpenFile is like os.OpenFile. No umask applies. The file's methods that take no
// context use ctx.
func (c *Client) OpenFile(ctx context.Context, name string, flag int, perm fs.FileMode) (*File, error) {
	if name == "" {
		return nil, &fs.PathError{Op: "open", Path: name, Err: &rpc.Error{Code: rpc.Code_NOT_FOUND}}
	}
	options := OpenOptions{Flag: flag, Mode: UnixMode(perm)}
	ref := &rpc.Ref{Path: []byte(name), Follow: !options.has(syscall.O_NOFOLLOW) && !options.has(os.O_CREATE|os.O_EXCL)}
	f, err := c.OpenAt(ctx, ref, options)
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
	n, err := f.read(ctx, data, 0, 0)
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

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
