// Package byref has one typed call for each request on the namespace that needs no
// open file. A call names its file by an *rpc.Ref: a path, an inode, or a name in a
// directory.
//
// A call sends one request, or one for each page of a listing, and keeps no state. It
// returns the namenode's error as it is, unless it comes from ForPath. It does not
// copy its arguments, so the caller must not change them afterwards. If the context
// ends first, a change may still apply.
package byref

import (
	"context"
	"io/fs"

	"dfs/rpc"
)

// Sender sends a request to the namenode, and waits for the reply.
type Sender interface {
	Call(ctx context.Context, request *rpc.Request) (*rpc.Reply, error)
}

// Calls makes calls through a Sender. Its methods may be called concurrently.
type Calls struct {
	sender   Sender
	op, path string // for errors; see ForPath
}

// New returns the calls that go through a sender.
func New(sender Sender) Calls { return Calls{sender: sender} }

// ForPath returns calls that fail as those of package os do: with an *fs.PathError that
// has the given operation and path, and with NOT_FOUND if the path is empty.
func (c Calls) ForPath(op, path string) Calls { return Calls{c.sender, op, path} }

func (c Calls) send(ctx context.Context, request *rpc.Request) (*rpc.Reply, error) {
	if c.op == "" {
		return c.sender.Call(ctx, request)
	}
	if c.path == "" {
		return nil, &fs.PathError{Op: c.op, Err: &rpc.Error{Code: rpc.Code_NOT_FOUND}}
	}
	reply, err := c.sender.Call(ctx, request)
	if err != nil {
		return nil, &fs.PathError{Op: c.op, Path: c.path, Err: err}
	}
	return reply, nil
}

// Path names a path, following a symbolic link in its last name.
func Path(name string) *rpc.Ref { return &rpc.Ref{Path: []byte(name), Follow: true} }

// NoFollow names a path, without following a symbolic link in its last name.
func NoFollow(name string) *rpc.Ref { return &rpc.Ref{Path: []byte(name)} }

// Inode names a file that has been looked up, whatever its path is by now.
func Inode(file *rpc.Attr) *rpc.Ref { return &rpc.Ref{Inode: file.Inode, Snapshot: file.Snapshot} }

// Child names an entry of a directory that has been looked up. It follows no symbolic link.
func Child(dir *rpc.Attr, name string) *rpc.Ref {
	return &rpc.Ref{Inode: dir.Inode, Snapshot: dir.Snapshot, Path: []byte(name)}
}
