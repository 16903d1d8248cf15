package client

import (
	"context"
	"io"
	"io/fs"

	"dfs/rpc"
)

var errNotBuilt = rpc.Errorf(rpc.Code_UNSUPPORTED, "not built yet")

// OpenOptions says how OpenAt opens a file.
type OpenOptions struct {
	// Flag is as for open(2): the access mode, O_APPEND, O_CREAT, O_EXCL, O_TRUNC,
	// O_SYNC and O_TMPFILE (the ref is then the directory). Other flags are ignored.
	Flag int
	// Execute checks for the right to run the file, not to read it.
	Execute bool
	// Name is the name by which the caller knows the file, if the ref is a bare
	// inode. O_TRUNC puts the old contents in the trash under it. It may be nil.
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

// File is an open file: a descriptor. It is safe for concurrent use. The methods
// without a context use the one that opened it, and fail with *fs.PathError. The
// others fail with *rpc.Error, and with INTERRUPTED if their context ends.
type File struct{}

// View is a range of a file, lent without a copy.
type View struct {
	Slices [][]byte // must not be changed
}

// Len returns how many bytes the view holds.
func (v *View) Len() int { return 0 }

// Release gives the bytes back. Call it once.
func (v *View) Release() {}

// OpenAt opens a file. It always asks the namenode.
func (c *Client) OpenAt(ctx context.Context, ref *rpc.Ref, options OpenOptions) (*File, error) {
	return nil, errNotBuilt
}

// OpenFile is like os.OpenFile.
func (c *Client) OpenFile(ctx context.Context, name string, flag int, perm fs.FileMode) (*File, error) {
	return nil, errNotBuilt
}

// Open opens a file for reading.
func (c *Client) Open(ctx context.Context, name string) (*File, error) { return nil, errNotBuilt }

// Create makes or empties a file, and opens it for reading and writing.
func (c *Client) Create(ctx context.Context, name string) (*File, error) { return nil, errNotBuilt }

// ReadFile returns the contents of a file.
func (c *Client) ReadFile(ctx context.Context, name string) ([]byte, error) { return nil, errNotBuilt }

// WriteFile makes or replaces a file.
func (c *Client) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error {
	return errNotBuilt
}

// Truncate changes the size of a file.
func (c *Client) Truncate(ctx context.Context, name string, size int64) error { return errNotBuilt }

// TruncateAt changes the size of a file, open or not, and commits. The name is
// as in OpenOptions.
func (c *Client) TruncateAt(ctx context.Context, ref, name *rpc.Ref, size int64) (*rpc.Attr, error) {
	return nil, errNotBuilt
}

// FS returns the cluster as an io/fs file system whose calls use ctx.
func (c *Client) FS(ctx context.Context) fs.FS { return nil }

// Call is Do, made coherent with this client's open files. The attrs of the reply
// (its entries' too) show uncommitted sizes and attributes, and a SetAttr of a file
// with uncommitted bytes may ride on its commit. Set the Hold of a Remove or a
// Rename to the inode that the name is thought to mean, open or not: Call keeps
// it only if the file is open, and lets go at its last close. With no Hold, Call
// looks the name up first if any file is open.
func (c *Client) Call(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	return c.Do(ctx, request)
}

// Attr returns the file's attributes as this client last knew them, with its
// uncommitted changes. It makes no request. The caller may change the result.
func (f *File) Attr() *rpc.Attr { return nil }

// Created says whether the open made the file.
func (f *File) Created() bool { return false }

// View lends up to length bytes at an offset. It holds fewer only at the end of
// the file, and none past it.
func (f *File) View(ctx context.Context, offset int64, length int) (*View, error) {
	return nil, errNotBuilt
}

// ReadAtContext is ReadAt with a context.
func (f *File) ReadAtContext(ctx context.Context, p []byte, offset int64) (int, error) {
	return 0, errNotBuilt
}

// WriteAtContext writes at an offset, whatever the open's flags. It writes all of
// p, or returns why not. A write below the descriptor's floor fails with
// NOT_PERMITTED, and a message that says why, and changes nothing.
func (f *File) WriteAtContext(ctx context.Context, p []byte, offset int64) (int, error) {
	return 0, errNotBuilt
}

// Append writes at the true end of the file, and returns where that was.
func (f *File) Append(ctx context.Context, p []byte) (offset int64, n int, err error) {
	return 0, 0, errNotBuilt
}

// WriteMapped writes pages that the kernel sends back from a shared mapping. They
// are judged by the lowest floor of the file's descriptors, and never grow the
// file. A refusal fails the descriptor's later flushes too.
func (f *File) WriteMapped(ctx context.Context, p []byte, offset int64) (int, error) {
	return 0, errNotBuilt
}

// Flush commits what was written, and the writing goes on. It serves both fsync
// and the close of one copy of a descriptor, and costs nothing if all is committed.
func (f *File) Flush(ctx context.Context) error { return errNotBuilt }

// TruncateContext is Truncate with a context.
func (f *File) TruncateContext(ctx context.Context, size int64) error { return errNotBuilt }

// Allocate is fallocate(2) with mode 0: it grows the file to offset+length, with
// zeros that take no space, if it is shorter.
func (f *File) Allocate(ctx context.Context, offset, length int64) error { return errNotBuilt }

// SeekData returns the first offset from the given one that is not in a hole, or NO_DATA.
func (f *File) SeekData(ctx context.Context, offset int64) (int64, error) { return 0, errNotBuilt }

// SeekHole returns the first offset from the given one that is in a hole or is
// the file's end. It fails with NO_DATA from the end on.
func (f *File) SeekHole(ctx context.Context, offset int64) (int64, error) { return 0, errNotBuilt }

// CloseContext commits and closes. The descriptor is closed even if it fails.
// Flock locks that were set through it go.
func (f *File) CloseContext(ctx context.Context) error { return errNotBuilt }

// SetLock sets or clears a lock. If another owner's is in the way, it fails with
// LOCKED or, if wait is set, waits until ctx ends.
func (f *File) SetLock(ctx context.Context, lock *rpc.Lock, wait bool) error { return errNotBuilt }

// TestLock returns a lock that is in the way of the given one, or nil.
func (f *File) TestLock(ctx context.Context, lock *rpc.Lock) (*rpc.Lock, error) {
	return nil, errNotBuilt
}

// Unlock clears all of an owner's fcntl locks, or its flock lock, on the file. It
// costs nothing if there is none.
func (f *File) Unlock(ctx context.Context, owner uint64, flock bool) error { return errNotBuilt }

// Name returns the path that was opened.
func (f *File) Name() string { return "" }

// Read is as in os.
func (f *File) Read(p []byte) (int, error) { return 0, errNotBuilt }

// ReadAt is as in os.
func (f *File) ReadAt(p []byte, offset int64) (int, error) { return 0, errNotBuilt }

// Write is as in os.
func (f *File) Write(p []byte) (int, error) { return 0, errNotBuilt }

// WriteString is as in os.
func (f *File) WriteString(s string) (int, error) { return 0, errNotBuilt }

// WriteAt is as in os.
func (f *File) WriteAt(p []byte, offset int64) (int, error) { return 0, errNotBuilt }

// Seek is as in os.
func (f *File) Seek(offset int64, whence int) (int64, error) { return 0, errNotBuilt }

// ReadFrom is as in os.
func (f *File) ReadFrom(r io.Reader) (int64, error) { return 0, errNotBuilt }

// WriteTo is as in os.
func (f *File) WriteTo(w io.Writer) (int64, error) { return 0, errNotBuilt }

// Sync is as in os.
func (f *File) Sync() error { return errNotBuilt }

// Truncate is as in os.
func (f *File) Truncate(size int64) error { return errNotBuilt }

// Stat is as in os.
func (f *File) Stat() (fs.FileInfo, error) { return nil, errNotBuilt }

// ReadDir is as in os.
func (f *File) ReadDir(n int) ([]fs.DirEntry, error) { return nil, errNotBuilt }

// Close is as in os.
func (f *File) Close() error { return errNotBuilt }
