// Package byref has one typed call for each request on the namespace that needs no
// open file. A call names its file by an *rpc.Ref: a path, an inode, or a name in a
// directory.
//
// Each call sends one request and keeps no state. It returns the namenode's error
// as it is, without a path. It owns its arguments, which the caller must not use
// for another call. If the context ends first, a change may still apply.
package byref

import (
	"context"

	"dfs/rpc"
)

// Sender sends a request to the namenode, and waits for the reply.
type Sender interface {
	Call(ctx context.Context, request *rpc.Request) (*rpc.Reply, error)
}

// Calls makes calls through a Sender. Its methods may be called concurrently.
type Calls struct{ sender Sender }

// New returns the calls that go through a sender.
func New(sender Sender) Calls { return Calls{sender} }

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
