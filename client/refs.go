package client

import (
	"dfs/client/internal/byref"
	"dfs/rpc"
)

type (
	// RefCalls are the calls on the namespace that name files by an *rpc.Ref, and so by
	// inode too. They go through Client.Call. Their errors have no path, unless ForPath gives one.
	//
	// A query, such as Stat or List, takes a ref. A change, such as Create or Rename, takes
	// the message of its request. `go doc dfs/client/internal/byref.Calls` lists them all.
	RefCalls = byref.Calls
	// Page is a part of a directory's listing, which RefCalls.List returns.
	Page = byref.Page
	// Changed is what the changes of RefCalls return.
	Changed = byref.Changed
)

// ByRef returns the calls that name files by an *rpc.Ref. It allocates nothing.
func (c *Client) ByRef() RefCalls { return byref.New(c) }

// forPath returns the calls of a method that takes a path.
func (c *Client) forPath(op, name string) RefCalls { return c.ByRef().ForPath(op, name) }

// errorOf drops the outcome of a change.
func errorOf(_ Changed, err error) error { return err }

// PathRef names a path, following a symbolic link in its last name.
func PathRef(name string) *rpc.Ref { return byref.Path(name) }

// LinkRef names a path, without following a symbolic link in its last name.
func LinkRef(name string) *rpc.Ref { return byref.NoFollow(name) }

// InodeRef names a file that has been looked up, whatever its path is by now.
func InodeRef(file *rpc.Attr) *rpc.Ref { return byref.Inode(file) }
